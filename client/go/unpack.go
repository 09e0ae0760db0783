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
}

var packings = map[string]packing{
	"int4":          {bits: 4, signed: true},
	"uint4":         {bits: 4},
	"int2":          {bits: 2, signed: true},
	"uint2":         {bits: 2},
	"float4_e2m1fn": {bits: 4},
	"mxfp4":         {bits: 4},
	"nf4":           {bits: 4, highFirst: true},
}

// Unpack returns one code per element of a tensor whose codes are narrower than a byte: the value
// of an integer type, the bit pattern of a float4 one, and the level's index for nf4.
func (t *Tensor) Unpack() ([]int8, error) {
	p, ok := packings[t.Encoding.DType]
	if !ok {
		return nil, invalidf("dtype is %q, but only these can be unpacked: %s",
			t.Encoding.DType, strings.Join(slices.Sorted(maps.Keys(packings)), ", "))
	}
	count, perByte := product(t.Shape), 8/p.bits
	if size := (uint64(count) + uint64(perByte) - 1) / uint64(perByte); size != uint64(len(t.Data)) {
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
	return codes[:count], nil
}
