package main

import (
	"context"
	"errors"
	"os"

	"github.com/pbnjay/memory"
	"github.com/spf13/cobra"

	"github.com/runnel-ml/runnel/internal/backend"
	"github.com/runnel-ml/runnel/internal/pool"
)

func init() { register(devicesCommand) }

func devicesCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "devices [NAME]...",
		Short: "List devices, with their health and memory",
		Long: `List the local CPU and the devices that are named, or else the one in RUNNEL_DEVICE.
A remote name gets a line for each healthy accelerator behind it. The exit status
is 1 if a device is unavailable.`,
		Example: "  runnel devices remote://accelerators:8600",
		RunE: func(cmd *cobra.Command, names []string) error {
			if name := os.Getenv("RUNNEL_DEVICE"); len(names) == 0 && name != "" {
				names = []string{name}
			}
			var t table
			t.linef("device\taddress\thealth\tmemory\tquota\tprocessor")
			t.linef("cpu\t-\thealthy\t%s\t-\t%s", scaled(float64(memory.TotalMemory()), "B"), backend.LocalProcessor(pool.Threads(0)))
			var failures []error
			for _, name := range names {
				units, err := unitsOf(cmd.Context(), name)
				if failures = append(failures, err); err != nil {
					t.linef("%s\t-\tunavailable\t-\t-\t-", backend.Redact(name))
				}
				for _, u := range units {
					t.linef("%s\t%s\thealthy\t%s\t%s\t%s", backend.Redact(name), u.Address, usedOf(u.Used, u.Memory), usedOf(u.OwnUsed, u.Quota), u.Processor)
				}
			}
			return errors.Join(t.print(cmd.OutOrStdout()), errors.Join(failures...))
		},
	}
}

func unitsOf(ctx context.Context, name string) ([]backend.Unit, error) {
	d, err := backend.Open(ctx, name)
	if err != nil {
		return nil, err
	}
	units, err := d.Units(ctx)
	return units, errors.Join(err, d.Close())
}

func usedOf(used, limit int64) string {
	if limit == 0 {
		return "-"
	}
	return scaled(float64(used), "B") + " of " + scaled(float64(limit), "B")
}
