// An HTTP server that gives every request the same page: serve ADDRESS FILE.
package main

import (
	"log"
	"net/http"
	"os"
	"strconv"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: serve ADDRESS FILE")
	}
	page, err := os.ReadFile(os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	length := strconv.Itoa(len(page))
	reply := func(out http.ResponseWriter, _ *http.Request) {
		out.Header().Set("Content-Length", length)
		out.Write(page)
	}
	log.Fatal(http.ListenAndServe(os.Args[1], http.HandlerFunc(reply)))
}
