// Package apps holds only tests. They use the server as applications do: through stock clients
// and job frameworks, with the data kept cold.
package apps
