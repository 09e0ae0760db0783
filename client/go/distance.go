package quantwire

import (
	"cmp"
	"math"
	"slices"
)

// inOrderOfValue renumbers a bin within its group: the negative ones run backwards, and the two
// zeros are one.
func inOrderOfValue(bin int64) int64 {
	const sign = 1 << (binBits - 1)
	if bin&sign != 0 {
		return bin - 2*(bin%sign)
	}
	return bin + sign
}

// distances returns, for each group, the widest gap between the shares of a and of b that lie below
// the edge of a bin.
func distances(groups int, a, b histogram) []float64 {
	type step struct {
		bin   int64
		side  int
		count float64
	}
	steps := make([]step, 0, len(a.bins)+len(b.bins))
	totals, below := make([][2]float64, groups), make([][2]float64, groups)
	for side, h := range []histogram{a, b} {
		for i, bin := range h.bins {
			steps = append(steps, step{inOrderOfValue(bin), side, float64(h.counts[i])})
			totals[bin>>binBits][side] += float64(h.counts[i])
		}
	}
	slices.SortFunc(steps, func(x, y step) int { return cmp.Compare(x.bin, y.bin) })
	widest := make([]float64, groups)
	for i, s := range steps {
		group := s.bin >> binBits
		below[group][s.side] += s.count
		if i+1 == len(steps) || steps[i+1].bin != s.bin {
			share := func(side int) float64 { return below[group][side] / max(totals[group][side], 1) }
			widest[group] = max(widest[group], math.Abs(share(0)-share(1)))
		}
	}
	return widest
}
