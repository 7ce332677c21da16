package acl

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"terrace/engine/command"
)

// Account follows one user through every change, up to its deletion. A new user of
// the same name has a new account.
type Account struct{ user atomic.Pointer[User] }

// User returns the latest snapshot.
func (a *Account) User() *User { return a.user.Load() }

// Registry holds a server's users.
type Registry struct {
	catalog        *catalog
	defaultAccount Account

	mu       sync.RWMutex
	accounts map[string]*Account
}

// NewRegistry returns a registry for a table's rows, with only the default user,
// who may do everything and needs no password.
func NewRegistry(rows []*command.Command) *Registry {
	r := &Registry{catalog: newCatalog(rows)}
	r.accounts = map[string]*Account{DefaultName: &r.defaultAccount}
	r.defaultAccount.user.Store(r.newDefaultUser())
	return r
}

func (r *Registry) newDefaultUser() *User {
	e := editor{catalog: r.catalog}
	return e.mustEdit(e.newUser(DefaultName), "on", "nopass", "~*", "&*", "+@all")
}

// mustEdit is for rules that cannot fail.
func (e editor) mustEdit(u *User, rules ...string) *User {
	u, err := e.edit(u, rules)
	if err != nil {
		panic(err)
	}
	return u
}

// Default returns the account that a connection starts with.
func (r *Registry) Default() *Account { return &r.defaultAccount }

// Find returns a user's account, or nil.
func (r *Registry) Find(name string) *Account {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.accounts[name]
}

// Authenticate returns the account that the credentials open, or nil.
func (r *Registry) Authenticate(name, password []byte) *Account {
	account := r.Find(string(name))
	if account == nil {
		return nil
	}
	if u := account.User(); u.enabled && (u.noPassword || u.HasPassword(password)) {
		return account
	}
	return nil
}

// Users returns all users, by name.
func (r *Registry) Users() []*User {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var users []*User
	for _, name := range slices.Sorted(maps.Keys(r.accounts)) {
		users = append(users, r.accounts[name].User())
	}
	return users
}

// Commands returns the commands of a category.
func (r *Registry) Commands(category string) (commands []*command.Command, found bool) {
	return r.catalog.named("@" + lowerASCII(category))
}

// Set applies all the rules to a user, who is created if need be, or none. allChannels is
// acl-pubsub-default. Its errors are Redis's, without "ERR ".
func (r *Registry) Set(name string, rules []string, allChannels bool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	e := editor{r.catalog, allChannels}
	u := e.newUser(name)
	if account := r.accounts[name]; account != nil {
		u = account.User()
	}
	u, err := e.edit(u, rules)
	if err == nil {
		r.store(u)
	}
	return err
}

// RequirePassword makes password the default user's only one; "" means that none is needed.
func (r *Registry) RequirePassword(password string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.store(r.withPassword(r.defaultAccount.User(), password))
}

func (r *Registry) withPassword(u *User, password string) *User {
	return editor{catalog: r.catalog}.mustEdit(u, "resetpass", either(password == "", "nopass", ">"+password))
}

func (r *Registry) store(u *User) {
	if r.accounts[u.name] == nil {
		r.accounts[u.name] = new(Account)
	}
	r.accounts[u.name].user.Store(u)
}

// Delete removes users, and counts those that existed.
func (r *Registry) Delete(names []string) (deleted int, err error) {
	if slices.Contains(names, DefaultName) {
		return 0, errDefaultStays
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, name := range names {
		if r.accounts[name] != nil {
			r.remove(name)
			deleted++
		}
	}
	return deleted, nil
}

func (r *Registry) remove(name string) {
	gone := editor{catalog: r.catalog}.newUser(name)
	gone.deleted = true
	r.accounts[name].user.Store(gone)
	delete(r.accounts, name)
}
