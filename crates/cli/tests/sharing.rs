//! A translation serves other processes and later runs, and only those that have its very code.

mod common;

use std::process::ExitCode;

use common::{Case, Guest, Program, repository};

const GUESTS: &[Guest] = &[Guest::NEW.with_icount(), Guest::OLD.with_icount()];
const TWIN_ID: &str = "0123456789abcdef";

fn twin(name: &str, step: &'static str) -> Program {
    let flags = [
        step,
        "-static",
        "-nostdlib",
        "-Wl,--build-id=0x0123456789abcdef",
    ];
    Program::new("programs/twin.c").variant(name, &flags)
}

fn files_that_share_a_build_id_keep_their_own_code() -> Case {
    let script = "
        for policy in --eager --transition-ns=992; do
            for run in one.first one.again three.first three.again; do
                accelerate $run$policy $policy --profiles profiles$policy -- twin_${run%.*}
            done
            record both$policy underpass run $policy -- sh -c \\
                'for twin in one three one; do twin_$twin; echo $?; done'
        done";
    Case::new(
        "files_that_share_a_build_id_keep_their_own_code",
        GUESTS,
        script,
        |outcome| {
            for policy in ["--eager", "--transition-ns=992"] {
                for (run, step, warm) in [
                    ("one.first", 1, false),
                    ("one.again", 1, true),
                    ("three.first", 3, false),
                    ("three.again", 3, true),
                ] {
                    let name = format!("{run}{policy}");
                    assert_eq!(outcome.run(&name).status, 10_000 * step % 256, "{name}");
                    let report = outcome.report(&name);
                    report.bypassed_at_least(19_000);
                    report.assert(!warm || report.sites[0].warm, "a warm start");
                }
                assert_eq!(outcome.stdout(&format!("both{policy}")), "16\n48\n16\n");
            }
        },
    )
    .program(twin("twin_one", "-DSTEP=1"))
    .program(twin("twin_three", "-DSTEP=3"))
}

fn a_released_profile_starts_a_run_warm() -> Case {
    let profile = repository("tests/released").join(format!("{TWIN_ID}.profile"));
    let script = format!(
        "mkdir -m 700 profiles
        cp {} profiles
        chmod 600 profiles/*
        accelerate old --eager --profiles profiles -- twin_one",
        profile.display()
    );
    Case::new(
        "a_released_profile_starts_a_run_warm",
        GUESTS,
        script,
        |outcome| {
            assert_eq!(
                (outcome.run("old").status, outcome.file("old.err")),
                (16, "")
            );
            // Only the last round takes a path that the profile lacks.
            let report = outcome.report("old");
            report.assert(
                report.sites[0].warm && report.exits["unknown_target"] == 1,
                "all of its paths",
            );
        },
    )
    .program(twin("twin_one", "-DSTEP=1"))
    .with(profile)
}

fn workers_share_one_translation() -> Case {
    let script = "for count in 1 20; do accelerate $count --eager -- workers $count; sleep 1; done";
    Case::new("workers_share_one_translation", GUESTS, script, |outcome| {
        let used = |name| outcome.stdout(name).trim().parse::<u64>().unwrap();
        outcome.report("20").bypassed_at_least(99_000);
        // The parent's own loop is translated too.
        assert!(
            used("1") > 0 && used("20") < 5 * used("1"),
            "{} and {}",
            used("1"),
            used("20")
        );
    })
    .program(Program::new("programs/workers.c"))
}

fn a_warm_start_follows_the_addresses() -> Case {
    let script = "
        for run in 1 2 3; do
            accelerate $run --eager --profiles profiles -- /usr/bin/dd if=/dev/zero bs=7 count=3000 status=none
        done";
    Case::new(
        "a_warm_start_follows_the_addresses",
        &[Guest::NEW],
        script,
        |outcome| {
            for run in ["2", "3"] {
                assert_eq!(outcome.stdout(run), "\0".repeat(21_000));
                let report = outcome.report(run);
                let mut busy = report.sites.iter().filter(|site| site.bypassed > 1_000);
                report
                    .bypassed_at_least(5_990)
                    .assert(busy.all(|site| site.warm), "warm sites");
            }
        },
    )
    .with("dd")
}

fn main() -> ExitCode {
    common::run_cases([
        files_that_share_a_build_id_keep_their_own_code(),
        a_released_profile_starts_a_run_warm(),
        workers_share_one_translation(),
        a_warm_start_follows_the_addresses(),
    ])
}
