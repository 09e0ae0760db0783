// Slices are viewed as the wire's little-endian bytes, so big-endian machines must not compile this.

//go:build !(mips || mips64 || ppc64 || s390x)

package quantwire

import (
	"reflect"
	"strings"
	"unsafe"
)

// Element is the element types that Go has.
type Element interface {
	~float32 | ~float64 | ~int8 | ~uint8 | ~int16 | ~uint16 | ~int32
}

// FromSlice returns a tensor that shares the memory of values. Without a shape it has one axis. For
// codes, go on to set the parameters in its Encoding.
func FromSlice[T Element](values []T, shape ...int) *Tensor {
	if shape == nil {
		shape = []int{len(values)}
	}
	return &Tensor{Shape: shape, Encoding: Encoding{DType: dtypeOf[T]()}, Data: bytesOf(values)}
}

// Values returns the elements of t, whose type must be T. They share the memory of t.Data, unless
// that is not aligned for T.
func Values[T Element](t *Tensor) ([]T, error) {
	if t == nil {
		return nil, nilError("the tensor")
	}
	if dtype := dtypeOf[T](); t.Encoding.canonical().DType != dtype {
		return nil, invalidf("the tensor's dtype is %q, not %q", t.Encoding.DType, dtype)
	}
	data, size := t.Data, sizeOf[T]()
	if len(data)%size != 0 {
		return nil, invalidf("the tensor has %d bytes, which is no whole number of %s values", len(data), t.Encoding.DType)
	}
	if address(data)%uintptr(size) != 0 {
		values := make([]T, len(data)/size)
		copy(bytesOf(values), data)
		return values, nil
	}
	return valuesOf[T](data), nil
}

func dtypeOf[T Element]() string { return reflect.TypeFor[T]().Kind().String() }

// holds reports whether a slice of element is a sound view of data of type dtype.
func holds(element, dtype string) bool {
	return element == dtype || element == "uint8" || element == "uint16" && strings.HasSuffix(dtype, "float16")
}

func sizeOf[T Element]() int { return int(reflect.TypeFor[T]().Size()) }

func bytesOf[T Element](values []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*sizeOf[T]())
}

func valuesOf[T Element](data []byte) []T {
	if len(data) == 0 {
		return []T{}
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&data[0])), len(data)/sizeOf[T]())
}

func address(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }

func overlap(a, b []byte) bool {
	return max(address(a), address(b)) < min(address(a)+uintptr(len(a)), address(b)+uintptr(len(b)))
}
