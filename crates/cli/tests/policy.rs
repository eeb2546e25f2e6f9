//! What the policies translate, how soon, and what other tasks pay. Under `--icount` an instruction
//! takes a nanosecond, so the decisions repeat.

mod common;

use std::process::ExitCode;

use common::{Case, Guest, Program, Report};

/// The cases load the module themselves, once the first has counted without it.
const GUESTS: &[Guest] = &[
    Guest::NEW.with_pti().with_icount().without_module(),
    Guest::OLD.with_pti().with_icount().without_module(),
];
const LOAD: &str = "[ -e /dev/underpass ] || insmod /lib/modules/underpass.ko";

fn program(name: &str) -> Program {
    Program::new(&format!("programs/{name}.c"))
}

fn others_pay_nothing() -> Case {
    let script = format!(
        "
        [ ! -e /dev/underpass ]
        record without call_cost
        {LOAD}
        record loaded call_cost
        accelerate neighbour --eager -- until_told &
        await test -e hot
        record beside call_cost
        touch stop
        wait
        accelerate itself --eager -- call_cost"
    );
    Case::new("others_pay_nothing", GUESTS, script, |outcome| {
        let costs = |name| -> Vec<i64> {
            let lines = outcome.stdout(name).lines();
            lines.map(|line| line.parse().unwrap()).collect()
        };
        let without = costs("without");
        // The clock rounds. One more instruction in a call would add ten.
        let same = |name| {
            costs(name)
                .iter()
                .zip(&without)
                .all(|(a, b)| (a - b).abs() <= 2)
        };
        assert_eq!(without.len(), 3);
        for name in ["loaded", "beside"] {
            assert!(same(name), "{name}: {:?}, not {without:?}", costs(name));
        }
        assert!(!same("itself"), "the count cannot tell an accelerated task");
        outcome.report("neighbour").bypassed_percent(90);
    })
    .program(program("call_cost"))
    .program(program("until_told"))
}

fn dd_is_bypassed_early() -> Case {
    let script = format!("{LOAD}; accelerate dd -- dd if=/dev/zero of=/dev/null bs=64 count=20000");
    Case::new("dd_is_bypassed_early", GUESTS, script, |outcome| {
        outcome.stdout("dd");
        let report = outcome.report("dd");
        let first = report.first_bypassed.unwrap_or(u64::MAX);
        // The module does not see calls while a thread rests, so those may have come first too.
        let unseen = 40_000_u64.saturating_sub(report.syscalls);
        report.assert(
            first.saturating_add(unseen) <= 5000,
            "a bypassed call among the first 5,000",
        );
    })
    .with("dd")
}

fn eager_counts_every_call() -> Case {
    let script = format!(
        "{LOAD}; accelerate few --eager -- paced 1000 4; accelerate many --eager -- paced 9000 4"
    );
    Case::new("eager_counts_every_call", GUESTS, script, |outcome| {
        let (few, many) = (outcome.report("few"), outcome.report("many"));
        assert_eq!(many.syscalls - few.syscalls, 8000);
        let by_site: u64 = many.sites.iter().map(|site| site.bypassed).sum();
        many.assert(by_site == many.bypassed, "the sites to add up");
    })
    .program(program("paced"))
}

/// Runs tests/programs/paced.c with `phases`.
fn paced(name: &str, options: &str, phases: &str, evidence: fn(&Report) -> &Report) -> Case {
    let script = format!("{LOAD}; accelerate paced {options} -- paced {phases}");
    Case::new(name, GUESTS, script, move |outcome| {
        assert_eq!(outcome.stdout("paced"), "finished\n");
        evidence(&outcome.report("paced"));
    })
    .program(program("paced"))
}

fn left_native(report: &Report) -> &Report {
    let untouched = report.bypassed == 0 && report.first_bypassed.is_none();
    report.assert(report.accelerated && untouched, "no call bypassed")
}

#[track_caller]
fn site_is<'a>(report: &'a Report, state: &str) -> &'a Report {
    let mut sites = report.sites.iter().filter(|site| site.syscall == "getppid");
    let explained = state != "translated";
    let holds = sites.any(|site| site.state == state && site.reason.is_some() == explained);
    report.assert(holds, &format!("a {state} site"))
}

/// One call in a hundred cannot repay the hook for the others, unless a transition is very dear.
fn model_leaves_a_rare_site() -> Case {
    let script = format!(
        "{LOAD}
        accelerate usual --transition-ns 1000 -- rare_site 1500
        accelerate dear --transition-ns 100000 -- rare_site 500"
    );
    Case::new("model_leaves_a_rare_site", GUESTS, script, |outcome| {
        let report = outcome.report("usual");
        let mut reasons = report.sites.iter().flat_map(|site| &site.reason);
        let is_explained = reasons.any(|it| it.contains("too few beside"));
        left_native(&report).assert(is_explained, "a site that is too rare");
        outcome.report("dear").bypassed_at_least(400);
    })
    .program(program("rare_site"))
}

fn model() -> Vec<Case> {
    let (cheap, usual, dear) = (
        "--transition-ns 1",
        "--transition-ns 1000",
        "--transition-ns 100000",
    );
    vec![
        paced("model_takes_a_short_path", usual, "30000 100", |r| {
            site_is(r, "translated").bypassed_at_least(25_000)
        }),
        paced(
            "model_declines_when_transitions_are_cheap",
            cheap,
            "30000 100",
            left_native,
        ),
        paced("model_declines_a_long_path", usual, "10000 6000", |r| {
            left_native(r)
        }),
        paced(
            "model_takes_it_when_transitions_are_dear",
            dear,
            "10000 6000",
            |r| site_is(r, "translated").bypassed_at_least(5000),
        ),
        paced(
            "model_withdraws_a_trace_that_stops_paying",
            usual,
            "20000 100 200000 cpuid",
            |r| {
                let wasted: u64 = r.exits.values().sum();
                site_is(r, "withdrawn").bypassed_at_least(15_000);
                r.assert(wasted < 100_000, "an end to the exits")
            },
        ),
        paced(
            "eager_ignores_the_model",
            &format!("--eager {cheap}"),
            "2000 100",
            |r| site_is(r, "translated").bypassed_percent(90),
        ),
    ]
}

/// The paper's thresholds are fixed: 50,000 calls a second, and 4 µs to the next call.
fn paper() -> Vec<Case> {
    let (cheap, dear) = (
        "--policy paper --transition-ns 1",
        "--policy paper --transition-ns 100000",
    );
    vec![
        paced("paper_takes_a_short_path", cheap, "30000 100", |r| {
            site_is(r, "translated").bypassed_at_least(25_000)
        }),
        paced(
            "paper_declines_a_long_path",
            dear,
            "20000 6000",
            left_native,
        ),
        paced(
            "paper_takes_it_with_wider_thresholds",
            "--policy paper --paper-near-ns 20000 --paper-path 10000",
            "10000 6000",
            |r| site_is(r, "translated").bypassed_at_least(5000),
        ),
        paced(
            "paper_ignores_a_thread_below_its_rate",
            "--policy paper --paper-rate 10000000",
            "30000 100",
            left_native,
        ),
        paced("paper_ignores_a_brief_run", dear, "800 100", left_native),
    ]
}

fn main() -> ExitCode {
    let counts = [
        others_pay_nothing(),
        dd_is_bypassed_early(),
        eager_counts_every_call(),
        model_leaves_a_rare_site(),
    ];
    common::run_cases(counts.into_iter().chain(model()).chain(paper()))
}
