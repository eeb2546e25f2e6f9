//! The results, in the form that the JSON has.

use std::fmt;

use serde::Serialize;

pub use crate::calls::Calls;
use crate::model::Assumption;
use crate::statistics::Interval;

pub const SCHEMA: u32 = 1;

#[derive(Debug, Serialize)]
pub struct Report {
    pub schema: u32,
    pub cpu: String,
    #[serde(flatten)]
    pub method: Method,
    /// The release of this machine's kernel, or the series of the guests'.
    pub kernel: String,
    pub policy: String,
    pub quick: bool,
    /// The guests were booted with `mitigations=off`.
    pub unmitigated: bool,
    /// What the modelled figures rest on.
    pub assumptions: Vec<Assumption>,
    pub experiments: Vec<Findings>,
}

impl Report {
    pub fn failures(&self) -> usize {
        let rows = self.experiments.iter().flat_map(|findings| &findings.rows);
        rows.filter(|row| matches!(row.outcome, Outcome::Failed { .. }))
            .count()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "venue", rename_all = "snake_case")]
pub enum Method {
    /// Wall-clock runs on this machine.
    Here { rounds: u32 },
    /// Wall-clock runs in guests on the real CPU.
    Kvm { rounds: u32 },
    /// Instruction counts in emulated guests.
    Emulated,
}

#[derive(Debug, Serialize)]
pub struct Findings {
    pub name: &'static str,
    pub title: &'static str,
    pub operation: &'static str,
    pub note: &'static str,
    pub rows: Vec<Row>,
    pub figures: Vec<Figure>,
}

#[derive(Debug, Serialize)]
pub struct Row {
    pub series: String,
    pub point: String,
    /// Page-table isolation.
    pub isolation: bool,
    #[serde(flatten)]
    pub outcome: Outcome,
}

/// Instructions and times are per operation. A rival technique has no accelerated side.
#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "result", rename_all = "snake_case")]
pub enum Outcome {
    Counted {
        operations: u64,
        #[serde(flatten)]
        calls: Option<Calls>,
        native_instructions: f64,
        accelerated_instructions: Option<f64>,
        modelled_native_cycles: Option<f64>,
        modelled_gain_percent: Option<f64>,
    },
    Measured {
        operations: u64,
        #[serde(flatten)]
        calls: Option<Calls>,
        native_ns: Interval,
        accelerated_ns: Option<Interval>,
        gain_percent: Option<Interval>,
    },
    Resident {
        bytes: u64,
        #[serde(flatten)]
        calls: Calls,
    },
    Slowdown(Slowdown),
    Skipped {
        reason: String,
    },
    Failed {
        reason: String,
    },
}

/// Time over the original code's: geometric means over a program's paths, measured.
#[derive(Debug, PartialEq, Serialize)]
pub struct Slowdown {
    pub paths: usize,
    /// Paths that are too long, or that cannot be translated.
    pub left_out: usize,
    pub translated: f64,
    pub naive: f64,
    pub unmasked: f64,
    pub translate_ms_per_1000: f64,
    /// The cycles of entering and leaving a trace, which the ratios leave out.
    pub boundary: underpass_harness::Boundary,
}

impl Slowdown {
    pub fn variants(&self) -> [(&'static str, f64); 3] {
        [
            ("translated", self.translated),
            ("naive", self.naive),
            ("unmasked", self.unmasked),
        ]
    }
}

impl Outcome {
    pub fn native(&self) -> Option<f64> {
        match *self {
            Self::Counted {
                native_instructions,
                ..
            } => Some(native_instructions),
            Self::Measured { native_ns, .. } => Some(native_ns.mean),
            _ => None,
        }
    }

    pub fn modelled_native(&self) -> Option<f64> {
        match *self {
            Self::Counted {
                modelled_native_cycles,
                ..
            } => modelled_native_cycles,
            _ => None,
        }
    }

    pub fn accelerated(&self) -> Option<f64> {
        match *self {
            Self::Counted {
                accelerated_instructions,
                ..
            } => accelerated_instructions,
            Self::Measured { accelerated_ns, .. } => Some(accelerated_ns?.mean),
            _ => None,
        }
    }

    pub fn gain(&self) -> Option<f64> {
        match *self {
            Self::Counted {
                modelled_gain_percent,
                ..
            } => modelled_gain_percent,
            Self::Measured { gain_percent, .. } => Some(gain_percent?.mean),
            _ => None,
        }
    }
}

impl Row {
    /// Where the costs come from.
    pub fn source(&self) -> Option<Source> {
        match self.outcome {
            Outcome::Counted { .. } => Some(Source::Counted),
            Outcome::Measured { .. } => Some(Source::Measured),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// By a clock, on the real CPU.
    Measured,
    Counted,
    /// Worked out from the other two.
    Modelled,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::Measured => "measured",
            Self::Counted => "counted",
            Self::Modelled => "modelled",
        })
    }
}

/// A single number that an experiment yields.
#[derive(Debug, Serialize)]
pub struct Figure {
    pub name: String,
    pub value: f64,
    pub unit: &'static str,
    pub source: Source,
    /// The target, if there is one.
    pub at_most: Option<f64>,
}

impl Figure {
    pub fn new(name: impl Into<String>, value: f64, unit: &'static str, source: Source) -> Self {
        Self {
            name: name.into(),
            value,
            unit,
            source,
            at_most: None,
        }
    }

    pub fn at_most(self, limit: f64) -> Self {
        Self {
            at_most: Some(limit),
            ..self
        }
    }
}
