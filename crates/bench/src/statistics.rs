//! Means with their 95% confidence intervals, by Student's t.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Interval {
    pub mean: f64,
    pub low: f64,
    pub high: f64,
}

impl Interval {
    /// Needs two values or more.
    pub fn of(values: &[f64]) -> Option<Self> {
        let count = values.len() as f64;
        let t = StudentsT::new(0.0, 1.0, count - 1.0)
            .ok()?
            .inverse_cdf(0.975);
        let (mean, margin) = (values.mean(), t * values.std_dev() / count.sqrt());
        Some(Self {
            mean,
            low: mean - margin,
            high: mean + margin,
        })
    }

    /// The gain in rate, in percent. Each round's two times form a pair, so drift cancels.
    pub fn of_gain(native: &[f64], accelerated: &[f64]) -> Option<Self> {
        let pairs = native.iter().zip(accelerated);
        let logarithms = Self::of(&pairs.map(|(a, b)| (a / b).ln()).collect::<Vec<_>>())?;
        let percent = |logarithm: f64| logarithm.exp_m1() * 100.0;
        Some(Self {
            mean: percent(logarithms.mean),
            low: percent(logarithms.low),
            high: percent(logarithms.high),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Interval;

    #[test]
    fn the_interval_agrees_with_a_table_of_t() {
        // The standard error is 1/√2, and t for four degrees of freedom is 2.776.
        let interval = Interval::of(&[1.0, 2.0, 3.0, 4.0, 5.0]).unwrap();
        assert!((interval.low - 1.037).abs() < 1e-3, "{interval:?}");
        assert!((interval.high - 4.963).abs() < 1e-3, "{interval:?}");
        assert_eq!(Interval::of(&[1.0]), None);
    }

    #[test]
    fn drift_that_hits_both_sides_does_not_widen_the_gain() {
        let gain = Interval::of_gain(&[10.0, 20.0, 40.0], &[8.0, 16.0, 32.0]).unwrap();
        assert!((gain.low - 25.0).abs() < 1e-6 && (gain.high - 25.0).abs() < 1e-6);
    }
}
