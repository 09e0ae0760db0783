package quantwire

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// Quantize turns the floats of x into codes. If to has no scale, it is computed for each group. The
// result's Encoding has every parameter.
func (c *Client) Quantize(ctx context.Context, x Source, to Encoding, options ...Option) (*Tensor, error) {
	return c.convert(ctx, x, to, false, gather(options))
}

// Dequantize turns the codes of q into floats of type dtype, under the profile in q's encoding.
func (c *Client) Dequantize(ctx context.Context, q Source, dtype string, options ...Option) (*Tensor, error) {
	return c.convert(ctx, q, Encoding{DType: dtype}, true, gather(options))
}

// Requantize turns the codes of q into those of another encoding, under q's profile unless to names
// one.
func (c *Client) Requantize(ctx context.Context, q Source, to Encoding, options ...Option) (*Tensor, error) {
	return c.convert(ctx, q, to, false, gather(options))
}

// Cast rounds the floats of x to another float type, with no scale.
func (c *Client) Cast(ctx context.Context, x Source, to Encoding, options ...Option) (*Tensor, error) {
	return c.convert(ctx, x, to, true, gather(options))
}

func (c *Client) convert(ctx context.Context, x Source, to Encoding, unscaled bool, o *callOptions) (*Tensor, error) {
	in, err := open(x)
	if err != nil {
		return nil, err
	}
	to = to.canonical()
	if o.into != nil && !holds(o.intoType, to.DType) {
		return nil, invalidf("the output is a []%s, but the result's dtype is %q", o.intoType, to.DType)
	}
	if o.importance != nil && len(o.importance) == 0 {
		return nil, invalidf("importance is empty, but needs a value for each column")
	}
	out, err := newOutput(in, o)
	if err != nil {
		return nil, err
	}
	v := &conversion{job: job{in: in, options: o, target: &to}, unscaled: unscaled, out: out}
	attempt := func(t *transfer) error { return v.attempt(ctx, t) }
	err = c.run(ctx, v.job, attempt)
	if refusal := details(err); refusal.Limit == "max_group_span" {
		if !in.rewind() {
			refusal.Message += "; given an io.Seeker, the client reads the input twice and does that itself"
			return nil, &refusal
		}
		if to, err = c.calibrateOn(ctx, in, to, o); err == nil {
			err = c.run(ctx, v.job, attempt)
		}
	}
	if err != nil {
		return nil, err
	}
	v.result.Data = out.bytes()
	return v.result, nil
}

// A conversion builds a result from the server's replies.
type conversion struct {
	job
	unscaled bool // Whether a float target is rounded to as it is, with no scale computed.
	out      output

	result *Tensor // Nil until the attempt's header has arrived.
	left   int64   // The bytes of the result still to come.
}

// The reply to this many bytes or elements, with a scale and a zero point for each, fits in a message.
const largestUnary = 64 << 10

func (v *conversion) attempt(ctx context.Context, t *transfer) error {
	v.result = nil
	header := &pb.ConvertHeader{
		Shape:         convertAll[int64](v.in.shape),
		Source:        t.pacer.header("source", &v.in.encoding),
		Target:        t.pacer.header("target", v.target),
		Begin:         convertAll[int64](v.options.begin),
		Size:          convertAll[int64](v.options.size),
		Cast:          v.unscaled,
		MeasureError:  v.options.measureError,
		Importance:    v.options.importance,
		Normalization: v.options.normalization,
	}
	header.Streamed = append(t.pacer.streamed(), v.options.novelties()...)

	stream, ok := t.carrier.(streamCarrier)
	small := len(v.in.data)+4*len(header.Importance)+proto.Size(header.Normalization) <= min(largestUnary, stream.chunk) && product(v.in.shape) <= largestUnary
	if ok && small && v.in.reader == nil && len(t.pacer.arrays) == 0 {
		var m pb.ConvertResponse
		if err := t.replica.invoke(ctx, pb.Quantizer_Convert_FullMethodName, &pb.ConvertRequest{Header: header, Data: v.in.data}, &m); err != nil {
			return err
		}
		return v.takeWhole(&m)
	}

	message := func(p piece) proto.Message {
		m := &pb.ConvertRequest{
			Header:           header,
			SourceParameters: p.source,
			TargetParameters: p.target,
			SharedOutput:     p.sharedOutput,
			SharedData:       p.sharedData,
		}
		header = nil
		return m
	}
	var r reply
	return t.exchange(ctx, pb.Quantizer_ConvertStream_FullMethodName, message, func(next func(any) error) (bool, error) {
		r.data = r.data[:0]
		if err := next(&r); err != nil {
			return false, err
		}
		defer r.wire.Free()
		return r.message.Report != nil, v.take(t.carrier, &r.message, r.data...)
	})
}

// takeWhole makes the result of its only reply.
func (v *conversion) takeWhole(m *pb.ConvertResponse) error {
	if m.Report == nil {
		return errNoReport
	}
	return v.take(streamCarrier{}, m, m.Data)
}

// take adds a reply, whose data field comes in parts, to the result.
func (v *conversion) take(carrier carrier, m *pb.ConvertResponse, data ...[]byte) error {
	if h := m.Header; h != nil {
		v.result, v.left = &Tensor{Shape: convertAll[int](h.Shape), Encoding: encodingOf(h.Encoding)}, h.ByteCount
		v.result.Encoding.appendParameters(v.target.parameters())
		if err := v.out.start(max(0, h.ByteCount)); err != nil {
			return err
		}
	}
	if v.result == nil {
		return errorf(codes.DataLoss, "the server's reply has no header")
	}
	v.result.Encoding.appendParameters(m.Parameters)
	if m.SharedData != nil {
		shared, err := carrier.view(m.SharedData)
		if err != nil {
			return err
		}
		data = append([][]byte{shared}, data...)
	}
	for _, part := range data {
		if v.left -= int64(len(part)); v.left < 0 {
			return errWrongLength
		}
		if err := v.out.write(part); err != nil {
			return err
		}
	}
	if m.Released {
		carrier.released()
	}
	if m.Report != nil {
		if v.left != 0 {
			return errWrongLength
		}
		v.result.Report = reportOf(m.Report)
		v.result.Report.Lane = carrier.lane()
	}
	return v.out.flush()
}

var errWrongLength = errorf(codes.DataLoss, "the server's result does not have the length that its header gave")
