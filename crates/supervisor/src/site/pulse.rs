//! Whether a site is idle: it runs so seldom, as a service's timer does, that its traces are left as they are.

use std::time::{Duration, Instant};

/// A site is idle once it has made fewer runs than this in each `PERIOD`, on average.
const BUSY_RUNS: f64 = 32.0;
const PERIOD: Duration = Duration::from_secs(1);

pub(super) struct Pulse {
    /// The site's runs when the current period began, and when that was.
    runs: u64,
    since: Instant,
    pub is_idle: bool,
}

impl Pulse {
    pub fn new(now: Instant) -> Self {
        Self {
            runs: 0,
            since: now,
            is_idle: false,
        }
    }

    /// `runs` are all that the site has made.
    pub fn take(&mut self, runs: u64, now: Instant) {
        let periods = (now - self.since).div_duration_f64(PERIOD);
        let is_slow = (runs.saturating_sub(self.runs) as f64) < BUSY_RUNS * periods.max(1.0);
        if periods >= 1.0 {
            (self.runs, self.since, self.is_idle) = (runs, now, is_slow);
        } else {
            // Part of a period can show that it is busy, but not that it is idle.
            self.is_idle &= is_slow;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it is idle after each reading of its runs, at so many milliseconds.
    fn verdicts<const N: usize>(readings: [(u64, u64); N]) -> [bool; N] {
        let start = Instant::now();
        let mut pulse = Pulse::new(start);
        readings.map(|(runs, ms)| {
            pulse.take(runs, start + Duration::from_millis(ms));
            pulse.is_idle
        })
    }

    #[test]
    fn a_timer_is_idle_after_a_period_and_through_a_bunch_of_questions() {
        assert_eq!(
            verdicts([(2, 200), (60, 6_000), (61, 6_001), (62, 6_100)]),
            [false, true, true, true]
        );
    }

    #[test]
    fn load_ends_idleness_at_once() {
        assert_eq!(
            verdicts([(600, 60_000), (640, 60_001), (90_000, 62_000)]),
            [true, false, false]
        );
    }
}
