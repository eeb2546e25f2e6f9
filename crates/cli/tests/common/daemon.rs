//! Cases that drive the daemon and its commands.

use super::compile::Program;
use super::guest::Guest;
use super::outcome::Outcome;
use super::repository;
use super::suite::Case;

/// A case whose script can call the functions of tests/daemon/functions.sh.
pub fn daemon_case(name: &str, guests: &[Guest], script: &str, check: fn(&Outcome)) -> Case {
    let functions = repository("tests/daemon/functions.sh");
    let script = format!(". '{}'\n{script}", functions.display());
    Case::new(name, guests, script, check)
        .with(functions)
        .program(Program::new("faults/arena_used.c"))
}
