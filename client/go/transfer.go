package quantwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"
)

// A transfer is one attempt to pass a tensor through the server.
type transfer struct {
	replica *replica
	in      *input
	pacer   *pacer
	carrier carrier
	// Whether the header goes alone, and the input is not read before the server has accepted it. A
	// reader that cannot seek is then still whole for the next replica.
	headerFirst bool
}

// A job is what a transfer needs to know of its call.
type job struct {
	in      *input
	options *callOptions
	target  *Encoding // Nil if no bytes come back.
}

// Below this many bytes in and out, shared memory is no quicker than a message.
const smallestShared = 64 << 10

// run calls attempt with a new transfer until it succeeds or cannot be repeated.
func (c *Client) run(ctx context.Context, j job, attempt func(*transfer) error) error {
	if err := cmp.Or(checkNormalization(j.options.normalization), j.in.encoding.checkTensorScale("source"), j.target.checkTensorScale("target")); err != nil {
		return err
	}
	once := func(r *replica, inPlace bool) error {
		t, err := c.newTransfer(ctx, r, j, inPlace)
		if err != nil {
			return err
		}
		return attempt(t)
	}
	return c.retry(ctx, j.in, func(r *replica) error {
		err := once(r, true)
		// A region went stale, as when another call on the same Buffer failed. That says nothing of
		// the server's health, so it costs neither a pause nor a retry.
		if details(err).Code == codes.NotFound && ctx.Err() == nil && j.in.rewind() {
			return once(r, false)
		}
		return err
	})
}

func (c *Client) newTransfer(ctx context.Context, r *replica, j job, inPlace bool) (*transfer, error) {
	capabilities, err := r.recentCapabilities(ctx)
	if err != nil {
		return nil, err
	}
	e := extent{j.in.shape, j.options.begin, j.options.size}
	row, keptRow := e.rows()
	source := layoutOf(capabilities.Types[j.in.encoding.DType], row)
	t := &transfer{replica: r, in: j.in, pacer: newPacer(e, source, capabilities.Limits)}
	traffic := traffic{elements: e.elements(), inSize: source.elementSize()}
	if to := j.target; to != nil {
		traffic.outSize = layoutOf(capabilities.Types[to.DType], keptRow).elementSize()
		traffic.heldBack = len(to.Scale)+len(to.Multiplier)+len(to.Min) == 0 && traffic.outSize < traffic.inSize
		weights, room := len(j.options.importance), capabilities.Limits.MaxMessageSize/8
		if int64(weights) > room {
			message := fmt.Sprintf("importance has %d values, but max_message_size leaves room for %d; convert fewer experts at a time", weights, room)
			return nil, &Error{Code: codes.ResourceExhausted, Message: message, Limit: "max_message_size"}
		}
		t.headerFirst = j.options.novelties() != nil || !capabilities.hasType(j.in.encoding.DType) || !capabilities.hasType(to.DType)
	}
	if c.lane == LaneShared || c.lane != LaneStream && c.shared.check(capabilities) == nil && traffic.bytes() >= smallestShared {
		t.carrier, err = c.newSharedCarrier(ctx, r, capabilities, j, traffic, inPlace)
		if err == nil || c.lane == LaneShared {
			return t, err
		}
	}
	t.carrier = newStreamCarrier(capabilities.Limits)
	return t, nil
}

var bidirectional = &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}

// exchange streams the input to method while receive reads one reply after another. message wraps
// each piece in a request, and receive reports whether its reply ended the tensor.
func (t *transfer) exchange(ctx context.Context, method string, message func(piece) proto.Message, receive func(next func(any) error) (bool, error)) error {
	streamCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stream, err := t.replica.conn.NewStream(streamCtx, bidirectional, method, grpc.ForceCodecV2(streamCodec))
	if err != nil {
		defer t.carrier.close()
		return t.carrier.settle(statusError(err, nil))
	}

	sent, answered := make(chan error, 1), make(chan struct{})
	go func() {
		err := t.send(streamCtx, stream, message, answered)
		if err != nil {
			cancel(err)
		}
		sent <- err
	}()
	err = receiveAll(stream, receive, sync.OnceFunc(func() { close(answered) }))
	// If the sender failed first, its error is why the stream was cancelled.
	if cancel(errReceived); err != nil && ctx.Err() == nil && context.Cause(streamCtx) != errReceived {
		err = context.Cause(streamCtx)
	}
	err = t.carrier.settle(err)

	// Only the caller's reader can block the sender now.
	var abandoned <-chan struct{}
	if t.in.reader != nil {
		abandoned = ctx.Done()
	}
	select {
	case <-sent:
		t.carrier.close()
		return err
	case <-abandoned:
		go func() {
			<-sent
			t.carrier.close()
		}()
		return contextError(ctx)
	}
}

var errReceived = errors.New("the receiver has stopped")

func (t *transfer) send(ctx context.Context, stream grpc.ClientStream, message func(piece) proto.Message, answered <-chan struct{}) error {
	if t.headerFirst {
		if err := stream.SendMsg(request{message: message(piece{})}); err != nil && err != io.EOF {
			return statusError(err, nil)
		}
		select {
		case <-answered:
		case <-ctx.Done():
			return nil
		}
	}
	for first := !t.headerFirst; first || !t.in.ended; first = false {
		p, err := t.carrier.load(ctx, t.in, t.pacer.room(t.in.position))
		if err != nil {
			return err
		}
		if p.size == 0 && !first {
			break
		}
		for more := true; more; {
			var next piece
			source, target, left := t.pacer.next(t.in.position)
			if more = left; !more {
				next = p
			}
			next.source, next.target = source, target
			switch err := stream.SendMsg(request{message(next), next.data}); {
			case err == io.EOF:
				// The server ended the stream, and the receiver learns why.
				return nil
			case err != nil:
				return statusError(err, nil)
			}
		}
	}
	return stream.CloseSend()
}

// receiveAll reads on past the report, since input beyond the tensor's end is refused only then.
func receiveAll(stream grpc.ClientStream, receive func(next func(any) error) (bool, error), answered func()) error {
	next := func(m any) error {
		err := stream.RecvMsg(m)
		if err != nil && err != io.EOF {
			return statusError(err, stream.Trailer())
		}
		return err
	}
	for whole := false; ; {
		ended, err := receive(next)
		switch {
		case err == io.EOF && whole:
			return nil
		case err == io.EOF:
			return errNoReport
		case err != nil:
			return err
		}
		answered()
		whole = ended
	}
}

var errNoReport = errorf(codes.DataLoss, "the server ended the call without a report")
