package quantwire_test

import (
	"bytes"
	"errors"
	"io"
	"math"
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

func TestAFileThatCannotBeWrittenOrReadSaysWhy(t *testing.T) {
	var file bytes.Buffer
	refused(t, encoding{DType: "int8", Offset: []float32{float32(math.NaN())}}.Save(&file), codes.InvalidArgument, "offset", "NaN")
	equal(t, "bytes written", file.Len(), 0)
	broken := errors.New("broken")
	_, err := quantwire.LoadEncoding(iotest.ErrReader(broken))
	equal(t, "the reader's error", errors.Is(err, broken), true)
}
