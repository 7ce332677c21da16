// Bench runs the same work on terrace and on its peers, checks every reply, and
// prints rates, latencies, memory and disk use as Markdown tables.
//
//	go run ./bench                                  # the default suites, about 20 minutes
//	go run ./bench -suites hot                      # in memory, against Valkey and Redis
//	go run ./bench -suites beyond -servers terrace -data 100b -rows get16 -profile /tmp/profiles
//	go run ./bench -suites families,large,coldfamilies,huge  # the data types, about 30 minutes
//	go run ./bench -suites apps                     # transactions, scripts and pub/sub
//	go run ./bench -suites large -servers terrace -rows 'zset-*' -scale 0.5 -seconds 10
//	go run ./bench -help                            # all flags, suites and rows
//
// It builds ./cmd/terrace, finds kvrocks, valkey-server and redis-server on
// PATH, and starts each on loopback in a folder that it removes afterwards. It
// speaks only RESP and runs only on Linux. A wrong reply or an error makes the
// exit status 1; a missed target does not. Run it on an otherwise idle machine,
// and compare only figures from one run.
//
// # Method
//
// One thread drives all connections in a closed loop: each sends a pipeline,
// waits for all its replies, and sends the next. A command's latency is that of
// its whole pipeline. A value is a function of its key, so the exact reply is
// known when the request is made. Keys are filled in a scattered order.
// Where a reply depends on other connections, as that of a pop does, it must be
// a number in the possible range, or an intact value.
//
// The suites of types start fresh servers for each fixture, which is one type at
// one size, and load only the fixtures that the chosen rows need. With -profile,
// a terrace with cold data restarts after the load, so that the load and the
// rows get a profile each.
//
// The servers take turns. After each turn the bench waits until that server has
// all but stopped using the CPU, so that its compactions slow no other row.
// That deferred work counts toward neither the rate nor the CPU per command;
// -v shows how long it took. Peak RSS is the process's VmHWM since its start,
// and disk size is the allocated blocks at rest.
//
// # Adding a row
//
// Write a command in commands.go, which appends a request and its reply to a
// batch, and add a line to a table in rows.go. For the other types, these are
// type_commands.go and type_rows.go.
package main
