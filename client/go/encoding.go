package quantwire

import pb "github.com/quantwire/quantwire/client/go/quantwirev1"

// An Encoding is everything needed to read or write a tensor's codes.
//
// Elements that share their parameters form a group. With none of Axis, BlockSize and BlockShape,
// the whole tensor is one group. Parameter slices hold one value per group, in row-major order.
type Encoding struct {
	// DType is the element type, such as "float32", "int8" or "q4_0". Types and profiles may be
	// in any letter case, or have a usual name such as "bf16" or "torch".
	DType string
	// Profile names the runtime whose arithmetic to follow. A target without one takes the
	// source's; the default is "onnx".
	Profile string

	// Axis gives one group per index of this axis. As in ONNX it is the axis that is kept, not the
	// one that is reduced. Negative values count from the end.
	Axis *int
	// BlockSize, with Axis, gives one group per run of this many elements along it.
	BlockSize *int
	// BlockShape gives one group per tile of this shape, where 0 means the whole axis.
	BlockShape []int

	// Scale is the size of one step of the code. A quantized target without parameters has them
	// computed from the data.
	Scale []float32
	// Multiplier stands in place of Scale under the "ncnn" profile, which stores the reciprocal.
	Multiplier []float32
	// ZeroPoint is the code that stands for zero. One value may stand for all groups.
	ZeroPoint []int32
	// Offset is subtracted before quantizing and added after dequantizing. One value may stand for
	// all groups.
	Offset []float32
	// Min and Max stand in place of Scale and ZeroPoint under the "faiss" and
	// "sentence-transformers" profiles: the range of values that the codes cover.
	Min, Max []float32

	// Clamp narrows the range of an integer target.
	Clamp *Clamp
	// Symmetric is whether computed scales centre on zero. The default is true, except for unsigned
	// types.
	Symmetric *bool
	// Saturate is whether a float8 target turns overflow into its largest finite value. The default
	// is true.
	Saturate *bool
	// ScaleDType is the type that scales are rounded to before use: "float32" (the default),
	// "float16" or "bfloat16".
	ScaleDType string
	// TensorScale is for "nvfp4": one value, which every scale is divided by. A target without one
	// has it computed from the whole tensor.
	TensorScale []float32
}

// A Clamp is an inclusive range of codes.
type Clamp struct {
	Low, High int32
}

// checkTensorScale refuses what a server that lacks the field would ignore. Such a server refuses
// the one type that takes it.
func (e *Encoding) checkTensorScale(side string) error {
	if e == nil || len(e.TensorScale) == 0 {
		return nil
	}
	if dtype := e.canonical().DType; dtype != "nvfp4" {
		return invalidf("%s.tensor_scale is given, but %s takes none; only nvfp4 does", side, dtype)
	}
	return nil
}

// proto returns the message, which shares e's parameters.
func (e *Encoding) proto() *pb.Encoding {
	m := &pb.Encoding{
		Dtype:       e.DType,
		Profile:     e.Profile,
		Axis:        convertOptional[int64](e.Axis),
		BlockSize:   convertOptional[int64](e.BlockSize),
		BlockShape:  convertAll[int64](e.BlockShape),
		Scale:       e.Scale,
		Multiplier:  e.Multiplier,
		ZeroPoint:   e.ZeroPoint,
		Offset:      e.Offset,
		Min:         e.Min,
		Max:         e.Max,
		Symmetric:   e.Symmetric,
		Saturate:    e.Saturate,
		ScaleDtype:  e.ScaleDType,
		TensorScale: e.TensorScale,
	}
	if e.Clamp != nil {
		m.Clamp = &pb.Clamp{Low: e.Clamp.Low, High: e.Clamp.High}
	}
	return m
}

func encodingOf(m *pb.Encoding) Encoding {
	if m == nil {
		return Encoding{}
	}
	e := Encoding{
		DType:       m.Dtype,
		Profile:     m.Profile,
		Axis:        convertOptional[int](m.Axis),
		BlockSize:   convertOptional[int](m.BlockSize),
		BlockShape:  convertAll[int](m.BlockShape),
		Scale:       m.Scale,
		Multiplier:  m.Multiplier,
		ZeroPoint:   m.ZeroPoint,
		Offset:      m.Offset,
		Min:         m.Min,
		Max:         m.Max,
		Symmetric:   m.Symmetric,
		Saturate:    m.Saturate,
		ScaleDType:  m.ScaleDtype,
		TensorScale: m.TensorScale,
	}
	if m.Clamp != nil {
		e.Clamp = &Clamp{Low: m.Clamp.Low, High: m.Clamp.High}
	}
	return e
}

func (e *Encoding) parameters() *pb.Parameters {
	return &pb.Parameters{Scale: e.Scale, Multiplier: e.Multiplier, ZeroPoint: e.ZeroPoint, Offset: e.Offset, Min: e.Min, Max: e.Max, TensorScale: e.TensorScale}
}

func (e *Encoding) appendParameters(p *pb.Parameters) {
	e.Scale = append(e.Scale, p.GetScale()...)
	e.Multiplier = append(e.Multiplier, p.GetMultiplier()...)
	e.ZeroPoint = append(e.ZeroPoint, p.GetZeroPoint()...)
	e.Offset = append(e.Offset, p.GetOffset()...)
	e.Min = append(e.Min, p.GetMin()...)
	e.Max = append(e.Max, p.GetMax()...)
	// Each part of a calibration repeats it.
	if len(e.TensorScale) == 0 {
		e.TensorScale = append(e.TensorScale, p.GetTensorScale()...)
	}
}

func (e *Encoding) granularity() Granularity {
	return Granularity{Axis: e.Axis, BlockSize: e.BlockSize, BlockShape: e.BlockShape}
}

func convertAll[To, From int | int64](from []From) []To {
	if len(from) == 0 {
		return nil
	}
	to := make([]To, len(from))
	for i, v := range from {
		to[i] = To(v)
	}
	return to
}

func convertOptional[To, From int | int64](from *From) *To {
	if from == nil {
		return nil
	}
	return new(To(*from))
}
