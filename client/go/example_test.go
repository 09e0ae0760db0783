package quantwire_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	quantwire "github.com/quantwire/quantwire/client/go"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func exampleClient() (context.Context, *quantwire.Client) {
	c, err := quantwire.NewClient(address, nil)
	check(err)
	return context.Background(), c
}

func Example() {
	ctx := context.Background()
	c, err := quantwire.NewClient(address, nil)
	check(err)
	defer c.Close()

	x := quantwire.FromSlice([]float32{-127, 2, 30, 0.5, 1, 63.5}, 2, 3)
	q, err := c.Quantize(ctx, x, quantwire.Encoding{DType: "int8", Axis: new(0)})
	check(err)
	codes, err := quantwire.Values[int8](q)
	check(err)
	fmt.Println(codes, q.Encoding.Scale)

	y, err := c.Dequantize(ctx, q, "float32")
	check(err)
	fmt.Println(quantwire.Values[float32](y))
	// Output:
	// [-127 2 30 1 2 127] [1 0.5]
	// [-127 2 30 0.5 1 63.5] <nil>
}

func ExampleClient_QuantizeMany() {
	ctx, c := exampleClient()
	defer c.Close()

	boxes, scores := quantwire.FromSlice([]float32{0.5, 8}), quantwire.FromSlice([]float32{0.25})
	qs, err := c.QuantizeMany(ctx, []*quantwire.Tensor{boxes, scores}, []quantwire.Encoding{
		{DType: "int8", Scale: []float32{0.5}},
		{DType: "uint8", Scale: []float32{1.0 / 256}},
	})
	check(err)
	ys, err := c.DequantizeMany(ctx, qs, []string{"float32"})
	check(err)
	fmt.Println(qs[0].Data, qs[1].Data, ys[0].Report.Count)
	// Output: [1 16] [64] 2
}

func ExampleStream() {
	ctx, c := exampleClient()
	defer c.Close()
	r, w := bytes.NewReader(make([]byte, 4*1000*768)), new(bytes.Buffer)

	x := quantwire.Stream{Shape: []int{1000, 768}, Encoding: quantwire.Encoding{DType: "float32"}, Reader: r}
	q, err := c.Quantize(ctx, x, quantwire.Encoding{DType: "int8", Axis: new(0)}, quantwire.ToWriter(w))
	check(err)
	fmt.Println(q.Report.Count, len(q.Encoding.Scale))
	// Output: 768000 1000
}

func ExampleBuffer() {
	ctx, c := exampleClient()
	defer c.Close()

	in, err := quantwire.NewBuffer[float32](ctx, c, 4096*768)
	check(err)
	defer in.Close()
	out, err := quantwire.NewBuffer[int8](ctx, c, 4096*768)
	check(err)
	defer out.Close()

	in.Values()[0] = 1.5
	to := quantwire.Encoding{DType: "int8", Scale: []float32{0.1}}
	q, err := c.Quantize(ctx, quantwire.FromSlice(in.Values(), 4096, 768), to, quantwire.Into(out.Values()))
	check(err)
	fmt.Println(out.Values()[0], q.Report.Lane)
	// Output: 15 shared
}

func ExampleClient_Calibrate() {
	ctx, c := exampleClient()
	defer c.Close()

	columns := quantwire.Granularity{Axis: new(1)}
	monday, err := c.Observe(ctx, quantwire.FromSlice([]float32{127, 3}, 1, 2), columns)
	check(err)
	tuesday, err := c.Observe(ctx, quantwire.FromSlice([]float32{5, -254}, 1, 2), columns)
	check(err)
	both, err := monday.Merge(tuesday)
	check(err)
	to, err := c.Calibrate(ctx, both, quantwire.Encoding{DType: "int8"})
	check(err)
	fmt.Println(to.Scale)
	// Output: [1 2]
}

func ExampleEncoding_Save() {
	ctx, c := exampleClient()
	defer c.Close()

	sample := quantwire.FromSlice([]float32{-1, 0, 1, 8}, 2, 2)
	statistics, err := c.Observe(ctx, sample, quantwire.Granularity{Axis: new(1)})
	check(err)
	to, err := c.Calibrate(ctx, statistics, quantwire.Encoding{DType: "uint8", Profile: "faiss"})
	check(err)
	var saved bytes.Buffer
	check(to.Save(&saved))

	loaded, err := quantwire.LoadEncoding(&saved)
	check(err)
	q, err := c.Quantize(ctx, quantwire.FromSlice([]float32{0, 9}, 1, 2), loaded)
	check(err)
	fmt.Println(loaded.Min, loaded.Max, q.Data, q.Report.ClippedHigh)
	// Output: [-1 0] [1 8] [127 255] 1
}

func ExampleClient_Dequantize() {
	ctx, c := exampleClient()
	defer c.Close()

	output := quantwire.FromSlice([]int8{-128, 0, 127})
	output.Encoding.Scale, output.Encoding.ZeroPoint = []float32{0.5}, []int32{-128}
	scores, err := c.Dequantize(ctx, output, "float32")
	check(err)
	fmt.Println(quantwire.Values[float32](scores))
	// Output: [0 64 127.5] <nil>
}

func ExampleTensor_MarshalBinary() {
	ctx, c := exampleClient()
	defer c.Close()

	to := quantwire.Encoding{DType: "int4", Axis: new(0), BlockSize: new(2), ScaleDType: "float16"}
	q, err := c.Quantize(ctx, quantwire.FromSlice([]float32{7, -3, 14, 2, -0.875}), to)
	check(err)
	message, err := q.MarshalBinary()
	check(err)

	var received quantwire.Tensor
	check(received.UnmarshalBinary(message))
	codes, err := received.Unpack()
	check(err)
	fmt.Println(codes, received.Encoding.Scale)
	// Output: [7 -3 7 1 -7] [1 2 0.125]
}

func ExampleError() {
	ctx, c := exampleClient()
	defer c.Close()

	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := c.Cast(ctx, quantwire.FromSlice([]float32{1}), quantwire.Encoding{DType: "float17"})
	if e, ok := errors.AsType[*quantwire.Error](err); ok {
		fmt.Println(e.Code)
	}
	// Output: InvalidArgument
}

func TestTheDocsShowOnlyExamplesThatRun(t *testing.T) {
	words := func(text []byte) string { return strings.Join(strings.Fields(string(text)), " ") }
	examples := words(must(os.ReadFile("example_test.go"))(t))
	blocks := regexp.MustCompile("(?s)```go\n(.*?)```").FindAllSubmatch(must(os.ReadFile("../../docs/go.md"))(t), -1)
	if len(blocks) == 0 {
		t.Fatal("the page has no examples")
	}
	for _, block := range blocks {
		if !strings.Contains(examples, words(block[1])) {
			t.Errorf("example_test.go does not have:\n%s", block[1])
		}
	}
}
