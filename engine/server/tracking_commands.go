package server

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"terrace/codec"
	"terrace/engine/command"
)

// CLIENT TRACKING <ON|OFF> [REDIRECT id] [BCAST] [PREFIX prefix ...] [OPTIN] [OPTOUT] [NOLOOP]
func clientTracking(call *command.Call) error {
	c := connOf(call)
	mode, err := c.server.parseTrackingMode(call.Args[3:])
	if err != nil {
		return err
	}
	switch old := &c.tracking.trackingMode; keyword(call.Args[2]) {
	case "on":
		if err := mode.checkAgainst(old); err != nil {
			return err
		}
		if mode.broadcast && len(mode.prefixes) == 0 && !slices.Contains(old.prefixes, "") {
			mode.prefixes = []string{""}
		}
		err = c.startTracking(mode)
	case "off":
		c.stopTracking()
	default:
		return command.ErrSyntax
	}
	call.Reply.OK()
	return err
}

func (s *Server) parseTrackingMode(args [][]byte) (mode trackingMode, err error) {
	for mode.on = true; len(args) > 0 && err == nil; args = args[1:] {
		switch option, more := keyword(args[0]), len(args) > 1; {
		case option == "bcast":
			mode.broadcast = true
		case option == "optin":
			mode.optIn = true
		case option == "optout":
			mode.optOut = true
		case option == "noloop":
			mode.noLoop = true
		case option == "prefix" && more:
			args = args[1:]
			mode.prefixes = append(mode.prefixes, string(args[0]))
		case option != "redirect" || !more:
			err = command.ErrSyntax
		case mode.redirect != nil:
			err = command.Error("ERR A client can only redirect to a single other client")
		default:
			args = args[1:]
			mode.redirect, err = s.findRedirect(args[0])
		}
	}
	return mode, err
}

func (s *Server) findRedirect(arg []byte) (*conn, error) {
	id, ok := codec.ParseInt(arg)
	if !ok {
		return nil, command.ErrNotInteger
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.conns[id]; c != nil && !c.tracking.gone.Load() && !c.killed.Load() {
		return c, nil
	}
	return nil, command.Error("ERR The client ID you want redirect to does not exist")
}

func (m *trackingMode) checkAgainst(old *trackingMode) error {
	const firstTurnOff = " before disabling tracking for this client, and then re-enabling it with a different mode."
	switch {
	case !m.broadcast && len(m.prefixes) > 0:
		return command.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case old.on && old.broadcast != m.broadcast:
		return command.Error("ERR You can't switch BCAST mode on/off" + firstTurnOff)
	case m.broadcast && (m.optIn || m.optOut):
		return command.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case m.optIn && m.optOut:
		return command.Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case m.optIn && old.optOut || m.optOut && old.optIn:
		return command.Error("ERR You can't switch OPTIN/OPTOUT mode" + firstTurnOff)
	}
	return checkOverlap(m.prefixes, old.prefixes)
}

// checkOverlap refuses a new prefix that starts another or starts with one. In sorted order,
// a prefix is followed by all that start with it.
func checkOverlap(added, existing []string) error {
	all := slices.Concat(added, existing)
	order := make([]int, len(all))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(strings.Compare(all[a], all[b]), a-b) })
	for shortest, i := 0, 1; i < len(order); i++ {
		a, b := order[shortest], order[i]
		if !strings.HasPrefix(all[b], all[a]) {
			shortest = i
			continue
		}
		other := "another provided"
		if max(a, b) >= len(added) {
			other = "an existing"
		}
		if min(a, b) < len(added) { // two that exist can overlap, if BCAST was once given alone
			return command.Error(fmt.Sprintf("ERR Prefix '%s' overlaps with %s prefix '%s'. Prefixes for a single client must not overlap.",
				all[min(a, b)], other, all[max(a, b)]))
		}
	}
	return nil
}

// CLIENT CACHING <YES|NO>
func clientCaching(call *command.Call) error {
	t := &connOf(call).tracking
	switch answer := keyword(call.Args[2]); {
	case !t.on:
		return command.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case answer == "yes" && !t.optIn:
		return command.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case answer == "no" && !t.optOut:
		return command.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	case answer != "yes" && answer != "no":
		return command.ErrSyntax
	}
	t.caching = true
	call.Reply.OK()
	return nil
}

func clientGetRedir(call *command.Call) error {
	call.Reply.Int(connOf(call).tracking.redirectID())
	return nil
}

func clientTrackingInfo(call *command.Call) error {
	c := connOf(call)
	t, r := &c.tracking, &call.Reply
	status, redirect := c.trackingStatus()
	var flags []string
	for _, flag := range []struct {
		name string
		set  bool
	}{
		{"on", t.on}, {"off", !t.on}, {"bcast", t.broadcast},
		{"optin", t.optIn}, {"caching-yes", t.optIn && t.caching},
		{"optout", t.optOut}, {"caching-no", t.optOut && t.caching},
		{"noloop", t.noLoop}, {"broken_redirect", strings.Contains(status, "R")},
	} {
		if flag.set {
			flags = append(flags, flag.name)
		}
	}
	r.Map(3)
	r.BulkString("flags")
	r.Set(len(flags))
	for _, flag := range flags {
		r.BulkString(flag)
	}
	r.BulkString("redirect")
	r.Int(redirect)
	r.BulkString("prefixes")
	r.Array(len(t.prefixes))
	for _, prefix := range t.prefixes {
		r.BulkString(prefix)
	}
	return nil
}
