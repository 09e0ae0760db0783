package quantwire_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	quantwire "github.com/quantwire/quantwire/client/go"
)

// tenths returns the codes of values under the target tenth.
func tenths(values []float32) []byte {
	codes := make([]byte, len(values))
	for i, value := range values {
		codes[i] = byte(int8(max(-128, min(127, math.RoundToEven(float64(value/0.1))))))
	}
	return codes
}

func TestACastRefusesTheOptionsThatItWouldNotApply(t *testing.T) {
	c := connect(t, standard.tcp, quantwire.Options{})
	x, to := quantwire.FromSlice([]float32{1}), encoding{DType: "float16"}
	for word, option := range map[string]quantwire.Option{"importance": quantwire.Importance([]float32{1}), "normalization": quantwire.Mean(1)} {
		_, err := c.Cast(t.Context(), x, to, option)
		refused(t, err, codes.InvalidArgument, word)
	}
}

func TestBadInputIsRefusedAndTheNextCallWorks(t *testing.T) {
	small, large := noise(1, 6), noise(1, 1<<19)
	scales := func(n int) encoding {
		return encoding{DType: "int8", Axis: new(0), Scale: slices.Repeat([]float32{1}, n)}
	}
	shared := make([]byte, 24)
	onEachLane(t, standard, func(t *testing.T, c *quantwire.Client) {
		for name, test := range map[string]struct {
			x       quantwire.Source
			to      encoding
			option  quantwire.Option
			mention string
		}{
			"no source type":     {x: &tensor{Shape: []int{1 << 20}, Data: make([]byte, 1<<20)}, to: tenth, mention: "dtype"},
			"a long reader":      {x: streamOf(quantwire.FromSlice(large), bytes.NewReader(make([]byte, 8*len(large)))), to: tenth, mention: "bytes"},
			"no reader":          {x: streamOf(quantwire.FromSlice(small), nil), to: tenth, mention: "bytes"},
			"overflowing shape":  {x: quantwire.FromSlice(large, 1<<40, 1<<40), to: scales(1 << 17), mention: "shape"},
			"negative shape":     {x: quantwire.FromSlice(large, -1), to: scales(1 << 17), mention: "shape"},
			"slice outside":      {x: quantwire.FromSlice(large), to: scales(1 << 17), option: quantwire.Slice([]int{-5, 2}, nil), mention: "begin"},
			"short output":       {x: quantwire.FromSlice(large), to: tenth, option: quantwire.Into(make([]int8, 5)), mention: "needs 524288"},
			"mistyped output":    {x: quantwire.FromSlice(small), to: tenth, option: quantwire.Into(make([]int16, 6)), mention: "is a []int16"},
			"nil output":         {x: quantwire.FromSlice(small), to: tenth, option: quantwire.Into[int8](nil), mention: "needs 6"},
			"overlapping output": {x: &tensor{Shape: []int{6}, Encoding: encoding{DType: "float32"}, Data: shared}, to: tenth, option: quantwire.Into(shared[18:]), mention: "overlaps"},
		} {
			t.Run(name, func(t *testing.T) {
				if test.option == nil {
					test.option = quantwire.Slice(nil, nil)
				}
				_, err := c.Quantize(t.Context(), test.x, test.to, test.option)
				refused(t, err, codes.InvalidArgument, test.mention)
				equal(t, "gRPC's view", status.Code(err), codes.InvalidArgument)
				equal(t, "next call", must(c.Quantize(t.Context(), quantwire.FromSlice(small), tenth))(t).Data, tenths(small))
			})
		}
	})
}

