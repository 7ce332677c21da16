package command_test

import "terrace/engine/servertest"

func streamContents(c *servertest.Client, key any) string { return c.Do("XRANGE", key, "-", "+") }
