//! The gain that some pairs show, with its 95% interval.
//!
//! Each side's rate is all its work over all its CPU time, so busy periods weigh more than idle
//! ones. The interval comes from a jackknife over the pairs, on the logarithm of the rates' ratio.

use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, StudentsT};

use crate::pair::{Pair, Period};

/// The fewest pairs with work on both sides from which an interval can be worked out.
pub const MIN_PAIRS: usize = 8;
/// The cost of counting a call is measured on another loop than the service's, and may be this far off.
const COUNTING_ERROR: f64 = 0.15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Gain,
    Loss,
    Unclear,
}

/// The gain in work for each CPU second, in percent of the native figure.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gain {
    pub percent: f64,
    pub interval: [f64; 2],
}

/// The work, the CPU time and the cost of counting, of the accelerated side and then the native one.
type Sums = [f64; 6];

fn sums(pair: &Pair) -> Sums {
    let (on, off) = (pair.accelerated, pair.native);
    [
        on.work,
        on.cpu_ns,
        on.counting_ns,
        off.work,
        off.cpu_ns,
        off.counting_ns,
    ]
}

fn log_ratio([work, ns, _, native_work, native_ns, _]: Sums) -> f64 {
    (work / ns).ln() - (native_work / native_ns).ln()
}

impl Pair {
    pub fn has_work(&self) -> bool {
        let is_busy = |period: Period| period.work > 0.0 && period.cpu_ns > 0.0;
        is_busy(self.accelerated) && is_busy(self.native)
    }
}

impl Gain {
    /// `None` if too few pairs have work on both sides.
    pub fn of(pairs: &[Pair]) -> Option<Self> {
        (pairs.iter().filter(|pair| pair.has_work()).count() >= MIN_PAIRS).then_some(())?;
        let add =
            |all: Sums, one: Sums, sign: f64| std::array::from_fn(|at| all[at] + sign * one[at]);
        let all = (pairs.iter()).fold([0.0; 6], |all, pair| add(all, sums(pair), 1.0));
        let without = Vec::from_iter(pairs.iter().map(|it| log_ratio(add(all, sums(it), -1.0))));
        let count = pairs.len() as f64;
        let mean = without.iter().sum::<f64>() / count;
        let squares: f64 = without.iter().map(|it| (it - mean).powi(2)).sum();
        let quantile = StudentsT::new(0.0, 1.0, count - 1.0)
            .ok()?
            .inverse_cdf(0.975);
        let chance = quantile * (squares * (count - 1.0) / count).sqrt();
        let margin = chance + COUNTING_ERROR * (all[2] / all[1] - all[5] / all[4]).abs();
        let percent = |offset: f64| 100.0 * (log_ratio(all) + offset).exp_m1();
        Some(Self {
            percent: percent(0.0),
            interval: [percent(-margin), percent(margin)],
        })
    }

    pub fn verdict(&self) -> Verdict {
        match self.interval {
            [low, _] if low > 0.0 => Verdict::Gain,
            [_, high] if high < 0.0 => Verdict::Loss,
            _ => Verdict::Unclear,
        }
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// The load and the cost of a request both wander, and now and then a period has a long pause.
    fn trial(rng: &mut Rng, speed_up: f64) -> Gain {
        let (mut load, mut cost_ns) = (1e4, 1e3);
        let mut period = |rng: &mut Rng, speed: f64| {
            load *= 0.7 + 0.6 * rng.f64();
            cost_ns *= 0.95 + 0.1 * rng.f64();
            let pause_ns = if rng.u8(..10) == 0 { 200.0 * load } else { 0.0 };
            Period {
                work: load,
                cpu_ns: load * cost_ns / speed + pause_ns,
                ..Period::default()
            }
        };
        let pair = |_| {
            let is_native_first = rng.bool();
            let first = is_native_first.then(|| period(rng, 1.0));
            let accelerated = period(rng, speed_up);
            let native = first.unwrap_or_else(|| period(rng, 1.0));
            Pair {
                accelerated,
                native,
            }
        };
        Gain::of(&Vec::from_iter((0..30).map(pair))).unwrap()
    }

    #[test]
    fn the_interval_covers_the_truth_about_19_times_in_20() {
        let mut rng = Rng::with_seed(1);
        let unclear = (0..1_000).filter(|_| trial(&mut rng, 1.0).verdict() == Verdict::Unclear);
        assert!((920..=985).contains(&unclear.count()));
    }

    #[test]
    fn a_real_difference_gets_its_verdict() {
        let mut rng = Rng::with_seed(2);
        assert_eq!(trial(&mut rng, 1.3).verdict(), Verdict::Gain);
        assert_eq!(trial(&mut rng, 0.7).verdict(), Verdict::Loss);
    }

    #[test]
    fn idle_pairs_give_no_figure() {
        assert_eq!(Gain::of(&[Pair::default(); 50]), None);
    }
}
