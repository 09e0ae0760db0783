package quantwire

import (
	"cmp"
	"math/rand/v2"
	"sync/atomic"
)

// Options configures a [Client]. The zero value talks plain text to a server that needs no token.
type Options struct {
	// TLS turns TLS on with the system's roots. Each of the other TLS fields turns it on too.
	TLS bool
	// TLSCA is a PEM file of the authorities to trust in place of the system's.
	TLSCA string
	// TLSCert and TLSKey are the PEM files of the client's certificate, for mutual TLS. They are
	// read again for each connection.
	TLSCert, TLSKey string
	// TLSServerName is the name to expect in the server's certificate, if not that of the address.
	TLSServerName string
	// TokenFile holds the bearer token. It is read again for each call.
	TokenFile string
	// Retries is how many more times a call is tried on each replica while they are all unavailable
	// or full. The default is 4.
	Retries *int
	// Lane is how tensors travel. The default is [LaneAuto].
	Lane Lane
}

// A Client calls a quantwire server, or several replicas of one in turn. It is safe for concurrent
// use.
type Client struct {
	replicas []*replica
	turn     atomic.Uint64
	retries  int
	lane     Lane
	shared   sharedMemory
}

const defaultRetries = 4

// NewClient returns a client for address: "HOST:PORT", "unix:PATH", or a comma-separated list of
// replicas. A lone host name may resolve to several replicas. The client connects on its first call.
// A nil options means the defaults.
func NewClient(address string, options *Options) (*Client, error) {
	if options == nil {
		options = &Options{}
	}
	c := &Client{retries: defaultRetries, lane: options.Lane}
	if options.Retries != nil {
		c.retries = *options.Retries
	}
	if c.retries < 0 {
		return nil, invalidf("Retries is %d, but must be 0 or more", c.retries)
	}
	if err := c.lane.check(); err != nil {
		return nil, err
	}
	addresses, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	if path, ok := unixPath(addresses[0]); ok && len(addresses) == 1 {
		c.shared.socket = path + ".shm"
	}
	security, err := options.security()
	if err != nil {
		return nil, err
	}
	for _, address := range addresses {
		r, err := newReplica(address, len(addresses) == 1, security)
		if err != nil {
			c.Close()
			return nil, invalidf("address %q: %v", address, err)
		}
		c.replicas = append(c.replicas, r)
	}
	// Clients that start together then do not all begin with the same replica.
	c.turn.Store(rand.Uint64())
	return c, nil
}

// Close ends the client's calls and connections. Results stay valid, and so does each [Buffer]
// until its own Close.
func (c *Client) Close() (err error) {
	c.shared.close()
	for _, r := range c.replicas {
		err = cmp.Or(err, r.conn.Close())
	}
	return err
}
