package quantwire

import "io"

// An Option adjusts one call. A call ignores the options that do not concern it.
type Option func(*callOptions)

type callOptions struct {
	begin, size  []int
	into         []byte
	writer       io.Writer
	measureError bool
	lane         Lane
	method       string
}

// Slice converts or observes only the part that starts at begin and has the given size, each with
// one entry per axis. A nil begin means from 0, and a nil size to the end.
func Slice(begin, size []int) Option {
	return func(o *callOptions) { o.begin, o.size = begin, size }
}

// Into writes the result's bytes to the front of out, which must be long enough and must not
// overlap the input. The result's Data then shares its memory. After an error its contents are
// undefined, but no longer change.
func Into[T Element](out []T) Option {
	data := bytesOf(out)
	if data == nil {
		data = []byte{}
	}
	return func(o *callOptions) { o.into, o.writer = data, nil }
}

// ToWriter writes the result's bytes to w as they arrive, and leaves the result's Data nil. A call
// that is retried writes each byte once. After an error, what was written is not a whole result.
func ToWriter(w io.Writer) Option {
	return func(o *callOptions) { o.into, o.writer = nil, w }
}

// MeasureError fills in [Report].Error, at the cost of decoding the result again.
func MeasureError() Option {
	return func(o *callOptions) { o.measureError = true }
}

// OnLane overrides [Options].Lane.
func OnLane(lane Lane) Option {
	return func(o *callOptions) { o.lane = lane }
}

// Method sets how [Client.Calibrate] chooses the range. The default is "minmax".
func Method(name string) Option {
	return func(o *callOptions) { o.method = name }
}

func (c *Client) callOptions(options []Option) *callOptions {
	o := &callOptions{lane: c.lane}
	for _, option := range options {
		option(o)
	}
	return o
}
