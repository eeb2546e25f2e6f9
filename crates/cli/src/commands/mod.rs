//! One file per subcommand. Each parses and prints; the work is done in the other crates.

mod vm;
mod vm_init;

use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a command in a QEMU guest that has the module loaded
    Vm(vm::Args),
    #[command(name = underpass_lab::guest::SUBCOMMAND, hide = true)]
    VmInit,
}

impl Command {
    pub fn run(self) -> Exit {
        match self {
            Self::Vm(args) => vm::run(args),
            Self::VmInit => vm_init::run(),
        }
    }
}
