package quantwire_test

import (
	"bytes"
	"io"
	"maps"
	"math"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"

	quantwire "github.com/quantwire/quantwire/client/go"
)

func TestMergedStatisticsEqualThoseOfTheWhole(t *testing.T) {
	values, columns := noise(1, 900*70), quantwire.Granularity{Axis: new(1)}
	values[5], values[len(values)-1] = float32(math.NaN()), float32(math.Inf(1))
	onEachLane(t, tight, func(t *testing.T, c *quantwire.Client) {
		x := quantwire.FromSlice(values, 900, 70)
		whole := must(c.Observe(t.Context(), x, columns))(t)
		equal(t, "counts", []int64{whole.Count, whole.NaNCount, whole.InfiniteCount}, []int64{900 * 70, 1, 1})
		top := must(c.Observe(t.Context(), x, columns, quantwire.Slice(nil, []int{7, 70})))(t)
		rest := must(c.Observe(t.Context(), quantwire.FromSlice(values[7*70:], 893, 70), columns))(t)
		equal(t, "merged", must(top.Merge(rest))(t), whole)
		equal(t, "merged the other way", must(rest.Merge(top))(t), whole)

		ranges := must(c.Observe(t.Context(), x, columns, quantwire.RangeOnly()))(t)
		equal(t, "bins of the ranges", ranges.Bins, nil)
		rest.Bins, rest.BinCounts = nil, nil
		equal(t, "merged with ranges", must(top.Merge(rest))(t), ranges)

		to := must(c.Calibrate(t.Context(), whole, encoding{DType: "uint8"}, quantwire.Method("minmax")))(t)
		equal(t, "encoding", to, must(c.Quantize(t.Context(), x, encoding{DType: "uint8", Axis: new(1)}))(t).Encoding)
	})
}

func TestTheHistogramCountsEachFiniteValueInTheBinOfItsUpperBits(t *testing.T) {
	// More bins than a reply holds.
	const rows, columns = 600, 1000
	values, want := noise(1, rows*columns), map[int64]int64{}
	values[0] = float32(math.NaN())
	for i, value := range values[1:] {
		want[int64((i+1)%columns)<<16|int64(math.Float32bits(value)>>16)]++
	}
	onEachLane(t, standard, func(t *testing.T, c *quantwire.Client) {
		s := must(c.Observe(t.Context(), quantwire.FromSlice(values, rows, columns), quantwire.Granularity{Axis: new(1)}))(t)
		equal(t, "bins", s.Bins, slices.Sorted(maps.Keys(want)))
		for i, bin := range s.Bins {
			if s.BinCounts[i] != want[bin] {
				t.Fatalf("bin %d holds %d, want %d", bin, s.BinCounts[i], want[bin])
			}
		}
	})
}

func TestPercentileAndMSELeaveAnOutlierOut(t *testing.T) {
	c := connect(t, standard.tcp, quantwire.Options{})
	x := quantwire.FromSlice(append(noise(1, 100_000), 700))
	statistics := must(c.Observe(t.Context(), x, quantwire.Granularity{}))(t)
	for _, test := range []struct {
		options   []quantwire.Option
		low, high float32
	}{
		{nil, 700, 700},
		{[]quantwire.Option{quantwire.Method("percentile")}, 12.8, 13.2},
		{[]quantwire.Option{quantwire.Method("percentile"), quantwire.Percentile(50)}, 6.4, 6.6},
		{[]quantwire.Option{quantwire.Method("mse")}, 10, 30},
	} {
		to := must(c.Calibrate(t.Context(), statistics, encoding{DType: "int4"}, test.options...))(t)
		if top := 7 * to.Scale[0]; top < test.low || top > test.high {
			t.Errorf("the range ends at %v, want %v to %v", top, test.low, test.high)
		}
	}
	_, err := c.Calibrate(t.Context(), statistics, encoding{DType: "int4"}, quantwire.Method("percentile"), quantwire.Percentile(0))
	refused(t, err, codes.InvalidArgument, "percentile")
	ranges := must(c.Observe(t.Context(), x, quantwire.Granularity{}, quantwire.RangeOnly()))(t)
	_, err = c.Calibrate(t.Context(), ranges, encoding{DType: "int4"}, quantwire.Method("mse"))
	refused(t, err, codes.InvalidArgument, "histogram")
}

