package quantwire_test

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	quantwire "github.com/quantwire/quantwire/client/go"
)

type conversion func(quantwire.Source, ...quantwire.Option) (*tensor, error)

// A choppyReader gives its bytes in pieces of random length.
type choppyReader struct {
	io.ReadSeeker
	random *rand.Rand
}

func (r choppyReader) Read(p []byte) (int, error) {
	return r.ReadSeeker.Read(p[:min(len(p), 1+r.random.IntN(50_000))])
}

// byAnyRoute converts x from and to a random kind of memory, and returns a result on the heap.
func byAnyRoute(t *testing.T, c *quantwire.Client, random *rand.Rand, x *tensor, resultSize int, convert conversion, options ...quantwire.Option) *tensor {
	t.Helper()
	// The tight server refuses large buffers, and an odd start leaves the elements unaligned.
	memory := func(size int) []byte {
		start := random.IntN(4)
		b, err := quantwire.NewBuffer[byte](t.Context(), c, start+size)
		if err != nil {
			return make([]byte, size)
		}
		t.Cleanup(func() { b.Close() })
		return b.Values()[start:]
	}
	var source quantwire.Source = x
	switch random.IntN(3) {
	case 1:
		source = streamOf(x, choppyReader{bytes.NewReader(x.Data), rand.New(rand.NewPCG(random.Uint64(), 0))})
	case 2:
		source = &tensor{Shape: x.Shape, Encoding: x.Encoding, Data: append(memory(len(x.Data))[:0], x.Data...)}
	}
	var written bytes.Buffer
	switch random.IntN(4) {
	case 1:
		options = append(options, quantwire.Into(make([]byte, resultSize+random.IntN(2))))
	case 2:
		options = append(options, quantwire.Into(memory(resultSize+random.IntN(2))))
	case 3:
		options = append(options, quantwire.ToWriter(&written))
	}
	result := must(convert(source, options...))(t)
	result.Data = append(written.Bytes(), result.Data...)
	result.Report.Lane = ""
	return result
}

// A grid is a shape cut into groups.
type grid struct {
	shape, tile []int
	encoding    encoding
}

func randomGrid(random *rand.Rand, shape []int, dtype string) grid {
	g := grid{shape: shape, tile: slices.Clone(shape), encoding: encoding{DType: dtype}}
	if len(shape) == 0 {
		return g
	}
	axis := random.IntN(len(shape))
	switch random.IntN(4) {
	case 1:
		g.encoding.Axis, g.tile[axis] = new(axis-len(shape)*random.IntN(2)), 1
	case 2:
		g.tile = slices.Repeat([]int{1}, len(shape))
		g.tile[axis] = 1 + random.IntN(40)
		g.encoding.Axis, g.encoding.BlockSize = &axis, new(g.tile[axis])
	case 3:
		for i := range g.tile {
			g.tile[i] = 1 + random.IntN(9)
		}
		g.encoding.BlockShape = g.tile
	}
	return g
}

func (g grid) groups() int {
	n := 1
	for i, length := range g.shape {
		n *= (length + g.tile[i] - 1) / g.tile[i]
	}
	return n
}

func (g grid) groupOf(index []int) (group int) {
	for i, length := range g.shape {
		group = group*((length+g.tile[i]-1)/g.tile[i]) + index[i]/g.tile[i]
	}
	return group
}

func (g grid) withParameters(random *rand.Rand) grid {
	for range g.groups() {
		g.encoding.Scale = append(g.encoding.Scale, 0.02+random.Float32())
		g.encoding.ZeroPoint = append(g.encoding.ZeroPoint, random.Int32N(21)-10)
	}
	return g
}

func count(shape []int) int {
	return grid{shape: shape, tile: slices.Repeat([]int{1}, len(shape))}.groups()
}

// randomShape has up to about 100,000 elements, and no axis longer than the tight server allows
// for groups that the data comes back to.
func randomShape(random *rand.Rand) []int {
	shape := make([]int, random.IntN(4))
	for i := range shape {
		shape[i] = 1 + random.IntN([]int{500, 400, 22}[len(shape)-1])
	}
	if len(shape) == 3 {
		shape[0] *= 10
	}
	return shape
}

func TestRequantizesByTheONNXRuleForAnyShapeGroupsSliceAndRoute(t *testing.T) {
	for name, s := range map[string]*server{"standard": standard, "tight": tight} {
		t.Run(name, func(t *testing.T) {
			onEachLane(t, s, func(t *testing.T, c *quantwire.Client) {
				for seed := range uint64(80) {
					t.Run(fmt.Sprint(seed), func(t *testing.T) { checkRequantize(t, c, rand.New(rand.NewPCG(seed, 1))) })
				}
			})
		})
	}
}

