package quantwire_test

import (
	"bytes"
	"context"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"google.golang.org/grpc/codes"

	quantwire "github.com/quantwire/quantwire/client/go"
)

func TestTheStreamStandsInWhereNoRegionCanBeHadUnlessTheLaneIsForced(t *testing.T) {
	full, hidden, values := startServer(t, "--max-shared-memory=1MiB"), startServer(t), noise(1, 1<<20)
	newBuffer[byte](t, connect(t, full.unix, quantwire.Options{Lane: quantwire.LaneShared}), 1<<20)
	equal(t, "removing the side socket", os.Remove(strings.TrimPrefix(hidden.unix, "unix:")+".shm"), nil)
	for s, code := range map[*server]codes.Code{full: codes.ResourceExhausted, hidden: codes.Unavailable} {
		q := must(connect(t, s.unix, quantwire.Options{Retries: new(0)}).Quantize(t.Context(), quantwire.FromSlice(values), tenth))(t)
		equal(t, "lane", q.Report.Lane, quantwire.LaneStream)
		equal(t, "codes", q.Data, tenths(values))
		_, err := connect(t, s.unix, quantwire.Options{Retries: new(0), Lane: quantwire.LaneShared}).Quantize(t.Context(), quantwire.FromSlice(values), tenth)
		refused(t, err, code)
	}
}

func TestABufferIsOrdinaryMemoryWithoutTheLaneUnlessThatIsForced(t *testing.T) {
	b := newBuffer[float32](t, connect(t, standard.tcp, quantwire.Options{}), 3)
	equal(t, "values", b.Values(), []float32{0, 0, 0})
	equal(t, "shared", b.Shared(), false)

	c := connect(t, tight.unix, quantwire.Options{Lane: quantwire.LaneShared})
	_, err := quantwire.NewBuffer[float32](t.Context(), c, 1<<20)
	refused(t, err, codes.ResourceExhausted)
	_, err = quantwire.NewBuffer[float32](t.Context(), c, -1)
	refused(t, err, codes.InvalidArgument, "-1")
}

func TestEveryRegionStartsOnAHugePage(t *testing.T) {
	c := connect(t, standard.unix, quantwire.Options{Lane: quantwire.LaneShared})
	for _, size := range []int{1, 4096, 2<<20 + 1, 3 << 20, 4 << 20} {
		values := newBuffer[byte](t, c, size).Values()
		values[size-1] = 1
		equal(t, "offset in a huge page", uintptr(unsafe.Pointer(&values[0]))%(2<<20), 0)
	}
}

// A pair is noise in one Buffer, room for its codes in another, and those codes.
type pair struct {
	in   *quantwire.Buffer[float32]
	out  *quantwire.Buffer[byte]
	want []byte
}

func newPair(t *testing.T, c *quantwire.Client, n int) pair {
	p := pair{in: newBuffer[float32](t, c, n), out: newBuffer[byte](t, c, n)}
	copy(p.in.Values(), noise(1, n))
	p.want = tenths(p.in.Values())
	return p
}

func (p pair) quantize(ctx context.Context, c *quantwire.Client) (*tensor, error) {
	return c.Quantize(ctx, quantwire.FromSlice(p.in.Values()), tenth, quantwire.Into(p.out.Values()))
}

func (p pair) check(t *testing.T, c *quantwire.Client) {
	t.Helper()
	clear(p.out.Values())
	equal(t, "lane", must(p.quantize(t.Context(), c))(t).Report.Lane, quantwire.LaneShared)
	equal(t, "codes", p.out.Values(), p.want)
}

func TestBuffersNeedNoRingAndEveryRegionIsGivenBack(t *testing.T) {
	s := startServer(t)
	c := connect(t, s.unix, quantwire.Options{})
	p := newPair(t, c, 1<<20)
	p.check(t, c)
	equal(t, "regions", s.metric(t, "quantwire_regions"), 2)
	equal(t, "bytes in messages", s.metric(t, "quantwire_bytes_total", `lane="stream"`), 0)

	for range 3 {
		must(c.Quantize(t.Context(), quantwire.FromSlice(noise(1, 1<<18)), tenth))(t)
	}
	equal(t, "regions made", s.metric(t, "grpc_server_started_total", `"CreateRegion"`), 3)
	c.Close()
	eventually(t, "the ring is gone", func() bool { return s.metric(t, "quantwire_regions") == 2 })
	equal(t, "codes after the client's Close", p.out.Values(), p.want)
	p.in.Close()
	p.out.Close()
	equal(t, "values after Close", p.out.Values(), nil)
	eventually(t, "the buffers are gone", func() bool { return s.metric(t, "quantwire_regions") == 0 })
}

