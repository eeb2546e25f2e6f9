//! Measures what bypass gains for a running service.
//!
//! Acceleration is switched on and off in *pairs* of short periods, in random order. Each period
//! yields the work that was done and the CPU time that it took, the supervisor's included.

mod counter;
mod counting;
mod html;
mod pair;
mod report;
mod run;
mod statistics;

pub use counter::{Counter, Error as CounterError};
pub use counting::counting_ns;
pub use html::html;
pub use pair::{Pair, Period, Reading, Schedule, Step};
pub use report::Report;
pub use run::{Error, Progress, Trial};
pub use statistics::{Gain, MIN_PAIRS, Verdict};
