package command_test

import "terrace/engine/servertest"

func hashContents(c *servertest.Client, key any) string { return unordered(c.Do("HGETALL", key), 2) }