func TestManyTensorsRefuseAnOptionThatIsForOne(t *testing.T) {
	c, x := connect(t, standard.tcp, quantwire.Options{}), quantwire.FromSlice([]float32{1, 2})
	for _, option := range []quantwire.Option{quantwire.Slice([]int{1}, nil), quantwire.Into(make([]int8, 2)), quantwire.Importance(nil)} {
		_, err := c.QuantizeMany(t.Context(), []*tensor{x, x}, []encoding{tenth}, option)
		refused(t, err, codes.InvalidArgument, "MeasureError")
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

func TestEveryNilArgumentIsAnError(t *testing.T) {
	ctx, c, x := t.Context(), connect(t, standard.tcp, quantwire.Options{}), quantwire.FromSlice([]float32{1})
	seen := must(c.Observe(ctx, x, quantwire.Granularity{}, nil))(t)
	var (
		noContext    context.Context
		noTensor     *tensor
		noStatistics *quantwire.Statistics
	)
	second := func(_ any, err error) error { return err }
	failures := []error{
		second(c.Quantize(noContext, x, tenth)),
		second(c.Observe(noContext, x, quantwire.Granularity{})),
		second(c.Calibrate(noContext, seen, encoding{DType: "int8"})),
		second(c.QuantizeMany(noContext, []*tensor{x, x}, []encoding{tenth})),
		second(c.DequantizeMany(ctx, []*tensor{x, nil}, []string{"float32"})),
		second(c.Capabilities(noContext)),
		second(quantwire.NewBuffer[byte](noContext, c, 1)),
		second(quantwire.NewBuffer[byte](ctx, nil, 1)),
		second(c.Calibrate(ctx, nil, tenth)),
		second(seen.Merge(nil)),
		second(noStatistics.Merge(seen)),
		noStatistics.Save(io.Discard),
		seen.Save(nil),
		tenth.Save(nil),
		second(quantwire.LoadEncoding(nil)),
		second(quantwire.LoadStatistics(nil)),
		second(quantwire.Values[int8](nil)),
		second(noTensor.Unpack()),
		second(noTensor.MarshalBinary()),
		noTensor.UnmarshalBinary(must(x.MarshalBinary())(t)),
	}
	for _, none := range []quantwire.Source{nil, noTensor, (*quantwire.Stream)(nil)} {
		failures = append(failures,
			second(c.Quantize(ctx, none, tenth)), second(c.Requantize(ctx, none, tenth)), second(c.Cast(ctx, none, tenth)),
			second(c.Dequantize(ctx, none, "float32")), second(c.Observe(ctx, none, quantwire.Granularity{})))
	}
	for _, err := range failures {
		refused(t, err, codes.InvalidArgument, "is nil")
	}
}

func TestUsualNamesWorkWhereTheClientReadsThemItself(t *testing.T) {
	c, x := connect(t, standard.tcp, quantwire.Options{}), quantwire.FromSlice([]float32{1})
	x.Encoding.DType = "FP32"
	equal(t, "values", must(quantwire.Values[float32](x))(t), []float32{1})
	half := make([]uint16, 1)
	y := must(c.Cast(t.Context(), x, encoding{DType: "Half", Profile: "ORT"}, quantwire.Into(half)))(t)
	equal(t, "result", []any{half[0], y.Encoding}, []any{uint16(0x3c00), encoding{DType: "float16", Profile: "onnx"}})
}

// Programs compare reports with ==.
var _ = quantwire.Report{} == quantwire.Report{}

func TestErrorsOfTheCallersReaderAndWriterComeBackWrapped(t *testing.T) {
	x, broken := quantwire.FromSlice(noise(1, 1<<20)), errors.New("broken")
	onEachLane(t, standard, func(t *testing.T, c *quantwire.Client) {
		_, err := c.Quantize(t.Context(), streamOf(x, io.MultiReader(bytes.NewReader(x.Data[:1<<21]), iotest.ErrReader(broken))), tenth)
		equal(t, "reader's error", errors.Is(err, broken), true)
		_, err = c.Quantize(t.Context(), x, tenth, quantwire.ToWriter(writerFunc(func([]byte) (int, error) { return 0, broken })))
		equal(t, "writer's error", errors.Is(err, broken), true)
	})
}

func TestCapabilitiesDescribeTheServer(t *testing.T) {
	capabilities := must(connect(t, tight.tcp, quantwire.Options{}).Capabilities(t.Context()))(t)
	equal(t, "int16", capabilities.Types["int16"], quantwire.TypeInfo{UnitElements: 1, UnitBytes: 2})
	if capabilities.Profiles["onnx"] == "" || capabilities.Version == "" || capabilities.ISA == "" || capabilities.Threads < 1 {
		t.Fatalf("incomplete: %+v", capabilities)
	}
}

func TestTwoPassesNeedASeekerAndStartWhereItStands(t *testing.T) {
	s := startServer(t, "--max-group-span=4096")
	c, x := connect(t, s.tcp, quantwire.Options{}), quantwire.FromSlice(noise(1, 1<<19))
	want := must(connect(t, standard.tcp, quantwire.Options{}).Quantize(t.Context(), x, encoding{DType: "int8"}))(t)

	// The tensor starts where the reader stands, as it does in a file with a header.
	file := bytes.NewReader(slices.Concat([]byte("header"), x.Data))
	must(file.Seek(6, io.SeekStart))(t)
	equal(t, "result", must(c.Quantize(t.Context(), streamOf(x, file), encoding{DType: "int8"}))(t), want)
	equal(t, "calls of Calibrate", s.metric(t, "grpc_server_started_total", `"Calibrate"`), 1)

	_, err := c.Quantize(t.Context(), streamOf(x, bytes.NewBuffer(x.Data)), encoding{DType: "int8"})
	refused(t, err, codes.ResourceExhausted, "io.Seeker")
}

func TestValuesReadsUnalignedBytesAndRefusesAnotherType(t *testing.T) {
	type celsius int16
	x := quantwire.FromSlice([]celsius{0x0100, 0x0302, 0x0504})
	equal(t, "dtype", x.Encoding.DType, "int16")
	x.Data = x.Data[1:5]
	equal(t, "values", must(quantwire.Values[int16](x))(t), []int16{0x0201, 0x0403})
	_, err := quantwire.Values[uint16](x)
	refused(t, err, codes.InvalidArgument, `"int16"`)
	x.Data = x.Data[1:]
	_, err = quantwire.Values[int16](x)
	refused(t, err, codes.InvalidArgument, "3 bytes")
}
