package quantwire_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	quantwire "github.com/quantwire/quantwire/client/go"
)

func TestCallsGoToEachReplicaInTurn(t *testing.T) {
	a, b := startServer(t), startServer(t)
	c := connect(t, a.tcp+", "+b.unix, quantwire.Options{})
	eventually(t, "both replicas convert", func() bool {
		must(c.Quantize(t.Context(), quantwire.FromSlice(noise(1, 8)), tenth))(t)
		return a.metric(t, "quantwire_tensors_total") >= 5 && b.metric(t, "quantwire_tensors_total") >= 5
	})
}

func TestNoCallFailsWhileReplicasRestartInTurn(t *testing.T) {
	replicas := []*server{startServer(t), startServer(t)}
	c := connect(t, replicas[0].tcp+","+replicas[1].tcp, quantwire.Options{})
	var stop atomic.Bool
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop.Store(true)
	for _, n := range []int{100, 10_000, 1 << 19} {
		values := noise(1, n)
		want := tenths(values)
		callers.Go(func() {
			for !stop.Load() {
				if q, err := c.Quantize(t.Context(), quantwire.FromSlice(values), tenth); err != nil || !bytes.Equal(q.Data, want) {
					t.Errorf("%d elements: wrong bytes, or error %v", n, err)
					return
				}
			}
		})
	}
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		for _, s := range replicas {
			s.restart(t, signal)
			eventually(t, "the new process gets calls", func() bool { return s.metric(t, "quantwire_tensors_total") > 10 })
		}
	}
}

func TestARetryWritesEachByteOnceButNeedsASeeker(t *testing.T) {
	s, values := startServer(t), noise(1, 12<<20)
	x, want := quantwire.FromSlice(values), tenths(values)
	onEachLane(t, s, func(t *testing.T, c *quantwire.Client) {
		var written []byte
		killing := quantwire.ToWriter(writerFunc(func(p []byte) (int, error) {
			if written == nil {
				s.restart(t, syscall.SIGKILL)
			}
			written = append(written, p...)
			return len(p), nil
		}))
		_, err := c.Quantize(t.Context(), streamOf(x, bytes.NewBuffer(x.Data)), tenth, killing)
		refused(t, err, codes.Unavailable)

		written = nil
		must(c.Quantize(t.Context(), streamOf(x, bytes.NewReader(x.Data)), tenth, killing))(t)
		equal(t, "bytes", written, want)
	})
}

// stall starts a call whose reader never gives a byte, and returns its outcome to come.
func stall(ctx context.Context, t *testing.T, c *quantwire.Client) <-chan error {
	r, w := io.Pipe()
	t.Cleanup(func() { w.Close() })
	outcome := make(chan error, 1)
	go func() {
		_, err := c.Quantize(ctx, quantwire.Stream{Shape: []int{1 << 20}, Encoding: encoding{DType: "float32"}, Reader: r}, tenth)
		outcome <- err
	}()
	// This returns once the call has read it all.
	must(w.Write(make([]byte, 128<<10)))(t)
	return outcome
}

func TestAFullServerIsTriedAsOftenAsAsked(t *testing.T) {
	s, x := startServer(t, "--max-streams=1"), quantwire.FromSlice(noise(1, 1<<18))
	ctx, release := context.WithCancel(t.Context())
	stall(ctx, t, connect(t, s.tcp, quantwire.Options{}))
	eventually(t, "the server is full", func() bool { return s.metric(t, "quantwire_streams") == 1 })
	refusals := func() float64 { return s.metric(t, "quantwire_refusals_total", "max_streams") }

	_, err := connect(t, s.tcp, quantwire.Options{Retries: new(2)}).Quantize(t.Context(), x, tenth)
	refused(t, err, codes.ResourceExhausted)
	equal(t, "limit", err.(*quantwire.Error).Limit, "max_streams")
	// The server counts a refusal after it has sent it.
	eventually(t, "the refusals are counted", func() bool { return refusals() >= 3 })
	equal(t, "attempts", refusals(), 3)

	outcome, c := make(chan error), connect(t, s.tcp, quantwire.Options{Retries: new(20)})
	go func() {
		_, err := c.Quantize(t.Context(), x, tenth)
		outcome <- err
	}()
	eventually(t, "another call is refused", func() bool { return refusals() > 3 })
	release()
	equal(t, "outcome", <-outcome, nil)
}

func TestADeadlineEndsTheRetriesAndKeepsTheirCause(t *testing.T) {
	c := connect(t, "unix:"+t.TempDir()+"/none", quantwire.Options{Retries: new(1000)})
	ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
	defer cancel()
	_, err := c.Capabilities(ctx)
	refused(t, err, codes.DeadlineExceeded, "/none")
	equal(t, "matches the context's error", errors.Is(err, context.DeadlineExceeded), true)
}

func TestCancellingEndsACallWhoseReaderIsStuck(t *testing.T) {
	s := startServer(t)
	onEachLane(t, s, func(t *testing.T, c *quantwire.Client) {
		ctx, cancel := context.WithCancel(t.Context())
		outcome := stall(ctx, t, c)
		eventually(t, "the stream is open", func() bool { return s.metric(t, "quantwire_streams") == 1 })
		cancel()
		equal(t, "cancelled", errors.Is(<-outcome, context.Canceled), true)
		eventually(t, "the stream is gone", func() bool { return s.metric(t, "quantwire_streams") == 0 })
	})
}

func TestAClosedClientFailsWithoutRetrying(t *testing.T) {
	c := connect(t, standard.tcp, quantwire.Options{Retries: new(1000)})
	c.Close()
	_, err := c.Quantize(t.Context(), quantwire.FromSlice(noise(1, 8)), tenth)
	refused(t, err, codes.Canceled, "closing")
}

func TestBadAddressesAndOptionsAreRefused(t *testing.T) {
	for _, address := range []string{"", "localhost", "unix:", "127.0.0.1:1,", "http://localhost:1"} {
		_, err := quantwire.NewClient(address, nil)
		refused(t, err, codes.InvalidArgument, "HOST:PORT")
	}
	_, err := quantwire.NewClient(standard.tcp, &quantwire.Options{Retries: new(-1)})
	refused(t, err, codes.InvalidArgument, "Retries")
	_, err = quantwire.NewClient(standard.tcp, &quantwire.Options{Lane: "fast"})
	refused(t, err, codes.InvalidArgument, "lane")
}
