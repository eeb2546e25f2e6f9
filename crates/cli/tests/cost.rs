//! What bypass comes to with every cost charged. Under `--icount` an instruction takes a nanosecond.

mod common;

use std::process::ExitCode;

use common::{Case, Guest, Outcome, Program, Report};

const COUNTED: &[Guest] = &[Guest::NEW.with_icount()];
/// What a native call executes of its transition.
const ENTRY_INSTRUCTIONS: f64 = 210.0;

fn program(name: &str) -> Program {
    Program::new(&format!("programs/{name}.c"))
}

fn timed(case: Case) -> Case {
    case.program(Program::new("../bench/timed.c"))
}

fn instructions(outcome: &Outcome, name: &str) -> f64 {
    let elapsed = outcome.stdout(name).split(' ').next().unwrap();
    elapsed.parse().unwrap()
}

/// Runs `command` natively, and then five times with profiles. `check` gets each net gain in percent.
fn five_runs(
    name: &str,
    prepare: &str,
    command: &str,
    transition: u32,
    check: fn(&[(f64, Report)]),
) -> Case {
    let script = format!(
        "{prepare}
        record native timed {command}
        for run in 1 2 3 4 5; do
            record $run timed underpass run --transition-ns {transition} --profiles profiles \\
                --report $RESULTS/$run.json -- {command}
        done"
    );
    timed(Case::new(
        &format!("{name}_at_{transition}"),
        COUNTED,
        script,
        move |outcome| {
            let reports = ["1", "2", "3", "4", "5"].map(|run| (run, outcome.report(run)));
            // The run that the module saw most of has the best count.
            let (_, fullest) = reports.iter().max_by_key(|(_, it)| it.syscalls).unwrap();
            let calls = fullest.syscalls + fullest.unhooked_calls;
            let unseen = f64::from(transition) - ENTRY_INSTRUCTIONS;
            let time = |name, bypassed: u64| {
                instructions(outcome, name) + (calls - bypassed) as f64 * unseen
            };
            let native = time("native", 0);
            assert!(instructions(outcome, "native") >= 250e6);
            let runs = reports.map(|(run, report)| {
                let accelerated = time(run, report.bypassed);
                let (gain, error) = (
                    native / accelerated - 1.0,
                    report.net_saved_ns - (native - accelerated),
                );
                report.assert(
                    gain >= -0.03,
                    &format!("run {run} to lose at most 3%, not {gain}"),
                );
                report.assert(
                    error.abs() <= 0.05 * accelerated,
                    &format!("no error of {error}"),
                );
                (100.0 * gain, report)
            });
            check(&runs);
        },
    ))
}

fn gains_when_warm(runs: &[(f64, Report)]) {
    let (gain, report) = &runs[4];
    report.assert(*gain >= 10.0, &format!("a gain of 10%, not {gain}"));
    for (_, report) in &runs[1..] {
        report.assert(report.sites.iter().any(|site| site.warm), "a warm start");
    }
}

fn commands() -> Vec<Case> {
    let shell = "seq 6000 | sed 's/$/ is a short line of text/' >lines
        echo 'while read -r line; do n=$((n + ${#line})); done <lines' >loop";
    let perl = "head -c 12000000 /dev/zero >bytes
        echo 'open F, \"bytes\"; $n++ while sysread(F, $block, 64)' >loop";
    let grep =
        "mkdir tree tree/0; for file in $(seq 200); do echo \"some text $file\" >tree/0/$file; done
        for folder in $(seq 120); do cp -r tree/0 tree/$folder; done; echo needle >tree/found";
    // The first path that is learned can be the rare one, from a line's end.
    let even_lines = "yes 'this is one short line of text' | head -n 6000 >lines
        echo 'while read -r line; do n=$((n + ${#line})); done <lines' >loop";
    let programs = [
        ("shell_loop", shell, "/usr/bin/dash loop", "dash"),
        ("even_lines", even_lines, "/usr/bin/dash loop", "dash"),
        ("perl_loop", perl, "/usr/bin/perl loop", "perl"),
        ("grep", grep, "/usr/bin/grep -r needle tree", "grep"),
    ];
    let cases = programs.map(|(name, prepare, command, program)| {
        [
            five_runs(name, prepare, command, 992, gains_when_warm).with(program),
            five_runs(name, prepare, command, 370, |_| ()).with(program),
        ]
    });
    // Its one path costs more than a run may spend, and its addresses change from run to run.
    let awk = "seq 200000 >numbers; echo '{ print; fflush() }' >loop
        trap 'echo 0 >/proc/sys/kernel/randomize_va_space' EXIT
        echo 2 >/proc/sys/kernel/randomize_va_space";
    let awk = five_runs(
        "awk_loop",
        awk,
        "/usr/bin/mawk -f loop numbers",
        992,
        gains_when_warm,
    );
    cases
        .into_iter()
        .flatten()
        .chain([awk.with("mawk")])
        .collect()
}

fn a_start_is_cheap() -> Case {
    let script = "
        underpass run -- true
        record native timed /usr/bin/true
        record supervised timed underpass run -- /usr/bin/true";
    let case = Case::new("a_start_is_cheap", COUNTED, script, |outcome| {
        let extra = instructions(outcome, "supervised") - instructions(outcome, "native");
        assert!(extra <= 3e6, "{extra}");
    });
    timed(case).with("/usr/bin/true")
}

