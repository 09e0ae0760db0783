package main

import (
	"io"
	"log"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// A nullClient is gRPC at its quickest: it sends the caller's bytes uncopied and with no Protobuf,
// and only counts those that come back.
type nullClient struct{ conn *grpc.ClientConn }

type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(v.([]byte))}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	*v.(*int) += data.Len()
	return nil
}

func dialNull(address string) nullClient {
	return nullClient{must(grpc.NewClient(address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{})),
		grpc.WithStaticStreamWindowSize(8<<20),
		grpc.WithStaticConnWindowSize(8<<20),
		grpc.WithReadBufferSize(256<<10),
		grpc.WithWriteBufferSize(256<<10),
	))}
}

func (c nullClient) emptyCall() {
	if err := c.conn.Invoke(ctx, pb.Quantizer_Convert_FullMethodName, []byte{}, new(int)); err != nil {
		log.Fatal(err)
	}
}

func (c nullClient) stream(data []byte, chunkSize int) {
	both := &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}
	stream := must(c.conn.NewStream(ctx, both, pb.Quantizer_ConvertStream_FullMethodName))
	go func() {
		// The receiver sees any error.
		for chunk := range slices.Chunk(data, chunkSize) {
			_ = stream.SendMsg(chunk)
		}
		_ = stream.CloseSend()
	}()
	var received int
	var err error
	for err == nil {
		err = stream.RecvMsg(&received)
	}
	if err != io.EOF || received < len(data)/4 {
		log.Fatalf("%d bytes came back, then: %v", received, err)
	}
}
