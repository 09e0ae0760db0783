package quantwire

import (
	"cmp"
	"io"
	"math"
)

const (
	encodingFormat   = "quantwire-encoding"
	statisticsFormat = "quantwire-statistics"
)

// Save writes e as the JSON file that every client and the command line can load.
func (e Encoding) Save(w io.Writer) error {
	var clamp []int32
	if e = e.canonical(); e.Clamp != nil {
		clamp = []int32{e.Clamp.Low, e.Clamp.High}
	}
	return saveJSON(w, encodingFormat, e.fields(&clamp))
}

// LoadEncoding reads a file written by [Encoding.Save], another client or the command line.
func LoadEncoding(r io.Reader) (Encoding, error) {
	var e Encoding
	var clamp []int32
	// The command line adds the shape of the codes beside the file.
	if err := loadJSON(r, encodingFormat, append(e.fields(&clamp), field{key: "shape", value: list(new([]int))})); err != nil {
		return Encoding{}, err
	}
	if clamp != nil {
		if len(clamp) != 2 {
			return Encoding{}, invalidf("clamp has %d values, but must be a low and a high code", len(clamp))
		}
		e.Clamp = &Clamp{clamp[0], clamp[1]}
	}
	return e.canonical(), nil
}

func (e *Encoding) fields(clamp *[]int32) []field {
	return []field{
		{key: "dtype", value: &e.DType, required: true},
		{key: "profile", value: &e.Profile},
		{key: "axis", value: &e.Axis},
		{key: "block_size", value: &e.BlockSize},
		{key: "block_shape", value: list(&e.BlockShape)},
		{key: "scale", value: list(&e.Scale)},
		{key: "multiplier", value: list(&e.Multiplier)},
		{key: "zero_point", value: list(&e.ZeroPoint)},
		{key: "offset", value: list(&e.Offset)},
		{key: "min", value: list(&e.Min)},
		{key: "max", value: list(&e.Max)},
		{key: "tensor_scale", value: list(&e.TensorScale)},
		{key: "clamp", value: list(clamp)},
		{key: "symmetric", value: &e.Symmetric},
		{key: "saturate", value: &e.Saturate},
		{key: "scale_dtype", value: &e.ScaleDType},
	}
}

// Save writes s as the JSON file that every client and the command line can load.
func (s *Statistics) Save(w io.Writer) error {
	if err := s.check(); err != nil {
		return err
	}
	return saveJSON(w, statisticsFormat, s.fields())
}

// LoadStatistics reads a file written by [Statistics.Save], another client or the command line.
func LoadStatistics(r io.Reader) (*Statistics, error) {
	var s Statistics
	if err := cmp.Or(loadJSON(r, statisticsFormat, s.fields()), s.check()); err != nil {
		return nil, err
	}
	for i, low := range s.Min {
		if high := s.Max[i]; low > high && (finite(low) || finite(high)) {
			return nil, invalidf("group %d has min %v and max %v, but they must be in order, or both null", i, low, high)
		}
	}
	// As Observe gives it.
	s.ParameterShape = convertAll[int](s.ParameterShape)
	return &s, nil
}

func (s *Statistics) fields() []field {
	return []field{
		{key: "axis", value: &s.Axis},
		{key: "block_size", value: &s.BlockSize},
		{key: "block_shape", value: list(&s.BlockShape)},
		{key: "parameter_shape", value: list(&s.ParameterShape), required: true},
		{key: "count", value: &s.Count, required: true},
		{key: "nan_count", value: &s.NaNCount, required: true},
		{key: "infinite_count", value: &s.InfiniteCount, required: true},
		{key: "min", value: &numbers[float32]{&s.Min, new(float32(math.Inf(1)))}, required: true},
		{key: "max", value: &numbers[float32]{&s.Max, new(float32(math.Inf(-1)))}, required: true},
		{key: "bins", value: list(&s.Bins)},
		{key: "bin_counts", value: list(&s.BinCounts)},
	}
}
