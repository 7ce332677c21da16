// Package rdb reads and writes values as Redis and Valkey store them in snapshots and DUMP payloads.
package rdb