func checkRequantize(t *testing.T, c *quantwire.Client, random *rand.Rand) {
	shape := randomShape(random)
	begin, size := make([]int, len(shape)), slices.Clone(shape)
	for i := range shape {
		if random.IntN(3) == 0 {
			begin[i] = random.IntN(shape[i])
			size[i] = 1 + random.IntN(shape[i]-begin[i])
		}
	}
	from := randomGrid(random, shape, "int16").withParameters(random)
	to := randomGrid(random, size, "int8").withParameters(random)
	codes := make([]int16, count(shape))
	for i := range codes {
		codes[i] = int16(random.IntN(400) - 200)
	}

	want := make([]int8, count(size))
	report := quantwire.Report{Count: int64(len(want))}
	inner, outer := make([]int, len(shape)), make([]int, len(shape))
	for n := range want {
		flat := 0
		for i, rest := len(shape)-1, n; i >= 0; i, rest = i-1, rest/size[i] {
			inner[i], outer[i] = rest%size[i], begin[i]+rest%size[i]
		}
		for i := range shape {
			flat = flat*shape[i] + outer[i]
		}
		f, g := from.groupOf(outer), to.groupOf(inner)
		value := float32(int32(codes[flat])-from.encoding.ZeroPoint[f]) * from.encoding.Scale[f]
		code := math.RoundToEven(float64(value/to.encoding.Scale[g])) + float64(to.encoding.ZeroPoint[g])
		if code < -128 {
			report.ClippedLow++
		} else if code > 127 {
			report.ClippedHigh++
		}
		want[n] = int8(max(-128, min(127, code)))
	}

	x := quantwire.FromSlice(codes)
	x.Shape, x.Encoding = shape, from.encoding
	got := byAnyRoute(t, c, random, x, len(want), func(x quantwire.Source, options ...quantwire.Option) (*tensor, error) {
		return c.Requantize(t.Context(), x, to.encoding, options...)
	}, quantwire.Slice(begin, size))
	equal(t, "codes", must(quantwire.Values[int8](got))(t), want)
	equal(t, "report", got.Report, report)
	equal(t, "scale", got.Encoding.Scale, to.encoding.Scale)
	equal(t, "zero point", got.Encoding.ZeroPoint, to.encoding.ZeroPoint)
}

// targetTypes returns the types that float32 can be converted to.
func targetTypes(t *testing.T, c *quantwire.Client) []string {
	names := slices.Sorted(maps.Keys(must(c.Capabilities(t.Context()))(t).Types))
	return slices.DeleteFunc(names, func(name string) bool { return name == "float64" || name == "int32" })
}

func TestRangesAndScalesTravelBesideRowsOfAnyLayout(t *testing.T) {
	plain := connect(t, standard.tcp, quantwire.Options{})
	onEachLane(t, tight, func(t *testing.T, c *quantwire.Client) {
		for seed := range uint64(10) {
			random := rand.New(rand.NewPCG(seed, 2))
			shape := []int{600 + random.IntN(3000), 1 + random.IntN(20)}
			x := quantwire.FromSlice(noise(seed, count(shape)), shape...)
			// Each result is the next step's source.
			for _, to := range []encoding{
				{DType: "uint8", Profile: "faiss", Axis: new(0)},
				{DType: "bit", Profile: "faiss"},
				grid{shape, []int{1, 1}, encoding{DType: "int8", Profile: "onnx", BlockShape: []int{1, 1}}}.withParameters(random).encoding,
			} {
				want := must(plain.Requantize(t.Context(), x, to))(t)
				want.Report.Lane = ""
				x = byAnyRoute(t, c, random, x, len(want.Data), func(x quantwire.Source, options ...quantwire.Option) (*tensor, error) {
					return c.Requantize(t.Context(), x, to, options...)
				})
				equal(t, to.DType, x, want)
			}
		}
	})
}

// On the tight server most of these pass max_group_span, and stream their scales on the way back.
func TestEveryTypeGivesTheSameResultsWhateverTheLimitsAndRoute(t *testing.T) {
	plain := connect(t, standard.tcp, quantwire.Options{})
	onEachLane(t, tight, func(t *testing.T, c *quantwire.Client) {
		for i, dtype := range targetTypes(t, c) {
			for seed := range uint64(5) {
				t.Run(fmt.Sprint(dtype, "/", seed), func(t *testing.T) {
					random := rand.New(rand.NewPCG(seed, uint64(i)))
					shape, to := []int{1 + random.IntN(120), 256 * (1 + random.IntN(2))}, encoding{DType: dtype}
					if strings.Contains(dtype, "int") || strings.Contains(dtype, "_e") && !strings.HasPrefix(dtype, "mx") {
						shape = randomShape(random)
						to = randomGrid(random, shape, dtype).encoding
						to.ScaleDType = []string{"", "float16", "bfloat16"}[random.IntN(3)]
					}
					x := quantwire.FromSlice(noise(seed, count(shape)))
					x.Shape = shape

					want := must(plain.Quantize(t.Context(), x, to))(t)
					got := byAnyRoute(t, c, random, x, len(want.Data), func(x quantwire.Source, options ...quantwire.Option) (*tensor, error) {
						return c.Quantize(t.Context(), x, to, options...)
					})
					want.Report.Lane = ""
					equal(t, "quantized", got, want)

					values := must(plain.Dequantize(t.Context(), want, "float32"))(t).Data
					back := byAnyRoute(t, c, random, got, len(values), func(q quantwire.Source, options ...quantwire.Option) (*tensor, error) {
						return c.Dequantize(t.Context(), q, "float32", options...)
					})
					equal(t, "dequantized", back.Data, values)
				})
			}
		}
	})
}
