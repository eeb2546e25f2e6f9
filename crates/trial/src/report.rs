//! What a trial has found.

use std::fmt::{self, Display, Formatter};

use serde::Serialize;
use underpass_symbols::plain;

use crate::pair::Pair;
use crate::statistics::{Gain, MIN_PAIRS, Verdict};

const SCHEMA: u32 = 1;
/// Below this share of one CPU, a service is idle.
const IDLE_PERCENT: f64 = 1.0;
const EMULATED: &str = "This CPU is emulated, so these times are no speed figure.";

/// Why a trial stopped.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum End {
    Due,
    Interrupted,
    ServiceGone,
}

/// `docs/trial.md` describes each field.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    pub schema: u32,
    pub target: String,
    pub gain_percent: Option<f64>,
    pub interval: Option<[f64; 2]>,
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub work: String,
    pub emulated: bool,
    pub bypassed_percent: f64,
    pub cpu_percent: f64,
    pub period_seconds: f64,
    pub pairs: Vec<Pair>,
}

impl Report {
    pub(crate) fn new(
        target: String,
        work: String,
        period_seconds: f64,
        pairs: Vec<Pair>,
        end: End,
    ) -> Self {
        let sum = |of: fn(&Pair) -> f64| pairs.iter().map(of).fold(0.0, |sum, one| sum + one);
        let calls = sum(|it| it.accelerated.calls as f64);
        let bypassed_percent = 100.0 * sum(|it| it.accelerated.bypassed as f64) / calls.max(1.0);
        let native_seconds = period_seconds * pairs.len().max(1) as f64;
        let cpu_percent = 100.0 * sum(|it| it.native.cpu_ns) / 1e9 / native_seconds;
        let gain = Gain::of(&pairs);
        let obstacle = match end {
            End::ServiceGone => Some("the service ended during the trial".into()),
            _ if pairs.len() < MIN_PAIRS => Some(format!(
                "the trial was too short: it had {} pairs of periods, and needs {MIN_PAIRS}",
                pairs.len()
            )),
            _ if cpu_percent < IDLE_PERCENT => {
                Some("the service was idle; try again while it is under load".into())
            }
            _ if gain.is_none() => Some(format!(
                "the service was idle by its {work} in most periods"
            )),
            _ => None,
        };
        let verdict = gain.filter(|_| obstacle.is_none()).map(|it| it.verdict());
        let verdict = verdict.unwrap_or(Verdict::Unclear);
        let doubt = match bypassed_percent {
            1.0.. => "the difference is within the noise; a longer trial narrows the interval",
            _ => "the policy left nearly every call native",
        };
        Self {
            schema: SCHEMA,
            target,
            gain_percent: gain.map(|it| it.percent),
            interval: gain.map(|it| it.interval),
            verdict,
            reason: obstacle.or((verdict == Verdict::Unclear).then(|| doubt.into())),
            work,
            emulated: underpass_model::is_emulated(),
            bypassed_percent,
            cpu_percent,
            period_seconds,
            pairs,
        }
    }

    /// The findings, a sentence each. The verdict comes last.
    pub(crate) fn sentences(&self) -> Vec<String> {
        let mut lines = vec![format!(
            "In {} pairs of periods of {:.2} s, {} used {:.0}% of a CPU, and {:.0}% of its calls were bypassed while acceleration was on.",
            self.pairs.len(),
            self.period_seconds,
            self.target,
            self.cpu_percent,
            self.bypassed_percent
        )];
        if let (Some(gain), Some([low, high])) = (self.gain_percent, self.interval) {
            lines.push(format!(
                "Its {} for each CPU second changed by {gain:+.1}% (measured; 95% interval {low:+.1}% to {high:+.1}%).",
                self.work
            ));
        }
        lines.extend(self.emulated.then(|| EMULATED.into()));
        lines.push(match (self.verdict, &self.reason) {
            (Verdict::Gain, _) => "gain: it does more work with acceleration.".into(),
            (Verdict::Loss, _) => "loss: it does less work with acceleration.".into(),
            (_, reason) => format!("unclear: {}.", reason.as_deref().unwrap_or_default()),
        });
        lines.iter().map(|line| plain(line)).collect()
    }
}

impl Display for Report {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        (self.sentences().iter()).try_for_each(|line| writeln!(out, "{line}"))
    }
}
