//go:build !nocuda

package main

// Loading NVIDIA's driver makes the command dynamically linked, so the nocuda tag leaves it out.
import _ "github.com/runnel-ml/runnel/device/cuda"
