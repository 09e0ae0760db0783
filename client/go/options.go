package quantwire

import (
	"io"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// An Option adjusts one call. A call ignores a nil one, and those that do not concern it.
type Option func(*callOptions)

type callOptions struct {
	begin, size   []int
	into          []byte
	intoType      string
	writer        io.Writer
	measureError  bool
	importance    []float32
	normalization *pb.Normalization
	rangeOnly     bool
	method        string
	percentile    *float64
}

// Slice converts or observes only the part that starts at begin and has the given size, each with
// one entry per axis. A nil begin means from 0, and a nil size to the end.
func Slice(begin, size []int) Option {
	return func(o *callOptions) { o.begin, o.size = begin, size }
}

// Into writes the result's bytes to the front of out, which must be long enough and must not
// overlap the input. T is the result's type, or byte for any, or uint16 for the 16-bit floats. The
// result's Data then shares its memory. After an error its contents are undefined, but no longer
// change.
func Into[T Element](out []T) Option {
	data := bytesOf(out)
	if data == nil {
		data = []byte{}
	}
	return func(o *callOptions) { o.into, o.intoType, o.writer = data, dtypeOf[T](), nil }
}

// ToWriter writes the result's bytes to w as they arrive, and leaves the result's Data nil. A call
// that is retried writes each byte once. After an error, what was written is not a whole result.
func ToWriter(w io.Writer) Option {
	return func(o *callOptions) { o.into, o.writer = nil, w }
}

// MeasureError fills in [Report].Error, at the cost of decoding the result again.
func MeasureError() Option {
	return func(o *callOptions) { o.measureError = true }
}

// Importance says how much the error of each column counts, when [Client.Quantize] or
// [Client.Requantize] writes a ggml type that searches for its scales, such as "q4_k". It has a weight
// for each index of the result's last axis, or such a row for each expert of a stack of matrices.
func Importance(weights []float32) Option {
	if weights == nil {
		weights = []float32{}
	}
	return func(o *callOptions) { o.importance = weights }
}

// RangeOnly has [Client.Observe] leave out the histogram, which is quicker. Only the "minmax" method
// can calibrate on such statistics.
func RangeOnly() Option {
	return func(o *callOptions) { o.rangeOnly = true }
}

// Method sets how [Client.Calibrate] chooses the range: "minmax" (the default) gives the parameters
// that [Client.Quantize] computes, "percentile" keeps a share of the values, and "mse" gives the
// least mean squared error.
func Method(name string) Option {
	return func(o *callOptions) { o.method = name }
}

// Percentile sets the percent of values that the "percentile" method keeps in range: above 0 and at
// most 100. The default is 99.99.
func Percentile(percent float64) Option {
	return func(o *callOptions) { o.percentile = &percent }
}

func gather(options []Option) *callOptions {
	o := &callOptions{}
	for _, option := range options {
		if option != nil {
			option(o)
		}
	}
	return o
}
