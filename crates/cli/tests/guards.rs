//! A program cannot get out of the sandbox, and a supervisor cannot get past the module.
//! The lab fails a case if the guest's kernel so much as warns.

mod common;

use std::process::ExitCode;

use common::{Case, Guest, Outcome, Program};

/// Without isolation the kernel is mapped throughout, so only the guards keep a trace out.
const GUESTS: &[Guest] = &[Guest::NEW_SMP, Guest::OLD.with_pti()];
const TWO_CPUS: &[Guest] = &[Guest::NEW_SMP];
const COUNTING: &[Guest] = &[Guest::NEW.with_icount()];

/// Sets `$@` to the canary's addresses. Finding them is slow, so the first case does it for all.
const PLANT_CANARY: &str =
    "[ -s /tmp/canary ] || plant_canary >/tmp/canary; set -- $(cat /tmp/canary)";

/// The most instructions that ending a run may add to a signal's way: less than a run's budget.
const LONGEST_WAIT: i64 = 20_000;
// From kernel/uapi/underpass.h.
const MAX_TRACES: usize = 128;
const MAX_CHAIN: u64 = 4093;

fn program(name: &str) -> Program {
    Program::new(&format!("guards/{name}.c"))
}

fn compared(name: &str, check: fn(&Outcome)) -> Case {
    Case::new(name, GUESTS, format!("compare {name}"), check).program(program(name))
}

