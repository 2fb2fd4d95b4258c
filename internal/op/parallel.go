package op

import (
	"github.com/runnel-ml/runnel/internal/dims"
	"github.com/runnel-ml/runnel/internal/pool"
)

// taskCost is the work, in elements touched, that repays handing a task to another thread.
const taskCost = 16 << 10

// Parallel returns a Run that calls work on ranges covering [0, n), on several threads if that
// pays. Cost is roughly the elements that one item touches. The ranges do not depend on the thread
// count, so neither do the results.
func Parallel(f Frame, n, cost int, work func(lo, hi int)) Run {
	step := dims.CeilDiv(taskCost, max(cost, 1))
	job := pool.NewJob(f.Threads(), dims.CeilDiv(n, step), func(task, _ int) {
		work(task*step, min(n, (task+1)*step))
	})
	return func() error {
		job.Run()
		return nil
	}
}
