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

func TestEachEncodingFieldReachesTheServerAndComesBack(t *testing.T) {
	c := connect(t, standard.tcp, quantwire.Options{})
	one := []float32{1}
	x := quantwire.FromSlice([]float32{-2.5, 1, 2.5, 1000}, 2, 2)
	for name, test := range map[string]struct {
		to   encoding
		want []int8
	}{
		"Profile":     {encoding{DType: "int8", Profile: "ra8", Scale: one}, []int8{-3, 1, 3, 127}},
		"Multiplier":  {encoding{DType: "int8", Profile: "ncnn", Multiplier: []float32{2}}, []int8{-5, 2, 5, 127}},
		"ZeroPoint":   {encoding{DType: "int8", Scale: one, ZeroPoint: []int32{-7}}, []int8{-9, -6, -5, 127}},
		"Offset":      {encoding{DType: "int8", Scale: one, Offset: []float32{0.5}}, []int8{-3, 0, 2, 127}},
		"Clamp":       {encoding{DType: "int8", Scale: one, Clamp: &quantwire.Clamp{Low: 0, High: 6}}, []int8{0, 1, 2, 6}},
		"Axis":        {encoding{DType: "int8", Scale: []float32{0.5, 10}, Axis: new(1)}, []int8{-5, 0, 5, 100}},
		"BlockSize":   {encoding{DType: "int8", Scale: []float32{0.5, 10}, Axis: new(1), BlockSize: new(2)}, []int8{-5, 2, 0, 100}},
		"BlockShape":  {encoding{DType: "int8", Scale: []float32{0.5, 10}, BlockShape: []int{1, 0}}, []int8{-5, 2, 0, 100}},
		"Saturate":    {encoding{DType: "float8_e4m3fn", Scale: one, Saturate: new(false)}, []int8{0xc2 - 256, 0x38, 0x42, 0x7f}},
		"Min and Max": {encoding{DType: "int8", Profile: "sentence-transformers", Min: []float32{-3}, Max: []float32{252}}, []int8{-128, -124, -123, 127}},
		// As a bfloat16 the scale is 1, which puts 2.5 on a tie.
		"ScaleDType": {encoding{DType: "int8", Scale: []float32{0.9999}, ScaleDType: "bfloat16"}, []int8{-2, 1, 2, 127}},
	} {
		t.Run(name, func(t *testing.T) {
			q := must(c.Quantize(t.Context(), x, test.to))(t)
			equal(t, "codes", q.Data, quantwire.FromSlice(test.want).Data)
			if test.to.Profile == "" {
				test.to.Profile = "onnx"
			}
			equal(t, "encoding", q.Encoding, test.to)
		})
	}
	t.Run("Symmetric", func(t *testing.T) {
		q := must(c.Quantize(t.Context(), quantwire.FromSlice([]float32{0, 255}), encoding{DType: "int8", Symmetric: new(false)}))(t)
		equal(t, "codes", must(quantwire.Values[int8](q))(t), []int8{-128, 127})
		equal(t, "zero point", q.Encoding.ZeroPoint, []int32{-128})
	})
}

func TestReportCountsClipsAndNaNsAndMeasuresErrorOnRequest(t *testing.T) {
	c := connect(t, standard.tcp, quantwire.Options{})
	x := quantwire.FromSlice([]float32{-99, 99, 98, float32(math.NaN()), 0})
	want := quantwire.Report{Count: 5, ClippedLow: 1, ClippedHigh: 2, NaNCount: 1, Lane: quantwire.LaneStream}
	equal(t, "report", must(c.Quantize(t.Context(), x, tenth))(t).Report, want)

	q := must(c.Quantize(t.Context(), quantwire.FromSlice([]float32{2.5, 0}), encoding{DType: "int8", Scale: []float32{1}}, quantwire.MeasureError()))(t)
	e := q.Report.Error
	equal(t, "error", []float64{e.MaxError, e.MSE, math.Round(e.SQNR)}, []float64{0.5, 0.125, 14})
}

func TestDequantizingToFloat8ComputesNoScale(t *testing.T) {
	q := quantwire.FromSlice([]int8{2, -4})
	q.Encoding.Scale = []float32{0.5}
	y := must(connect(t, standard.tcp, quantwire.Options{}).Dequantize(t.Context(), q, "float8_e4m3fn"))(t)
	equal(t, "1 and -2", y.Data, []byte{0x38, 0xc0})
}

func TestEmptyTensorsAndScalarsAreValid(t *testing.T) {
	onEachLane(t, tight, func(t *testing.T, c *quantwire.Client) {
		q := must(c.Quantize(t.Context(), quantwire.FromSlice[float32](nil, 3, 0), tenth))(t)
		equal(t, "shape", q.Shape, []int{3, 0})
		equal(t, "codes", must(quantwire.Values[int8](q))(t), []int8{})

		q = must(c.Quantize(t.Context(), quantwire.FromSlice([]float32{0.7}, []int{}...), tenth))(t)
		equal(t, "shape", q.Shape, nil)
		equal(t, "code", q.Data, []byte{7})
	})
}

