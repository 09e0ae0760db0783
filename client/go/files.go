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
	e = e.canonical()
	var clamp []int32
	if e.Clamp != nil {
		clamp = []int32{e.Clamp.Low, e.Clamp.High}
	}
	return saveJSON(w, encodingFormat, e.fields(&clamp))
}

// LoadEncoding reads a file written by [Encoding.Save], another client or the command line.
func LoadEncoding(r io.Reader) (Encoding, error) {
	var e Encoding
	var clamp []int32
	// The command line adds the shape of the codes beside the file.
	if err := loadJSON(r, encodingFormat, append(e.fields(&clamp), list("shape", new([]int)))); err != nil {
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
		scalar("dtype", &e.DType).always(),
		scalar("profile", &e.Profile),
		scalar("axis", &e.Axis),
		scalar("block_size", &e.BlockSize),
		list("block_shape", &e.BlockShape),
		floats("scale", &e.Scale, nil),
		floats("multiplier", &e.Multiplier, nil),
		list("zero_point", &e.ZeroPoint),
		floats("offset", &e.Offset, nil),
		floats("min", &e.Min, nil),
		floats("max", &e.Max, nil),
		list("clamp", clamp),
		scalar("symmetric", &e.Symmetric),
		scalar("saturate", &e.Saturate),
		scalar("scale_dtype", &e.ScaleDType),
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
	// As Observe gives it.
	s.ParameterShape = convertAll[int](s.ParameterShape)
	return &s, nil
}

func (s *Statistics) fields() []field {
	return []field{
		scalar("axis", &s.Axis),
		scalar("block_size", &s.BlockSize),
		list("block_shape", &s.BlockShape),
		list("parameter_shape", &s.ParameterShape).always(),
		scalar("count", &s.Count).always(),
		scalar("nan_count", &s.NaNCount).always(),
		scalar("infinite_count", &s.InfiniteCount).always(),
		floats("min", &s.Min, new(float32(math.Inf(1)))).always(),
		floats("max", &s.Max, new(float32(math.Inf(-1)))).always(),
		list("bins", &s.Bins),
		list("bin_counts", &s.BinCounts),
	}
}
