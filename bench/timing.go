//go:build linux

package main

import (
	"context"
	"time"

	"golang.org/x/sync/errgroup"
)

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

// whileRepeating runs work, and runs chore once before it and then at intervals
// beside it. An error in either ends both.
func whileRepeating(ctx context.Context, interval time.Duration, chore func() error, work func(context.Context) error) error {
	if err := chore(); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	working, done := context.WithCancel(ctx)
	defer done()
	group.Go(func() error {
		for sleep(working, interval) == nil {
			if err := chore(); err != nil {
				return err
			}
		}
		return nil
	})
	group.Go(func() error {
		defer done()
		return work(ctx)
	})
	return group.Wait()
}
