package quantwire

import (
	"math"
	"math/bits"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// A pacer sends parameter arrays that are too long for a header beside the data, on the schedule
// that [pb.Limits] gives.
type pacer struct {
	extent extent
	source layout
	lead   int64 // How many values to stay ahead of the data.
	batch  int   // The most values of one array in one message.
	arrays []*streamedArray
}

type streamedArray struct {
	name         string
	target       bool
	length, sent int
	put          func(p *pb.Parameters, from, to int)
}

func newPacer(e extent, source layout, limits Limits) *pacer {
	// Eight arrays of at most five bytes a value leave more than half of a message for the data.
	batch := max(1, min(1<<16, limits.MaxMessageSize/128, limits.MaxParameters))
	return &pacer{extent: e, source: source, lead: limits.MaxParameters, batch: int(batch)}
}

// header returns the message for the source's or the target's encoding, less the arrays that the
// pacer takes on.
func (p *pacer) header(side string, e *Encoding) *pb.Encoding {
	m := e.proto()
	takeArray(p, side, "scale", &m.Scale, func(p *pb.Parameters, v []float32) { p.Scale = v })
	takeArray(p, side, "multiplier", &m.Multiplier, func(p *pb.Parameters, v []float32) { p.Multiplier = v })
	takeArray(p, side, "zero_point", &m.ZeroPoint, func(p *pb.Parameters, v []int32) { p.ZeroPoint = v })
	takeArray(p, side, "offset", &m.Offset, func(p *pb.Parameters, v []float32) { p.Offset = v })
	takeArray(p, side, "min", &m.Min, func(p *pb.Parameters, v []float32) { p.Min = v })
	takeArray(p, side, "max", &m.Max, func(p *pb.Parameters, v []float32) { p.Max = v })
	return m
}

func takeArray[T any](p *pacer, side, name string, field *[]T, set func(*pb.Parameters, []T)) {
	values := *field
	if len(values) <= p.batch {
		return
	}
	*field = nil
	p.arrays = append(p.arrays, &streamedArray{
		name:   side + "." + name,
		target: side == "target",
		length: len(values),
		put:    func(p *pb.Parameters, from, to int) { set(p, values[from:to]) },
	})
}

// streamed returns the names of the arrays that were left out of the header.
func (p *pacer) streamed() (names []string) {
	for _, a := range p.arrays {
		names = append(names, a.name)
	}
	return names
}

// room returns the most bytes of data that may follow the first sent ones in one request.
func (p *pacer) room(sent int64) int {
	for _, a := range p.arrays {
		if p.due(a, sent) < a.length {
			return int(max(1, min(p.lead, math.MaxInt32)*p.source.unitBytes/p.source.unitElements))
		}
	}
	return math.MaxInt
}

// next returns a message's worth of the values that must arrive no later than the first sent bytes
// of data, and whether there are more of them.
func (p *pacer) next(sent int64) (source, target *pb.Parameters, more bool) {
	for _, a := range p.arrays {
		due := p.due(a, sent)
		if due <= a.sent {
			continue
		}
		side := &source
		if a.target {
			side = &target
		}
		if *side == nil {
			*side = &pb.Parameters{}
		}
		end := min(due, a.sent+p.batch)
		a.put(*side, a.sent, end)
		a.sent = end
		more = more || end < due
	}
	return source, target, more
}

// due returns how many of an array's values the first sent bytes of data call for.
func (p *pacer) due(a *streamedArray, sent int64) int {
	done, all := p.source.elementsIn(sent), p.extent.elements()
	if a.target {
		done, all = p.extent.kept(done), p.extent.kept(all)
	}
	if done >= all {
		return a.length
	}
	high, low := bits.Mul64(uint64(done), uint64(a.length))
	share, remainder := bits.Div64(high, low, uint64(all))
	return int(min(int64(share+min(remainder, 1))+p.lead, int64(a.length)))
}
