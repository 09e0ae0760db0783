package quantwire

import (
	"maps"
	"slices"
	"strings"
)

// A packing is how several codes share a byte.
type packing struct {
	bits              int
	signed, highFirst bool
	paddedRows        bool
}

var packings = map[string]packing{
	"bit":           {bits: 1, highFirst: true, paddedRows: true},
	"int4":          {bits: 4, signed: true},
	"uint4":         {bits: 4},
	"int2":          {bits: 2, signed: true},
	"uint2":         {bits: 2},
	"float4_e2m1fn": {bits: 4},
	"mxfp4":         {bits: 4},
	"nvfp4":         {bits: 4},
	"nf4":           {bits: 4, highFirst: true},
}

// Unpack returns one code per element of a tensor whose codes are narrower than a byte: the value
// of an integer type, the bit pattern of a float4 one, the level's index for nf4, and 0 or 1 for bit.
func (t *Tensor) Unpack() ([]int8, error) {
	if t == nil {
		return nil, nilError("the tensor")
	}
	e := t.Encoding.canonical()
	p, ok := packings[e.DType]
	if !ok {
		return nil, invalidf("dtype is %q, but only these can be unpacked: %s",
			t.Encoding.DType, strings.Join(slices.Sorted(maps.Keys(packings)), ", "))
	}
	p.highFirst = p.highFirst && e.Profile != "faiss"
	count, perByte := product(t.Shape), 8/p.bits
	// Each run of codes starts a new byte.
	run := max(1, count)
	if p.paddedRows && count > 0 && len(t.Shape) > 0 {
		run = int64(t.Shape[len(t.Shape)-1])
	}
	runBytes := divideUp(run, int64(perByte))
	if size := count / run * runBytes; size != int64(len(t.Data)) {
		return nil, invalidf("the tensor has %d bytes, but %s of shape %v takes %d", len(t.Data), t.Encoding.DType, t.Shape, size)
	}
	codes := make([]int8, len(t.Data)*perByte)
	for place := range perByte {
		above := 8 - p.bits*(place+1) // The bits of a byte that lie above this place's code.
		if p.highFirst {
			above = p.bits * place
		}
		for i, b := range t.Data {
			if top := b << above; p.signed {
				codes[i*perByte+place] = int8(top) >> (8 - p.bits)
			} else {
				codes[i*perByte+place] = int8(top >> (8 - p.bits))
			}
		}
	}
	for i := int64(1); i < count/run; i++ {
		copy(codes[i*run:][:run], codes[i*runBytes*int64(perByte):])
	}
	return codes[:count], nil
}
