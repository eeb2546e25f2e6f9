// Reads a file in blocks of 64 bytes. The arguments and the output are those of workload.h.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

// The harness follows a process's first thread, so main has to stay on it.
func init() {
	runtime.LockOSThread()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func cpuTime() int64 {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: read FILE WARM-UP COUNT")
	}
	file, err := os.Open(os.Args[1])
	check(err)
	block := make([]byte, 64)
	var elapsed, cpu int64
	for _, argument := range os.Args[2:] {
		count, err := strconv.Atoi(argument)
		check(err)
		cpu = cpuTime()
		start := time.Now()
		for ; count > 0; count-- {
			if _, err = file.Read(block); err == io.EOF {
				_, err = file.Seek(0, io.SeekStart)
			}
			check(err)
		}
		elapsed = time.Since(start).Nanoseconds()
		cpu = cpuTime() - cpu
	}
	fmt.Println(elapsed, cpu)
}
