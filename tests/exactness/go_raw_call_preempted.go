// A goroutine that loops over a raw system call and some arithmetic can be stopped for garbage
// collection, which takes a signal that lands in the arithmetic. Prints the milliseconds of the
// quickest collection, since a busy host can delay any of them.
package main

import (
	"fmt"
	"runtime"
	"sort"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	steps       = 300
	collections = 5
	// Enough for the loop to be translated before the first collection, and resumed before each.
	warmRounds  = 20000
	pauseRounds = 500
)

var rounds, sink uint64

func await(more uint64) {
	for end := atomic.LoadUint64(&rounds) + more; atomic.LoadUint64(&rounds) < end; {
		time.Sleep(10 * time.Millisecond)
	}
}

func main() {
	runtime.GOMAXPROCS(2)
	go func() {
		for x := uint64(1); ; sink = x {
			syscall.RawSyscall(syscall.SYS_GETPPID, 0, 0, 0)
			for i := 0; i < steps; i++ {
				x = x*6364136223846793005 + 1
			}
			atomic.AddUint64(&rounds, 1)
		}
	}()
	await(warmRounds)
	times := make([]int, collections)
	for i := range times {
		await(pauseRounds)
		start := time.Now()
		runtime.GC()
		times[i] = int(time.Since(start).Milliseconds())
	}
	sort.Ints(times)
	fmt.Println(times[0])
}
