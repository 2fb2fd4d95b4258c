package main

import (
	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel/serving"
)

type sagemakerFlags struct{ enabled bool }

func (f *sagemakerFlags) register(*cobra.Command) {}

func serveSageMaker(*cobra.Command, *serveFlags, serving.Config) error {
	return usagef("SageMaker mode is not built in")
}
