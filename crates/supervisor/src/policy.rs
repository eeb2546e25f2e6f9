//! Which sites to translate, and which traces to keep.

use std::ops::RangeInclusive;
use std::time::Duration;

use underpass_abi::sys::*;
use underpass_model::Costs;

/// What a user may give as the cost of a transition.
pub const TRANSITION_NS: RangeInclusive<f64> = 0.0..=1e12;
/// No trace can be longer than this and still reach a call.
const MAX_PATH: usize = 16_000;
/// Runs that a verdict on a trace needs.
const MIN_RUNS: u64 = 64;
/// Below this, as in an idle service's timer, a trace gains or loses microseconds each second.
const MIN_RUNS_PER_SECOND: f64 = 32.0;

/// The thresholds of Userspace Bypass (Zhou, Bi, Wan, Zhou and Li).
#[derive(Clone, Copy, Debug)]
pub struct Paper {
    /// Calls per second below which a thread is not sampled.
    pub rate: u32,
    /// Calls in a round of sampling.
    pub window: u32,
    /// A call counts if the next comes within this time.
    pub near_ns: u64,
    /// A site is hot when more than this many of its calls count in a round.
    pub hot: u32,
    /// The longest path, in instructions.
    pub path: usize,
}

impl Paper {
    pub const DEFAULT: Self = Self {
        rate: 50_000,
        window: 15_000,
        near_ns: 4_000,
        hot: 900,
        path: 1_000,
    };
    const COARSE_CALLS: u32 = 1_000;
    const SAMPLED_PER_MINUTE: u64 = 500_000;
}

/// What the user asked for.
#[derive(Clone, Copy, Debug)]
pub enum Choice {
    /// The cost model, with this cost of a transition in place of the measured one.
    Model {
        transition_ns: Option<f64>,
    },
    Paper(Paper),
    Eager,
}

#[derive(Clone, Copy, Debug)]
pub enum Policy {
    Model {
        costs: Costs,
        /// The part of a timed gap between two calls that is not the program's.
        gap_overhead_ns: f64,
    },
    Paper(Paper),
    Eager,
}

/// A reason to leave a site native.
pub type Objection = Option<String>;

fn near_mean_ns(samples: &up_samples) -> f64 {
    samples.near_ns as f64 / f64::from(samples.near.max(1))
}

fn near_share(samples: &up_samples) -> f64 {
    f64::from(samples.near) / f64::from(samples.count.max(samples.near).max(1))
}

impl Policy {
    pub fn new(choice: Choice) -> Self {
        match choice {
            Choice::Model { transition_ns } => Self::model(Costs::measure(), transition_ns),
            Choice::Paper(paper) => Self::Paper(paper),
            Choice::Eager => Self::Eager,
        }
    }

    fn model(measured: Costs, transition_ns: Option<f64>) -> Self {
        Self::Model {
            costs: Costs {
                transition_ns: transition_ns.unwrap_or(measured.transition_ns),
                ..measured
            },
            gap_overhead_ns: measured.transition_ns + measured.hook_ns(),
        }
    }

    pub fn costs(&self) -> Option<Costs> {
        match self {
            Self::Model { costs, .. } => Some(*costs),
            _ => None,
        }
    }

    pub fn is_eager(&self) -> bool {
        matches!(self, Self::Eager)
    }

    pub fn config(&self) -> up_config {
        let base = up_config {
            version: UP_ABI_VERSION,
            ..Default::default()
        };
        match *self {
            Self::Model {
                costs,
                gap_overhead_ns,
            } => up_config {
                window_calls: 512,
                hot_calls: 24,
                near_ns: ((gap_overhead_ns + costs.break_even_ns()) as u64).min(UP_MAX_NEAR_NS),
                // What the bypassed calls gain must cover what the hook costs the others.
                keep_percent: (100.0 * costs.hook_ns() / costs.gain_ns(0.0).max(1e-3)).max(1.0)
                    as u32,
                rest_ms: 100,
                max_rest_ms: 3_200,
                ..base
            },
            Self::Paper(paper) => {
                let rest_ms =
                    (60_000 * u64::from(paper.window) / Paper::SAMPLED_PER_MINUTE).max(1) as u32;
                up_config {
                    coarse_calls: Paper::COARSE_CALLS,
                    coarse_ns: 1_000_000_000 * u64::from(Paper::COARSE_CALLS)
                        / u64::from(paper.rate.max(1)),
                    window_calls: paper.window,
                    hot_calls: paper.hot.saturating_add(1),
                    near_ns: paper.near_ns.min(UP_MAX_NEAR_NS),
                    keep_percent: 1,
                    rest_ms,
                    max_rest_ms: rest_ms,
                    ..base
                }
            }
            Self::Eager => up_config {
                flags: UP_CONFIG_HOLD,
                window_calls: u32::MAX,
                hot_calls: 1,
                near_ns: UP_MAX_NEAR_NS,
                rest_ms: 10,
                max_rest_ms: 100,
                ..base
            },
        }
    }

    /// The most instructions that a path may have.
    pub fn max_path(&self) -> usize {
        match self {
            Self::Model { costs, .. } => {
                ((costs.break_even_ns() / costs.instruction_ns) as usize).min(MAX_PATH)
            }
            Self::Paper(paper) => paper.path.min(MAX_PATH),
            Self::Eager => MAX_PATH,
        }
    }

