package quantwire

// A layout relates the elements of a tensor to its bytes.
type layout struct {
	unitElements, unitBytes int64
	// Each run of this many elements starts a new unit: a row if rows are padded, else just a unit.
	runElements, runBytes int64
}

// layoutOf takes the length of the last axis. For a type or a length that the server will refuse,
// it returns some layout.
func layoutOf(t TypeInfo, row int64) layout {
	l := layout{unitElements: int64(max(1, t.UnitElements)), unitBytes: int64(max(1, t.UnitBytes))}
	l.runElements, l.runBytes = l.unitElements, l.unitBytes
	if t.PaddedRows && row > 0 {
		l.runElements, l.runBytes = row, divideUp(row, l.unitElements)*l.unitBytes
	}
	return l
}

func divideUp(n, by int64) int64 { return n/by + min(1, n%by) }

// elementSize returns the bytes that an element takes on average.
func (l layout) elementSize() float64 { return float64(l.runBytes) / float64(l.runElements) }

// elementsIn returns how many elements the first n bytes hold or begin.
func (l layout) elementsIn(n int64) int64 {
	return n/l.runBytes*l.runElements + min(l.runElements, divideUp(n%l.runBytes, l.unitBytes)*l.unitElements)
}
