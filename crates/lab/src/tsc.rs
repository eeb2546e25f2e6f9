//! Measures the host's time-stamp counter, which an emulated guest reads as its own.

use std::arch::x86_64::_rdtsc;
use std::thread;
use std::time::{Duration, Instant};

pub fn frequency_khz() -> u64 {
    let (start_time, start_ticks) = sample();
    thread::sleep(Duration::from_millis(10));
    let (end_time, end_ticks) = sample();
    let ticks = end_ticks.wrapping_sub(start_ticks) as f64;
    (ticks / (end_time - start_time).as_secs_f64() / 1000.0) as u64
}

/// The clock and the counter at one moment: of a few tries, the one least interrupted.
fn sample() -> (Instant, u64) {
    let tries = [(); 5].map(|()| {
        let time = Instant::now();
        // SAFETY: every x86-64 CPU has the instruction, and it touches no memory.
        let ticks = unsafe { _rdtsc() };
        (time.elapsed(), time, ticks)
    });
    let (_, time, ticks) = tries.into_iter().fold(tries[0], Ord::min);
    (time, ticks)
}
