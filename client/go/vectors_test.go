package quantwire_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"

	quantwire "github.com/quantwire/quantwire/client/go"
)

type vector struct {
	Name, Op, Profile  string
	Shape, Begin, Size []int
	From, To           vectorEncoding
	Input, Expected    string
	ExpectedScale      []float32 `json:"expected_scale"`
	ExpectedZeroPoint  []int32   `json:"expected_zero_point"`
}

type vectorEncoding struct {
	DType                       string
	Scale, Multiplier, Min, Max []float32
	ZeroPoint                   []int32 `json:"zero_point"`
	Axis                        *int
	BlockSize                   *int `json:"block_size"`
	Clamp                       []int32
}

func (v vectorEncoding) under(profile string) encoding {
	e := encoding{DType: v.DType, Profile: profile, Scale: v.Scale, Multiplier: v.Multiplier, ZeroPoint: v.ZeroPoint, Axis: v.Axis, BlockSize: v.BlockSize}
	e.Min, e.Max = v.Min, v.Max
	if v.Clamp != nil {
		e.Clamp = &quantwire.Clamp{Low: v.Clamp[0], High: v.Clamp[1]}
	}
	return e
}

func (v vector) check(t *testing.T, c *quantwire.Client) {
	x := &tensor{Shape: v.Shape, Encoding: v.From.under(""), Data: must(hex.DecodeString(v.Input))(t)}
	to, slice := v.To.under(v.Profile), quantwire.Slice(v.Begin, v.Size)
	var result *tensor
	switch v.Op {
	case "quantize":
		result = must(c.Quantize(t.Context(), x, to, slice))(t)
	case "dequantize":
		x.Encoding.Profile = v.Profile
		result = must(c.Dequantize(t.Context(), x, to.DType, slice))(t)
	case "requantize":
		result = must(c.Requantize(t.Context(), x, to, slice))(t)
	case "cast":
		result = must(c.Cast(t.Context(), x, to, slice))(t)
	default:
		t.Fatalf("unknown operation %q", v.Op)
	}
	equal(t, "bytes", hex.EncodeToString(result.Data), v.Expected)
	if v.ExpectedScale != nil {
		equal(t, "scale", result.Encoding.Scale, v.ExpectedScale)
	}
	if got := result.Encoding.ZeroPoint; v.ExpectedZeroPoint != nil {
		if len(got) == 1 {
			got = slices.Repeat(got, len(v.ExpectedZeroPoint))
		}
		equal(t, "zero point", got, v.ExpectedZeroPoint)
	}
}

func TestPassesEveryVectorOnBothLanes(t *testing.T) {
	files := must(filepath.Glob("../../tests/vectors/*.jsonl"))(t)
	if len(files) == 0 {
		t.Fatal("there are no vectors")
	}
	onEachLane(t, standard, func(t *testing.T, c *quantwire.Client) {
		for _, file := range files {
			for line := range bytes.Lines(must(os.ReadFile(file))(t)) {
				var v vector
				if err := json.Unmarshal(line, &v); err != nil {
					t.Fatal(err)
				}
				t.Run(filepath.Base(file)+"/"+v.Name, func(t *testing.T) { v.check(t, c) })
			}
		}
	})
}
