//! Runs the bytes that the module would run, in ring 3 on the real CPU, beside the original code.

mod cpu;
mod loaded;
mod mapping;
mod state;

pub use cpu::{Cpu, CpuError, Stop};
pub use loaded::{Exit, LoadError, Loaded, Probe};
pub use mapping::{MapError, Mapping};
pub use state::{Fpu, State};
