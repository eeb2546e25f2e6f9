// Reads a file in small pieces and prints a digest of it.
package main

import (
	"fmt"
	"hash/fnv"
	"io"
	"log"
	"os"
)

func main() {
	file, err := os.Open(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	digest, piece := fnv.New64a(), make([]byte, 16)
	for {
		length, err := file.Read(piece)
		if err == io.EOF {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		digest.Write(piece[:length])
	}
	fmt.Printf("%x\n", digest.Sum64())
}
