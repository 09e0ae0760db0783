package quantwire

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
)

// A replica is one entry of a client's address.
type replica struct {
	address string
	conn    *grpc.ClientConn
	known   atomic.Pointer[knownCapabilities]
	suspect atomic.Bool // Whether a call has timed out on it, and it has not answered since.
}

const (
	// A server that has sent nothing for pingAfter is pinged, and has pingTimeout to answer. gRPC
	// pings no sooner than this, and servers allow a ping in 5 seconds.
	pingAfter, pingTimeout = 10 * time.Second, 7 * time.Second
	// The kernel accepts connections for a frozen server, so only a limit ends the wait for its answer.
	connectTimeout = 7 * time.Second

	// Windows this large cover a call's data in flight, which spares the pings that size them.
	windowSize = 8 << 20
	// Each HTTP/2 frame is 16 KiB: larger buffers move many in one system call.
	socketBufferSize = 256 << 10
)

var dialOptions = []grpc.DialOption{
	grpc.WithDisableServiceConfig(),
	// This also connects again without waiting for a call, which finds a replica that is back.
	grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`),
	// gRPC's own pause between reconnections grows to two minutes, far past a call's retries.
	grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: firstPause / 2, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 5 * firstPause},
		MinConnectTimeout: connectTimeout,
	}),
	grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout, PermitWithoutStream: true}),
	grpc.WithStaticStreamWindowSize(windowSize),
	grpc.WithStaticConnWindowSize(windowSize),
	grpc.WithReadBufferSize(socketBufferSize),
	grpc.WithWriteBufferSize(socketBufferSize),
}

// newReplica does not connect yet. Only an address that stands alone is spread over the addresses of
// its name, and follows HTTPS_PROXY.
func newReplica(address string, alone bool, security []grpc.DialOption) (*replica, error) {
	target, options := url.URL{Scheme: "passthrough", Path: "/" + address}, slices.Concat(dialOptions, security)
	if path, ok := unixPath(address); ok {
		// The target's path is the name to expect in the server's certificate.
		target.Path = "/localhost"
		options = append(options, grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
			if err != nil {
				return nil, err
			}
			return &timedConn{UnixConn: conn.(*net.UnixConn), opened: time.Now()}, nil
		}))
	} else if alone {
		target.Scheme = "dns"
	}
	if !alone || onThisHost(address) {
		options = append(options, grpc.WithNoProxy())
	}
	conn, err := grpc.NewClient(target.String(), options...)
	return &replica{address: address, conn: conn}, err
}

// A timedConn ends when the server stops reading, as gRPC has TCP do. Otherwise gRPC would wait 5
// more seconds after a failed ping to write its farewell.
type timedConn struct {
	*net.UnixConn
	opened time.Time
	heard  atomic.Int64 // When the server last sent something, as the time since opened.
}

func (c *timedConn) Read(p []byte) (int, error) {
	n, err := c.UnixConn.Read(p)
	c.heard.Store(int64(time.Since(c.opened)))
	return n, err
}

// SetWriteDeadline does nothing, since gRPC would put off the deadline of a write that is stuck.
func (c *timedConn) SetWriteDeadline(time.Time) error { return nil }

func (c *timedConn) Write(p []byte) (int, error) {
	// The time runs out with the ping's, also where the ping or the farewell is the first write that
	// finds no room.
	end := max(time.Duration(c.heard.Load())+pingAfter+pingTimeout, time.Since(c.opened)+time.Second)
	_ = c.UnixConn.SetWriteDeadline(c.opened.Add(end))
	n, err := c.UnixConn.Write(p)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		c.Close()
	}
	return n, err
}

// doubt marks r as suspect until it answers or loses its connection.
func (r *replica) doubt() {
	if r.suspect.CompareAndSwap(false, true) {
		go func() {
			_, _ = r.askCapabilities(context.Background())
			r.suspect.Store(false)
		}()
	}
}

// invoke makes one attempt at a unary call.
func (r *replica) invoke(ctx context.Context, method string, request, response any) error {
	var trailer metadata.MD
	if err := r.conn.Invoke(ctx, method, request, response, grpc.Trailer(&trailer)); err != nil {
		return statusError(err, trailer)
	}
	return nil
}

func splitAddress(list string) ([]string, error) {
	addresses := strings.Split(list, ",")
	for i, address := range addresses {
		address = strings.TrimPrefix(strings.TrimSpace(address), "dns:///")
		path, isUnix := unixPath(address)
		_, port, _ := net.SplitHostPort(address)
		if isUnix && path == "" || !isUnix && (port == "" || isURL(address)) {
			return nil, invalidf("address is %q, but must be HOST:PORT, unix:PATH or a comma-separated list of those", list)
		}
		addresses[i] = address
	}
	return addresses, nil
}

// unixPath returns the path in "unix:PATH" or "unix://PATH".
func unixPath(address string) (string, bool) {
	path, ok := strings.CutPrefix(address, "unix:")
	return strings.TrimPrefix(path, "//"), ok
}

// isName reports whether the address has a host's name, behind which there may be several servers.
func isName(address string) bool {
	_, isUnix := unixPath(address)
	_, err := netip.ParseAddrPort(address)
	return !isUnix && err != nil
}

// onThisHost knows more spellings than net/http, which sends "LOCALHOST" and "0.0.0.0" to a proxy.
func onThisHost(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.IsLoopback() || ip.IsUnspecified()
	}
	return host == "" || strings.HasSuffix("."+strings.TrimSuffix(strings.ToLower(host), "."), ".localhost")
}