fn short_runs_of_a_known_program_cost_little() -> Case {
    let script = "
        mkdir /sys/fs/cgroup/short
        echo 'for run in $(seq $1); do /usr/bin/dd if=/dev/zero of=/dev/null bs=64 count=$2 status=none; done' >job
        # A move into a cgroup idles for a grace period of some 10 ms, so it comes before the timing.
        echo 'echo 0 >/sys/fs/cgroup/short/cgroup.procs; exec \"$@\"' >inside
        record native sh inside timed sh job 300 1
        underpass daemon 2>/dev/null &
        await underpass attach --cgroup /short --transition-ns 992
        sh inside sh job 1 50000
        await sh -c 'ls /var/lib/underpass/profiles/*'
        record attached sh inside timed sh job 300 1
        record status underpass status --json
        kill $!
        wait
        rm -r /var/lib/underpass /run/underpass
        rmdir /sys/fs/cgroup/short";
    let case = Case::new(
        "short_runs_of_a_known_program_cost_little",
        COUNTED,
        script,
        |outcome| {
            let ratio = instructions(outcome, "attached") / instructions(outcome, "native");
            assert!(ratio <= 1.02, "{ratio}");
            let status: serde_json::Value = serde_json::from_str(outcome.stdout("status")).unwrap();
            let totals = &status["targets"][0]["totals"];
            let (net, gross) = (totals["net_saved_ns"].as_f64(), totals["saved_ns"].as_f64());
            assert!(Some(0.0) < net && net < gross, "{totals}");
            assert_eq!(totals["native"][0]["kind"], "unhooked", "{totals}");
        },
    );
    timed(case).with("dd")
}

fn a_loss_is_called_a_loss() -> Case {
    let script = "accelerate far --transition-ns 992 --summary -- paced 20000 6000";
    Case::new("a_loss_is_called_a_loss", COUNTED, script, |outcome| {
        let (report, summary) = (outcome.report("far"), outcome.file("far.err"));
        assert!(
            summary.starts_with("Net loss: ") && summary.contains("made unhooked"),
            "{summary}"
        );
        let calls = report.syscalls + report.unhooked_calls;
        report.assert(
            report.net_saved_ns < 0.0 && calls.abs_diff(20_000) < 4_000,
            "a loss, and all calls",
        );
        let native = Vec::from_iter(report.native.iter().map(|row| row.calls));
        report.assert(native.is_sorted_by(|a, b| a >= b), "the most calls first");
        report.assert(
            native.iter().sum::<u64>() == calls - report.bypassed,
            "a reason for each call",
        );
    })
    .program(program("paced"))
}

fn evenly_used_sites_are_all_learned() -> Case {
    let script = "accelerate even --transition-ns 992 -- even_sites";
    Case::new(
        "evenly_used_sites_are_all_learned",
        COUNTED,
        script,
        |outcome| {
            outcome.report("even").bypassed_at_least(850_000);
        },
    )
    .program(program("even_sites"))
}

fn a_wrong_prediction_declines_nothing() -> Case {
    let script = "for run in 1 2 3; do
            record $run taskset 1 underpass run --transition-ns 200000 --report $RESULTS/$run.json -- \\
                taskset 2 never_taken
        done";
    Case::new(
        "a_wrong_prediction_declines_nothing",
        &[Guest::NEW_SMP],
        script,
        |outcome| {
            for run in ["1", "2", "3"] {
                outcome.report(run).bypassed_at_least(240_000);
            }
        },
    )
    .program(program("never_taken"))
}

/// What the program prints for a call under the default policy, and natively.
fn cost_of_a_call(name: &str, command: &str, check: fn(f64, f64) -> bool) -> Case {
    let script = format!(
        "record native {command}
        accelerate accelerated --transition-ns 992 -- {command}"
    );
    Case::new(name, COUNTED, script, move |outcome| {
        let [accelerated, native] =
            ["accelerated", "native"].map(|run| outcome.stdout(run).trim().parse::<f64>().unwrap());
        assert!(check(accelerated, native), "{accelerated} against {native}");
        outcome.report("accelerated").bypassed_at_least(80_000);
    })
}

fn calls() -> [Case; 3] {
    [
        cost_of_a_call("cold_branch", "cold_branch", |ours, native| {
            ours <= 0.55 * native
        })
        .program(program("cold_branch")),
        cost_of_a_call("contained", "contained cold_branch", |ours, native| {
            ours <= 0.5 * native
        })
        .program(program("cold_branch"))
        .program(Program::new("../bench/contained.c")),
        cost_of_a_call("native_site", "native_site", |ours, native| {
            (60.0..=120.0).contains(&(ours - native))
        })
        .program(program("native_site")),
    ]
}

fn main() -> ExitCode {
    let others = [
        a_start_is_cheap(),
        short_runs_of_a_known_program_cost_little(),
        a_loss_is_called_a_loss(),
        evenly_used_sites_are_all_learned(),
        a_wrong_prediction_declines_nothing(),
    ];
    common::run_cases(commands().into_iter().chain(others).chain(calls()))
}
