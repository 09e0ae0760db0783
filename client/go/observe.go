package quantwire

import (
	"context"
	"reflect"
	"slices"

	"google.golang.org/protobuf/proto"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// A Granularity says which elements form a group, as the same fields of [Encoding] do. The zero
// value makes the whole tensor one group.
type Granularity struct {
	Axis       *int
	BlockSize  *int
	BlockShape []int
}

// Statistics describes the values of each group of one or more tensors.
type Statistics struct {
	// Granularity is the one that was observed.
	Granularity Granularity
	// ParameterShape is the shape of Min and Max.
	ParameterShape []int
	// Min and Max are each group's finite extremes; +Inf and -Inf if it has no finite value.
	Min, Max []float32
	// Count is the number of elements seen, of which NaNCount were NaN and InfiniteCount infinite.
	Count, NaNCount, InfiniteCount int64
}

// Observe reduces x to statistics for [Client.Calibrate]. Codes are dequantized first.
func (c *Client) Observe(ctx context.Context, x Source, groups Granularity, options ...Option) (*Statistics, error) {
	return c.observe(ctx, x.open(), groups, c.callOptions(options))
}

func (c *Client) observe(ctx context.Context, in *input, groups Granularity, o *callOptions) (*Statistics, error) {
	var s *Statistics
	err := c.run(ctx, job{in: in, options: o}, func(t *transfer) error {
		s = &Statistics{Granularity: groups}
		header := &pb.ObserveHeader{
			Shape:      convertAll[int64](in.shape),
			Source:     t.pacer.header("source", &in.encoding),
			Begin:      convertAll[int64](o.begin),
			Size:       convertAll[int64](o.size),
			Axis:       convertOptional[int64](groups.Axis),
			BlockSize:  convertOptional[int64](groups.BlockSize),
			BlockShape: convertAll[int64](groups.BlockShape),
		}
		header.Streamed = t.pacer.streamed()
		message := func(p piece) proto.Message {
			m := &pb.ObserveRequest{Header: header, SourceParameters: p.source, SharedData: p.sharedData}
			header = nil
			return m
		}
		return t.exchange(ctx, pb.Quantizer_Observe_FullMethodName, message, func(next func(any) error) (bool, error) {
			var m pb.ObserveResponse
			if err := next(&m); err != nil {
				return false, err
			}
			s.Min = append(s.Min, m.Statistics.GetMin()...)
			s.Max = append(s.Max, m.Statistics.GetMax()...)
			if m.Released {
				t.carrier.released()
			}
			if r := m.Report; r != nil {
				s.ParameterShape = convertAll[int](r.ParameterShape)
				s.Count, s.NaNCount, s.InfiniteCount = r.Count, r.NanCount, r.InfiniteCount
			}
			return m.Report != nil, nil
		})
	})
	if err != nil {
		return nil, err
	}
	return s, nil
}

// Merge returns the statistics of the tensors of both s and other, which must have the same groups.
func (s *Statistics) Merge(other *Statistics) (*Statistics, error) {
	if !slices.Equal(s.ParameterShape, other.ParameterShape) || len(s.Min) != len(other.Min) || len(s.Max) != len(other.Max) {
		return nil, invalidf("statistics of shapes %v and %v cannot be merged", s.ParameterShape, other.ParameterShape)
	}
	if !s.Granularity.equal(other.Granularity) {
		return nil, invalidf("statistics observed with different Axis, BlockSize or BlockShape cannot be merged")
	}
	merged := *s
	merged.Min, merged.Max = slices.Clone(s.Min), slices.Clone(s.Max)
	for i, low := range other.Min {
		merged.Min[i] = min(merged.Min[i], low)
	}
	for i, high := range other.Max {
		merged.Max[i] = max(merged.Max[i], high)
	}
	merged.Count += other.Count
	merged.NaNCount += other.NaNCount
	merged.InfiniteCount += other.InfiniteCount
	return &merged, nil
}

func (g Granularity) equal(other Granularity) bool {
	return reflect.DeepEqual(g.Axis, other.Axis) && reflect.DeepEqual(g.BlockSize, other.BlockSize) &&
		slices.Equal(g.BlockShape, other.BlockShape)
}
