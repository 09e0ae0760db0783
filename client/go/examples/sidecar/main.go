// The example app of deploy/sidecar. Once a second it quantizes a batch of made-up embeddings, in
// memory that it shares with the server.
package main

import (
	"context"
	"flag"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/signal"
	"syscall"
	"time"

	quantwire "github.com/quantwire/quantwire/client/go"
)

const rows, width = 1024, 768

func main() {
	address := flag.String("server", "unix:/run/quantwire/quantwire.sock", "the server's address")
	flag.Parse()
	log := slog.New(slog.NewJSONHandler(os.Stdout, nil)).With("uid", os.Getuid())
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	if err := run(ctx, *address, log); ctx.Err() == nil {
		log.Error(err.Error())
		os.Exit(1)
	}
}

func run(ctx context.Context, address string, log *slog.Logger) error {
	c, err := quantwire.NewClient(address, nil)
	if err != nil {
		return err
	}
	defer c.Close()
	embeddings, err := quantwire.NewBuffer[float32](ctx, c, rows*width)
	if err != nil {
		return err
	}
	defer embeddings.Close()
	codes, err := quantwire.NewBuffer[int8](ctx, c, rows*width)
	if err != nil {
		return err
	}
	defer codes.Close()

	x := quantwire.FromSlice(embeddings.Values(), rows, width)
	perRow := quantwire.Encoding{DType: "int8", Axis: new(0)}
	for tick := time.Tick(time.Second); ; {
		for i := range embeddings.Values() {
			embeddings.Values()[i] = float32(rand.NormFloat64())
		}
		q, err := c.Quantize(ctx, x, perRow, quantwire.Into(codes.Values()))
		if err != nil {
			return err
		}
		log.Info("quantized", "count", q.Report.Count, "lane", q.Report.Lane, "in_place", codes.Shared())
		select {
		case <-tick:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
