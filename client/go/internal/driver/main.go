// The Go client's driver for tests/conformance, whose README.md has the protocol.
package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"io"
	"log"
	"maps"
	"os"
	"slices"
	"time"

	"google.golang.org/grpc/status"

	quantwire "github.com/quantwire/quantwire/client/go"
)

type object = map[string]any

type request struct {
	Op                           string
	Timeout                      float64
	Statistics, Other, File, Out string

	Address       string
	Lane          quantwire.Lane
	Retries       *int
	TLS           bool
	TLSCA         string `json:"tls_ca"`
	TLSCert       string `json:"tls_cert"`
	TLSKey        string `json:"tls_key"`
	TLSServerName string `json:"tls_server_name"`
	TokenFile     string `json:"token_file"`

	X            tensor
	Xs           []tensor
	Targets      []encoding
	Outs         []string
	To           encoding
	Begin, Size  []int
	MeasureError bool `json:"measure_error"`
	RangeOnly    bool `json:"range_only"`
	Importance   *floats
	Mean, Std    *floats
	ChannelAxis  *int `json:"channel_axis"`
	UnitLength   bool `json:"unit_length"`
	Method       string
	Percentile   *float64
}

type tensor struct {
	Shape    []int
	Encoding encoding
	Data     string
}

func tensorIn(x tensor) *quantwire.Tensor {
	t := &quantwire.Tensor{Shape: x.Shape, Encoding: encodingIn(x.Encoding)}
	if x.Data != "" {
		t.Data = must(os.ReadFile(x.Data))
	}
	return t
}

type floats []float32

func (f floats) MarshalText() ([]byte, error) {
	return hex.AppendEncode(nil, quantwire.FromSlice(f).Data), nil
}

func (f *floats) UnmarshalText(text []byte) error {
	*f = make(floats, len(text)/8)
	_, err := hex.Decode(quantwire.FromSlice(*f).Data, text)
	return err
}

type encoding struct {
	DType       string  `json:"dtype"`
	Profile     string  `json:"profile"`
	Axis        *int    `json:"axis"`
	BlockSize   *int    `json:"block_size"`
	BlockShape  []int   `json:"block_shape"`
	Scale       floats  `json:"scale"`
	Multiplier  floats  `json:"multiplier"`
	ZeroPoint   []int32 `json:"zero_point"`
	Offset      floats  `json:"offset"`
	Min         floats  `json:"min"`
	Max         floats  `json:"max"`
	Clamp       []int32 `json:"clamp"`
	Symmetric   *bool   `json:"symmetric"`
	Saturate    *bool   `json:"saturate"`
	ScaleDType  string  `json:"scale_dtype"`
	TensorScale floats  `json:"tensor_scale"`
}

func encodingIn(e encoding) quantwire.Encoding {
	var clamp *quantwire.Clamp
	if e.Clamp != nil {
		clamp = &quantwire.Clamp{Low: e.Clamp[0], High: e.Clamp[1]}
	}
	return quantwire.Encoding{
		DType: e.DType, Profile: e.Profile, Axis: e.Axis, BlockSize: e.BlockSize, BlockShape: e.BlockShape,
		Scale: e.Scale, Multiplier: e.Multiplier, ZeroPoint: e.ZeroPoint, Offset: e.Offset, Min: e.Min, Max: e.Max,
		Clamp: clamp, Symmetric: e.Symmetric, Saturate: e.Saturate, ScaleDType: e.ScaleDType, TensorScale: e.TensorScale,
	}
}

func encodingOut(e quantwire.Encoding) encoding {
	var clamp []int32
	if e.Clamp != nil {
		clamp = []int32{e.Clamp.Low, e.Clamp.High}
	}
	return encoding{
		e.DType, e.Profile, e.Axis, e.BlockSize, e.BlockShape, e.Scale, e.Multiplier, e.ZeroPoint, e.Offset, e.Min, e.Max,
		clamp, e.Symmetric, e.Saturate, e.ScaleDType, e.TensorScale,
	}
}

// check ends the request at an error.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func load[T any](path string, read func(io.Reader) (T, error)) T {
	file := must(os.Open(path))
	defer file.Close()
	return must(read(file))
}

func (r *request) save(value interface{ Save(io.Writer) error }) {
	file := must(os.Create(r.Out))
	defer file.Close()
	check(value.Save(file))
}

func (r *request) write(data []byte) { check(os.WriteFile(r.Out, data, 0o600)) }

func (r *request) tensor(t *quantwire.Tensor) object {
	r.write(t.Data)
	return object{"shape": t.Shape, "encoding": encodingOut(t.Encoding)}
}

func (r *request) result(t *quantwire.Tensor, err error) object {
	answer, got := r.tensor(must(t, err)), t.Report
	report := object{
		"count": got.Count, "clipped_low": got.ClippedLow, "clipped_high": got.ClippedHigh, "nan_count": got.NaNCount,
		"overflow_count": got.OverflowCount, "warnings": got.Warnings(), "lane": got.Lane,
	}
	if e := got.Error; e != nil {
		report["error"] = []float64{e.MaxError, e.MSE, e.SQNR}
	}
	answer["report"] = report
	return answer
}

