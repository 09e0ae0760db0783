package quantwire

import (
	"reflect"
	"slices"
)

// A Granularity says which elements form a group, as the same fields of [Encoding] do. The zero
// value makes the whole tensor one group.
type Granularity struct {
	Axis       *int
	BlockSize  *int
	BlockShape []int
}

func (g Granularity) equal(other Granularity) bool {
	return reflect.DeepEqual(g.Axis, other.Axis) && reflect.DeepEqual(g.BlockSize, other.BlockSize) &&
		slices.Equal(g.BlockShape, other.BlockShape)
}

// Statistics describes the values of each group of one or more tensors.
type Statistics struct {
	// Granularity is the one that was observed.
	Granularity
	// ParameterShape is the shape of Min and Max.
	ParameterShape []int
	// Count is the number of elements seen, of which NaNCount were NaN and InfiniteCount infinite.
	Count, NaNCount, InfiniteCount int64
	// Min and Max are each group's finite extremes; +Inf and -Inf if it has no finite value.
	Min, Max []float32
	// Bins has the histogram's bins that hold a finite value, in ascending order, and BinCounts how
	// many each holds. A bin is 65,536 times its group's index, plus the upper 16 bits of the
	// float32 values in it. Both are nil under [RangeOnly].
	Bins, BinCounts []int64
}

// Merge returns the statistics of the tensors of both s and other, which must have the same groups.
// Any split and any order give the same. The result has a histogram only if both have one.
func (s *Statistics) Merge(other *Statistics) (*Statistics, error) {
	if err := s.checkAlike(other, "merged"); err != nil {
		return nil, err
	}
	merged := &Statistics{
		Granularity:    s.Granularity,
		ParameterShape: s.ParameterShape,
		Count:          s.Count + other.Count,
		NaNCount:       s.NaNCount + other.NaNCount,
		InfiniteCount:  s.InfiniteCount + other.InfiniteCount,
		Min:            slices.Clone(s.Min),
		Max:            slices.Clone(s.Max),
	}
	for i := range merged.Min {
		merged.Min[i], merged.Max[i] = min(s.Min[i], other.Min[i]), max(s.Max[i], other.Max[i])
	}
	if s.Bins != nil && other.Bins != nil {
		sum := histogram{s.Bins, s.BinCounts}.plus(histogram{other.Bins, other.BinCounts})
		merged.Bins, merged.BinCounts = sum.bins, sum.counts
	}
	return merged, nil
}

// Distance returns the Kolmogorov–Smirnov distance, from 0 to 1, of each group's finite values from
// those of other. Both need a histogram, and the same groups.
//
// It is taken at the edges of the bins, so it falls short of that of the values themselves by at most
// the largest share that both sides have in one bin. A group with no finite value is at 0 from
// another such, and at 1 from any other.
func (s *Statistics) Distance(other *Statistics) ([]float64, error) {
	if err := s.checkAlike(other, "compared"); err != nil {
		return nil, err
	}
	if s.Bins == nil || other.Bins == nil {
		return nil, invalidf("a distance needs the histograms of both sides; observe without RangeOnly")
	}
	return distances(len(s.Min), histogram{s.Bins, s.BinCounts}, histogram{other.Bins, other.BinCounts}), nil
}

// checkAlike refuses two statistics unless they are sound and have the same groups.
func (s *Statistics) checkAlike(other *Statistics, verb string) error {
	for _, side := range []*Statistics{s, other} {
		if err := side.check(); err != nil {
			return err
		}
	}
	if !slices.Equal(s.ParameterShape, other.ParameterShape) {
		return invalidf("statistics of shapes %v and %v cannot be %s", s.ParameterShape, other.ParameterShape, verb)
	}
	if !s.Granularity.equal(other.Granularity) {
		return invalidf("statistics observed with different Axis, BlockSize or BlockShape cannot be %s", verb)
	}
	return nil
}

// check refuses statistics whose parts do not fit together.
func (s *Statistics) check() error {
	if s == nil {
		return nilError("the *Statistics")
	}
	groups := product(s.ParameterShape)
	if groups == 0 && !slices.Contains(s.ParameterShape, 0) || int64(len(s.Min)) != groups || len(s.Max) != len(s.Min) {
		return invalidf("min has %d values and max has %d, but each needs one for each group of parameter_shape %v",
			len(s.Min), len(s.Max), s.ParameterShape)
	}
	if min(s.NaNCount, s.InfiniteCount) < 0 || s.Count < s.NaNCount || s.Count-s.NaNCount < s.InfiniteCount {
		return invalidf("count is %d, nan_count %d and infinite_count %d, but none may be negative, and count includes the others",
			s.Count, s.NaNCount, s.InfiniteCount)
	}
	if len(s.Bins) != len(s.BinCounts) || (s.Bins == nil) != (s.BinCounts == nil) {
		return invalidf("bins has %d values and bin_counts has %d, but they must come in pairs", len(s.Bins), len(s.BinCounts))
	}
	last := int64(-1)
	for i, bin := range s.Bins {
		if bin <= last || bin>>binBits >= groups {
			return invalidf("bins[%d] is %d, but bins must ascend from 0 and stay below %d", i, bin, groups<<binBits)
		}
		if last = bin; s.BinCounts[i] <= 0 {
			return invalidf("bin_counts[%d] is %d, but must be positive", i, s.BinCounts[i])
		}
	}
	return nil
}
