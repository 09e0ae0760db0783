package quantwire

import (
	"bufio"
	"fmt"
	"slices"
)

// An output receives a result's bytes, perhaps over several attempts.
type output interface {
	// start begins an attempt whose result has size bytes.
	start(size int64) error
	// write takes the next bytes.
	write(p []byte) error
	// flush ends a reply.
	flush() error
	// bytes returns the result, if it is in memory.
	bytes() []byte
}

func newOutput(in *input, o *callOptions) (output, error) {
	if o.writer != nil {
		return &writerOutput{w: bufio.NewWriterSize(o.writer, socketBufferSize)}, nil
	}
	if overlap(in.data, o.into) {
		return nil, invalidf("the output overlaps the input")
	}
	return &memoryOutput{into: o.into, plausible: maxExpansion * int64(len(in.data))}, nil
}

// No result is more than this many times as long as its input: bits to float32.
const maxExpansion = 32

type memoryOutput struct {
	into []byte // The caller's memory, if any.
	// The server gives the size before it has seen the data, so a wrong shape makes it anything.
	// Beyond this length, memory grows only as bytes arrive.
	plausible int64
	size      int64
	data      []byte
}

func (m *memoryOutput) start(size int64) error {
	m.size = size
	switch {
	case m.into == nil:
		m.data = make([]byte, 0, min(size, m.plausible))
	case size > int64(len(m.into)):
		return invalidf("the output has %d bytes, but the result needs %d", len(m.into), size)
	default:
		m.data = m.into[:0:size]
	}
	return nil
}

func (m *memoryOutput) write(p []byte) error {
	n := len(m.data)
	if len(p) > cap(m.data)-n {
		m.data = slices.Grow(m.data, max(len(p), int(min(int64(n), m.size-int64(n)))))
	}
	m.data = m.data[:n+len(p)]
	// The server writes to a Buffer in place.
	if address(p) != address(m.data[n:]) {
		copy(m.data[n:], p)
	}
	return nil
}

func (m *memoryOutput) flush() error { return nil }

func (m *memoryOutput) bytes() []byte { return m.data }

// A writerOutput cannot take bytes back. It need not: every attempt gives the same ones, so it
// skips those that it has written.
type writerOutput struct {
	w             *bufio.Writer
	written, skip int64
}

func (w *writerOutput) start(int64) error {
	w.skip = w.written
	return nil
}

func (w *writerOutput) write(p []byte) error {
	skip := min(w.skip, int64(len(p)))
	w.skip -= skip
	n, err := w.w.Write(p[skip:])
	w.written += int64(n)
	return writeError(err)
}

func (w *writerOutput) flush() error { return writeError(w.w.Flush()) }

func (w *writerOutput) bytes() []byte { return nil }

func writeError(err error) error {
	if err != nil {
		return fmt.Errorf("quantwire: writing the result: %w", err)
	}
	return nil
}
