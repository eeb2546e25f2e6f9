//! Hands some subcommands to `underpass-lab`, as git does, so that what runs as root stays small.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{self, Command};

use underpass_lab::guest;

use crate::exit::Exit;

pub const BENCH: &str = "Compare programs run natively and accelerated";
pub const VM: &str = "Run a command in a QEMU guest that has the module loaded";
pub const COMPLETIONS: &str = "Print a shell's completion script";
/// The subcommands of `underpass-lab`, with their summaries; one with none is hidden. `completions`
/// and `man-pages` are there because they need the options of `bench` and `vm`.
const SUBCOMMANDS: [(&str, &str); 4] = [
    ("bench", BENCH),
    ("vm", VM),
    ("completions", COMPLETIONS),
    ("man-pages", ""),
];

/// Stand-ins for those subcommands, so that `underpass --help` lists them.
pub fn listed() -> [clap::Command; 4] {
    SUBCOMMANDS.map(|(name, about)| clap::Command::new(name).about(about).hide(about.is_empty()))
}

/// Whether this is a guest's first process. Its subcommand is the last argument, since the kernel
/// puts the words of its command line that it does not know before it.
pub fn is_guest_init() -> bool {
    process::id() == 1
        && env::args_os()
            .next_back()
            .is_some_and(|word| word == guest::SUBCOMMAND)
}

pub fn is_wanted() -> bool {
    let word = env::args_os().skip(1).find(|word| word != "help");
    is_guest_init() || word.is_some_and(|word| SUBCOMMANDS.iter().any(|it| word == it.0))
}

/// The program of this name that is installed beside the running one.
pub fn companion(name: &str) -> PathBuf {
    // A guest's first process has no /proc yet, and is started by its whole path.
    let started_as = |_| PathBuf::from(env::args_os().next().unwrap_or_default());
    env::current_exe()
        .unwrap_or_else(started_as)
        .with_file_name(name)
}

pub fn start() -> Exit {
    let path = companion("underpass-lab");
    let error = Command::new(&path)
        .arg0("underpass")
        .args(env::args_os().skip(1))
        .exec();
    Exit::Failure.because(format_args!(
        "cannot start {path:?}, which is installed with underpass: {error}"
    ))
}
