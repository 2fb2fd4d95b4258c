// Release writes the command's binaries and container images to dist/. It needs no Docker engine or registry.
//
//	go -C tools/release run . -version v1.0.0 binaries|images [PLATFORM]...
package main

import (
	"crypto/sha256"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// root is the repository, seen from this folder.
const root = "../.."

// A platform is named OS-ARCH, with "-cuda" after it for a build that can load NVIDIA's driver.
type platform struct {
	name, os, arch string
	cuda           bool
}

var platforms = []platform{
	{"linux-amd64", "linux", "amd64", false},
	{"linux-arm64", "linux", "arm64", false},
	{"linux-armv7", "linux", "arm", false},
	{"linux-amd64-cuda", "linux", "amd64", true},
	{"linux-arm64-cuda", "linux", "arm64", true},
	{"darwin-amd64", "darwin", "amd64", false},
	{"darwin-arm64", "darwin", "arm64", false},
	{"windows-amd64", "windows", "amd64", false},
}

func (p platform) hasImage() bool { return p.os == "linux" && !p.cuda }

func main() {
	log.SetFlags(0)
	version := flag.String("version", "unknown", "what `runnel version` prints, and the images' tag")
	flag.Parse()
	if flag.Arg(0) != "binaries" && flag.Arg(0) != "images" {
		log.Fatal("usage: release [-version V] binaries|images [PLATFORM]...")
	}
	if err := release(*version, flag.Arg(0) == "images", flag.Args()[1:]); err != nil {
		log.Fatal("release: ", err)
	}
}

func release(version string, images bool, names []string) error {
	chosen, err := choose(names, images)
	if err != nil {
		return err
	}
	dist, err := filepath.Abs(filepath.Join(root, "dist"))
	if err != nil {
		return err
	}
	if err := prepare(dist, version); err != nil {
		return err
	}
	for _, p := range chosen {
		binary, err := build(dist, p, version)
		if err == nil && images {
			err = writeImage(filepath.Join(dist, "runnel-image-"+strings.TrimPrefix(p.name, "linux-")+".tar"), binary, p, version)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		log.Print(p.name)
	}
	return writeChecksums(dist)
}

// choose returns the platforms that are named, or else all.
func choose(names []string, images bool) (chosen []platform, err error) {
	var known []string
	for _, p := range platforms {
		if images && !p.hasImage() {
			continue
		}
		if known = append(known, p.name); len(names) == 0 || slices.Contains(names, p.name) {
			chosen = append(chosen, p)
		}
	}
	for _, name := range names {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("no platform %q; there are %s", name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

// prepare removes the files of another version, so that the checksums describe one release.
func prepare(dist, version string) error {
	stamp := filepath.Join(dist, "VERSION")
	if old, _ := os.ReadFile(stamp); string(old) != version+"\n" {
		for _, file := range artifacts(dist) {
			if err := os.Remove(file); err != nil {
				return err
			}
		}
	}
	if err := os.MkdirAll(dist, 0o777); err != nil {
		return err
	}
	return os.WriteFile(stamp, []byte(version+"\n"), 0o666)
}

func artifacts(dist string) (files []string) {
	entries, _ := os.ReadDir(dist) // a missing folder has none
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "runnel-") {
			files = append(files, filepath.Join(dist, entry.Name()))
		}
	}
	return files
}

func build(dist string, p platform, version string) (binary string, err error) {
	if binary = filepath.Join(dist, "runnel-"+p.name); p.os == "windows" {
		binary += ".exe"
	}
	tags := "nocuda"
	if p.cuda {
		tags = ""
	}
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-tags="+tags, "-ldflags=-s -w -X main.release="+version, "-o", binary, "./cmd/runnel")
	cmd.Dir, cmd.Stderr = root, os.Stderr
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.os, "GOARCH="+p.arch, "GOARM=7", "GOAMD64=v1", "GOARM64=v8.0")
	return binary, cmd.Run()
}

// writeChecksums writes the form that `sha256sum --check` reads.
func writeChecksums(dist string) error {
	var sums []byte
	for _, file := range artifacts(dist) {
		data, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(data), filepath.Base(file))
	}
	return os.WriteFile(filepath.Join(dist, "SHA256SUMS"), sums, 0o666)
}
