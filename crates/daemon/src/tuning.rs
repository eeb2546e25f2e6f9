//! How a target's sites are chosen.

use std::fmt::{self, Display, Formatter};

use serde::{Deserialize, Serialize};
use underpass_supervisor::{Choice, Paper};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Policy {
    #[default]
    Model,
    Paper,
    Eager,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    pub policy: Policy,
    /// The cost of a transition that the model uses in place of the measured one.
    pub transition_ns: Option<f64>,
}

impl Tuning {
    pub fn choice(self) -> Choice {
        match self.policy {
            Policy::Model => Choice::Model {
                transition_ns: self.transition_ns,
            },
            Policy::Paper => Choice::Paper(Paper::DEFAULT),
            Policy::Eager => Choice::Eager,
        }
    }
}

impl Display for Policy {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Model => "model",
            Self::Paper => "paper",
            Self::Eager => "eager",
        })
    }
}
