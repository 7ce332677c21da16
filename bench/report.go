//go:build linux

package main

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
)

const mib = 1 << 20

// A report prints Markdown tables, each line as soon as it is known.
type report struct {
	out     io.Writer
	fail    func(error) // ends the run when no one can read the report
	title   string      // of the current section
	columns string      // the header of the open table
	notes   []string    // held back until the open table ends
	met     int
	missed  []string
}

func (r *report) printf(format string, args ...any) {
	if _, err := fmt.Fprintf(r.out, format, args...); err != nil {
		r.fail(err)
	}
}

func (r *report) section(format string, args ...any) {
	r.endTable()
	r.title = fmt.Sprintf(format, args...)
	r.printf("\n## %s\n", r.title)
}

func (r *report) note(format string, args ...any) {
	r.notes = append(r.notes, fmt.Sprintf(format, args...))
}

func (r *report) endTable() {
	for _, note := range r.notes {
		r.printf("\n%s\n", note)
	}
	r.columns, r.notes = "", nil
}

func (r *report) line(columns string, cells ...string) {
	if columns != r.columns {
		r.columns = columns
		r.printf("\n| %s |\n|%s\n", columns, strings.Repeat("---|", len(cells)))
	}
	r.printf("| %s |\n", strings.Join(cells, " | "))
}

func (r *report) verdict(what string, met bool) string {
	if met {
		r.met++
		return "yes"
	}
	r.missed = append(r.missed, r.title+": "+what)
	return "**no**"
}

// check prints a figure that has a limit of its own.
func (r *report) check(what, measured, target string, met bool) {
	r.line("Check | Measured | At most | Met", what, measured, target, r.verdict(what, met))
}

func (r *report) checkBytes(what string, measured, limit int64) {
	r.check(what, formatMiB(measured)+" MiB", formatMiB(limit)+" MiB", measured <= limit)
}

func (r *report) checkTime(what string, measured, limit time.Duration) {
	r.check(what, formatMillis(measured)+" ms", formatMillis(limit)+" ms", measured <= limit)
}

// checkSlowdown judges a time against another that it should be close to.
func (r *report) checkSlowdown(what string, measured, base time.Duration, limit float64) {
	ratio := measured.Seconds() / base.Seconds()
	r.check(what, fmt.Sprintf("%.2fx, %s / %s ms", ratio, formatMillis(measured), formatMillis(base)), fmt.Sprintf("%gx", limit), ratio <= limit)
}

// comparison prints one row. Either side may be nil.
func (r *report) comparison(row row, ours, peer *measurement, judgeP99 bool) {
	const none = "-"
	show := func(m *measurement, figure func(*measurement) string) string {
		if m == nil {
			return none
		}
		return figure(m)
	}
	both := func(figure func(*measurement) string) string { return show(ours, figure) + " / " + show(peer, figure) }

	title := row.label()
	ratio, target, met, p99Met := none, none, none, none
	if row.target > 0 {
		target = fmt.Sprintf("%gx", row.target)
	}
	if row.goal > 0 {
		target += fmt.Sprintf(" (goal %gx)", row.goal)
	}
	if ours != nil && peer != nil {
		// Rounded down, so that a miss never prints as the target itself.
		ratio = fmt.Sprintf("%.2fx", math.Floor(100*ours.rate/peer.rate)/100)
		if row.target > 0 {
			met = r.verdict(title, ours.rate >= row.target*peer.rate)
		}
		if row.target > 0 && judgeP99 {
			p99Met = r.verdict("p99 of "+title, ours.p99 <= peer.p99)
		}
	}
	r.line("Row | terrace, per s | Peer, per s | Ratio | First | Met | p99, ms | p99 met | "+
		"Server CPU, µs | Generator CPU, µs | Peak RSS, MiB | Disk, MiB",
		title,
		show(ours, func(m *measurement) string { return formatCount(m.rate) }),
		show(peer, func(m *measurement) string { return formatCount(m.rate) + " " + m.server }),
		ratio, target, met,
		both(func(m *measurement) string { return formatMillis(m.p99) }), p99Met,
		both(func(m *measurement) string { return formatFigure(m.serverCPU.Seconds() * 1e6) }),
		both(func(m *measurement) string {
			return fmt.Sprintf("%s (%.0f%%)", formatFigure(m.generatorCPU.Seconds()*1e6), 100*m.generatorCPU.Seconds()*m.rate)
		}),
		both(func(m *measurement) string { return formatMiB(m.peakRSS) }),
		both(func(m *measurement) string { return formatMiB(m.disk) }))
}

func (r *report) summary(elapsed time.Duration) {
	r.section("Summary")
	r.printf("\nEvery reply was right. Targets met: %d of %d. Time: %v.\n", r.met, r.met+len(r.missed), elapsed.Round(time.Second))
	if len(r.missed) > 0 {
		r.printf("\nMissed:\n\n- %s\n", strings.Join(r.missed, "\n- "))
	}
}

// formatFigure keeps three significant digits, and all before the point.
func formatFigure(x float64) string {
	if math.Abs(x) >= 100 {
		return strconv.FormatFloat(x, 'f', 0, 64)
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

func formatCount(n float64) string {
	switch {
	case n >= 1e6:
		return formatFigure(n/1e6) + "M"
	case n >= 1e3:
		return formatFigure(n/1e3) + "k"
	}
	return formatFigure(n)
}

func formatMiB(bytes int64) string { return formatFigure(float64(bytes) / mib) }

func formatMillis(d time.Duration) string { return formatFigure(d.Seconds() * 1e3) }
