package quantwire

// A bin's number is its group's index, followed by this many bits of the values in it.
const binBits = 16

// A histogram is bins and the count of each.
type histogram struct{ bins, counts []int64 }

// plus returns the sum of two histograms whose bins ascend. Its slices are new, and never nil.
func (h histogram) plus(other histogram) histogram {
	most := len(h.bins) + len(other.bins)
	sum := histogram{make([]int64, 0, most), make([]int64, 0, most)}
	i, j := 0, 0
	for i < len(h.bins) && j < len(other.bins) {
		bin, count := min(h.bins[i], other.bins[j]), int64(0)
		if h.bins[i] == bin {
			count += h.counts[i]
			i++
		}
		if other.bins[j] == bin {
			count += other.counts[j]
			j++
		}
		sum.bins, sum.counts = append(sum.bins, bin), append(sum.counts, count)
	}
	sum.bins = append(append(sum.bins, h.bins[i:]...), other.bins[j:]...)
	sum.counts = append(append(sum.counts, h.counts[i:]...), other.counts[j:]...)
	return sum
}

// A tally adds up bins that come in any order and any number of times. It is a merge sort's stack:
// each histogram ascends, and is less than half as long as the one before.
type tally []histogram

func (t *tally) add(h histogram) {
	for start, end := 0, 1; start < len(h.bins); end++ {
		if end < len(h.bins) && h.bins[end-1] < h.bins[end] {
			continue
		}
		run := histogram{h.bins[start:end], h.counts[start:end]}
		for last := len(*t) - 1; last >= 0 && len((*t)[last].bins) <= 2*len(run.bins); last-- {
			run, *t = run.plus((*t)[last]), (*t)[:last]
		}
		*t, start = append(*t, run), end
	}
}

func (t tally) total() histogram {
	sum := histogram{[]int64{}, []int64{}}
	for i := len(t) - 1; i >= 0; i-- {
		sum = sum.plus(t[i])
	}
	return sum
}