func (r *request) results(tensors []*quantwire.Tensor, err error) object {
	answers := []object{}
	for i, t := range must(tensors, err) {
		r.Out = r.Outs[i]
		answers = append(answers, r.result(t, nil))
	}
	return object{"results": answers}
}

func each[From, To any](from []From, convert func(From) To) (to []To) {
	for _, value := range from {
		to = append(to, convert(value))
	}
	return to
}

func (r *request) options() []quantwire.Option {
	options := []quantwire.Option{quantwire.Slice(r.Begin, r.Size), quantwire.Method(r.Method)}
	if r.MeasureError {
		options = append(options, quantwire.MeasureError())
	}
	if r.Importance != nil {
		options = append(options, quantwire.Importance(*r.Importance))
	}
	if r.Mean != nil {
		options = append(options, quantwire.Mean(*r.Mean...))
	}
	if r.Std != nil {
		options = append(options, quantwire.Std(*r.Std...))
	}
	if r.ChannelAxis != nil {
		options = append(options, quantwire.ChannelAxis(*r.ChannelAxis))
	}
	if r.UnitLength {
		options = append(options, quantwire.UnitLength())
	}
	if r.RangeOnly {
		options = append(options, quantwire.RangeOnly())
	}
	if r.Percentile != nil {
		options = append(options, quantwire.Percentile(*r.Percentile))
	}
	return options
}

var c *quantwire.Client

func (r *request) serve() (answer object) {
	defer func() {
		cause := recover()
		if err, _ := cause.(error); errors.As(err, new(*quantwire.Error)) {
			answer = object{"error": object{"code": int(status.Code(err)), "message": err.Error()}}
		} else if cause != nil {
			panic(cause)
		}
	}()
	ctx := context.Background()
	if r.Timeout != 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, time.Duration(r.Timeout*float64(time.Second)))
		defer cancel()
	}
	x, to, options := tensorIn(r.X), encodingIn(r.To), r.options()
	switch r.Op {
	case "connect":
		if c != nil {
			c.Close()
		}
		c = must(quantwire.NewClient(r.Address, &quantwire.Options{
			Lane: r.Lane, Retries: r.Retries, TokenFile: r.TokenFile,
			TLS: r.TLS, TLSCA: r.TLSCA, TLSCert: r.TLSCert, TLSKey: r.TLSKey, TLSServerName: r.TLSServerName,
		}))
	case "quantize":
		return r.result(c.Quantize(ctx, x, to, options...))
	case "requantize":
		return r.result(c.Requantize(ctx, x, to, options...))
	case "cast":
		return r.result(c.Cast(ctx, x, to, options...))
	case "dequantize":
		return r.result(c.Dequantize(ctx, x, to.DType, options...))
	case "quantize_many":
		return r.results(c.QuantizeMany(ctx, each(r.Xs, tensorIn), each(r.Targets, encodingIn), options...))
	case "dequantize_many":
		dtypes := each(r.Targets, func(e encoding) string { return e.DType })
		return r.results(c.DequantizeMany(ctx, each(r.Xs, tensorIn), dtypes, options...))
	case "observe":
		r.save(must(c.Observe(ctx, x, quantwire.Granularity{Axis: to.Axis, BlockSize: to.BlockSize, BlockShape: to.BlockShape}, options...)))
	case "calibrate":
		return object{"encoding": encodingOut(must(c.Calibrate(ctx, load(r.Statistics, quantwire.LoadStatistics), to, options...)))}
	case "capabilities":
		got := must(c.Capabilities(ctx))
		return object{"threads": got.Threads, "types": slices.Collect(maps.Keys(got.Types)), "limits": object{
			"max_message_size": got.Limits.MaxMessageSize, "max_parameters": got.Limits.MaxParameters,
			"max_group_span": got.Limits.MaxGroupSpan, "max_region_size": got.Limits.MaxRegionSize,
		}}
	case "merge":
		r.save(must(load(r.Statistics, quantwire.LoadStatistics).Merge(load(r.Other, quantwire.LoadStatistics))))
	case "distance":
		return object{"distance": must(load(r.Statistics, quantwire.LoadStatistics).Distance(load(r.Other, quantwire.LoadStatistics)))}
	case "load_statistics":
		r.save(load(r.Statistics, quantwire.LoadStatistics))
	case "save_encoding":
		r.save(to)
	case "load_encoding":
		return object{"encoding": encodingOut(load(r.File, quantwire.LoadEncoding))}
	case "save_tensor":
		r.write(must(x.MarshalBinary()))
	case "load_tensor":
		check(x.UnmarshalBinary(must(os.ReadFile(r.File))))
		return r.tensor(x)
	case "unpack":
		r.write(quantwire.FromSlice(must(x.Unpack())).Data)
	default:
		log.Fatalf("unknown op %q", r.Op)
	}
	return object{}
}

func main() {
	for requests, answers := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout); requests.More(); {
		var r request
		check(requests.Decode(&r))
		check(answers.Encode(r.serve()))
	}
}