    /// The exits at one point that justify translating again. Each time must be paid for.
    pub fn ask_at(&self, translations: u32) -> u32 {
        if self.is_eager() {
            2
        } else {
            4 + translations / 2
        }
    }

    /// The timed runs before a trace's first review; zero for never.
    pub fn first_review(&self) -> u32 {
        if self.costs().is_some() { 8 } else { 0 }
    }

    /// The time of a hot site's short paths, from the gaps that follow its calls.
    pub fn path_ns(&self, gaps: &up_samples) -> Option<f64> {
        match self {
            Self::Model {
                gap_overhead_ns, ..
            } => Some((near_mean_ns(gaps) - gap_overhead_ns).max(0.0)),
            _ => None,
        }
    }

    /// What the model expects of each call of a hot site.
    pub fn expected_gain_ns(&self, gaps: &up_samples) -> Option<f64> {
        Some(
            self.costs()?
                .mean_gain_ns(self.path_ns(gaps)?, near_share(gaps)),
        )
    }

    pub fn judge_gaps(&self, gaps: &up_samples) -> Objection {
        let gain = self.expected_gain_ns(gaps)?;
        (gain <= 0.0).then(|| {
            format!(
                "it would not pay: {:.0}% of its paths are short, and the modelled loss is {:.0} ns a call",
                100.0 * near_share(gaps),
                -gain
            )
        })
    }

    /// Whether a trace runs too seldom to be worth extending or judging.
    pub fn is_idle(&self, runs: u64, time: Duration) -> bool {
        self.costs().is_some() && (runs as f64) < MIN_RUNS_PER_SECOND * time.as_secs_f64()
    }

    /// Whether `runs` are enough to judge a trace by.
    pub fn can_judge(runs: u64) -> bool {
        runs >= MIN_RUNS
    }

    /// Judges a trace that reached a call in `complete`, a share of its runs, and took `timed`.
    pub fn judge_runs(&self, complete: f64, timed: &up_samples) -> Objection {
        let percent = 100.0 * complete;
        let too_few = || format!("it did not pay: {percent:.0}% of its runs reached a call");
        match self {
            Self::Eager => None,
            Self::Paper(_) => (complete < 0.5).then(too_few),
            Self::Model { costs, .. } => {
                // An interrupt makes a run look long, so only a majority of long ones counts.
                let mostly_long = timed.count >= self.first_review() && near_share(timed) < 0.5;
                let path_ns = (near_mean_ns(timed) - costs.chain_ns()).max(0.0) / costs.slowdown;
                if mostly_long {
                    Some("it did not pay: its runs took too long".into())
                } else {
                    (costs.mean_gain_ns(path_ns, complete) <= 0.0).then(|| match timed.near {
                        0 => too_few(),
                        _ => format!("{}, in {path_ns:.0} ns", too_few()),
                    })
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn model(transition_ns: f64) -> Policy {
        let measured = Costs {
            transition_ns: 250.0,
            instruction_ns: 1.0,
            slowdown: 1.25,
        };
        Policy::model(measured, Some(transition_ns))
    }

    fn samples(count: u32, near: u32, mean_ns: u64) -> up_samples {
        up_samples {
            count,
            near,
            near_ns: u64::from(near) * mean_ns,
        }
    }

    #[test]
    fn a_dearer_transition_makes_longer_paths_pay() {
        let gaps = samples(30, 30, 2_500);
        assert!(model(300.0).judge_gaps(&gaps).is_some());
        assert_eq!(model(1_000.0).judge_gaps(&gaps), None);
        assert!(model(1_000.0).max_path() > 3 * model(300.0).max_path());
    }

    #[test]
    fn a_site_whose_paths_are_mostly_long_is_declined() {
        assert_eq!(model(1_000.0).judge_gaps(&samples(30, 28, 600)), None);
        assert!(model(1_000.0).judge_gaps(&samples(300, 28, 600)).is_some());
    }

    #[test]
    fn a_trace_is_withdrawn_for_its_exits_or_for_its_time() {
        let policy = model(1_000.0);
        assert_eq!(policy.judge_runs(0.95, &samples(8, 7, 300)), None);
        assert!(policy.judge_runs(0.1, &samples(8, 8, 300)).is_some());
        assert!(policy.judge_runs(1.0, &samples(8, 1, 300)).is_some());
        assert_eq!(
            policy.judge_runs(0.0, &samples(0, 0, 0)).unwrap(),
            "it did not pay: 0% of its runs reached a call"
        );
        assert_eq!(Policy::Eager.judge_runs(0.0, &samples(8, 0, 0)), None);
    }

    #[test]
    fn only_the_model_leaves_a_timers_trace_alone() {
        let minute = Duration::from_secs(60);
        assert!(model(1_000.0).is_idle(600, minute));
        assert!(!model(1_000.0).is_idle(6_000, minute));
        assert!(!model(1_000.0).is_idle(4, Duration::from_millis(1)));
        assert!(!Policy::Eager.is_idle(1, minute));
    }

    #[test]
    fn the_papers_thresholds_reach_the_module() {
        let config = Policy::Paper(Paper::DEFAULT).config();
        assert_eq!(
            (config.window_calls, config.hot_calls, config.near_ns),
            (15_000, 901, 4_000)
        );
        assert_eq!((config.coarse_ns, config.rest_ms), (20_000_000, 1_800));
    }
}
