package quantwire

import (
	"context"

	"google.golang.org/grpc/codes"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// Calibrate completes to with the groups of statistics and the parameters that suit them.
func (c *Client) Calibrate(ctx context.Context, statistics *Statistics, to Encoding, options ...Option) (Encoding, error) {
	groups := statistics.Granularity
	if given := to.granularity(); !given.equal(Granularity{}) && !given.equal(groups) {
		return Encoding{}, invalidf("the target's Axis, BlockSize and BlockShape must be unset, or those that were observed")
	}
	to.Axis, to.BlockSize, to.BlockShape = groups.Axis, groups.BlockSize, groups.BlockShape
	// The server sees the groups in parts, so it cannot tell whether another part has a finite value.
	anyFinite := statistics.Count > statistics.NaNCount+statistics.InfiniteCount
	return c.calibrate(ctx, statistics, to, c.callOptions(options).method, anyFinite)
}

// calibrateOn gives to the parameters that Convert would compute for in, and leaves in rewound.
func (c *Client) calibrateOn(ctx context.Context, in *input, to Encoding, o *callOptions) (Encoding, error) {
	statistics, err := c.observe(ctx, in, to.granularity(), o)
	if err != nil {
		return Encoding{}, err
	}
	if !in.rewind() {
		return Encoding{}, errorf(codes.FailedPrecondition, "the input could not seek back to its start")
	}
	if to.Profile == "" {
		to.Profile = in.encoding.Profile
	}
	return c.calibrate(ctx, statistics, to, "", true)
}

// groupsPerCall is what [pb.CalibrateRequest] promises to fit in a message.
const groupsPerCall = 1 << 18

func (c *Client) calibrate(ctx context.Context, s *Statistics, to Encoding, method string, allowEmpty bool) (Encoding, error) {
	if len(s.Min) != len(s.Max) {
		return Encoding{}, invalidf("the statistics have %d minima, but %d maxima", len(s.Min), len(s.Max))
	}
	var result Encoding
	for from := 0; from == 0 || from < len(s.Min); from += groupsPerCall {
		end := min(from+groupsPerCall, len(s.Min))
		target := to.proto()
		if len(to.Offset) == len(s.Min) {
			target.Offset = to.Offset[from:end]
		}
		request := &pb.CalibrateRequest{
			Statistics: &pb.Statistics{Min: s.Min[from:end], Max: s.Max[from:end]},
			Target:     target,
			Method:     method,
			AllowEmpty: allowEmpty,
		}
		var response pb.CalibrateResponse
		err := c.retry(ctx, nil, func() error {
			return c.invoke(ctx, pb.Quantizer_Calibrate_FullMethodName, request, &response)
		})
		if err != nil {
			return Encoding{}, err
		}
		part := encodingOf(response.Encoding)
		if from == 0 {
			result = part
			continue
		}
		// A lone value from the first part stands for all groups.
		if len(result.ZeroPoint) == 1 {
			part.ZeroPoint = nil
		}
		if len(result.Offset) == 1 {
			part.Offset = nil
		}
		result.appendParameters(part.parameters())
	}
	return result, nil
}
