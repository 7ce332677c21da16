package command

import "strings"

type membership struct {
	category string
	applies  bool
}

// memberships derives the ACL categories from the row, in Redis's order.
func (cmd *Command) memberships() []membership {
	has := func(f Flags) bool { return cmd.Flags&f != 0 }
	// A row that only holds subcommands is not in their family's category.
	in := func(group string) bool { return cmd.Group == group && cmd.Run != nil }
	sorts, waits := strings.HasPrefix(cmd.Name, "sort"), strings.HasPrefix(cmd.Name, "wait")
	inspects := cmd.parentWord() == "memory" || cmd.Name == "lolwut"
	return []membership{
		{"keyspace", in("generic") && !sorts && !waits || in("server") && has(Write|ReadOnly) && !inspects},
		{"read", has(ReadOnly) && !in("scripting")},
		{"write", has(Write)},
		{"set", in("set") || sorts},
		{"sortedset", in("sorted-set") || sorts},
		{"list", in("list") || sorts},
		{"hash", in("hash")},
		{"string", in("string")},
		{"bitmap", in("bitmap")},
		{"hyperloglog", in("hyperloglog")},
		{"geo", in("geo")},
		{"stream", in("stream")},
		{"bloom", in("bf")},
		{"pubsub", has(PubSub)},
		{"admin", has(Admin) || cmd.Name == "role"},
		{"fast", has(Fast)},
		{"slow", !has(Fast)},
		{"blocking", has(Blocking) || waits},
		{"dangerous", has(Admin | Dangerous)},
		{"connection", in("connection") || cmd.parentWord() == "command" || waits || in("cluster") && has(Fast)},
		{"transaction", in("transactions")},
		{"scripting", in("scripting")},
	}
}

// Categories names all ACL categories.
func Categories() (names []string) {
	for _, m := range new(Command).memberships() {
		names = append(names, m.category)
	}
	return names
}

// Categories names the command's ACL categories.
func (cmd *Command) Categories() (names []string) {
	for _, m := range cmd.memberships() {
		if m.applies {
			names = append(names, m.category)
		}
	}
	return names
}
