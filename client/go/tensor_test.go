package quantwire_test

import (
	"encoding/binary"
	"math"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/proto"

	quantwire "github.com/quantwire/quantwire/client/go"
	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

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

func TestUnpacksEachPackingAndDropsThePadding(t *testing.T) {
	for dtype, want := range map[string][]int8{
		"int4":          {7, -8, -2},
		"uint4":         {7, 8, 14},
		"float4_e2m1fn": {7, 8, 14},
		"mxfp4":         {7, 8, 14, 0},
		"nf4":           {8, 7, 0},
		"int2":          {-1, 1, 0, -2, -2, -1},
		"uint2":         {3, 1, 0, 2, 2},
	} {
		q := tensor{Shape: []int{len(want)}, Encoding: encoding{DType: dtype}, Data: []byte{0x87, 0x0e}}
		equal(t, dtype, must(q.Unpack())(t), want)
		q.Shape = []int{9}
		_, err := q.Unpack()
		refused(t, err, codes.InvalidArgument, "2 bytes")
	}
	_, err := quantwire.FromSlice([]int8{1}).Unpack()
	refused(t, err, codes.InvalidArgument, "int4")
}

func TestUnpacksBitsRowByRowInTheProfilesOrder(t *testing.T) {
	c, values := connect(t, standard.tcp, quantwire.Options{}), noise(1, 3*11)
	want := make([]int8, len(values))
	for i, value := range values {
		if value > 0 {
			want[i] = 1
		}
	}
	for _, profile := range []string{"sentence-transformers", "faiss"} {
		q := must(c.Quantize(t.Context(), quantwire.FromSlice(values, 3, 11), encoding{DType: "bit", Profile: profile}))(t)
		equal(t, "bytes", len(q.Data), 3*2)
		equal(t, profile, must(q.Unpack())(t), want)
	}
}

func throughBytes(t *testing.T, q *tensor) (*tensor, *pb.QuantizedTensor) {
	data := must(q.MarshalBinary())(t)
	var back tensor
	var message pb.QuantizedTensor
	equal(t, "reading", back.UnmarshalBinary(data), nil)
	equal(t, "parsing", proto.Unmarshal(data, &message), nil)
	return &back, &message
}

var everyField = encoding{
	DType: "int8", Profile: "ncnn", Axis: new(0), BlockSize: new(3), BlockShape: []int{0, 4},
	// No float16 holds 0.1, so this scale has to stay wide.
	Scale: []float32{0.5, 0.1}, ScaleDType: "float16",
	Multiplier: []float32{7}, ZeroPoint: []int32{-3}, Offset: []float32{0.25}, Min: []float32{-1}, Max: []float32{2},
	Clamp: &quantwire.Clamp{}, Symmetric: new(false), Saturate: new(false),
}

func TestEveryFieldSurvivesTheTripThroughBytes(t *testing.T) {
	q := &tensor{Shape: []int{2, 1}, Data: []byte{1, 2}, Encoding: everyField}
	back, _ := throughBytes(t, q)
	equal(t, "tensor", back, q)
}

func TestEveryNarrowScaleIsStoredInItsOwnBits(t *testing.T) {
	c := connect(t, standard.tcp, quantwire.Options{})
	for dtype, infinity := range map[string]uint16{"float16": 0x7c00, "bfloat16": 0x7f80} {
		var bits []byte
		for b := range infinity {
			bits = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(bits, b), b|0x8000)
		}
		wide := must(c.Cast(t.Context(), &tensor{Shape: []int{len(bits) / 2}, Encoding: encoding{DType: dtype}, Data: bits}, encoding{DType: "float32"}))(t)
		q := &tensor{Encoding: encoding{DType: "int8", ScaleDType: dtype, Scale: must(quantwire.Values[float32](wide))(t)}}
		back, message := throughBytes(t, q)
		equal(t, dtype, message.NarrowScale, bits)
		equal(t, dtype, back, q)
	}
	q := &tensor{Encoding: encoding{DType: "mxfp4", ScaleDType: "float8_e8m0fnu", Scale: []float32{0x1p-127, 0x1p-126, 1, 0x1p127}}}
	back, message := throughBytes(t, q)
	equal(t, "exponents", message.NarrowScale, []byte{0, 1, 127, 254})
	equal(t, "tensor", back, q)
}

func TestBytesThatAreNoTensorAreRefused(t *testing.T) {
	whole := must(quantwire.FromSlice([]float32{math.Pi}).MarshalBinary())(t)
	narrow := func(dtype string) []byte {
		return must(proto.Marshal(&pb.QuantizedTensor{Encoding: &pb.Encoding{Dtype: "int8", ScaleDtype: dtype}, NarrowScale: []byte{1, 2, 3}}))(t)
	}
	for _, data := range [][]byte{nil, []byte("\x93NUMPY"), whole[:len(whole)-1], narrow("float16"), narrow("")} {
		refused(t, new(tensor).UnmarshalBinary(data), codes.InvalidArgument)
	}
}
