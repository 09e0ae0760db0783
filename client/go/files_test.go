package quantwire_test

import (
	"bytes"
	"errors"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"testing"
	"testing/iotest"

	"google.golang.org/grpc/codes"

	quantwire "github.com/quantwire/quantwire/client/go"
)

func saved(t *testing.T, file interface{ Save(io.Writer) error }) string {
	var text strings.Builder
	equal(t, "saving", file.Save(&text), nil)
	return text.String()
}

// documented returns the encoding file and the statistics file that the API page shows.
func documented(t *testing.T) (string, string) {
	files := regexp.MustCompile(`(?s)\{\n  "format": .*?\}\n`).FindAllString(string(must(os.ReadFile("../../docs/api.md"))(t)), -1)
	equal(t, "files on the page", len(files), 2)
	return files[0], files[1]
}

func TestFilesAreWrittenAsTheAPIPageShowsThem(t *testing.T) {
	encodingFile, statisticsFile := documented(t)
	e := encoding{DType: "uint8", Profile: "onnx", Axis: new(1), Scale: []float32{0.02, 0.5}, ZeroPoint: []int32{128, 3}}
	equal(t, "encoding file", saved(t, e), encodingFile)

	nan, infinity := float32(math.NaN()), float32(math.Inf(1))
	x := quantwire.FromSlice([]float32{1, nan, 1, nan, -2, infinity}, 3, 2)
	s := must(connect(t, standard.tcp, quantwire.Options{}).Observe(t.Context(), x, quantwire.Granularity{Axis: new(1)}))(t)
	equal(t, "statistics file", saved(t, s), statisticsFile)
	equal(t, "statistics", must(quantwire.LoadStatistics(strings.NewReader(statisticsFile)))(t), s)
}

func TestTheStoredFilesGiveWhatTheirPageSaysAndAreWrittenAgainUnchanged(t *testing.T) {
	c := connect(t, standard.tcp, quantwire.Options{})
	stored := func(name string) []byte { return must(os.ReadFile("../../tests/stored/" + name))(t) }
	x := quantwire.FromSlice([]float32{1, -2, 0.5, 7, 3.5, 0, -14, 6}, 2, 4)
	for name, want := range map[string]*tensor{
		"encoding.json":       quantwire.FromSlice([]int8{3, -3, 2, 15, 9, -19, -100, 29}),
		"encoding-range.json": quantwire.FromSlice([]uint8{0, 0, 255, 255, 255, 255, 0, 0}),
	} {
		to := must(quantwire.LoadEncoding(bytes.NewReader(stored(name))))(t)
		equal(t, name, must(c.Quantize(t.Context(), x, to))(t).Data, want.Data)
		equal(t, name, saved(t, to), string(stored(name)))
	}

	statistics := must(quantwire.LoadStatistics(bytes.NewReader(stored("statistics.json"))))(t)
	equal(t, "statistics", saved(t, statistics), string(stored("statistics.json")))
	to := must(c.Calibrate(t.Context(), statistics, encoding{DType: "uint8", Profile: "faiss"}))(t)
	equal(t, "calibrated", saved(t, to), string(stored("encoding-range.json")))

	var q tensor
	equal(t, "reading", q.UnmarshalBinary(stored("tensor.binpb")), nil)
	y := must(c.Dequantize(t.Context(), &q, "float32"))(t)
	equal(t, "values", must(quantwire.Values[float32](y))(t), []float32{1, -2, 0, 7, 3.5, 0, -14, 6})
}

