//! Which sites to translate, and which traces to keep.

use std::ops::RangeInclusive;

use underpass_abi::sys::*;
use underpass_model::{Account, Costs, Runs, Work};

/// What a user may give as the cost of a transition.
pub const TRANSITION_NS: RangeInclusive<f64> = 0.0..=1e12;
/// No path is followed further than this.
const MAX_PATH: usize = 128_000;
/// The runs, and the timed ones among them, that a verdict on a trace needs.
const MIN_RUNS: u64 = 64;
const MIN_TIMED: u32 = 8;
/// Timed runs between two reviews, at first and at last.
const REVIEW_SAMPLES: (u32, u32) = (16, 256);
/// The share of a thread's time that the hook may cost while it gains nothing.
const HOOK_SHARE: f64 = 0.0025;
/// A thread stays hooked only if this share of its modelled gain would pay for that.
const TRUSTED_GAIN: f64 = 0.85;
/// Most processes end before they have run this many instructions, and are never hooked.
const START_INSTRUCTIONS: f64 = 16e6;
/// Within this many, a path can seldom run the 20,000 times that repay a full translation.
const DRAFT_INSTRUCTIONS: f64 = 100e6;
/// A path is learned once its exits have lost one part in this many of its cost. A process that does
/// not yet profit is given less time, since it is seldom hooked. So is a piece of a long path, since
/// that gains nothing until it has all its pieces.
const PATIENCE: f64 = 2.0;
const PATIENCE_WITHOUT_PROFIT: f64 = 16.0;
/// A scouted path of a process that does not profit is learned after this many times fewer exits.
const UNSEEN_EXITS: u32 = 8;
/// Fragments are merged once their links have cost one part in this many of that.
/// Where they keep a process from profiting, it is seldom hooked, and few links stand for many.
const PATIENCE_WITH_LINKS: f64 = 2.0;
const URGENT_PATIENCE_WITH_LINKS: f64 = 16.0;
/// A path that keeps less than this share of a transition may well gain nothing once it is translated.
const DOUBTFUL_GAIN: f64 = 0.4;
/// With its side paths and their merging, a site costs about this many translations of its usual path.
const LEARNING_IN_PATHS: f64 = 4.0;
/// A process's first site has to repay one part in this many of the hook at its busiest one.
const HOOK_PARTS: f64 = 2.0;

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

#[derive(Debug, PartialEq)]
pub enum Verdict {
    /// It is too early to tell.
    Open,
    Pays,
    Loses(String),
}

fn paced(ns: f64) -> u64 {
    (ns as u64).min(UP_MAX_PACE_NS - 1)
}

/// Where the hook and `loss_ns` are next to nothing beside a call's own transition, no thread rests.
fn call_debt_ns(costs: &Costs, loss_ns: f64) -> f64 {
    ((costs.hook_ns() + loss_ns) / HOOK_SHARE - 2.0 * costs.transition_ns).max(0.0)
}

fn near_mean_ns(samples: &up_samples) -> f64 {
    samples.near_ns as f64 / f64::from(samples.near.max(1))
}

fn near_share(samples: &up_samples) -> f64 {
    f64::from(samples.near) / f64::from(samples.count.max(samples.near).max(1))
}

