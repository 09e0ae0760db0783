// The Go end of tests/go/test_python_to_go.py.
//
//	trip ADDRESS FILE...
//
// For each FILE of a QuantizedTensor it writes FILE.values (float32), FILE.again (the tensor, written
// anew) and, if its type unpacks, FILE.codes.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	quantwire "github.com/quantwire/quantwire/client/go"
)

func main() {
	c, err := quantwire.NewClient(os.Args[1], nil)
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	for _, path := range os.Args[2:] {
		if err := read(c, path); err != nil {
			log.Fatalf("%s: %v", path, err)
		}
	}
}

func read(c *quantwire.Client, path string) error {
	message, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var q quantwire.Tensor
	if err := q.UnmarshalBinary(message); err != nil {
		return err
	}
	values, err := c.Dequantize(context.Background(), &q, "float32")
	if err != nil {
		return err
	}
	again, err := q.MarshalBinary()
	if err != nil {
		return err
	}
	if codes, unpackErr := q.Unpack(); unpackErr == nil {
		err = os.WriteFile(path+".codes", quantwire.FromSlice(codes).Data, 0o644)
	}
	return errors.Join(err, os.WriteFile(path+".values", values.Data, 0o644), os.WriteFile(path+".again", again, 0o644))
}
