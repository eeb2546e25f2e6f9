//! The limit on translating, so that no program can keep the supervisor busy.

use std::time::{Duration, Instant};

/// Beyond a first burst, translating takes at most one part in this many of the time.
const SHARE: u32 = 4;
const BURST: Duration = Duration::from_secs(8);

pub struct Rate {
    /// When the time spent so far will have been earned.
    paid_off: Instant,
}

impl Rate {
    pub fn new(now: Instant) -> Self {
        Self { paid_off: now }
    }

    pub fn allows(&self, now: Instant) -> bool {
        self.paid_off <= now + BURST
    }

    pub fn charge(&mut self, start: Instant, end: Instant) {
        self.paid_off = self.paid_off.max(start) + (end - start) * SHARE;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_program_that_always_asks_gets_a_quarter_of_the_time() {
        let tick = Duration::from_millis(10);
        let start = Instant::now();
        let mut rate = Rate::new(start);
        let mut busy = 0;
        for now in (0..10_000).map(|ticks| start + tick * ticks) {
            if rate.allows(now) {
                rate.charge(now, now + tick);
                busy += 1;
            }
        }
        // 25 of the 100 seconds, and 2 for the burst.
        assert_eq!(busy, 2_700);
    }
}
