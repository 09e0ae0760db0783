package quantwire

import (
	"fmt"
	"io"
)

// An input reads a Source, again from its start if need be.
type input struct {
	shape    []int
	encoding Encoding
	data     []byte    // All of a Tensor's bytes.
	reader   io.Reader // A Stream's.
	position int64
	ended    bool
}

func open(x Source) (*input, error) {
	if x == nil || x == (*Tensor)(nil) || x == (*Stream)(nil) {
		return nil, nilError("the tensor")
	}
	in := x.open()
	in.encoding = in.encoding.canonical()
	return in, nil
}

func (t *Tensor) open() *input { return &input{shape: t.Shape, encoding: t.Encoding, data: t.Data} }

func (s Stream) open() *input { return &input{shape: s.Shape, encoding: s.Encoding, reader: s.Reader} }

// A slow reader's bytes go out once there are this many, so that the stream does not look idle.
const shortestRead = 64 << 10

// read copies the next bytes to the front of p. It returns 0 at the end.
func (in *input) read(p []byte) (int, error) {
	if in.reader == nil {
		return copy(p, in.next(len(p))), nil
	}
	n := 0
	for n < min(len(p), shortestRead) && !in.ended {
		more, err := in.reader.Read(p[n:])
		n += more
		in.position += int64(more)
		if in.ended = err == io.EOF; err != nil && !in.ended {
			return 0, fmt.Errorf("quantwire: reading the input: %w", err)
		}
	}
	return n, nil
}

// next returns up to n more of a Tensor's bytes, in place.
func (in *input) next(n int) []byte {
	rest := in.data[in.position:]
	rest = rest[:min(n, len(rest))]
	in.position += int64(len(rest))
	in.ended = in.position == int64(len(in.data))
	return rest
}

// rewind goes back to the start, and reports whether it could.
func (in *input) rewind() bool {
	if in.reader != nil && in.position > 0 {
		seeker, ok := in.reader.(io.Seeker)
		if !ok {
			return false
		}
		if _, err := seeker.Seek(-in.position, io.SeekCurrent); err != nil {
			return false
		}
	}
	in.position, in.ended = 0, false
	return true
}
