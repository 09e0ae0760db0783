package quantwire

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"google.golang.org/grpc/codes"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// QuantizeMany is [Client.Quantize] for each of xs, with one encoding in to for all or one for each.
// Small tensors share a round trip. The results are in the order of xs, and an error names the
// position of the tensor at fault. The only option that it takes is [MeasureError].
func (c *Client) QuantizeMany(ctx context.Context, xs []*Tensor, to []Encoding, options ...Option) ([]*Tensor, error) {
	return c.convertMany(ctx, xs, to, false, gather(options))
}

// DequantizeMany is [Client.Dequantize] for each of qs, with one of dtypes for all or one for each,
// in the manner of [Client.QuantizeMany].
func (c *Client) DequantizeMany(ctx context.Context, qs []*Tensor, dtypes []string, options ...Option) ([]*Tensor, error) {
	to := make([]Encoding, len(dtypes))
	for i, dtype := range dtypes {
		to[i].DType = dtype
	}
	return c.convertMany(ctx, qs, to, true, gather(options))
}

// An item is a tensor of a list, and its target.
type item struct {
	x  *Tensor
	to *Encoding
}

func (c *Client) convertMany(ctx context.Context, xs []*Tensor, to []Encoding, unscaled bool, o *callOptions) ([]*Tensor, error) {
	if len(to) != 1 && len(to) != len(xs) {
		return nil, invalidf("there are %d targets for %d tensors, but there must be one, or one for each", len(to), len(xs))
	}
	if !reflect.DeepEqual(o, &callOptions{measureError: o.measureError}) {
		return nil, invalidf("a call on many tensors takes no option but MeasureError")
	}
	items := make([]item, len(xs))
	for i, x := range xs {
		if x == nil {
			return nil, atTensor(i, nilError("the tensor"))
		}
		items[i] = item{x, &to[min(i, len(to)-1)]}
	}
	results := make([]*Tensor, 0, len(items))
	for len(results) < len(items) {
		together, alone, err := c.convertTogether(ctx, items[len(results):], unscaled, o)
		if err != nil {
			return nil, err
		}
		results = append(results, together...)
		for _, it := range items[len(results):][:alone] {
			result, err := c.convert(ctx, it.x, *it.to, unscaled, o)
			if err != nil {
				return nil, atTensor(len(results), err)
			}
			results = append(results, result)
		}
	}
	return results, nil
}

func atTensor(position int, err error) error {
	e, ok := errors.AsType[*Error](err)
	if !ok {
		return fmt.Errorf("tensor %d: %w", position, err)
	}
	return &Error{Code: e.Code, Message: fmt.Sprintf("tensor %d: %s", position, e.Message), Limit: e.Limit}
}

// convertTogether returns the results of the first items, if they can share a message, or else how
// many of them have to go alone.
func (c *Client) convertTogether(ctx context.Context, items []item, unscaled bool, o *callOptions) (results []*Tensor, alone int, err error) {
	if c.lane == LaneShared || len(neighbours(items, bytesPerMessage)) < 2 {
		return nil, 1, nil
	}
	err = c.retry(ctx, nil, func(r *replica) error {
		capabilities, err := r.recentCapabilities(ctx)
		if err != nil {
			return err
		}
		shared := neighbours(items, min(bytesPerMessage, capabilities.Limits.MaxMessageSize/2))
		if alone = max(len(shared), 1); alone == 1 {
			return nil
		}
		var request pb.ConvertManyRequest
		for _, it := range shared {
			source, target := it.x.Encoding.canonical(), it.to.canonical()
			header := &pb.ConvertHeader{
				Shape: convertAll[int64](it.x.Shape), Source: source.proto(), Target: target.proto(),
				Cast: unscaled, MeasureError: o.measureError,
			}
			request.Tensors = append(request.Tensors, &pb.ConvertRequest{Header: header, Data: it.x.Data})
		}
		var reply pb.ConvertManyResponse
		err = r.invoke(ctx, pb.Quantizer_ConvertMany_FullMethodName, &request, &reply)
		switch code := details(err).Code; {
		case code == codes.InvalidArgument || code == codes.ResourceExhausted || code == codes.Unimplemented:
			// Alone, each tensor gets its own error, or its way round a limit or an older server.
			return nil
		case err == nil:
			alone = 0
			results, err = resultsOf(shared, reply.Results)
		}
		return err
	})
	return results, alone, err
}

const (
	// With a scale and a zero point for each element, and a report for each tensor, the reply fits.
	elementsPerMessage, tensorsPerMessage = 1 << 18, 1 << 10
	bytesPerMessage                       = 2 << 20
	// About what a tensor's header takes, without its arrays.
	headerSize = 128
)

// neighbours returns the small tensors at the front of items that fit in a message of size bytes.
func neighbours(items []item, size int64) []item {
	count := int64(0)
	for i, it := range items {
		data, elements := int64(len(it.x.Data)), product(it.x.Shape)
		size -= data + headerSize + 4*int64(it.x.Encoding.values()+it.to.values())
		count += elements
		if data > largestUnary || elements > largestUnary || size < 0 || count > elementsPerMessage || i == tensorsPerMessage {
			return items[:i]
		}
	}
	return items
}

// values counts the values in all the parameter arrays.
func (e *Encoding) values() int {
	return len(e.Scale) + len(e.Multiplier) + len(e.ZeroPoint) + len(e.Offset) + len(e.Min) + len(e.Max)
}

func resultsOf(items []item, replies []*pb.ConvertResponse) ([]*Tensor, error) {
	if len(replies) != len(items) {
		return nil, errorf(codes.DataLoss, "the server's reply does not have a result for each tensor")
	}
	results := make([]*Tensor, len(items))
	for i, m := range replies {
		v := conversion{job: job{target: items[i].to}, out: &memoryOutput{plausible: int64(len(m.Data))}}
		if err := v.takeWhole(m); err != nil {
			return nil, err
		}
		results[i] = v.result
		results[i].Data = v.out.bytes()
	}
	return results, nil
}
