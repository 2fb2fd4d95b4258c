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
	var asJSON bool
	cmd := &cobra.Command{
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
			list := []deviceReport{{Name: "cpu", Healthy: true, Processor: backend.LocalProcessor(pool.Threads(0)), Memory: int64(memory.TotalMemory())}}
			var failures []error
			for _, name := range names {
				units, err := unitsOf(cmd.Context(), name)
				if failures = append(failures, err); err != nil {
					list = append(list, deviceReport{Name: backend.Redact(name)})
				}
				for _, u := range units {
					list = append(list, deviceReport{backend.Redact(name), u.Address, true, u.Processor, u.Used, u.Memory, u.OwnUsed, u.Quota})
				}
			}
			if asJSON {
				return errors.Join(append(failures, printJSON(cmd.OutOrStdout(), list))...)
			}
			return errors.Join(append(failures, deviceTable(list).print(cmd.OutOrStdout()))...)
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON instead of a table")
	return cmd
}

type deviceReport struct {
	Name      string `json:"name"`
	Address   string `json:"address,omitempty"`
	Healthy   bool   `json:"healthy"`
	Processor string `json:"processor,omitempty"`
	Used      int64  `json:"used_bytes,omitempty"`
	Memory    int64  `json:"memory_bytes,omitempty"`
	OwnUsed   int64  `json:"quota_used_bytes,omitempty"`
	Quota     int64  `json:"quota_bytes,omitempty"`
}

// deviceTable lays out the local CPU, which comes first, and the others.
func deviceTable(list []deviceReport) *table {
	t := new(table)
	t.linef("device\taddress\thealth\tmemory\tquota\tprocessor")
	t.linef("cpu\t-\thealthy\t%s\t-\t%s", scaled(float64(list[0].Memory), "B"), list[0].Processor)
	for _, d := range list[1:] {
		if d.Healthy {
			t.linef("%s\t%s\thealthy\t%s\t%s\t%s", d.Name, d.Address, usedOf(d.Used, d.Memory), usedOf(d.OwnUsed, d.Quota), d.Processor)
		} else {
			t.linef("%s\t-\tunavailable\t-\t-\t-", d.Name)
		}
	}
	return t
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