func TestCalibratesTheSameWhereverTheBinsAreCutIntoRequests(t *testing.T) {
	whole, cut := connect(t, standard.tcp, quantwire.Options{}), connect(t, startServer(t, "--max-message-size=64KiB").tcp, quantwire.Options{})
	// Each of these rows has so many bins that it goes alone; one has none.
	values := noise(1, 5*20_000)
	for i := range values {
		values[i] = (values[i] + float32(i/20_000)) * float32(math.Ldexp(1, -i%7))
	}
	copy(values[40_000:], slices.Repeat([]float32{float32(math.NaN())}, 20_000))
	for _, shape := range [][]int{{5, 20_000}, {500, 200}} {
		statistics := must(whole.Observe(t.Context(), quantwire.FromSlice(values, shape...), quantwire.Granularity{Axis: new(0)}))(t)
		for _, to := range []encoding{{DType: "int8"}, {DType: "uint8"}, {DType: "uint8", Profile: "faiss"}} {
			method := quantwire.Method("percentile")
			equal(t, "encoding", must(cut.Calibrate(t.Context(), statistics, to, method))(t), must(whole.Calibrate(t.Context(), statistics, to, method))(t))
		}
	}
}

func TestStatisticsOfOtherGroupsAreRefused(t *testing.T) {
	c, x := connect(t, standard.tcp, quantwire.Options{}), quantwire.FromSlice(noise(1, 9), 3, 3)
	rows := must(c.Observe(t.Context(), x, quantwire.Granularity{Axis: new(0)}))(t)
	for _, groups := range []quantwire.Granularity{{}, {Axis: new(1)}} {
		_, err := rows.Merge(must(c.Observe(t.Context(), x, groups))(t))
		refused(t, err, codes.InvalidArgument, "cannot be merged")
	}
	_, err := c.Calibrate(t.Context(), rows, encoding{DType: "int8", Axis: new(1)})
	refused(t, err, codes.InvalidArgument, "Axis")
	_, err = c.Calibrate(t.Context(), rows, encoding{DType: "int8"}, quantwire.Method("guess"))
	refused(t, err, codes.InvalidArgument, "guess")
}

func TestCalibratesMoreGroupsThanFitInAMessage(t *testing.T) {
	c := connect(t, standard.unix, quantwire.Options{})
	// The last part is one group, and the one before has no finite value.
	values := slices.Concat(noise(1, 1<<18), slices.Repeat([]float32{float32(math.NaN())}, 1<<18), []float32{3})
	x := quantwire.FromSlice(values)
	statistics := must(c.Observe(t.Context(), x, quantwire.Granularity{Axis: new(0)}))(t)
	for _, dtype := range []string{"int8", "uint8"} {
		want := must(c.Quantize(t.Context(), x, encoding{DType: dtype, Axis: new(0)}))(t).Encoding
		equal(t, dtype, must(c.Calibrate(t.Context(), statistics, encoding{DType: dtype}))(t), want)
	}
}

func TestCalibratingWithoutAFiniteValueIsRefusedButQuantizingIsNot(t *testing.T) {
	c := connect(t, tight.tcp, quantwire.Options{})
	x := quantwire.FromSlice(slices.Repeat([]float32{float32(math.NaN())}, 1<<19))
	_, err := c.Calibrate(t.Context(), must(c.Observe(t.Context(), x, quantwire.Granularity{}))(t), encoding{DType: "int8"})
	refused(t, err, codes.InvalidArgument, "finite")
	equal(t, "scale", must(c.Quantize(t.Context(), x, encoding{DType: "int8"}))(t).Encoding.Scale, []float32{1})
}

func TestTwoPassesGiveWhatOneDoesUnderProfilesWithDefaultsOfTheirOwn(t *testing.T) {
	one, two := connect(t, standard.tcp, quantwire.Options{}), connect(t, tight.tcp, quantwire.Options{})
	x := must(one.Cast(t.Context(), quantwire.FromSlice(noise(1, 1<<20)), encoding{DType: "bfloat16"}))(t)
	for profile, dtype := range map[string]string{"compressed-tensors": "int8", "faiss": "uint8", "ncnn": "int8"} {
		to := encoding{DType: dtype, Profile: profile}
		equal(t, profile, must(two.Quantize(t.Context(), x, to))(t), must(one.Quantize(t.Context(), x, to))(t))
	}
}

func TestAGroupPastTheSpanLimitIsCalibratedUnseenUnderTheSourcesProfile(t *testing.T) {
	s := startServer(t, "--max-group-span=4096")
	c, x := connect(t, s.tcp, quantwire.Options{}), quantwire.FromSlice(noise(1, 1<<19))
	x.Encoding.Profile = "pytorch"
	want := must(connect(t, standard.tcp, quantwire.Options{}).Quantize(t.Context(), x, encoding{DType: "int8"}))(t)

	// The tensor starts where the reader stands, as it does in a file with a header.
	file := bytes.NewReader(slices.Concat([]byte("header"), x.Data))
	must(file.Seek(6, io.SeekStart))(t)
	equal(t, "result", must(c.Quantize(t.Context(), streamOf(x, file), encoding{DType: "int8"}))(t), want)
	equal(t, "calls of Calibrate", s.metric(t, "grpc_server_started_total", `"Calibrate"`), 1)

	_, err := c.Quantize(t.Context(), streamOf(x, bytes.NewBuffer(x.Data)), encoding{DType: "int8"})
	refused(t, err, codes.ResourceExhausted, "io.Seeker")
}
