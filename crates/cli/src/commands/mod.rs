//! One file per subcommand. Each parses and prints; the work is done in the other crates.

mod bench;
mod doctor;
mod estimate;
mod explain;
mod run;
mod vm;
mod vm_init;

use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command accelerated, with its threads and children
    Run(run::Args),
    /// Run a command, then show its sites' code beside the translation
    Explain(explain::Args),
    /// Predict what a program would gain; needs no module and no root
    Estimate(estimate::Args),
    /// Compare programs run natively and accelerated
    Bench(bench::Args),
    /// Check whether this machine can accelerate programs
    Doctor(doctor::Args),
    /// Run a command in a QEMU guest that has the module loaded
    Vm(vm::Args),
    #[command(name = underpass_lab::guest::SUBCOMMAND, hide = true)]
    VmInit,
}

impl Command {
    pub fn run(self) -> Exit {
        match self {
            Self::Run(args) => run::run(args),
            Self::Explain(args) => explain::run(args),
            Self::Estimate(args) => estimate::run(args),
            Self::Bench(args) => bench::run(args),
            Self::Doctor(args) => doctor::run(args),
            Self::Vm(args) => vm::run(args),
            Self::VmInit => vm_init::run(),
        }
    }
}
