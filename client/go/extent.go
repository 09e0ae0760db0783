package quantwire

import "math"

// An extent is a tensor's shape and the slice that is wanted of it.
type extent struct {
	shape, begin, size []int
}

// elements returns how many the whole tensor has.
func (e extent) elements() int64 { return product(e.shape) }

// kept returns how many of the tensor's first n elements lie in the slice. For a shape or a slice
// that the server will refuse, it returns some number.
func (e extent) kept(n int64) int64 {
	stride := e.elements()
	if stride == 0 || len(e.begin)+len(e.size) == 0 {
		return min(n, stride)
	}
	n = min(n, stride)
	var count int64
	inside := true // Whether element n lies in the slice on the axes so far.
	for axis, length := range e.shape {
		begin, size := e.cut(axis)
		stride /= int64(length)
		index := n/stride - begin
		n %= stride
		count *= size
		if inside {
			count += max(0, min(index, size))
			inside = 0 <= index && index < size
		}
	}
	return max(0, count)
}

// rows returns the length of the last axis, in the whole tensor and in the slice.
func (e extent) rows() (whole, kept int64) {
	last := len(e.shape) - 1
	if last < 0 {
		return 1, 1
	}
	_, kept = e.cut(last)
	return int64(e.shape[last]), kept
}

// cut returns where the slice starts on an axis, and its length there.
func (e extent) cut(axis int) (begin, size int64) {
	if axis < len(e.begin) {
		begin = int64(e.begin[axis])
	}
	if axis < len(e.size) {
		return begin, int64(e.size[axis])
	}
	return begin, int64(e.shape[axis]) - begin
}

// product returns the elements in a shape, or 0 if a length is negative or the product overflows.
func product(shape []int) int64 {
	n := int64(1)
	for _, length := range shape {
		if length <= 0 || n > math.MaxInt64/int64(length) {
			return 0
		}
		n *= int64(length)
	}
	return n
}