func TestATensorLargerThanTheRingAndEveryMessageArrivesWhole(t *testing.T) {
	values := noise(1, 5<<20+3)
	want := tenths(values)
	onEachLane(t, standard, func(t *testing.T, c *quantwire.Client) {
		q := must(c.Quantize(t.Context(), quantwire.FromSlice(values), tenth))(t)
		equal(t, "codes", q.Data, want)
		for i, value := range must(quantwire.Values[float32](must(c.Dequantize(t.Context(), q, "float32"))(t)))(t) {
			if value != float32(int8(want[i]))*0.1 {
				t.Fatalf("element %d is %v", i, value)
			}
		}
	})
}

func TestBadInputIsRefusedAndTheNextCallWorks(t *testing.T) {
	small, large := noise(1, 6), noise(1, 1<<19)
	scales := func(n int) encoding {
		return encoding{DType: "int8", Axis: new(0), Scale: slices.Repeat([]float32{1}, n)}
	}
	badScale := scales(len(large))
	badScale.Scale[len(large)-9] = 0
	shared := make([]byte, 24)
	onEachLane(t, standard, func(t *testing.T, c *quantwire.Client) {
		for name, test := range map[string]struct {
			x       quantwire.Source
			to      encoding
			option  quantwire.Option
			mention string
		}{
			"zero scale":         {x: quantwire.FromSlice(small), to: encoding{DType: "int8", Scale: []float32{0}}, mention: "scale"},
			"zero block size":    {x: quantwire.FromSlice(small), to: encoding{DType: "int8", Axis: new(0), BlockSize: new(0)}, mention: "block_size"},
			"unknown type":       {x: quantwire.FromSlice(large), to: encoding{DType: "int7"}, mention: "int7"},
			"no source type":     {x: &tensor{Shape: []int{1 << 20}, Data: make([]byte, 1<<20)}, to: tenth, mention: "dtype"},
			"too few bytes":      {x: quantwire.FromSlice(large, len(large)+1), to: tenth, mention: "bytes"},
			"too many bytes":     {x: quantwire.FromSlice(large, len(large)-1), to: tenth, mention: "bytes"},
			"twice the bytes":    {x: quantwire.FromSlice(large, len(large)/2), to: tenth, mention: "bytes"},
			"a long reader":      {x: streamOf(quantwire.FromSlice(large), bytes.NewReader(make([]byte, 8*len(large)))), to: tenth, mention: "bytes"},
			"no reader":          {x: streamOf(quantwire.FromSlice(small), nil), to: tenth, mention: "bytes"},
			"a petabyte's shape": {x: quantwire.FromSlice(large, 1<<50), to: tenth, mention: "bytes"},
			"overflowing shape":  {x: quantwire.FromSlice(large, 1<<40, 1<<40), to: scales(1 << 17), mention: "shape"},
			"negative shape":     {x: quantwire.FromSlice(large, -1), to: scales(1 << 17), mention: "shape"},
			"slice outside":      {x: quantwire.FromSlice(large), to: scales(1 << 17), option: quantwire.Slice([]int{-5, 2}, nil), mention: "begin"},
			"too few scales":     {x: quantwire.FromSlice(large), to: scales(len(large) - 1), mention: "scale"},
			"too many scales":    {x: quantwire.FromSlice(large), to: scales(len(large) + 1), mention: "scale"},
			"a late zero scale":  {x: quantwire.FromSlice(large), to: badScale, mention: "scale"},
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

func TestRequestsKeepToASmallMessageLimit(t *testing.T) {
	c := connect(t, startServer(t, "--max-message-size=64KiB").tcp, quantwire.Options{})
	values := noise(1, 100_000)
	to := encoding{DType: "int8", Axis: new(0), Scale: slices.Repeat([]float32{0.1}, len(values)), ZeroPoint: make([]int32, len(values))}
	equal(t, "codes", must(c.Quantize(t.Context(), quantwire.FromSlice(values), to))(t).Data, tenths(values))
}

func TestCapabilitiesDescribeTheServer(t *testing.T) {
	capabilities := must(connect(t, tight.tcp, quantwire.Options{}).Capabilities(t.Context()))(t)
	equal(t, "int16", capabilities.Types["int16"], quantwire.TypeInfo{UnitElements: 1, UnitBytes: 2})
	equal(t, "limits", capabilities.Limits, quantwire.Limits{MaxMessageSize: 64 << 20, MaxParameters: 512, MaxGroupSpan: 4096, MaxRegionSize: 64 << 10})
	if capabilities.Profiles["onnx"] == "" || capabilities.Version == "" || capabilities.ISA == "" || capabilities.Threads < 1 {
		t.Fatalf("incomplete: %+v", capabilities)
	}
}
