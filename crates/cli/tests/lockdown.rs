//! The module offers nothing that a locked-down kernel forbids. No such state can be left again, so
//! each case has guests of its own.

mod common;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use common::{Case, Guest, UNDERPASS, repository};

fn library() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("lockdown.safe")
}

fn refusals(name: &str, guests: &[Guest], setting: &str, reason: &'static str) -> Case {
    let library = library();
    let script = format!(
        "mount -t securityfs none /sys/kernel/security || :
        record before underpass safecall load {0} --name before
        {setting}
        record after underpass safecall load {0} --name after
        accelerate allowed --eager -- true
        echo confidentiality >/sys/kernel/security/lockdown
        record locked underpass safecall load {0} --name locked
        record traces underpass run --require -- true",
        library.display()
    );
    Case::new(name, guests, script, move |outcome| {
        outcome.stdout("before");
        outcome.stdout("allowed");
        for (run, words) in [
            ("after", reason),
            ("locked", "locked down"),
            ("traces", "locked down"),
        ] {
            let run = outcome.run(run);
            assert!(
                run.status == 125 && run.stderr.contains(words),
                "{}",
                run.stderr
            );
        }
    })
    .with(library)
    .debian_only("this kernel has neither lockdown nor signed modules")
}

fn main() -> ExitCode {
    let mut build = Command::new(UNDERPASS);
    build.args(["safecall", "build", "-o"]).arg(library());
    build.arg("--header").arg(library().with_extension("h"));
    assert!(
        build
            .arg(repository("bench/safe_empty.c"))
            .status()
            .unwrap()
            .success()
    );
    let (plain, isolated, two) = (
        [Guest::OLD, Guest::NEW],
        [Guest::OLD.with_pti(), Guest::NEW.with_pti()],
        [Guest::OLD_SMP, Guest::NEW_SMP],
    );
    common::run_cases([
        refusals(
            "integrity",
            &plain,
            "echo integrity >/sys/kernel/security/lockdown",
            "locked down",
        ),
        refusals(
            "no_modules",
            &isolated,
            "echo 1 >/proc/sys/kernel/modules_disabled",
            "modules_disabled",
        ),
        refusals(
            "signatures",
            &two,
            "echo 1 >/sys/module/module/parameters/sig_enforce",
            "signed code",
        ),
    ])
}
