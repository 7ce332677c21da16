package apps

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/stretchr/testify/require"

	"terrace/engine/servertest"
)

// The backlog outlasts a restart, and is cold when the workers start.
func TestAsynq(t *testing.T) {
	t.Parallel()
	const tasks = 300
	s := startCold(t)
	client := asynq.NewClient(asynq.RedisClientOpt{Addr: s.Addr()})
	for i := range tasks {
		options := []asynq.Option{asynq.Retention(time.Hour), asynq.Unique(time.Hour), asynq.ProcessIn(time.Duration(i%2) * time.Second)}
		_, err := client.Enqueue(asynq.NewTask("count", fmt.Append(nil, i)), options...)
		require.NoError(t, err)
	}
	_, err := client.Enqueue(asynq.NewTask("count", []byte("0")), asynq.Unique(time.Hour))
	require.ErrorIs(t, err, asynq.ErrDuplicateTask)
	endless, err := client.Enqueue(asynq.NewTask("endless", nil), asynq.MaxRetry(0))
	require.NoError(t, err)
	require.NoError(t, client.Close())
	s.Restart()

	connection := asynq.RedisClientOpt{Addr: s.Addr()}
	// Only the pauses are shortened.
	workers := asynq.NewServer(connection, asynq.Config{
		Concurrency: 8, LogLevel: asynq.ErrorLevel, TaskCheckInterval: 50 * time.Millisecond, DelayedTaskCheckInterval: 100 * time.Millisecond,
		RetryDelayFunc: func(int, error, *asynq.Task) time.Duration { return 0 },
	})
	var mu sync.Mutex
	runs := map[string]int{}
	require.NoError(t, workers.Start(asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
		if task.Type() == "endless" {
			<-ctx.Done()
			return ctx.Err()
		}
		mu.Lock()
		defer mu.Unlock()
		if runs[string(task.Payload())]++; runs[string(task.Payload())] == 1 {
			return errors.New("the first attempt fails")
		}
		_, err := task.ResultWriter().Write(task.Payload())
		return err
	})))
	defer workers.Shutdown()

	inspector := asynq.NewInspector(connection)
	defer inspector.Close()
	servertest.WaitFor(t, "the tasks", func() bool {
		require.NoError(t, inspector.CancelProcessing(endless.ID)) // by pub/sub
		queue, err := inspector.GetQueueInfo("default")
		require.NoError(t, err)
		return queue.Completed == tasks && queue.Archived == 1 && queue.MemoryUsage > 0
	})
	completed, err := inspector.ListCompletedTasks("default", asynq.PageSize(tasks))
	require.NoError(t, err)
	require.Len(t, completed, tasks)
	mu.Lock()
	defer mu.Unlock()
	for _, task := range completed {
		require.Equal(t, task.Payload, task.Result)
		require.Equal(t, 2, runs[string(task.Payload)])
	}
	require.Greater(t, s.Dial().InfoInt("tier_disk_reads"), int64(tasks))
}
