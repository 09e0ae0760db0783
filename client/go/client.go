package quantwire

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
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
	// Retries is how many more times a call is tried while the server is unavailable or full. The
	// default is 4.
	Retries *int
	// Lane is how tensors travel. The default is [LaneAuto].
	Lane Lane
}

// A Client calls a quantwire server, or several replicas of one in turn. It is safe for concurrent
// use.
type Client struct {
	conn    *grpc.ClientConn
	retries int
	lane    Lane
	shared  sharedMemory
	known   atomic.Pointer[knownCapabilities]
}

const (
	defaultRetries = 4
	// Windows this large cover a call's data in flight, which spares the pings that size them.
	windowSize = 8 << 20
	// Each HTTP/2 frame is 16 KiB: larger buffers move many in one system call.
	socketBufferSize = 256 << 10
)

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
	replicas, err := splitAddress(address)
	if err != nil {
		return nil, err
	}
	if path, ok := unixPath(replicas[0]); ok && len(replicas) == 1 {
		c.shared.socket = path + ".shm"
	}
	security, err := options.security()
	if err != nil {
		return nil, err
	}
	target, dialOptions := resolve(replicas)
	dialOptions = append(dialOptions,
		grpc.WithDisableServiceConfig(),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
		// gRPC's own pause between reconnections grows to two minutes, far past a call's retries.
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstPause / 2, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 5 * firstPause},
			MinConnectTimeout: 20 * time.Second,
		}),
		grpc.WithStaticStreamWindowSize(windowSize),
		grpc.WithStaticConnWindowSize(windowSize),
		grpc.WithReadBufferSize(socketBufferSize),
		grpc.WithWriteBufferSize(socketBufferSize),
	)
	if c.conn, err = grpc.NewClient(target, append(dialOptions, security...)...); err != nil {
		return nil, invalidf("address %q: %v", address, err)
	}
	return c, nil
}

// Close ends the client's calls and connections. Results stay valid, and so does each [Buffer]
// until its own Close.
func (c *Client) Close() error {
	c.shared.close()
	return c.conn.Close()
}

// invoke makes one attempt at a unary call.
func (c *Client) invoke(ctx context.Context, method string, request, response any) error {
	var trailer metadata.MD
	if err := c.conn.Invoke(ctx, method, request, response, grpc.Trailer(&trailer)); err != nil {
		return statusError(err, trailer)
	}
	return nil
}

func splitAddress(address string) ([]string, error) {
	replicas := strings.Split(address, ",")
	for i, replica := range replicas {
		replica = strings.TrimPrefix(strings.TrimSpace(replica), "dns:///")
		path, isUnix := unixPath(replica)
		_, port, _ := net.SplitHostPort(replica)
		if isUnix && path == "" || !isUnix && port == "" {
			return nil, invalidf("address is %q, but must be HOST:PORT, unix:PATH or a comma-separated list of those", address)
		}
		replicas[i] = replica
	}
	return replicas, nil
}

// unixPath returns the path in "unix:PATH" or "unix://PATH".
func unixPath(address string) (string, bool) {
	path, ok := strings.CutPrefix(address, "unix:")
	return strings.TrimPrefix(path, "//"), ok
}

// resolve returns the gRPC target that stands for replicas, and the options that it needs.
func resolve(replicas []string) (string, []grpc.DialOption) {
	if _, isUnix := unixPath(replicas[0]); !isUnix && len(replicas) == 1 {
		return "dns:///" + replicas[0], nil
	}
	var state resolver.State
	for _, replica := range replicas {
		address := resolver.Address{Addr: replica, ServerName: replica}
		if _, isUnix := unixPath(replica); isUnix {
			address.ServerName = "localhost"
		}
		state.Addresses = append(state.Addresses, address)
	}
	list := manual.NewBuilderWithScheme("quantwire")
	list.InitialState(state)
	dial := func(ctx context.Context, address string) (net.Conn, error) {
		var dialer net.Dialer
		if path, ok := unixPath(address); ok {
			return dialer.DialContext(ctx, "unix", path)
		}
		return dialer.DialContext(ctx, "tcp", address)
	}
	return "quantwire:///replicas", []grpc.DialOption{grpc.WithResolvers(list), grpc.WithContextDialer(dial)}
}
