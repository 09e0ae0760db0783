package quantwire

import (
	"context"
	"math"
	"sync"
)

// A Buffer is memory that the server reads and writes in place: give any part of it to [FromSlice]
// or [Into]. The garbage collector does not know of it, so it lasts until Close, even if the client
// closes or the server dies. After a restart of the server it works as ordinary memory does.
type Buffer[T Element] struct {
	values []T
	region *region // Nil on the heap.
	free   func()
}

// NewBuffer returns a Buffer of n zeros for the calls of c. Where the shared lane is not available
// it is ordinary memory, unless c was told to use [LaneShared], which makes that an error.
func NewBuffer[T Element](ctx context.Context, c *Client, n int) (*Buffer[T], error) {
	if c == nil {
		return nil, nilError("the client")
	}
	if most := math.MaxInt / sizeOf[T](); n < 0 || n > most {
		return nil, invalidf("the length is %d, but must be from 0 to %d", n, most)
	}
	var r *region
	if n > 0 && c.lane != LaneStream {
		err := c.retry(ctx, nil, func(server *replica) error {
			capabilities, err := server.recentCapabilities(ctx)
			if err != nil {
				return err
			}
			if err = c.shared.check(capabilities); err == nil {
				r, err = c.shared.newRegion(ctx, server, n*sizeOf[T]())
			}
			if c.lane == LaneShared || ctx.Err() != nil {
				return err
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	if r == nil {
		return &Buffer[T]{values: make([]T, n), free: func() {}}, nil
	}
	c.shared.addBuffer(r)
	return &Buffer[T]{values: valuesOf[T](r.memory), region: r, free: sync.OnceFunc(func() {
		c.shared.removeBuffer(r)
		r.release()
	})}, nil
}

// Values returns the elements, or nil after Close.
func (b *Buffer[T]) Values() []T { return b.values }

// Shared reports whether the server can reach the buffer in place.
func (b *Buffer[T]) Shared() bool { return b.region != nil && b.region.currentToken() != nil }

// Close frees the memory. No slice of it may be used afterwards, nor the Data of a result that was
// written into it, and no call may still be using it: the program would crash.
func (b *Buffer[T]) Close() error {
	b.free()
	b.values, b.region = nil, nil
	return nil
}
