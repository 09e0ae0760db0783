package quantwire

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// Observe reduces x to statistics for [Client.Calibrate]: the range of each group and, without
// [RangeOnly], a histogram. Codes are dequantized first.
func (c *Client) Observe(ctx context.Context, x Source, groups Granularity, options ...Option) (*Statistics, error) {
	in, err := open(x)
	if err != nil {
		return nil, err
	}
	o := gather(options)
	o.importance = nil
	return c.observe(ctx, in, groups, o)
}

func (c *Client) observe(ctx context.Context, in *input, groups Granularity, o *callOptions) (*Statistics, error) {
	var s *Statistics
	var bins tally
	err := c.run(ctx, job{in: in, options: o}, func(t *transfer) error {
		s, bins = &Statistics{Granularity: groups}, tally{}
		header := &pb.ObserveHeader{
			Shape:         convertAll[int64](in.shape),
			Source:        t.pacer.header("source", &in.encoding),
			Begin:         convertAll[int64](o.begin),
			Size:          convertAll[int64](o.size),
			Axis:          convertOptional[int64](groups.Axis),
			BlockSize:     convertOptional[int64](groups.BlockSize),
			BlockShape:    convertAll[int64](groups.BlockShape),
			RangeOnly:     o.rangeOnly,
			Normalization: o.normalization,
		}
		header.Streamed = append(t.pacer.streamed(), o.novelties()...)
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
			if m.Released {
				t.carrier.released()
			}
			part := histogram{m.Statistics.GetBins(), m.Statistics.GetBinCounts()}
			if len(part.bins) != len(part.counts) {
				return false, errorf(codes.DataLoss, "the server sent %d bins, but %d counts", len(part.bins), len(part.counts))
			}
			bins.add(part)
			s.Min = append(s.Min, m.Statistics.GetMin()...)
			s.Max = append(s.Max, m.Statistics.GetMax()...)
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
	if !o.rangeOnly {
		total := bins.total()
		s.Bins, s.BinCounts = total.bins, total.counts
	}
	return s, nil
}