fn at_canary(name: &str, runner: &str, check: fn(&Outcome)) -> Case {
    Case::new(
        name,
        GUESTS,
        format!(r#"{PLANT_CANARY}; {runner} {name} "$@""#),
        check,
    )
    .program(program("plant_canary"))
    .program(program(name))
}

/// A program that stands in for the supervisor, and prints `ending` if all its checks hold.
fn supervising(name: &str, ending: &'static str) -> Case {
    Case::new(name, GUESTS, name, move |outcome| {
        let output = outcome.stdout("script");
        assert!(output.ends_with(ending), "{output}");
    })
    .program(program("subject"))
    .program(program(name))
}

fn every_fault_was_in_a_trace(outcome: &Outcome) {
    outcome
        .same_as_native()
        .translated_probes_but(&[])
        .exited("fault", outcome.probe_faults());
}

fn kernel_addresses() -> Vec<Case> {
    vec![
        at_canary("kernel_accesses", "compare", every_fault_was_in_a_trace),
        at_canary("kernel_odd_accesses", "compare", |outcome| {
            let report = outcome.same_as_native();
            report
                .translated_probes_but(common::UNTRANSLATED_ACCESSES)
                .exited("fault", 9 * 3);
        }),
        at_canary("kernel_jumps", "compare", |outcome| {
            let report = outcome.same_as_native();
            report
                .exited("unknown_target", 4 * 3)
                .exited("fault", 2 * 3);
        }),
        at_canary("kernel_constants", "compare", |outcome| {
            outcome.same_as_native().bypassed_at_least(12 * 17);
        }),
        at_canary("kernel_segment_base", "compare", |outcome| {
            let report = outcome.same_as_native();
            report
                .bypassed_at_least(450)
                .declined("segment_base", 3 * 19);
        }),
    ]
}

fn time() -> Vec<Case> {
    vec![
        compared("endless_loops", |outcome| {
            outcome.same_as_native().exited("budget", 5);
        }),
        compared("huge_counts", |outcome| {
            let report = outcome.same_as_native();
            let stopped = report.exits["budget"] + report.exits["fault"];
            report.assert(stopped >= outcome.probe_faults(), "an exit for each count");
        }),
        compared("signal_delay", |outcome| {
            let delays = |name| -> Vec<i64> {
                let lines = outcome.stdout(name).lines();
                lines.map(|line| line.parse().unwrap()).collect()
            };
            let (native, accelerated) = (delays("native"), delays("accelerated"));
            let added = accelerated
                .iter()
                .zip(&native)
                .map(|(a, n)| a - n)
                .max()
                .unwrap();
            assert!(added <= LONGEST_WAIT, "{accelerated:?} against {native:?}");
            let report = outcome.report("accelerated");
            report.exited("budget", 50).exited("signal", 100);
        })
        .on(COUNTING),
        compared("signal_sweep", |outcome| {
            let report = outcome.same_as_native();
            report.bypassed_at_least(1000).exited("signal", 1000);
        })
        .on(COUNTING),
        compared("work_delay", |outcome| {
            let report = outcome.same_as_native();
            report.bypassed_at_least(400).exited("signal", 250);
        })
        .on(COUNTING),
    ]
}

fn races() -> Vec<Case> {
    vec![
        compared("code_race", |outcome| {
            let report = outcome.same_as_native();
            report.bypassed_at_least(24 * 80);
            report.assert(
                report.invalidations >= 24,
                "an invalidation for each change",
            );
        }),
        supervising("racing_ioctls", "nothing leaked\n").on(TWO_CPUS),
        supervising("stalled_read", "no read was stalled\n"),
    ]
}

fn bad_supervisors() -> Vec<Case> {
    vec![
        supervising("malformed_ioctls", "the subject saw 0\n"),
        supervising("unprivileged_caller", "the subject saw 0\n"),
        supervising("unsafe_traces", "the subject saw 0\n"),
        supervising("unsafe_fragments", "the subject saw 0\n"),
        at_canary("hostile_traces", "", |outcome| {
            let output = outcome.stdout("script");
            let mut seen = output
                .lines()
                .filter_map(|line| Some(line.split_once("saw ")?.1));
            assert_eq!(seen.next(), Some("0x2a"), "{output}");
            assert!(seen.all(|bits| bits == "0"), "{output}");
            assert!(output.ends_with("the kernel is unharmed\n"), "{output}");
        })
        .program(program("subject")),
    ]
}

/// With so dear a transition the account pays for anything, and only the limit on the rate is left.
fn translating_takes_a_quarter_of_the_time() -> Case {
    let script = "accelerate restless --transition-ns 100000000 -- restless 10";
    let check = |outcome: &Outcome| {
        let (report, burst_ns) = (outcome.report("restless"), 2e9);
        let wall_ns: f64 = outcome.stdout("restless").trim().parse().unwrap();
        // The last answer can go past the limit, and the refused questions take a little too.
        let most_ns = 1.15 * (burst_ns + wall_ns / 4.0);
        report.assert(
            (burst_ns..most_ns).contains(&report.supervisor_ns),
            &format!("a busy supervisor that takes under {most_ns} ns"),
        );
    };
    Case::new("rate_limit", TWO_CPUS, script, check)
        .program(program("restless"))
        .not_in_bochs("its ten seconds take Bochs too long")
}

fn limits() -> Vec<Case> {
    vec![
        translating_takes_a_quarter_of_the_time(),
        supervising("arena_share", "nothing leaked\n"),
        supervising("many_questions", "the queue was full\n").program(program("many_sites")),
        Case::new("long_chain", GUESTS, "compare subject 100000", |outcome| {
            let report = outcome.same_as_native();
            let returns = 100_000_u64.saturating_sub(report.bypassed);
            report.bypassed_percent(99);
            report.assert(returns >= 100_000 / MAX_CHAIN, "an end to each chain");
        })
        .program(program("subject")),
        compared("many_sites", |outcome| {
            let report = outcome.same_as_native();
            let translated = report
                .sites
                .iter()
                .filter(|site| site.state == "translated");
            report.assert(
                translated.count() == MAX_TRACES,
                "as many traces as are allowed",
            );
            report
                .bypassed_at_least(5 * MAX_TRACES as u64)
                .stopped_by("traces");
        }),
        compared("many_mappings", |outcome| {
            outcome
                .same_as_native()
                .bypassed_at_least(50 * 15)
                .stopped_by("mappings");
        }),
        compared("many_shortcuts", |outcome| {
            outcome.same_as_native().bypassed_at_least(72 * 95);
        }),
        compared("long_path", |outcome| {
            let report = outcome.same_as_native();
            report
                .bypassed_at_least(45)
                .assert(report.bypassed < 60, "only the short path");
        }),
    ]
}

fn main() -> ExitCode {
    let groups = [
        kernel_addresses(),
        time(),
        races(),
        bad_supervisors(),
        limits(),
    ];
    common::run_cases(groups.into_iter().flatten())
}
