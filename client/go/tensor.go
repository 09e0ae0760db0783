package quantwire

import (
	"io"
	"strings"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// A Source is a tensor to read: a [*Tensor] or a [Stream].
type Source interface {
	open() *input
}

// A Tensor is a shape, an encoding and bytes. [FromSlice] makes one from Go's own number types; for
// the others, such as float16, fill in the fields.
type Tensor struct {
	// Shape is the length of each axis; none for a scalar.
	Shape []int
	// Encoding says how to read Data.
	Encoding Encoding
	// Data has the elements, row-major and little-endian.
	Data []byte
	// Report describes the call that made the tensor.
	Report Report
}

// A Stream is a tensor whose bytes are read as they are converted, so that it need not fit in
// memory.
type Stream struct {
	// Shape is the length of each axis; none for a scalar.
	Shape []int
	// Encoding says how to read the bytes.
	Encoding Encoding
	// Reader gives the elements, row-major and little-endian, and must end where they do. It must
	// be an [io.Seeker] for a call to be retried, and for scales to be computed over groups that
	// span more than [Limits].MaxGroupSpan. A call whose context is done does not wait for a Read
	// that is under way.
	Reader io.Reader
}

// A Report says what happened to a tensor's values. The counts are exact.
type Report struct {
	// Count is the number of elements in the result.
	Count int64
	// ClippedLow and ClippedHigh count the elements whose rounded value lay outside the target's
	// range.
	ClippedLow, ClippedHigh int64
	// NaNCount counts the elements that were NaN.
	NaNCount int64
	// OverflowCount counts the finite elements that became infinite, such as 70,000 as a float16.
	OverflowCount int64
	// Error is set if the call had [MeasureError].
	Error *ErrorReport
	// Lane is the lane that the call used.
	Lane Lane

	warnings string // One to a line: a slice would stop programs from comparing reports with ==.
}

// Warnings returns sentences for the user about a result that is as asked, but probably not as meant.
func (r Report) Warnings() []string {
	if r.warnings == "" {
		return nil
	}
	return strings.Split(r.warnings, "\n")
}

// An ErrorReport says how far a result's values lie from the input's, where both are finite.
type ErrorReport struct {
	// MaxError is the largest absolute difference.
	MaxError float64
	// MSE is the mean squared difference.
	MSE float64
	// SQNR is the ratio of signal to quantization noise, in decibels.
	SQNR float64
}

func reportOf(m *pb.Report) Report {
	r := Report{Count: m.Count, ClippedLow: m.ClippedLow, ClippedHigh: m.ClippedHigh, NaNCount: m.NanCount, OverflowCount: m.OverflowCount}
	r.warnings = strings.Join(m.Warnings, "\n")
	if e := m.Error; e != nil {
		r.Error = &ErrorReport{MaxError: e.MaxError, MSE: e.Mse, SQNR: e.Sqnr}
	}
	return r
}