impl Policy {
    pub fn new(choice: Choice, measured: Costs) -> Self {
        match choice {
            Choice::Model { transition_ns } => Self::model(measured, transition_ns),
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
            // About a quarter of a sample's work lies within the gap.
            gap_overhead_ns: measured.transition_ns
                + measured.hook_ns()
                + measured.work_ns(Work::Sample) / 4.0,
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
                window_calls: 256,
                // Enough calls to have lost what a question costs.
                hot_calls: (3.0 * costs.work_ns(Work::Question) / costs.transition_ns)
                    .clamp(4.0, 64.0) as u32,
                near_ns: ((gap_overhead_ns + costs.break_even_ns()) as u64).min(UP_MAX_NEAR_NS),
                rest_ms: 2,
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

    pub fn pace(&self, measured: &Costs) -> up_pace {
        let longest_ns = 4.0 * self.max_path() as f64 * measured.instruction_ns;
        let base = up_pace {
            hook_ns: paced(measured.hook_ns()),
            clip_ns: paced(longest_ns.max(8.0 * measured.transition_ns)),
            ..Default::default()
        };
        let Some(costs) = self.costs() else {
            return base;
        };
        let call_ns = call_debt_ns(&costs, 0.0);
        up_pace {
            enabled: 1,
            free_starts: 4,
            start_ns: paced((START_INSTRUCTIONS * costs.instruction_ns).min(256.0 * call_ns)),
            call_ns: paced(call_ns),
            gain_ns: paced(costs.gain_ns(0.0) / HOOK_SHARE),
            ..base
        }
    }

    /// What an entry adds to a thread's debt and a bypassed call takes off, given what its process's
    /// traces have saved of late.
    pub fn debts_ns(&self, saved_ns: f64, bypassed: u64, entered: u64) -> Option<(u64, u64)> {
        // The first few calls say little, so they count beside some that gain all they can.
        let (prior, costs) = (MIN_RUNS as f64, self.costs()?);
        let saved_ns = saved_ns + prior * costs.gain_ns(0.0);
        let gain_ns = TRUSTED_GAIN * saved_ns / (bypassed as f64 + prior);
        let loss_ns = (-saved_ns).max(0.0) / entered.max(1) as f64;
        Some((
            paced(call_debt_ns(&costs, loss_ns)),
            paced(gain_ns / HOOK_SHARE),
        ))
    }

    /// Only the model keeps to an account.
    pub fn funds_ns(&self, account: &Account) -> f64 {
        self.costs()
            .map_or(f64::INFINITY, |costs| account.funds_ns(&costs))
    }

    /// Whether a program has run so briefly that its paths are translated as cheaply as can be.
    pub fn wants_drafts(&self, account: &Account) -> bool {
        (self.costs()).is_some_and(|it| account.time_ns < DRAFT_INSTRUCTIONS * it.instruction_ns)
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

    /// Whether paths of many fragments pay. Where they do not, links cost more than copies of code.
    pub fn takes_long_paths(&self) -> bool {
        self.max_path() > MAX_PATH / 8
    }

    /// The exits at one point that justify a question.
    pub fn ask_at(&self) -> u32 {
        match self {
            Self::Model { costs, .. } => {
                (self.hits_to_learn(costs.work_ns(Work::Learn(100)), 0, false)).max(2)
            }
            Self::Paper(_) => 4,
            Self::Eager => 2,
        }
    }

    /// How often a path of `steps` has to be taken before it is worth `cost_ns` to learn it.
    pub fn hits_to_learn(&self, cost_ns: f64, steps: usize, profits: bool) -> u32 {
        let Some(costs) = self.costs() else {
            return 0;
        };
        let gain_ns = costs.gain_ns(steps as f64 * costs.instruction_ns) + costs.hook_ns();
        let patience = if profits && !self.takes_long_paths() {
            PATIENCE
        } else {
            PATIENCE_WITHOUT_PROFIT
        };
        (cost_ns / patience / gain_ns.max(0.0)) as u32
    }

    /// How often a site with paths of `steps` has to be called before they are tried, if their gain
    /// is within the model's error. Its calls until then would have repaid all the learning.
    pub fn hits_to_risk(&self, steps: usize) -> u32 {
        let Some(costs) = self.costs() else {
            return 0;
        };
        let gain_ns = costs.gain_ns(steps as f64 * costs.instruction_ns);
        if gain_ns >= DOUBTFUL_GAIN * costs.gain_ns(0.0) {
            return 0;
        }
        let cost_ns = LEARNING_IN_PATHS * costs.work_ns(Work::Learn(steps));
        (cost_ns / (gain_ns.max(0.0) + costs.hook_ns())) as u32
    }

    /// Whether bypassing `calls` could at best repay a small part of the hook for `others`.
    pub fn is_outnumbered(&self, calls: u64, others: u64) -> bool {
        self.costs().is_some_and(|costs| {
            let best_ns = calls as f64 * (costs.gain_ns(0.0).max(0.0) + costs.hook_ns());
            HOOK_PARTS * best_ns < others as f64 * costs.hook_ns()
        })
    }

    /// The same as [`Self::hits_to_learn`] for a path that has been scouted, and has been taken `hits` times.
    pub fn hits_to_learn_scouted(
        &self,
        cost_ns: f64,
        steps: usize,
        profits: bool,
        hits: u32,
    ) -> u32 {
        match self.hits_to_learn(cost_ns, steps, profits) {
            // A process that does not profit is seldom hooked, and its few exits stand for many.
            needed if !profits && needed / UNSEEN_EXITS <= hits => hits.min(needed),
            needed => needed,
        }
    }

    /// How often links have to be taken before their fragments, of `size` together, are merged.
    pub fn links_to_merge(&self, costs: &Costs, size: usize, is_urgent: bool) -> u32 {
        let patience = match is_urgent {
            true => URGENT_PATIENCE_WITH_LINKS,
            false => PATIENCE_WITH_LINKS,
        };
        (costs.work_ns(Work::Learn(size)) / patience / costs.link_ns()) as u32
    }

    /// The timed runs before a trace's first review; zero for never.
    pub fn first_review(&self) -> u32 {
        self.costs().map_or(0, |_| REVIEW_SAMPLES.0)
    }

    pub fn latest_review(&self) -> u32 {
        self.next_review(REVIEW_SAMPLES.1)
    }

    pub fn next_review(&self, samples: u32) -> u32 {
        self.costs().map_or(0, |_| {
            (2 * samples).clamp(REVIEW_SAMPLES.0, REVIEW_SAMPLES.1)
        })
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
        // The hook costs the same with a trace as without, and a long path soon leaves the trace.
        let (costs, near) = (self.costs()?, near_share(gaps));
        Some(near * costs.gain_ns(self.path_ns(gaps)?) - (1.0 - near) * costs.exit_ns())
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

    /// Judges a site's traces by their runs since the last verdict, of which `timed` were timed.
    /// `spared_ns` is what they have saved besides transitions.
    pub fn judge_runs(&self, runs: &Runs, timed: u32, spared_ns: f64) -> Verdict {
        let count = runs.bypassed + runs.exits;
        let complete = runs.bypassed as f64 / count.max(1) as f64;
        let too_few = format!(
            "it did not pay: {:.0}% of its runs reached a call",
            100.0 * complete
        );
        match self {
            _ if count < MIN_RUNS => Verdict::Open,
            Self::Paper(_) if complete < 0.5 => Verdict::Loses(too_few),
            Self::Paper(_) | Self::Eager => Verdict::Pays,
            // A loss is borne until it is as large as the least cost of starting afresh.
            Self::Model { costs, .. } => match costs.saved_ns(runs) + spared_ns {
                0.0.. => Verdict::Pays,
                _ if timed < MIN_TIMED && complete > 0.1 => Verdict::Open,
                saved_ns if -saved_ns < costs.work_ns(Work::Learn(0)) => Verdict::Open,
                _ if complete > 0.5 => {
                    Verdict::Loses("it did not pay: its runs took too long".into())
                }
                _ => Verdict::Loses(too_few),
            },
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
    fn a_path_near_the_break_even_point_waits_until_its_calls_would_have_repaid_it() {
        let policy = model(1_000.0);
        assert_eq!(policy.hits_to_risk(policy.max_path() / 2), 0);
        let steps = policy.max_path() * 9 / 10;
        let costs = policy.costs().unwrap();
        let gained_ns = f64::from(policy.hits_to_risk(steps)) * costs.gain_ns(steps as f64);
        assert!(gained_ns > costs.work_ns(Work::Learn(steps)), "{gained_ns}");
        assert_eq!(Policy::Eager.hits_to_risk(steps), 0);
    }

    #[test]
    fn a_site_whose_paths_are_mostly_long_is_declined() {
        assert_eq!(model(1_000.0).judge_gaps(&samples(30, 28, 600)), None);
        assert!(model(1_000.0).judge_gaps(&samples(300, 28, 600)).is_some());
    }

    #[test]
    fn a_trace_is_withdrawn_for_its_exits_or_for_its_time() {
        let runs = |bypassed, exits, mean_ns| Runs {
            bypassed,
            exits,
            links: 0,
            mean_ns,
            expansion: 1.3,
        };
        let judge = |runs| model(1_000.0).judge_runs(&runs, 8, 0.0);
        assert_eq!(judge(runs(950, 50, 300.0)), Verdict::Pays);
        assert_eq!(judge(runs(10, 90, 300.0)), Verdict::Open);
        let loses = |reason: &str| Verdict::Loses(format!("it did not pay: {reason}"));
        assert_eq!(
            judge(runs(100, 900, 300.0)),
            loses("10% of its runs reached a call")
        );
        assert_eq!(
            judge(runs(1_000, 0, 9_000.0)),
            loses("its runs took too long")
        );
        let slow = runs(1_000, 0, 5_900.0);
        assert_eq!(judge(slow), loses("its runs took too long"));
        assert_eq!(model(1_000.0).judge_runs(&slow, 8, 250e3), Verdict::Pays);
        assert_eq!(
            Policy::Eager.judge_runs(&runs(0, 1_000, 0.0), 8, 0.0),
            Verdict::Pays
        );
    }

    #[test]
    fn a_path_waits_until_its_exits_have_lost_a_part_of_its_cost() {
        let hits = |transition_ns, steps| model(transition_ns).hits_to_learn(1e6, steps, true);
        assert!(hits(1_000.0, 100) > 50 * hits(100_000.0, 100));
        assert!(hits(1_000.0, 3_000) > 2 * hits(1_000.0, 100));
        assert_eq!(hits(1_000.0, 10_000), u32::MAX);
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
