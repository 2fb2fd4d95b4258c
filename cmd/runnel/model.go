package main

import (
	"cmp"
	"errors"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel"
)

// modelFlags say which part of a model to load, and how.
type modelFlags struct {
	signature       string
	tags            []string
	inputs, outputs map[string]string
	threads         uint16
	verbose         bool
}

func (f *modelFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.signature, "signature", "s", "", "the signature's `NAME`")
	flags.StringSliceVar(&f.tags, "tags", nil, "the MetaGraph's `TAGS`, if the model has several (default serve)")
	flags.StringToStringVar(&f.inputs, "graph-input", nil, "`NAME=TENSOR` to feed in a frozen graph (default its placeholders)")
	flags.StringToStringVar(&f.outputs, "graph-output", nil, "`NAME=TENSOR` to fetch from a frozen graph (default its last nodes)")
	flags.Uint16Var(&f.threads, "threads", 0, "use at most `N` threads for a call (default one for each CPU)")
	flags.BoolVarP(&f.verbose, "verbose", "v", false, "log what loading decides")
	hideDefaults(cmd, "graph-input", "graph-output")
}

// hideDefaults keeps "(default [])" out of the help for flags that start empty.
func hideDefaults(cmd *cobra.Command, flags ...string) {
	for _, name := range flags {
		cmd.Flags().Lookup(name).DefValue = ""
	}
}

func (f *modelFlags) logger(cmd *cobra.Command) *slog.Logger {
	if !f.verbose {
		return nil
	}
	return slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), &slog.HandlerOptions{Level: slog.LevelDebug}))
}

// with loads a model and lends it to use, with the signature that the flags name, or else the request.
func (f *modelFlags) with(cmd *cobra.Command, path, requested string, options []runnel.Option, use func(*runnel.Model, *runnel.Signature) error) error {
	options = append(options, runnel.WithTags(f.tags...), runnel.WithInputs(f.inputs), runnel.WithOutputs(f.outputs),
		runnel.WithThreads(int(f.threads)), runnel.WithLogger(f.logger(cmd)), runnel.WithWarmup(false))
	name := cmp.Or(f.signature, requested)
	if name != "" {
		options = append(options, runnel.WithSignatures(name))
	}
	model, err := runnel.Load(cmd.Context(), path, options...)
	if err != nil {
		return err
	}
	signature, err := model.Signature(name)
	if err == nil {
		err = use(model, signature)
	}
	return errors.Join(err, model.Close())
}
