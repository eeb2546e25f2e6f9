//! Whatever happens around an accelerated program, its results never change. The scenarios are in
//! tests/faults/. Most disturb a ledger, whose every line must equal that of a native run.

mod common;

use std::collections::BTreeSet;
use std::env;
use std::fmt::Display;
use std::process::ExitCode;

use common::{Case, Guest, Outcome, Program, repository};

const GUESTS: &[Guest] = &[Guest::NEW_SMP, Guest::OLD_SMP];
const DEBUG: &[Guest] = &[Guest::NEW_SMP.with_debug_kernel()];

/// `ENTRIES` in ledger.c. An entry takes six calls.
const ENTRIES: usize = 50;
const CALLS_PER_BATCH: u64 = 6 * ENTRIES as u64;

/// The shell's status for a command that SIGKILL ended.
const KILLED: i32 = 137;

fn case(name: &str, scenario: &str, check: impl Fn(&Outcome) + Send + Sync + 'static) -> Case {
    let folder = repository("tests/faults");
    let script = format!(
        ". '{0}/functions.sh'; . '{0}/scenarios.sh'
        trap abandon_if_failed EXIT; record native ledger 1; {scenario}; await arena_is_empty",
        folder.display()
    );
    let programs = ["ledger", "await_calls", "arena_used"];
    programs
        .map(|name| Program::new(&format!("faults/{name}.c")))
        .into_iter()
        .fold(Case::new(name, GUESTS, script, check), Case::program)
        .with(folder)
}

/// Checks every line that the run printed, and returns how many ledgers finished in it.
#[track_caller]
fn finished_ledgers(outcome: &Outcome, name: &str) -> usize {
    let digest = outcome.stdout("native").lines().next().unwrap();
    let lines = outcome.run(name).stdout.lines();
    let (finished, digests): (Vec<_>, Vec<_>) = lines.partition(|&line| line == "finished");
    assert!(digests.len() >= finished.len(), "{name} did no work");
    for line in digests {
        assert_eq!(line, digest, "{name} computed another result");
    }
    finished.len()
}

#[track_caller]
fn assert_unharmed(outcome: &Outcome, name: &str, status: i32) {
    let run = outcome.run(name);
    assert_eq!((run.status, run.stderr), (status, ""), "{name}");
    assert_eq!(finished_ledgers(outcome, name), 1, "{name}");
}

#[track_caller]
fn assert_accelerated(outcome: &Outcome, name: &str) {
    assert_unharmed(outcome, name, 0);
    outcome.report(name).bypassed_at_least(CALLS_PER_BATCH);
}

fn numbers(outcome: &Outcome, file: &str) -> Vec<u64> {
    let lines = outcome.file(file).lines();
    lines.map(|line| line.parse().unwrap()).collect()
}

