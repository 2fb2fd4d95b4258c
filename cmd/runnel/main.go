// Runnel runs, serves, describes and times TensorFlow models.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
)

// Exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2

	exitModelServer = 255 // for either, under TensorFlow Serving's name
)

var commands = []func() *cobra.Command{runCommand, inspectCommand, benchCommand}

// register adds a command from its own file, so that a build tag can leave it out.
func register(command func() *cobra.Command) { commands = append(commands, command) }

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // so that a second interrupt ends the process at once
	if strings.TrimSuffix(filepath.Base(os.Args[0]), ".exe") != "tensorflow_model_server" {
		os.Exit(execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	if execute(ctx, append([]string{"serve"}, os.Args[1:]...), os.Stdin, os.Stdout, os.Stderr) != 0 {
		os.Exit(exitModelServer)
	}
}

func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "runnel",
		Short:         "Run TensorFlow SavedModels, without TensorFlow",
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE:          func(*cobra.Command, []string) error { return usagef("name a command, such as run, serve or inspect") },
	}
	// Cobra has checked the arguments by the time that a command starts.
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	for _, command := range commands {
		root.AddCommand(command())
	}
	root.SetArgs(args)
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	cmd.PrintErrln("runnel:", strings.TrimPrefix(err.Error(), "runnel: "))
	if started && !errors.As(err, new(usageError)) {
		return exitFailure
	}
	cmd.PrintErrf("Usage: %s\nSee '%s --help'.\n", cmd.UseLine(), cmd.CommandPath())
	return exitUsage
}

// A usageError is a fault in the command line itself.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }
