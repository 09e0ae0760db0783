package quantwire_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	quantwire "github.com/quantwire/quantwire/client/go"
)

func TestNoCallOfManyGoroutinesFailsWhileReplicasRestartInTurn(t *testing.T) {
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

func TestAFullServerNamesItsLimit(t *testing.T) {
	s := startServer(t, "--max-streams=1")
	stall(t.Context(), t, connect(t, s.tcp, quantwire.Options{}))
	eventually(t, "the tensor's stream is open", func() bool {
		return s.metric(t, "grpc_server_started_total", `"ConvertStream"`) == 1 && s.metric(t, "quantwire_streams") == 1
	})
	_, err := connect(t, s.tcp, quantwire.Options{Retries: new(0)}).Quantize(t.Context(), quantwire.FromSlice(noise(1, 1<<18)), tenth)
	refused(t, err, codes.ResourceExhausted)
	equal(t, "limit", err.(*quantwire.Error).Limit, "max_streams")
}

func TestBadOptionsAreRefusedBeforeAnyCall(t *testing.T) {
	_, err := quantwire.NewClient("localhost", nil)
	refused(t, err, codes.InvalidArgument, "HOST:PORT")
	_, err = quantwire.NewClient(standard.tcp, &quantwire.Options{Lane: "fast"})
	refused(t, err, codes.InvalidArgument, "lane")
	_, err = quantwire.NewClient(standard.tcp, &quantwire.Options{TokenFile: t.TempDir() + "/none"})
	equal(t, "missing file", errors.Is(err, fs.ErrNotExist), true)
}

// A replica that lacks a type or importance refuses the header, and the next then needs no seeker.
func TestAHeaderThatAnOlderServerMayRefuseGoesBeforeAnyInputIsRead(t *testing.T) {
	x := quantwire.FromSlice(noise(1, 1<<16), 256, 256)
	onEachLane(t, standard, func(t *testing.T, c *quantwire.Client) {
		pipe := bytes.NewBuffer(x.Data)
		_, err := c.Quantize(t.Context(), streamOf(x, pipe), encoding{DType: "q9_k"})
		refused(t, err, codes.InvalidArgument, "q9_k")
		_, err = c.Quantize(t.Context(), streamOf(x, pipe), tenth, quantwire.Importance([]float32{1}))
		refused(t, err, codes.InvalidArgument, "importance")
		equal(t, "bytes left", pipe.Len(), len(x.Data))
	})
}
