package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime/pprof"
	"strings"
	"syscall"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/spf13/cobra"

	"terrace/engine"
	"terrace/engine/config"
	"terrace/engine/server"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve [config-file] [--name value ...]",
		Short: "Run the server",
		// The flags are Redis's, with any number of values each.
		DisableFlagParsing: true,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && (args[0] == "-h" || args[len(args)-1] == "--help" || args[0] == "--help") {
				return cmd.Help()
			}
			return serve(args)
		},
	}
	cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		fmt.Fprintf(cmd.OutOrStdout(), "Run the server. The config file has Redis's syntax, and flags override it.\n\n"+
			"Usage:\n  terrace %s\n\nSettings:\n%s", cmd.Use, config.Usage())
	})
	return cmd
}

func serve(args []string) error {
	store, err := config.Load(args)
	if err != nil {
		return fmt.Errorf("%w\nRun 'terrace serve --help' for the settings", err)
	}
	output := os.Stdout
	if path := store.Current().LogFile; path != "" {
		if dir := store.Current().Dir; filepath.Dir(path) == dir {
			_ = engine.MakePrivateDir(vfs.Default, dir) // a fault shows when the file is opened
		}
		if output, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640); err != nil {
			return fmt.Errorf(`%w; give logfile a path that this user can write, or "" for standard output`, err)
		}
		defer output.Close()
	}
	logger := slog.New(slog.NewTextHandler(output, &slog.HandlerOptions{Level: logLevel{store}}))
	err = run(store, logger)
	if err != nil && output != os.Stdout {
		logger.Error("Stopped by an error", "error", err)
	}
	return err
}

// run serves until a signal or SHUTDOWN.
func run(store *config.Store, logger *slog.Logger) error {
	// From before the start, so that a signal during recovery stops cleanly too.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT)
	// As Redis does: a closed terminal or log pipe is no reason to stop.
	signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)

	stopProfile, err := startCPUProfile(os.Getenv("TERRACE_CPU_PROFILE"))
	if err != nil {
		return fmt.Errorf("%w; set TERRACE_CPU_PROFILE to a path that this user can write, or unset it", err)
	}
	defer stopProfile()

	scheduleAsBatch()
	cfg := store.Current()
	logger.Info("Starting terrace", "version", server.Version, "pid", os.Getpid(), "dir", cfg.Dir, "maxmemory", cfg.MaxMemory)
	if inert := store.Inert(); len(inert) > 0 {
		logger.Info("These settings have no effect here", "names", strings.Join(inert, " "))
	}
	running, err := server.Start(server.Options{Config: store, Logger: logger, OwnsProcess: true})
	if err != nil {
		return err
	}
	// After the start, so that a server that is refused leaves the first one's alone.
	defer writePidFile(cfg.PidFile, logger)()

	select {
	case received := <-signals:
		logger.Info("Stopping", "signal", received.String())
	case <-running.Done():
	}
	// A second signal ends the process at once, which loses nothing either.
	signal.Stop(signals)
	if err := running.Close(); err != nil {
		return fmt.Errorf("stopping: %w; the next start recovers from the log", err)
	}
	logger.Info("Stopped")
	return nil
}

// logLevel follows the loglevel setting, also when CONFIG SET changes it.
type logLevel struct{ store *config.Store }

func (l logLevel) Level() slog.Level {
	switch l.store.Current().LogLevel {
	case "debug", "verbose":
		return slog.LevelDebug
	case "warning":
		return slog.LevelWarn
	case "nothing":
		return slog.LevelError + 1
	default:
		return slog.LevelInfo
	}
}

// writePidFile only warns of a failure, as Redis does: the stock config file
// names a path that ordinary users cannot write.
func writePidFile(path string, logger *slog.Logger) (remove func()) {
	if path == "" {
		return func() {}
	}
	if err := os.WriteFile(path, fmt.Appendln(nil, os.Getpid()), 0o644); err != nil {
		logger.Warn("Cannot write the pidfile", "path", path, "error", err)
		return func() {}
	}
	return func() { os.Remove(path) }
}

func startCPUProfile(path string) (stop func(), err error) {
	if path == "" {
		return func() {}, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return func() {
		pprof.StopCPUProfile()
		file.Close()
	}, nil
}
