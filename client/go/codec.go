package quantwire

import (
	"encoding/binary"
	"errors"
	"slices"
	"sync"

	"google.golang.org/grpc/encoding"
	grpcproto "google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/quantwire/quantwire/client/go/quantwirev1"
)

// The codec keeps a stream's data field out of Protobuf's hands, which saves clearing a buffer for
// each request and two copies of each reply. What goes over the wire is the same.
type codec struct{ encoding.CodecV2 }

var streamCodec = codec{encoding.GetCodecV2(grpcproto.Name)}

// A request is a message and, apart from it, the contents of its data field.
type request struct {
	message proto.Message
	data    *[]byte // From chunks; nil if there is none.
}

// A reply is a ConvertResponse and, apart from it, the contents of its data field.
type reply struct {
	message pb.ConvertResponse
	data    [][]byte // Valid until wire is freed.
	wire    mem.BufferSlice
}

func dataField(m proto.Message) protowire.Number {
	return m.ProtoReflect().Descriptor().Fields().ByName("data").Number()
}

func (c codec) Marshal(v any) (mem.BufferSlice, error) {
	r := v.(request)
	head, err := proto.Marshal(r.message)
	if err != nil || r.data == nil {
		return mem.BufferSlice{mem.SliceBuffer(head)}, err
	}
	head = protowire.AppendTag(head, dataField(r.message), protowire.BytesType)
	head = protowire.AppendVarint(head, uint64(len(*r.data)))
	return mem.BufferSlice{mem.SliceBuffer(head), mem.NewBuffer(r.data, &chunks)}, nil
}

func (c codec) Unmarshal(wire mem.BufferSlice, v any) error {
	r, ok := v.(*reply)
	if !ok {
		return c.CodecV2.Unmarshal(wire, v)
	}
	var others []byte
	fields := wire.Reader()
	defer fields.Close()
	for fields.Remaining() > 0 {
		tag, size, err := nextField(fields)
		if err != nil {
			return err
		}
		number, kind := protowire.DecodeTag(tag)
		if number == dataField(&r.message) && kind == protowire.BytesType {
			r.data, _ = fields.Peek(size, r.data[:0])
			_, _ = fields.Discard(size)
			continue
		}
		others = protowire.AppendVarint(others, tag)
		if kind == protowire.BytesType {
			others = protowire.AppendVarint(others, uint64(size))
		}
		start := len(others)
		others = slices.Grow(others, size)[:start+size]
		_, _ = fields.Read(others[start:])
	}
	if err := proto.Unmarshal(others, &r.message); err != nil {
		return err
	}
	wire.Ref()
	r.wire = wire
	return nil
}

var errMalformed = errors.New("malformed reply")

// nextField reads a field's tag and any length, and returns the size of the value that follows.
func nextField(fields *mem.Reader) (tag uint64, size int, err error) {
	if tag, err = binary.ReadUvarint(fields); err != nil {
		return 0, 0, errMalformed
	}
	number, kind := protowire.DecodeTag(tag)
	if kind == protowire.BytesType {
		length, err := binary.ReadUvarint(fields)
		if err != nil || length > uint64(fields.Remaining()) {
			return 0, 0, errMalformed
		}
		return tag, int(length), nil
	}
	ahead, _ := fields.Peek(min(binary.MaxVarintLen64, fields.Remaining()), nil)
	if size = protowire.ConsumeFieldValue(number, kind, slices.Concat(ahead...)); size < 0 {
		return 0, 0, errMalformed
	}
	return tag, size, nil
}

// chunkSize is the most data in one request.
const chunkSize = 1 << 20

// chunks holds the buffers that data is copied to for sending. gRPC may read a request after its
// call has been cancelled and has returned, so it is never lent the caller's own memory.
var chunks chunkPool

type chunkPool struct{ pool sync.Pool }

func (p *chunkPool) Get(size int) *[]byte {
	chunk, ok := p.pool.Get().(*[]byte)
	if !ok {
		chunk = new(make([]byte, chunkSize))
	}
	*chunk = (*chunk)[:size]
	return chunk
}

func (p *chunkPool) Put(chunk *[]byte) { p.pool.Put(chunk) }
