//! The module takes in running processes and whole cgroups, and lets them all go at once.

mod common;

use std::process::ExitCode;

use common::{Case, Guest, Program};

const GUESTS: &[Guest] = &[Guest::NEW_SMP, Guest::OLD];

/// A thread or a session that was left behind would pin the module.
fn protocol(part: &str) -> Case {
    let script = format!(
        "
        record protocol protocol {part}
        [ \"$(cat \"$RESULTS/protocol.status\")\" = 0 ] || {{ killall protocol || true; exit 0; }}
        await rmmod underpass
        insmod /lib/modules/underpass.ko"
    );
    Case::new(part, GUESTS, script, |outcome| {
        assert!(outcome.stdout("protocol").ends_with("finished\n"));
    })
    .program(Program::new("attach/protocol.c"))
    .program(Program::new("guards/subject.c"))
}

fn main() -> ExitCode {
    common::run_cases(["attach", "watch", "off", "churn"].map(protocol))
}
