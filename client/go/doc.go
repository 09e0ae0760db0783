// Package quantwire is the client of a quantwire server, which quantizes, dequantizes, requantizes
// and casts tensors.
//
//	c, err := quantwire.NewClient("127.0.0.1:50051", nil)
//	...
//	defer c.Close()
//	q, err := c.Quantize(ctx, quantwire.FromSlice(values, 4, 768), quantwire.Encoding{DType: "int8", Axis: new(0)})
//
// A [Tensor] is held in memory; a [Stream] is read as it is converted, and [ToWriter] writes a
// result as it arrives. On a Unix socket, all but small tensors travel through shared memory, and
// those in a [Buffer] are not copied at all.
//
// Package quantwirev1 has the generated messages and stubs.
package quantwire

//go:generate ./generate.sh
