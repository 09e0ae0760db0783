package quantwire

import pb "github.com/quantwire/quantwire/client/go/quantwirev1"

// Mean is subtracted from each value of the slice, in float32, before it is quantized or observed.
// Give one value for all, or one for each channel. An integer tensor such as a frame then needs no
// scale. [Client.Cast] and [Client.Dequantize] refuse it, and the options that go with it.
func Mean(values ...float32) Option {
	return normalizing(func(n *pb.Normalization) { n.Mean = append([]float32{}, values...) })
}

// Std divides each value after [Mean] is subtracted, and is given in the same way.
func Std(values ...float32) Option {
	return normalizing(func(n *pb.Normalization) { n.Std = append([]float32{}, values...) })
}

// ChannelAxis names the axis that [Mean] and [Std] run along. The default is the last.
func ChannelAxis(axis int) Option {
	return normalizing(func(n *pb.Normalization) { n.ChannelAxis = new(int64(axis)) })
}

// UnitLength brings each vector along the last axis of the slice to length 1 before it is quantized
// or observed, and after any [Mean] and [Std]. A zero vector stays zero.
func UnitLength() Option {
	return normalizing(func(n *pb.Normalization) { n.UnitLength = true })
}

func normalizing(set func(*pb.Normalization)) Option {
	return func(o *callOptions) {
		if o.normalization == nil {
			o.normalization = &pb.Normalization{}
		}
		set(o.normalization)
	}
}

// checkNormalization refuses an empty array, which a server would take for none.
func checkNormalization(n *pb.Normalization) error {
	if n != nil && n.Mean != nil && len(n.Mean) == 0 {
		return invalidf("mean is empty, but needs a value for each channel, or one for all")
	}
	if n != nil && n.Std != nil && len(n.Std) == 0 {
		return invalidf("std is empty, but needs a value for each channel, or one for all")
	}
	return nil
}

// novelties names the fields of the header that an older server would ignore. It refuses their names
// in the header's Streamed.
func (o *callOptions) novelties() (names []string) {
	if o.importance != nil {
		names = append(names, "importance")
	}
	if o.normalization != nil {
		names = append(names, "normalization")
	}
	return names
}