func TestResultsAndBuffersOutliveTheServerAndWorkWithTheNext(t *testing.T) {
	s := startServer(t)
	c := connect(t, s.unix, quantwire.Options{})
	p := newPair(t, c, 1<<20)
	p.check(t, c)
	kept := must(c.Quantize(t.Context(), quantwire.FromSlice(p.in.Values()), tenth))(t)
	must(c.Quantize(t.Context(), quantwire.FromSlice(noise(2, 1<<20)), tenth))(t)

	s.restart(t, syscall.SIGKILL)
	equal(t, "the buffer", p.out.Values(), p.want)
	equal(t, "the ordinary result", kept.Data, p.want)
	p.check(t, c)
	equal(t, "old buffer is shared", p.out.Shared(), false)
	equal(t, "new buffer is shared", newBuffer[byte](t, c, 1).Shared(), true)
}

func TestAFailedCallLeavesItsBufferShared(t *testing.T) {
	c := connect(t, standard.unix, quantwire.Options{})
	p := newPair(t, c, 1<<18)
	_, err := c.Quantize(t.Context(), quantwire.FromSlice(p.in.Values(), 1<<18, 2), tenth, quantwire.Into(p.out.Values()))
	refused(t, err, codes.InvalidArgument)
	equal(t, "shared", p.out.Shared(), true)
	p.check(t, c)
}

func TestAServerThatWakesAfterTheDeadlineCannotWriteToTheBuffer(t *testing.T) {
	s := startServer(t)
	c := connect(t, s.unix, quantwire.Options{})
	p := newPair(t, c, 1<<18)
	p.check(t, c)
	// Stands in for the frozen server's own mapping.
	fds := "/proc/self/fd/"
	var serversView *os.File
	for _, entry := range must(os.ReadDir(fds))(t) {
		link, _ := os.Readlink(fds + entry.Name())
		if info, err := os.Stat(fds + entry.Name()); err == nil && strings.HasPrefix(link, "/memfd:") && info.Size() == 1<<18 {
			serversView = must(os.OpenFile(fds+entry.Name(), os.O_RDWR, 0))(t)
			defer serversView.Close()
		}
	}
	must(serversView.WriteAt([]byte{p.want[0] + 1}, 0))(t)
	equal(t, "a write before the deadline", p.out.Values()[0], p.want[0]+1)
	p.out.Values()[0]--

	equal(t, "freezing", s.process.Process.Signal(syscall.SIGSTOP), nil)
	must(syscall.Wait4(s.process.Process.Pid, nil, syscall.WUNTRACED, nil))(t)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	_, err := p.quantize(ctx, c)
	refused(t, err, codes.DeadlineExceeded)
	must(serversView.WriteAt(make([]byte, 1<<18), 0))(t)
	equal(t, "the buffer after a late write", p.out.Values(), p.want)

	equal(t, "waking", s.process.Process.Signal(syscall.SIGCONT), nil)
	p.check(t, c)
}

func TestCallsThatTimeOutHarmNoOtherCallOnTheSameBuffer(t *testing.T) {
	s := startServer(t)
	c := connect(t, s.unix, quantwire.Options{})
	const part, parts = 1 << 20, 4
	p := newPair(t, c, part*parts)
	zeros := make([]byte, part)
	var callers sync.WaitGroup
	for i := range parts {
		x, out, want := quantwire.FromSlice(p.in.Values()[i*part:][:part]), p.out.Values()[i*part:][:part], p.want[i*part:][:part]
		if i == 0 {
			// One caller goes through the ring both ways.
			x, out = quantwire.FromSlice(noise(1, part)), make([]byte, part)
		}
		callers.Go(func() {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for range 25 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(random.IntN(3000))*time.Microsecond)
				_, _ = c.Quantize(ctx, x, encoding{DType: "int8", Scale: []float32{3}}, quantwire.Into(out))
				cancel()
				clear(out)
				if time.Sleep(time.Millisecond); !bytes.Equal(out, zeros) {
					t.Error("the output changed after its call had returned")
				}
				if _, err := c.Quantize(t.Context(), x, tenth, quantwire.Into(out)); err != nil || !bytes.Equal(out, want) {
					t.Errorf("wrong bytes, or error %v", err)
				}
			}
		})
	}
	callers.Wait()
	c.Close()
	p.in.Close()
	p.out.Close()
	eventually(t, "every region is gone", func() bool { return s.metric(t, "quantwire_regions") == 0 })
}
