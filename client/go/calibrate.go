package quantwire

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/grpc/codes"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// Calibrate completes to with the groups of statistics and the parameters that suit them, by the
// [Method] given.
func (c *Client) Calibrate(ctx context.Context, statistics *Statistics, to Encoding, options ...Option) (Encoding, error) {
	if err := cmp.Or(statistics.check(), to.checkTensorScale("target")); err != nil {
		return Encoding{}, err
	}
	if given := to.granularity(); !given.equal(Granularity{}) && !given.equal(statistics.Granularity) {
		return Encoding{}, invalidf("the target's Axis, BlockSize and BlockShape must be unset, or those that were observed")
	}
	to.Axis, to.BlockSize, to.BlockShape = statistics.Axis, statistics.BlockSize, statistics.BlockShape
	// The server sees the groups in parts, so it cannot tell whether another part has a finite value.
	anyFinite := statistics.Count > statistics.NaNCount+statistics.InfiniteCount
	return c.calibrate(ctx, statistics, to.canonical(), nil, gather(options), anyFinite)
}

// calibrateOn gives to the parameters that Convert would compute for in, and leaves in rewound.
func (c *Client) calibrateOn(ctx context.Context, in *input, to Encoding, o *callOptions) (Encoding, error) {
	statistics, err := c.observe(ctx, in, to.granularity(), &callOptions{begin: o.begin, size: o.size, normalization: o.normalization, rangeOnly: true})
	if err != nil {
		return Encoding{}, err
	}
	if !in.rewind() {
		return Encoding{}, errorf(codes.FailedPrecondition, "the input could not seek back to its start")
	}
	source := &pb.Encoding{Dtype: in.encoding.DType, Profile: in.encoding.Profile}
	if o.normalization != nil {
		source.Dtype = "float32"
	}
	return c.calibrate(ctx, statistics, to, source, &callOptions{}, true)
}

func (c *Client) calibrate(ctx context.Context, s *Statistics, to Encoding, source *pb.Encoding, o *callOptions, allowEmpty bool) (Encoding, error) {
	var bins histogram
	if o.method != "" && o.method != "minmax" {
		bins = histogram{s.Bins, s.BinCounts}
	}
	var result Encoding
	var zeroPoints []int32 // One for each group.
	oneZeroPoint := true
	for from := 0; from == 0 || from < len(s.Min); {
		var part *pb.Statistics
		var response pb.CalibrateResponse
		err := c.retry(ctx, nil, func(r *replica) error {
			capabilities, err := r.recentCapabilities(ctx)
			if err != nil {
				return err
			}
			part = nextPart(s, bins, from, capabilities.Limits)
			request := &pb.CalibrateRequest{Statistics: part, Target: to.proto(), Source: source, Method: o.method, Percentile: o.percentile, AllowEmpty: allowEmpty}
			return r.invoke(ctx, pb.Quantizer_Calibrate_FullMethodName, request, &response)
		})
		if err != nil {
			return Encoding{}, err
		}
		got := encodingOf(response.Encoding)
		if from == 0 {
			result = got
		} else {
			result.appendParameters(got.parameters())
		}
		if len(got.ZeroPoint) == 1 {
			got.ZeroPoint = slices.Repeat(got.ZeroPoint, len(part.Min))
		} else {
			oneZeroPoint = false
		}
		zeroPoints = append(zeroPoints, got.ZeroPoint...)
		from += max(1, len(part.Min))
	}
	// A lone zero point stands for all groups only if every part gave the same one.
	if result.ZeroPoint = slices.Compact(result.ZeroPoint); !oneZeroPoint || len(result.ZeroPoint) > 1 {
		result.ZeroPoint = zeroPoints
	}
	return result, nil
}

// nextPart returns the statistics of as many groups as fit in a request, starting at from.
func nextPart(s *Statistics, h histogram, from int, limits Limits) *pb.Statistics {
	// The most that [pb.CalibrateRequest] promises room for. A group and a bin take under 32 bytes.
	most := int(max(1, min(1<<17, limits.MaxMessageSize/32)))
	firstBin := func(group int) int {
		i, _ := slices.BinarySearch(h.bins, int64(group)<<binBits)
		return i
	}
	start, end := firstBin(from), min(from+most, len(s.Min))
	if start+most < len(h.bins) {
		end = min(end, max(from+1, int(h.bins[start+most]>>binBits)))
	}
	stop := firstBin(end)
	part := &pb.Statistics{Min: s.Min[from:end], Max: s.Max[from:end], Bins: slices.Clone(h.bins[start:stop]), BinCounts: h.counts[start:stop]}
	for i := range part.Bins {
		part.Bins[i] -= int64(from) << binBits
	}
	return part
}
