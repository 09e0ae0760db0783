package quantwire

import (
	"context"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
)

// retry runs attempt until it succeeds, fails for good or has used up the retries. Before each
// repeat it rewinds in, which may be nil, and gives up if that cannot be done.
func (c *Client) retry(ctx context.Context, in *input, attempt func() error) error {
	pause := firstPause
	for left := c.retries; ; left-- {
		err := attempt()
		if err == nil {
			return nil
		}
		// The next server to answer may have other limits.
		c.known.Store(nil)
		if left == 0 || !c.transient(err) || ctx.Err() != nil || in != nil && !in.rewind() {
			return err
		}
		select {
		case <-time.After(pause*4/5 + rand.N(pause*2/5)):
		case <-ctx.Done():
			return errorf(details(contextError(ctx)).Code, "%v while waiting to retry after: %s", ctx.Err(), details(err).Message)
		}
		pause = min(2*pause, longestPause)
	}
}

func (c *Client) transient(err error) bool {
	e := details(err)
	return e.Code == codes.Unavailable ||
		// A server cancels a call that races with its shutdown; the client's own Close does so too.
		e.Code == codes.Canceled && c.conn.GetState() != connectivity.Shutdown ||
		e.Code == codes.ResourceExhausted && (e.Limit == "max_streams" || e.Limit == "max_memory")
}
