//! Runs the bytes that the module would run, in ring 3 on the real CPU, beside the original code.
//!
//! [`Cpu`] runs original code and [`Loaded`] a trace, each from a given [`State`]. A [`Recording`]
//! holds the paths of a real program, and measures what translation costs them.

mod boundary;
mod cpu;
mod loaded;
mod mapping;
mod measure;
mod mirror;
mod points;
mod record;
mod state;
mod tracee;

pub use boundary::Boundary;
pub use cpu::{Cpu, CpuError, Stop};
pub use loaded::{Exit, LoadError, Loaded, Probe};
pub use mapping::{MapError, Mapping};
pub use measure::{Figures, MeasureError, PathFigures};
pub use record::{CaptureError, Limits, Recording};
pub use state::{Fpu, State};
pub use tracee::TraceeError;
