package op

import (
	"github.com/runnel-ml/runnel/internal/dims"
	"github.com/runnel-ml/runnel/internal/pool"
)

// ParallelWorkers is Parallel for work that needs small buffers. Each thread that takes part gets
// its own function from newWorker, and keeps it for later runs.
func ParallelWorkers(f Frame, n, cost int, newWorker func() func(lo, hi int)) Run {
	step := dims.CeilDiv(taskCost, max(cost, 1))
	var workers []func(lo, hi int)
	job := pool.NewJob(f.Threads(), dims.CeilDiv(n, step), func(task, thread int) {
		workers[thread](task*step, min(n, (task+1)*step))
	})
	for range job.Threads() {
		workers = append(workers, newWorker())
	}
	return func() error {
		job.Run()
		return nil
	}
}
