package quantwire

import (
	"context"

	"google.golang.org/grpc/codes"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// A Lane is a way for a tensor's bytes to travel. All give the same result.
type Lane string

const (
	// LaneAuto is LaneShared for all but small tensors where that is available, else LaneStream.
	LaneAuto Lane = "auto"
	// LaneStream carries the bytes in gRPC messages.
	LaneStream Lane = "stream"
	// LaneShared carries the bytes in shared memory. It needs Linux and a Unix socket.
	LaneShared Lane = "shared"
)

func (l Lane) check() error {
	if l != "" && l != LaneAuto && l != LaneStream && l != LaneShared {
		return invalidf(`lane is %q, but must be "auto", "stream" or "shared"`, string(l))
	}
	return nil
}

// A piece is what one request carries, besides a header.
type piece struct {
	source, target           *pb.Parameters
	size                     int
	data                     *[]byte
	sharedData, sharedOutput *pb.SharedSpan
}

// A carrier moves one attempt's bytes over a lane. One goroutine loads while another receives.
type carrier interface {
	lane() Lane
	// load returns a piece with up to limit more bytes of the input; none at its end.
	load(ctx context.Context, in *input, limit int) (piece, error)
	// view returns the bytes that a reply names.
	view(span *pb.SharedSpan) ([]byte, error)
	// released notes that the server is done with the oldest piece that it had.
	released()
	// settle takes the attempt's outcome and returns the final one. From then on the server does not
	// write to the caller's memory.
	settle(err error) error
	// close lets go of the carrier's memory, once loading has stopped.
	close()
}

// A streamCarrier puts the bytes in the messages.
type streamCarrier struct{ chunk int }

func newStreamCarrier(limits Limits) streamCarrier {
	return streamCarrier{chunk: int(max(1, min(chunkSize, limits.MaxMessageSize/2)))}
}

func (streamCarrier) lane() Lane { return LaneStream }

func (s streamCarrier) load(_ context.Context, in *input, limit int) (piece, error) {
	chunk := chunks.Get(min(s.chunk, limit))
	n, err := in.read(*chunk)
	if n == 0 {
		chunks.Put(chunk)
		return piece{}, err
	}
	*chunk = (*chunk)[:n]
	return piece{size: n, data: chunk}, nil
}

func (streamCarrier) view(*pb.SharedSpan) ([]byte, error) { return nil, errStraySpan }

func (streamCarrier) released() {}

func (streamCarrier) settle(err error) error { return err }

func (streamCarrier) close() {}

var errStraySpan = errorf(codes.Internal, "the server named shared memory that the call did not offer")
