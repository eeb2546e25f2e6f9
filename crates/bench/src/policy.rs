//! The policies that a benchmark can run under.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Policy {
    Eager,
    Model,
    Paper,
}

impl Policy {
    pub const ALL: [Self; 3] = [Self::Eager, Self::Model, Self::Paper];

    pub fn name(self) -> &'static str {
        match self {
            Self::Eager => "eager",
            Self::Model => "model",
            Self::Paper => "paper",
        }
    }
}
