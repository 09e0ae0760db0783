// Prints the int8 codes of five values, from the server whose address is the argument.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	quantwire "github.com/quantwire/quantwire/client/go"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	client := must(quantwire.NewClient(os.Args[1], nil))
	defer client.Close()
	values := quantwire.FromSlice([]float32{-100, -0.75, 0.25, 1.5, 100}, 5)
	to := quantwire.Encoding{DType: "int8", Scale: []float32{0.5}}
	codes := must(client.Quantize(context.Background(), values, to))
	for _, code := range must(quantwire.Values[int8](codes)) {
		fmt.Println(code)
	}
}