func TestEveryFieldAndFloatSurvivesAnEncodingFile(t *testing.T) {
	equal(t, "encoding", must(quantwire.LoadEncoding(strings.NewReader(saved(t, everyField))))(t), everyField)

	// The shortest form of the first, read as a float64, rounds to its neighbour.
	e := encoding{DType: "int8", Scale: []float32{math.Float32frombits(0x15ae43fd), math.Float32frombits(1 << 31), math.MaxFloat32, 1e-45}}
	for random := rand.New(rand.NewPCG(1, 0)); len(e.Scale) < 10_000; {
		e.Scale = append(e.Scale, math.Float32frombits(random.Uint32N(0x7f800000)))
	}
	back := must(quantwire.LoadEncoding(strings.NewReader(saved(t, e))))(t)
	equal(t, "bits", quantwire.FromSlice(back.Scale).Data, quantwire.FromSlice(e.Scale).Data)

	var file bytes.Buffer
	refused(t, encoding{DType: "int8", Offset: []float32{float32(math.NaN())}}.Save(&file), codes.InvalidArgument, "offset", "NaN")
	equal(t, "bytes written", file.Len(), 0)
}

func TestAnEmptyHistogramAndNoHistogramStayApartInAFile(t *testing.T) {
	c, x := connect(t, standard.tcp, quantwire.Options{}), quantwire.FromSlice([]float32{float32(math.NaN())})
	for _, options := range [][]quantwire.Option{nil, {quantwire.RangeOnly()}} {
		s := must(c.Observe(t.Context(), x, quantwire.Granularity{}, options...))(t)
		equal(t, "has a histogram", s.Bins != nil, options == nil)
		equal(t, "statistics", must(quantwire.LoadStatistics(strings.NewReader(saved(t, s))))(t), s)
	}
}

func TestAnEncodingFileLoadsAsEditorsAndPeopleWriteIt(t *testing.T) {
	file := "\ufeff{\r\n\t\"zero_point\" : [ 3.0 ], \"scale\": 5E-1, \"axis\": null, \"shape\": [2],\r\n" +
		`"version": 1, "dtype": "uint8", "format": "quantwire-encoding"}` + "\r\n\r\n"
	want := encoding{DType: "uint8", Scale: []float32{0.5}, ZeroPoint: []int32{3}}
	equal(t, "encoding", must(quantwire.LoadEncoding(strings.NewReader(file)))(t), want)
}

func TestADamagedFileIsRefusedByItsCause(t *testing.T) {
	encodingFile, statisticsFile := documented(t)
	type damage struct{ old, new, mention string }
	for _, d := range []damage{
		{"}", "", "JSON"},
		{"{", "\xff\xfe{", "UTF-8"},
		{"-encoding", "-statistics", "quantwire-statistics"},
		{`"version": 1`, `"version": 2, "novelty": 0`, `version is "2"`},
		{`"scale"`, `"scales"`, `"scales"`},
		{`"dtype": "uint8",`, "", "dtype"},
		{`"axis": 1`, `"axis": "1"`, "axis"},
		{`"axis": 1`, `"clamp": [1]`, "clamp"},
		{"0.02", "null", "scale: value 0 is null"},
		{"0.02", "1e39", "float32"},
		{"0.02", "[0.02]", "flat"},
		{"0.02", strings.Repeat("[", 1<<20), "depth"},
		{"128", "1.5", "zero_point: value 0 is 1.5"},
		{"128", "2147483648", "int32"},
	} {
		_, err := quantwire.LoadEncoding(strings.NewReader(strings.Replace(encodingFile, d.old, d.new, 1)))
		refused(t, err, codes.InvalidArgument, d.mention)
	}
	for _, d := range []damage{
		{`"count": 6,`, "", `"count"`},
		{`"count": 6`, `"count": 2`, "count is 2"},
		{"[2]", "[3]", "parameter_shape [3]"},
		{"[1.0, null]", "[1.0]", "max has 1"},
		{"16256", "49152", "ascend"},
		{"49152", "131072", "below 131072"},
		{"[2, 1]", "[2]", "pairs"},
		{"[2, 1]", "[2, 0]", "positive"},
	} {
		_, err := quantwire.LoadStatistics(strings.NewReader(strings.Replace(statisticsFile, d.old, d.new, 1)))
		refused(t, err, codes.InvalidArgument, d.mention)
	}
	broken := errors.New("broken")
	_, err := quantwire.LoadEncoding(iotest.ErrReader(broken))
	equal(t, "the reader's error", errors.Is(err, broken), true)
}
