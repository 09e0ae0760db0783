package quantwire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

// The JSON files are one object, which names its format and this version.
const fileVersion = "1"

// A field is one key of a file, tied to the variable that holds its value.
type field struct {
	key           string
	set, required bool
	write         func() ([]byte, error)
	read          func(value []byte) error
}

// always makes f a key that every file has.
func (f field) always() field {
	f.required = true
	return f
}

func scalar[T comparable](key string, v *T) field {
	return field{
		key:   key,
		set:   *v != *new(T),
		write: func() ([]byte, error) { return json.Marshal(*v) },
		read:  func(value []byte) error { return json.Unmarshal(value, v) },
	}
}

// list is a field of integers.
func list[T int | int32 | int64](key string, v *[]T) field {
	format := func(text []byte, n T) ([]byte, error) { return strconv.AppendInt(text, int64(n), 10), nil }
	return array(key, v, format, func(n *float64) (T, error) {
		if n == nil || math.Abs(*n) >= 1<<53 || float64(T(*n)) != *n {
			return 0, fmt.Errorf("it must be a whole number that fits an %T", T(0))
		}
		return T(*n), nil
	})
}

// floats is a field of finite numbers, and of the value that null stands for, if there is one.
func floats(key string, v *[]float32, null *float32) field {
	format := func(text []byte, x float32) ([]byte, error) {
		if null != nil && x == *null {
			return append(text, "null"...), nil
		}
		if !finite(x) {
			return nil, fmt.Errorf("JSON cannot hold %v", x)
		}
		// JSON readers round to float64 first, which moves a rare shortest form to the next float32.
		short := strconv.FormatFloat(float64(x), 'g', -1, 32)
		if back, _ := strconv.ParseFloat(short, 64); float32(back) != x {
			short = strconv.FormatFloat(float64(x), 'g', -1, 64)
		}
		// Read as an integer, -0 would lose its sign.
		if !strings.ContainsAny(short, ".e") {
			short += ".0"
		}
		return append(text, short...), nil
	}
	return array(key, v, format, func(n *float64) (float32, error) {
		if n == nil && null != nil {
			return *null, nil
		}
		if n == nil || !finite(float32(*n)) {
			return 0, errors.New("it must be a number in the range of float32")
		}
		return float32(*n), nil
	})
}

func finite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }

// array is a field of numbers. parse gets nil for a null.
func array[T any](key string, v *[]T, format func([]byte, T) ([]byte, error), parse func(*float64) (T, error)) field {
	write := func() (text []byte, err error) {
		text = []byte{'['}
		for _, x := range *v {
			if text, err = format(text, x); err != nil {
				return nil, err
			}
			text = append(text, ", "...)
		}
		return append(bytes.TrimSuffix(text, []byte(", ")), ']'), nil
	}
	read := func(value []byte) (err error) {
		// A lone number stands for an array of one.
		if value[0] != '[' {
			value = slices.Concat([]byte("["), value, []byte("]"))
		}
		var numbers []*float64
		if json.Unmarshal(value, &numbers) != nil {
			return errors.New("it must be a flat array of numbers")
		}
		*v = make([]T, len(numbers))
		for i, n := range numbers {
			if (*v)[i], err = parse(n); err != nil {
				shown, _ := json.Marshal(n)
				return fmt.Errorf("value %d is %s, but %w", i, shown, err)
			}
		}
		return nil
	}
	return field{key: key, set: *v != nil, write: write, read: read}
}

// saveJSON writes a key a line, and nothing if a field cannot be written.
func saveJSON(w io.Writer, format string, fields []field) error {
	if w == nil {
		return nilError("the writer")
	}
	text := fmt.Appendf(nil, "{\n  \"format\": %q,\n  \"version\": %s", format, fileVersion)
	for _, f := range fields {
		if !f.set && !f.required {
			continue
		}
		value, err := f.write()
		if err != nil {
			return invalidf("%s: %v", f.key, err)
		}
		text = fmt.Appendf(text, ",\n  %q: %s", f.key, value)
	}
	if _, err := w.Write(append(text, "\n}\n"...)); err != nil {
		return fmt.Errorf("quantwire: writing the file: %w", err)
	}
	return nil
}

func loadJSON(r io.Reader, format string, fields []field) error {
	if r == nil {
		return nilError("the reader")
	}
	text, err := io.ReadAll(r)
	if err != nil {
		return fmt.Errorf("quantwire: reading the file: %w", err)
	}
	var object map[string]json.RawMessage
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &object); err != nil {
		return invalidf("the file is not a JSON object in UTF-8: %v", err)
	}
	var found string
	if json.Unmarshal(object["format"], &found) != nil || found != format {
		return invalidf("format is %.60q, but must be %q", found, format)
	}
	if version := object["version"]; strings.TrimSuffix(string(version), ".0") != fileVersion {
		return invalidf("version is %.60q, but this release reads version %s", []byte(version), fileVersion)
	}
	known := []string{"format", "version"}
	for _, f := range fields {
		known = append(known, f.key)
	}
	for _, key := range slices.Sorted(maps.Keys(object)) {
		if !slices.Contains(known, key) {
			return invalidf("the file has the key %.60q, but the keys are %s", key, strings.Join(known, ", "))
		}
	}
	for _, f := range fields {
		if value := object[f.key]; value != nil && string(value) != "null" {
			if err := f.read(value); err != nil {
				return invalidf("%s: %v", f.key, err)
			}
		} else if f.required {
			return invalidf("the file has no %q", f.key)
		}
	}
	return nil
}
