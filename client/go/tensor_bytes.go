package quantwire

import (
	"encoding/binary"
	"math"

	"google.golang.org/protobuf/proto"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// MarshalBinary returns the shape, encoding and data as a [pb.QuantizedTensor] message, which the
// other clients read too. Like any Protobuf message, it must be under 2 GiB.
func (t *Tensor) MarshalBinary() ([]byte, error) {
	if t == nil {
		return nil, nilError("the tensor")
	}
	e := t.Encoding.canonical()
	m := &pb.QuantizedTensor{Shape: convertAll[int64](t.Shape), Encoding: e.proto(), Data: t.Data}
	if format, ok := scaleFormats[e.ScaleDType]; ok {
		if m.NarrowScale = format.pack(e.Scale); m.NarrowScale != nil {
			m.Encoding.Scale = nil
		}
	}
	if size := proto.Size(m); size > math.MaxInt32 {
		return nil, invalidf("the tensor takes %d bytes, but a message must be under 2 GiB", size)
	}
	return proto.Marshal(m)
}

// UnmarshalBinary replaces t with the tensor in a [pb.QuantizedTensor] message.
func (t *Tensor) UnmarshalBinary(data []byte) error {
	if t == nil {
		return nilError("the tensor")
	}
	var m pb.QuantizedTensor
	if err := proto.Unmarshal(data, &m); err != nil {
		return invalidf("the bytes are not a QuantizedTensor: %v", err)
	}
	e := encodingOf(m.Encoding).canonical()
	if e.DType == "" {
		return invalidf("the bytes are not a QuantizedTensor: they name no dtype")
	}
	if len(m.NarrowScale) > 0 {
		format, ok := scaleFormats[e.ScaleDType]
		if !ok || len(m.NarrowScale)%format.size != 0 || len(e.Scale) > 0 {
			return invalidf("narrow_scale has %d bytes, but must be whole values of a scale_dtype narrower than float32 (it is %q), in place of scale",
				len(m.NarrowScale), e.ScaleDType)
		}
		e.Scale = format.unpack(m.NarrowScale)
	}
	*t = Tensor{Shape: convertAll[int](m.Shape), Encoding: e, Data: m.Data}
	return nil
}

// A scaleFormat stores scales in fewer bits. It never rounds one: that is the server's job.
type scaleFormat struct {
	size  int
	widen func(bits uint16) float32
	// narrow inverts widen. For other values it may return anything.
	narrow func(scale float32) uint16
}

// Multiplying by these moves a type's exponents, subnormals included, to float32's.
const (
	float16Bias = 0x1p112
	float8Bias  = 0x1p120
)

var scaleFormats = map[string]scaleFormat{
	"float16": {
		size: 2,
		widen: func(b uint16) float32 {
			wide := uint32(b&0x8000)<<16 | uint32(b&0x7fff)<<13
			if b&0x7c00 == 0x7c00 {
				return math.Float32frombits(wide | 0x7f800000)
			}
			return math.Float32frombits(wide) * float16Bias
		},
		narrow: func(s float32) uint16 {
			wide := math.Float32bits(s / float16Bias)
			return uint16(wide>>16&0x8000 | wide>>13&0x7fff)
		},
	},
	"bfloat16": {
		size:   2,
		widen:  func(b uint16) float32 { return math.Float32frombits(uint32(b) << 16) },
		narrow: func(s float32) uint16 { return uint16(math.Float32bits(s) >> 16) },
	},
	"float8_e4m3fn": {
		size: 1,
		widen: func(b uint16) float32 {
			if b&0x7f == 0x7f {
				return float32(math.NaN())
			}
			return math.Float32frombits(uint32(b&0x80)<<24|uint32(b&0x7f)<<20) * float8Bias
		},
		narrow: func(s float32) uint16 {
			wide := math.Float32bits(s / float8Bias)
			return uint16(wide>>24&0x80 | wide>>20&0x7f)
		},
	},
	"float8_e8m0fnu": {
		size: 1,
		widen: func(b uint16) float32 {
			if b == 0xff {
				return float32(math.NaN())
			}
			return float32(math.Ldexp(1, int(b)-127))
		},
		narrow: func(s float32) uint16 { return uint16(math.Float32bits(s) >> 23 & 0xff) },
	},
}

// pack returns the scales in the format, or nil if it cannot hold them all exactly.
func (f scaleFormat) pack(scales []float32) []byte {
	packed := make([]byte, 0, f.size*len(scales)+1)
	for _, scale := range scales {
		bits := f.narrow(scale)
		if f.widen(bits) != scale {
			return nil
		}
		packed = binary.LittleEndian.AppendUint16(packed, bits)[:len(packed)+f.size]
	}
	return packed
}

func (f scaleFormat) unpack(packed []byte) []float32 {
	scales := make([]float32, len(packed)/f.size)
	for i := range scales {
		var bits [2]byte
		copy(bits[:f.size], packed[i*f.size:])
		scales[i] = f.widen(binary.LittleEndian.Uint16(bits[:]))
	}
	return scales
}