/// Counts of calls, one from each of `1..4`, `4..8` and so on to `1024..2048`. The early ones fall
/// while threads are held for translation, and the late ones while they chain.
fn moments() -> BTreeSet<u64> {
    let seed = env::var("UNDERPASS_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    (2..=11)
        .map(|bits| random.u64(1 << (bits - 1)..1 << bits))
        .collect()
}

fn with_arguments(scenario: &str, arguments: impl IntoIterator<Item: Display>) -> String {
    let arguments = arguments.into_iter();
    arguments.fold(scenario.to_owned(), |text, word| format!("{text} {word}"))
}

fn kills() -> Vec<Case> {
    vec![
        case(
            "kill_supervisor",
            &with_arguments("kill_supervisors", moments()),
            |outcome| {
                for moment in moments() {
                    assert_unharmed(outcome, &format!("at{moment}"), KILLED);
                }
                let bypassed = numbers(outcome, "bypassed");
                assert!(bypassed.last() >= Some(&CALLS_PER_BATCH), "{bypassed:?}");
            },
        ),
        case(
            "kill_program",
            &with_arguments("kill_programs", moments()),
            |outcome| {
                let mut bypassed = 0;
                for name in moments().iter().map(|moment| format!("at{moment}")) {
                    let run = outcome.run(&name);
                    assert_eq!((run.status, run.stderr), (KILLED, ""), "{name}");
                    assert_eq!(finished_ledgers(outcome, &name), 0);
                    bypassed += outcome.report(&name).bypassed;
                }
                assert!(bypassed >= CALLS_PER_BATCH, "{bypassed} calls bypassed");
                assert_accelerated(outcome, "bystander");
            },
        ),
        case("stall_supervisor", "stall_supervisor", |outcome| {
            assert_accelerated(outcome, "ledger");
        }),
    ]
}

fn shortages() -> Vec<Case> {
    vec![
        case("fill_arena", "fill_arena", |outcome| {
            for name in ["first", "second", "third", "fourth", "fifth"] {
                assert_unharmed(outcome, name, 0);
            }
            assert_accelerated(outcome, "first");
            outcome.report("fifth").stopped_by("the arena is full");
            assert_accelerated(outcome, "after");
        }),
        case("unplug_cpu", "unplug_cpu", |outcome| {
            for name in ["ledger", "first", "second", "third"] {
                assert_accelerated(outcome, name);
            }
        }),
    ]
}

fn injection(fault: &str, function: &str, intervals: &'static [u32]) -> Case {
    let name = format!("inject_{fault}_in_{function}");
    let scenario = with_arguments(&format!("inject {fault} {function}"), intervals);
    case(&name, &scenario, move |outcome| {
        assert!(numbers(outcome, "injected")[0] > 0, "nothing failed");
        let mut bypassed = 0;
        for name in intervals.iter().map(|interval| format!("every{interval}")) {
            outcome.stdout(&name);
            assert_eq!(finished_ledgers(outcome, &name), 1, "{name}");
            bypassed += outcome.report(&name).bypassed;
        }
        assert!(bypassed > 0, "no call was bypassed");
    })
    .on(DEBUG)
}

/// Each function that is the first of the module's on the way to an allocation.
fn injections() -> Vec<Case> {
    vec![
        injection("failslab", "device_open", &[1, 2, 3]),
        injection(
            "failslab",
            "up_bypass_control",
            &[1, 2, 3, 5, 7, 11, 13, 23],
        ),
        injection("failslab", "up_thread_forked", &[1, 2, 3]),
        injection("failslab", "up_process_join", &[1, 2, 3]),
        injection("failslab", "up_site_get", &[1, 3]),
        injection("failslab", "up_event_ask", &[1, 3]),
        injection("fail_page_alloc", "up_bypass_control", &[1, 2]),
        injection(
            "fail_usercopy",
            "up_bypass_control",
            &[1, 2, 7, 29, 61, 251, 1021, 4093],
        ),
    ]
}

fn tracers() -> Vec<Case> {
    vec![
        case("attach_gdb", "attach_gdb", |outcome| {
            let stacks = outcome.stdout("steps");
            for function in [" in batch ", " in main ", " in countersign "] {
                assert!(stacks.contains(function), "no{function}in {stacks}");
            }
            let breakpoints = outcome.stdout("breakpoint");
            assert!(breakpoints.contains("hit 21 times"), "{breakpoints}");
            assert_accelerated(outcome, "ledger");
        })
        .on(&[Guest::NEW_SMP])
        .with("gdb")
        // gdb starts its embedded Python whether or not a command needs it.
        .with(common::python_library().join("encodings")),
        case("attach_strace", "attach_strace", |outcome| {
            let batch = outcome.file("trace").split("access(").nth(1).unwrap();
            for call in ["pread64(", "pwrite64("] {
                assert_eq!(batch.matches(call).count(), ENTRIES, "{batch}");
            }
            assert_accelerated(outcome, "ledger");
        })
        .with("strace"),
    ]
}

fn freezes() -> Vec<Case> {
    let check = |outcome: &Outcome| {
        assert_eq!(numbers(outcome, "batches-while-frozen"), [0; 4]);
        assert_accelerated(outcome, "ledger");
    };
    let names = ["freeze_cgroup", "freeze_cgroup_v1"];
    names.map(|name| case(name, name, check)).into()
}

fn unloads() -> Vec<Case> {
    vec![
        case("reload_under_load", "reload_under_load", |outcome| {
            for name in ["first", "second", "third"] {
                let rmmod = outcome.run(&format!("{name}-rmmod"));
                assert_ne!(rmmod.status, 0, "unloaded under a live supervisor");
                assert_unharmed(outcome, name, KILLED);
            }
            let bypassed = numbers(outcome, "bypassed");
            assert!(bypassed.iter().min() >= Some(&CALLS_PER_BATCH));
        }),
        case("unload_while_blocked", "unload_while_blocked", |outcome| {
            assert!(numbers(outcome, "bypassed")[0] >= CALLS_PER_BATCH);
            assert_ne!(outcome.run("rmmod").status, 0, "unloaded under a chain");
        })
        .with("dd"),
        case("release_sleepers", "release_sleepers", |outcome| {
            // Each of the 27 sleepers makes 500 calls.
            assert!(numbers(outcome, "bypassed")[0] > 27 * 400);
        })
        .program(Program::new("faults/sleepers.c")),
    ]
}

fn main() -> ExitCode {
    let groups = [kills, shortages, injections, tracers, freezes, unloads];
    common::run_cases(groups.iter().flat_map(|group| group()))
}
