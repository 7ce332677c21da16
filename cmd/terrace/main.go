// Terrace is a Redis-protocol server that keeps its hot data in memory and the
// rest on disk.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"terrace/engine/server"
)

func main() {
	root := &cobra.Command{
		Use:               "terrace",
		Short:             "A Redis-protocol server that keeps its hot data in memory and the rest on disk",
		Version:           server.Version,
		SilenceErrors:     true,
		SilenceUsage:      true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		return fmt.Errorf("%w; to start a server, run: terrace serve [config-file] [--name value ...]", err)
	})
	root.AddCommand(serveCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "terrace:", err)
		os.Exit(1)
	}
}
