// The Go end of tests/bench/bench_go.py. For each line of input that names a piece of work, it does
// the work and prints the seconds that it took. All of it is float32 to int8.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
	"time"

	quantwire "github.com/quantwire/quantwire/client/go"
)

var (
	tcp      = flag.String("tcp", "", "the server's TCP address")
	unix     = flag.String("unix", "", "the server's Unix socket")
	nullTCP  = flag.String("null-tcp", "", "the TCP address of quantwire-null-server")
	nullUnix = flag.String("null-unix", "", "the Unix socket of another")
	count    = flag.Int("count", 64<<20, "the elements of the large tensor")
)

// This clips 1% of a standard normal distribution.
const scale = 2.576 / 127.5

var ctx = context.Background()

func main() {
	flag.Parse()
	remote, sidecar := must(quantwire.NewClient(*tcp, nil)), must(quantwire.NewClient(*unix, nil))
	x, codes := make([]float32, *count), make([]int8, *count)
	for i := range min(len(x), 1<<20) {
		x[i] = float32(rand.NormFloat64())
	}
	for filled := 1 << 20; filled < len(x); filled *= 2 {
		copy(x[filled:], x)
	}
	in, out := must(quantwire.NewBuffer[float32](ctx, sidecar, *count)), must(quantwire.NewBuffer[int8](ctx, sidecar, *count))
	if !in.Shared() || !out.Shared() {
		log.Fatal("the shared lane is not available")
	}
	copy(in.Values(), x)

	quantize := func(c *quantwire.Client, x []float32, options ...quantwire.Option) func() {
		return func() {
			must(c.Quantize(ctx, quantwire.FromSlice(x), quantwire.Encoding{DType: "int8", Scale: []float32{scale}}, options...))
		}
	}
	data := quantwire.FromSlice(x).Data
	null, bare := dialNull(*nullTCP), dialNull(*nullUnix)
	works := map[string]func() float64{
		"buffers":      once(quantize(sidecar, in.Values(), quantwire.Into(out.Values()))),
		"slices":       once(quantize(sidecar, x, quantwire.Into(codes))),
		"new slice":    once(quantize(sidecar, x)),
		"loop":         once(func() { plainLoop(x, codes) }),
		"new loop":     once(func() { plainLoop(x, make([]int8, len(x))) }),
		"stream":       once(quantize(remote, x, quantwire.Into(codes))),
		"null 256 KiB": once(func() { null.stream(data, 256<<10) }),
		"null 1 MiB":   once(func() { null.stream(data, 1<<20) }),
		"null 4 MiB":   once(func() { null.stream(data, 4<<20) }),
		"vector tcp":   median(quantize(remote, x[:768])),
		"vector unix":  median(quantize(sidecar, x[:768])),
		"empty tcp":    median(null.emptyCall),
		"empty unix":   median(bare.emptyCall),
	}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		fmt.Println(works[lines.Text()]())
	}
}

// plainLoop is what a program would do without quantwire, on every core.
func plainLoop(x []float32, codes []int8) {
	var workers sync.WaitGroup
	share := (len(x) + runtime.GOMAXPROCS(0) - 1) / runtime.GOMAXPROCS(0)
	for start := 0; start < len(x); start += share {
		workers.Go(func() {
			codes := codes[start:]
			for i, value := range x[start:min(start+share, len(x))] {
				codes[i] = int8(max(-128, min(127, int32(math.RoundToEven(float64(value/scale))))))
			}
		})
	}
	workers.Wait()
}

func once(work func()) func() float64 {
	return func() float64 {
		start := time.Now()
		work()
		return time.Since(start).Seconds()
	}
}

func median(work func()) func() float64 {
	return func() float64 {
		samples := make([]float64, 301)
		for i := range samples {
			samples[i] = once(work)()
		}
		slices.Sort(samples)
		return samples[len(samples)/2]
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
