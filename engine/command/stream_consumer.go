package command

import "terrace/engine/value"

// maxLoggedClaims bounds the IDs in the effect of a command that was not sent them.
const maxLoggedClaims = 16384

var (
	wordXgroup         = []byte("XGROUP")
	wordCreateconsumer = []byte("CREATECONSUMER")
	wordSetid          = []byte("SETID")
	wordEntriesread    = []byte("ENTRIESREAD")
	wordXack           = []byte("XACK")
	wordXclaim         = []byte("XCLAIM")
	wordTime           = []byte("TIME")
	wordRetrycount     = []byte("RETRYCOUNT")
	wordForce          = []byte("FORCE")
	wordJustid         = []byte("JUSTID")
)

// consumerCall is what a command that reads or claims for a consumer does to one stream.
// It is opened with openGroup and openConsumer, and ends with saveConsumer and storeConsumerCall.
type consumerCall struct {
	groupCall
	consumer value.StreamConsumer
	saved    [2]int64 // the consumer's times, as the stream has them
	changed  bool
	created  bool // the consumer

	// While claiming, the effect ends in an XCLAIM that takes more IDs like claimed, and lacks its options.
	claiming bool
	claimed  value.Pending
}

// openConsumer finds or makes the consumer, and notes that it was seen.
func (c *Call) openConsumer(m *consumerCall, name []byte) (err error) {
	var found bool
	now := c.Session.Now()
	if m.consumer, found, err = m.stream.Consumer(&m.group, name); !found && err == nil {
		m.consumer, err = m.stream.AddConsumer(&m.group, name, now)
		m.changed, m.created = true, true
		c.logAlso(wordXgroup, wordCreateconsumer, m.key, m.group.Name, name)
	}
	m.saved = [...]int64{m.consumer.SeenAt, m.consumer.ActiveAt}
	m.consumer.SeenAt = now
	return err
}

func (c *Call) saveConsumer(m *consumerCall) error {
	c.endClaims(m)
	if m.saved == [...]int64{m.consumer.SeenAt, m.consumer.ActiveAt} {
		return nil
	}
	m.changed = true
	return m.stream.SaveConsumer(&m.group, &m.consumer)
}

// storeConsumerCall logs nothing if only a consumer's times have changed. As in Redis, they
// are not worth a write to the log for each poll.
func (c *Call) storeConsumerCall(m *consumerCall) {
	if !m.changed {
		return
	}
	if c.storeGroups(&m.groupCall); m.created {
		c.announceAs(eventCreateConsumer)
	}
	c.unlogged = len(c.effect) == 0 && c.Session.Changed()
}

// assign makes an entry pending for the consumer.
func (c *Call) assign(m *consumerCall, p value.Pending, log bool) error {
	if m.changed = true; log {
		if !m.claiming || p.DeliveredAt != m.claimed.DeliveredAt || p.Deliveries != m.claimed.Deliveries {
			c.endClaims(m)
			c.logAlso(wordXclaim, m.key, m.group.Name, m.consumer.Name, c.number(0))
			m.claiming, m.claimed = true, p
		}
		c.effect = append(c.effect, c.idText(p.ID))
	}
	return m.stream.Assign(&m.group, &m.consumer, p)
}

func (c *Call) endClaims(m *consumerCall) {
	if m.claiming {
		m.claiming = false
		c.effect = append(c.effect, wordTime, c.number(m.claimed.DeliveredAt), wordRetrycount, c.number(m.claimed.Deliveries), wordForce, wordJustid)
	}
}

// dropPending is for a pending entry that the stream no longer has.
func (c *Call) dropPending(m *consumerCall, id value.StreamID) error {
	c.endClaims(m)
	c.logAlso(wordXack, m.key, m.group.Name, c.idText(id))
	m.changed = true
	_, err := m.stream.Acknowledge(&m.group, id)
	return err
}

func (c *Call) logGroupID(m *consumerCall) {
	c.endClaims(m)
	c.logAlso(wordXgroup, wordSetid, m.key, m.group.Name, c.idText(m.group.LastID), wordEntriesread, c.number(m.group.EntriesRead))
}
