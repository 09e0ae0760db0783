package quantwire

import (
	"bytes"
	"context"
	"math"

	"google.golang.org/grpc/codes"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

const (
	ringSize  = 16 << 20
	ringSlots = 4
	// Slots start on cache lines, and leave this much spare for output that an earlier piece began.
	slotMargin   = 256
	smallestRing = 4 * ringSlots * slotMargin
)

// traffic estimates what a call moves.
type traffic struct {
	elements        int64
	inSize, outSize float64 // Bytes per element.
	heldBack        bool    // Whether the result may have to wait for all of the input.
}

func (t traffic) bytes() float64 { return float64(t.elements) * (t.inSize + t.outSize) }

// A lease is a region as one attempt knows it. The zero lease has no region.
type lease struct {
	*region
	token *[]byte
}

func (l lease) span(data []byte) *pb.SharedSpan {
	return &pb.SharedSpan{Token: *l.token, Offset: int64(address(data) - address(l.memory)), Size: int64(len(data))}
}

// A sharedCarrier names the caller's memory where that lies in a Buffer. Other memory is copied
// through the slots of a ring, each with room for a piece of input and for its output, so that the
// client copies some pieces while the server converts another.
type sharedCarrier struct {
	home          *sharedMemory
	in, out, ring lease
	into          []byte // The part of out that is still to be offered.

	pieceSize       int           // The most input in one request.
	inSlot, outSlot int           // The bytes of each slot for input and output.
	free            chan struct{} // Holds one value for each slot that may be filled.
	loaded          int
	failed          bool
}

func (c *Client) newSharedCarrier(ctx context.Context, server *replica, capabilities *Capabilities, j job, t traffic, inPlace bool) (carrier, error) {
	if err := c.shared.check(capabilities); err != nil {
		return nil, err
	}
	s := &sharedCarrier{home: &c.shared, pieceSize: math.MaxInt}
	if inPlace {
		s.in = s.leaseBuffer(j.in.data)
	}
	if inPlace && j.target != nil {
		if s.out = s.leaseBuffer(j.options.into); s.out.region != nil {
			s.into = j.options.into
		}
	}
	copyIn, copyOut := s.in.region == nil, s.out.region == nil && j.target != nil
	if !copyIn && !copyOut {
		return s, nil
	}
	var err error
	if s.ring, err = c.leaseRing(ctx, server, capabilities.Limits, inPlace); err != nil {
		s.close()
		return nil, err
	}
	s.divideRing(t, copyIn, copyOut)
	return s, nil
}

func (s *sharedCarrier) leaseBuffer(data []byte) lease {
	r := s.home.useBuffer(data)
	if r == nil {
		return lease{}
	}
	token := r.currentToken()
	if token == nil {
		r.release()
		return lease{}
	}
	return lease{r, token}
}

func (c *Client) leaseRing(ctx context.Context, server *replica, limits Limits, reuse bool) (lease, error) {
	var r *region
	if reuse {
		r = c.shared.takeRing()
	}
	if r == nil {
		var err error
		if r, err = c.shared.newRegion(ctx, server, int(max(smallestRing, min(ringSize, limits.MaxRegionSize)))); err != nil {
			return lease{}, err
		}
	}
	token := r.currentToken()
	if token == nil {
		r.release()
		return lease{}, errorf(codes.Unavailable, "shared memory: the server has gone")
	}
	return lease{r, token}, nil
}

// divideRing shares each slot between input and output by their sizes.
func (s *sharedCarrier) divideRing(t traffic, copyIn, copyOut bool) {
	var inSize, outSize float64
	if copyIn {
		inSize = t.inSize
	}
	if copyOut {
		outSize = t.outSize
	}
	capacity := func(slots int) int {
		return int(float64(len(s.ring.memory)/slots-3*slotMargin) / (inSize + outSize))
	}
	slots := ringSlots
	// Output that comes all at once would overflow a slot into the messages.
	if t.heldBack && t.elements <= int64(capacity(1)) {
		slots = 1
	}
	elements := capacity(slots)
	if elements > slotMargin && slots > 1 {
		elements -= elements % slotMargin
	}
	lines := func(size float64) int { return int(math.Ceil(size/slotMargin)) * slotMargin }
	s.pieceSize = int(math.Ceil(float64(elements) * t.inSize))
	s.inSlot = lines(float64(elements) * inSize)
	if copyOut {
		s.outSlot = lines(float64(elements)*outSize) + slotMargin
	}
	s.free = make(chan struct{}, slots)
	for range slots {
		s.free <- struct{}{}
	}
}

func (*sharedCarrier) lane() Lane { return LaneShared }

func (s *sharedCarrier) load(ctx context.Context, in *input, limit int) (piece, error) {
	limit = min(limit, s.pieceSize)
	var slot []byte
	if s.ring.region != nil {
		select {
		case <-s.free:
		case <-ctx.Done():
			return piece{}, contextError(ctx)
		}
		size := s.inSlot + s.outSlot
		slot = s.ring.memory[s.loaded%cap(s.free)*size:][:size]
		s.loaded++
	}

	var p piece
	if s.in.region != nil {
		p.sharedData = s.in.span(in.next(limit))
	} else {
		n, err := in.read(slot[:limit])
		if n == 0 {
			return piece{}, err
		}
		p.sharedData = s.ring.span(slot[:n])
	}
	p.size = int(p.sharedData.Size)

	if s.outSlot > 0 {
		p.sharedOutput = s.ring.span(slot[s.inSlot:])
	} else if s.into != nil {
		p.sharedOutput, s.into = s.out.span(s.into), nil
	}
	return p, nil
}

func (s *sharedCarrier) view(span *pb.SharedSpan) ([]byte, error) {
	l := s.out
	if s.outSlot > 0 {
		l = s.ring
	}
	if l.region == nil || !bytes.Equal(span.Token, *l.token) ||
		span.Offset < 0 || span.Size < 0 || span.Size > int64(len(l.memory))-span.Offset {
		return nil, errStraySpan
	}
	return l.memory[span.Offset:][:span.Size], nil
}

func (s *sharedCarrier) released() {
	select {
	case s.free <- struct{}{}:
	default:
	}
}

func (s *sharedCarrier) settle(err error) error {
	if out := s.out; out.region != nil {
		if err == nil && out.detached.Load() {
			err = errorf(codes.NotFound, "the output's Buffer was taken from the server during the call")
		}
		if err != nil {
			out.fence(out.token)
		}
	}
	s.failed = err != nil
	return err
}

func (s *sharedCarrier) close() {
	// The server may yet write to the ring of a failed call, so no other call gets it.
	if s.ring.region != nil && !s.failed {
		s.home.putRing(s.ring.region)
		s.ring = lease{}
	}
	for _, l := range []lease{s.in, s.out, s.ring} {
		if l.region != nil {
			l.release()
		}
	}
}
