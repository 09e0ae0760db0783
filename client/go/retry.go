package quantwire

import (
	"cmp"
	"context"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
)

// retry runs attempt until it succeeds, fails for good or has used up the retries, each of which is
// a round of all the replicas. Before each repeat it rewinds in, which may be nil, and gives up if
// that cannot be done.
func (c *Client) retry(ctx context.Context, in *input, attempt func(*replica) error) error {
	if ctx == nil {
		return nilError("the context")
	}
	for left, pause := c.retries, firstPause; ; left, pause = left-1, min(2*pause, longestPause) {
		var failure error
		hopeful := false
		for untried := c.replicas; len(untried) > 0; {
			r := c.pick(ctx, untried)
			err := attempt(r)
			if err == nil {
				return nil
			}
			// It may come back with other limits.
			r.known.Store(nil)
			if len(c.replicas) > 1 && details(err).Code == codes.DeadlineExceeded {
				r.doubt()
			}
			lack := r.lack(err)
			transient := r.transient(err) || lack != nil && isName(r.address)
			if err = cmp.Or(lack, err); !transient && lack == nil || ctx.Err() != nil || in != nil && !in.rewind() {
				return err
			}
			// A replica that answered has more to say than one that is away.
			if failure == nil || details(err).Code != codes.Unavailable {
				failure = err
			}
			hopeful = hopeful || transient
			untried = slices.DeleteFunc(slices.Clone(untried), func(other *replica) bool { return other == r })
		}
		if left == 0 || !hopeful {
			return failure
		}
		select {
		case <-time.After(pause*4/5 + rand.N(pause*2/5)):
		case <-ctx.Done():
			return errorf(details(contextError(ctx)).Code, "%v while waiting to retry after: %s", ctx.Err(), details(failure).Message)
		}
	}
}

func (r *replica) transient(err error) bool {
	e := details(err)
	return e.Code == codes.Unavailable ||
		// A server cancels a call that races with its shutdown; the client's own Close does so too.
		e.Code == codes.Canceled && r.conn.GetState() != connectivity.Shutdown ||
		e.Code == codes.ResourceExhausted && (e.Limit == "max_streams" || e.Limit == "max_memory")
}

var (
	unknownType  = regexp.MustCompile(`^(source|target)\.dtype is ".*", but must be one of`)
	unknownField = regexp.MustCompile(`^streamed has "([^"]+)"`)
)

// lack returns the error to show if err is how a server refuses what only a later release has, and
// otherwise nil. Capabilities cannot tell: behind one name, they may be another server's.
func (r *replica) lack(err error) error {
	switch e := details(err); {
	case e.Code == codes.InvalidArgument && unknownType.MatchString(e.Message):
		return err
	case e.Code == codes.InvalidArgument && unknownField.MatchString(e.Message):
		return invalidf("the server at %s is too old to take %s", r.address, unknownField.FindStringSubmatch(e.Message)[1])
	}
	return nil
}

// pick takes turns among the replicas that are connected, and waits for the first to be. One that
// fell silent is not connected until it answers again. If none can be, it returns one that fails.
func (c *Client) pick(ctx context.Context, replicas []*replica) *replica {
	for len(replicas) > 1 && ctx.Err() == nil {
		var ready []*replica
		connecting := map[*replica]connectivity.State{}
		for _, r := range replicas {
			switch state := r.conn.GetState(); state {
			case connectivity.Ready:
				ready = append(ready, r)
			case connectivity.Idle:
				r.conn.Connect()
				fallthrough
			case connectivity.Connecting:
				connecting[r] = state
			}
		}
		if trusted := slices.DeleteFunc(slices.Clone(ready), func(r *replica) bool { return r.suspect.Load() }); len(trusted) > 0 {
			ready = trusted
		}
		if len(ready) > 0 {
			return ready[c.turn.Add(1)%uint64(len(ready))]
		}
		if len(connecting) == 0 {
			break
		}
		waiting, changed := context.WithCancel(ctx)
		for r, state := range connecting {
			go func() {
				r.conn.WaitForStateChange(waiting, state)
				changed()
			}()
		}
		<-waiting.Done()
		changed()
	}
	return replicas[0]
}
