package main

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel"
	"github.com/runnel-ml/runnel/internal/tfjson"
)

func runCommand() *cobra.Command {
	var model modelFlags
	var inputs inputFlags
	cmd := &cobra.Command{
		Use:   "run MODEL [FILE]...",
		Short: "Run a model once and print its outputs as JSON",
		Long: `Run a model once and print TensorFlow Serving's JSON response.

FILE is a TensorFlow Serving request, a CSV table, a .npy array, or one or more
JPEG, PNG or WebP images. "-" is standard input.`,
		Example: `  echo '{"instances": [[1.0, 2.0, 5.0]]}' | runnel run model -
  runnel run model rows.csv
  runnel run resnet50 cat.jpg dog.jpg --crop 0.875 --preset caffe
  runnel run encoder --input ids=ids.npy --input mask=mask.npy`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := inputs.read(cmd, args[1:])
			if err != nil {
				return err
			}
			return model.with(cmd, args[0], files.signature(), nil, func(m *runnel.Model, s *runnel.Signature) error {
				files.inherit(cmd, m.Preprocessing())
				return runOnce(cmd, s, files)
			})
		},
	}
	model.register(cmd)
	inputs.register(cmd)
	return cmd
}

func runOnce(cmd *cobra.Command, s *runnel.Signature, files *sources) error {
	if files.empty() && slices.ContainsFunc(s.Inputs(), func(in runnel.TensorSpec) bool { return !in.Optional }) {
		return usagef("signature %q needs %v; give a FILE, - for standard input, or --input NAME=FILE", s.Name(), s.Inputs())
	}
	in, err := files.tensors(s.Inputs())
	if err != nil {
		return err
	}
	out, err := s.Run(cmd.Context(), in)
	if err != nil {
		return err
	}
	form := tfjson.Rows
	if files.request != nil {
		form = files.request.Form
	} else if _, err := tfjson.CountRows(out); err != nil {
		form = tfjson.Columns
	}
	body, err := tfjson.Response(form, out)
	if err != nil {
		return err
	}
	_, err = cmd.OutOrStdout().Write(append(body, '\n'))
	return err
}
