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
const fileVersion = 1

// A field is one key of a file, and a pointer to its value for encoding/json.
type field struct {
	key      string
	value    any
	required bool
}

// numbers is a flat array as every client spells it, in which null may stand for one value.
type numbers[T float32 | int | int32 | int64] struct {
	values *[]T
	null   *T
}

func list[T float32 | int | int32 | int64](values *[]T) any { return &numbers[T]{values: values} }

func (n *numbers[T]) MarshalJSON() ([]byte, error) {
	floats, _ := any(*n.values).([]float32)
	if len(floats) == 0 {
		return json.Marshal(*n.values)
	}
	texts := make([]string, len(floats))
	for i, x := range floats {
		if texts[i] = "null"; n.null != nil && T(x) == *n.null {
			continue
		}
		if !finite(x) {
			return nil, fmt.Errorf("JSON cannot hold %v", x)
		}
		// JSON readers round to float64 first, which moves a rare shortest form to the next float32.
		texts[i] = strconv.FormatFloat(float64(x), 'g', -1, 32)
		if back, _ := strconv.ParseFloat(texts[i], 64); float32(back) != x {
			texts[i] = strconv.FormatFloat(float64(x), 'g', -1, 64)
		}
		// Read as an integer, -0 would lose its sign.
		if !strings.ContainsAny(texts[i], ".e") {
			texts[i] += ".0"
		}
	}
	return []byte("[" + strings.Join(texts, ",") + "]"), nil
}

// UnmarshalJSON also takes 3.0 for an integer, and a lone number for an array of one.
func (n *numbers[T]) UnmarshalJSON(text []byte) error {
	if text[0] != '[' {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	var read []*float64
	if err := json.Unmarshal(text, &read); err != nil {
		return fmt.Errorf("it must be a flat array of numbers: %w", err)
	}
	_, isFloat := any(T(0)).(float32)
	*n.values = make([]T, len(read))
	for i, x := range read {
		switch {
		case x == nil && n.null != nil:
			(*n.values)[i] = *n.null
		case x != nil && (isFloat && finite(float32(*x)) || math.Abs(*x) < 1<<53 && float64(T(*x)) == *x):
			(*n.values)[i] = T(*x)
		default:
			shown, _ := json.Marshal(x)
			return fmt.Errorf("value %d is %s, which is no %T", i, shown, T(0))
		}
	}
	return nil
}

func finite(x float32) bool { return math.Abs(float64(x)) <= math.MaxFloat32 }

// saveJSON writes a key a line, and nothing if a field cannot be written.
func saveJSON(w io.Writer, format string, fields []field) error {
	if w == nil {
		return nilError("the writer")
	}
	text := fmt.Appendf(nil, "{\n  \"format\": %q,\n  \"version\": %d", format, fileVersion)
	for _, f := range fields {
		value, err := json.Marshal(f.value)
		switch {
		case err != nil:
			return invalidf("%s: %v", f.key, errors.Unwrap(err))
		case !f.required && (string(value) == "null" || string(value) == `""`):
			continue
		case string(value) == "null":
			value = []byte("[]")
		case value[0] == '[':
			value = bytes.ReplaceAll(value, []byte(","), []byte(", "))
		}
		text = fmt.Appendf(text, ",\n  %q: %s", f.key, value)
	}
	if _, err := w.Write(append(text, "\n}\n"...)); err != nil {
		return fmt.Errorf("quantwire: writing the file: %w", err)
	}
	return nil
}

// loadJSON goes through a map because a struct would take keys in any letter case.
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
	if found := ""; json.Unmarshal(object["format"], &found) != nil || found != format {
		return invalidf("format is %.60q, but must be %q", found, format)
	}
	if found := 0.0; json.Unmarshal(object["version"], &found) != nil || found != fileVersion {
		return invalidf("version is %.60q, but this release reads version %d", []byte(object["version"]), fileVersion)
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
			if err := json.Unmarshal(value, f.value); err != nil {
				return invalidf("%s: %v", f.key, err)
			}
		} else if f.required {
			return invalidf("the file has no %q", f.key)
		}
	}
	return nil
}
