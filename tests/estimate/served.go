// An HTTP server, or with an argument its clients, which send requests at a steady rate.
package main

import (
	"io"
	"log"
	"net/http"
	"os"
	"time"
)

const address = "127.0.0.1:8099"

func request() {
	client := http.Client{Transport: &http.Transport{}}
	for range time.Tick(4 * time.Millisecond) {
		response, err := client.Get("http://" + address)
		if err != nil {
			log.Fatal(err)
		}
		io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
}

func main() {
	if len(os.Args) == 1 {
		answer := func(out http.ResponseWriter, _ *http.Request) { io.WriteString(out, "hello") }
		log.Fatal(http.ListenAndServe(address, http.HandlerFunc(answer)))
	}
	for i := 0; i < 3; i++ {
		go request()
	}
	request()
}
