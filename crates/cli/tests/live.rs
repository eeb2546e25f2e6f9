//! What measures a running service: `trial`, the daemon's guard, and `estimate` with perf events.

mod common;

use std::collections::BTreeMap;
use std::process::ExitCode;

use common::{Case, Guest, Outcome, Program, contains, daemon_case, number};
use serde_json::Value;

const COUNTED: &[Guest] = &[Guest::NEW.with_icount()];
const TIMED: &[Guest] = &[Guest::NEW];

fn case(name: &str, guests: &[Guest], script: &str, check: fn(&Outcome)) -> Case {
    daemon_case(name, guests, script, check).program(Program::new("trial/steady.c"))
}

#[track_caller]
fn json(outcome: &Outcome, name: &str) -> Value {
    serde_json::from_str(outcome.stdout(name)).unwrap()
}

fn trial_finds_the_truth() -> Case {
    let script = r#"
        try() {
            record $1.native steady $2 $3
            record $1.accelerated underpass run --require --cold --transition-ns 100000 -- steady $2 $3
            steady $2 &
            record $1 underpass trial --pid $! --seconds 2 --transition-ns 100000 --json
            kill $!
        }
        try gain 5 200000
        try loss 400 40000"#;
    case("trial_finds_the_truth", COUNTED, script, |outcome| {
        for verdict in ["gain", "loss"] {
            let [native, accelerated] = ["native", "accelerated"]
                .map(|side| number(&json(outcome, &format!("{verdict}.{side}"))));
            let (truth, trial) = (100.0 * (native / accelerated - 1.0), json(outcome, verdict));
            let found = number(&trial["gain_percent"]);
            println!("trial found {found:+.2}%, and the truth is {truth:+.2}%");
            assert!((found - truth).abs() <= 2.0, "{found} against {truth}");
            assert_eq!(
                (&trial["verdict"], &trial["emulated"]),
                (&verdict.into(), &true.into())
            );
        }
    })
}

fn trial_leaves_no_trace_and_explains() -> Case {
    let script = r#"
        has_traces() { ! arena_is_empty; }
        steady 1 &
        service=$!
        underpass trial --pid $service --eager --html "$RESULTS/page" >"$RESULTS/interrupted" &
        await has_traces
        record twice underpass trial --pid $service
        kill -TERM $!
        wait $!
        await arena_is_empty
        underpass trial --pid $service --eager &
        await has_traces
        kill -KILL $!
        await arena_is_empty
        record unknown underpass trial --container nowhere
        kill $service

        sleep 600 &
        record idle underpass trial --pid $! --seconds 2
        kill $!
        sleep 2 &
        record ending underpass trial --pid $! --seconds 600"#;
    case(
        "trial_leaves_no_trace_and_explains",
        TIMED,
        script,
        |outcome| {
            contains(
                outcome.file("interrupted"),
                "unclear: the trial was too short",
            );
            contains(outcome.file("interrupted"), "no speed figure");
            contains(outcome.file("page"), "<svg");
            contains(outcome.run("twice").stderr, "is accelerated already");
            contains(outcome.run("unknown").stderr, "know no container nowhere");
            contains(outcome.stdout("idle"), "unclear: the service was idle");
            contains(outcome.stdout("ending"), "unclear: the service ended");
        },
    )
}

fn trial_takes_a_counter() -> Case {
    let script = r#"
        dd if=/dev/zero of=/dev/null bs=64 &
        service=$!
        mkdir -p site/cgi-bin
        printf '%s\n' '#!/bin/sh' "read -r _ bytes </proc/$service/io" 'echo Content-Type: text/plain' \
            'echo; echo bytes_total $bytes; echo falling_total -$bytes' >site/cgi-bin/metrics
        chmod +x site/cgi-bin/metrics
        httpd -f -p 127.0.0.1:8098 -h site &
        url=http://127.0.0.1:8098/cgi-bin/metrics
        for name in bytes falling missing; do
            await wget -O- $url
            record $name underpass trial --pid $service --seconds 3 --json --counter ${name}_total --metrics-url $url
        done
        kill $service $!"#;
    case("trial_takes_a_counter", TIMED, script, |outcome| {
        let trial = json(outcome, "bytes");
        assert_eq!(trial["work"], "bytes_total");
        // dd reads 64 bytes for each two calls.
        let period = &trial["pairs"][0]["native"];
        let bytes_per_call = number(&period["work"]) / number(&period["calls"]);
        assert!((16.0..64.0).contains(&bytes_per_call), "{period}");
        contains(outcome.run("falling").stderr, "it was reset");
        contains(
            outcome.run("missing").stderr,
            "have no counter missing_total",
        );
    })
}

fn chance_alone_is_unclear() -> Case {
    let script = r#"
        steady 400 varying &
        for trial in $(seq 20); do
            record $trial underpass trial --pid $! --seconds 3 --placebo --json
        done
        kill $!"#;
    case("long_chance_alone_is_unclear", TIMED, script, |outcome| {
        let intervals = (1..=20).map(|trial| json(outcome, &trial.to_string())["interval"].take());
        let covering = intervals
            .filter(|it| number(&it[0]) <= 0.0 && number(&it[1]) >= 0.0)
            .count();
        println!("{covering} of 20 intervals cover zero");
        assert!(covering >= 17);
    })
    .long()
}

/// The model is told that a transition takes 10 ms, so it takes a path that loses too.
fn the_guard_withdraws_what_loses() -> Case {
    let script = r#"
        printf 'version = 1\n[guard]\ntargets = "all"\ninterval_seconds = 0.1\n' >rules.toml
        printf '[[attach]]\ncgroup = "/jobs/*.job"\ntransition_ns = 1e7\n' >>rules.toml
        start_daemon --config rules.toml
        in_cgroup jobs/other sleep 600 &
        other=$!
        in_cgroup jobs/loser.job steady 800 &
        await logged 'runs natively'
        await arena_is_empty
        kill $! $other
        in_cgroup jobs/winner.job steady 0 &
        until scrape | grep -q '^underpass_measured_gain_ratio.*winner'; do sleep 2; done
        snapshot both
        record metrics scrape
        kill $!
        await rmdir /sys/fs/cgroup/jobs/winner.job
        await logged 'detached cgroup /jobs/winner.job'"#;
    case("the_guard_withdraws_what_loses", TIMED, script, |outcome| {
        let targets = json(outcome, "both")["targets"].take();
        let [loser, winner] = &targets.as_array().unwrap()[..] else {
            panic!("{targets:#}");
        };
        assert_eq!(loser["name"], "/jobs/loser.job");
        contains(
            loser["waiting"].as_str().unwrap(),
            "the guard measured a loss",
        );
        assert!(number(&winner["totals"]["measured_gain"]["interval"][1]) > 0.0);
        contains(
            outcome.stdout("metrics"),
            "underpass_modelled_gain_ratio{kind=\"cgroup\",target=\"/jobs/winner.job\"}",
        );
    })
}

fn a_cgroup_pays_for_its_traces() -> Case {
    let script = r#"
        echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        charged() { sleep 2.5; sed -n 's/^kernel //p' /sys/fs/cgroup/payer/memory.stat; }
        start_daemon
        start_worker w in_cgroup payer worker w
        record before charged
        underpass attach --cgroup payer --eager
        ask w work
        record after charged"#;
    case("a_cgroup_pays_for_its_traces", TIMED, script, |outcome| {
        let [before, after] = ["before", "after"].map(|name| number(&json(outcome, name)));
        assert!(after >= before + 4096.0, "{before} and {after}");
    })
    .program(Program::new("daemon/worker.c"))
}

/// The kernel's tracer gives the true rates in the same time, and sees each thread that stops.
fn estimate_stops_no_thread() -> Case {
    let script = r#"
        cd /sys/kernel/tracing
        served &
        server=$!
        await wget -O- http://127.0.0.1:8099/
        served clients &
        sleep 0.5
        mkdir instances/calls
        echo 'prev_state & 12' >events/sched/sched_switch/filter
        echo 1 >events/sched/sched_switch/enable
        (
            cd instances/calls
            echo 4096 >buffer_size_kb
            echo $(ls /proc/$server/task) >set_event_pid
            echo 1 >events/syscalls/enable
            record perf underpass estimate --pid $server --seconds 3 --json "$RESULTS/perf.json" &
            sleep 0.5
            echo >trace
            sleep 2.5
            echo 0 >tracing_on
            wait
            echo 0 >events/syscalls/enable
            grep -o ': sys_[a-z_0-9]*(' trace | tr -d ': (' >"$RESULTS/calls"
        )
        rmdir instances/calls
        record perf.stops grep -c -m1 sched_switch trace
        record ptrace underpass estimate --pid $server --seconds 1 --method ptrace --json "$RESULTS/ptrace.json"
        record ptrace.stops grep -c -m1 sched_switch trace
        echo 0 >events/sched/sched_switch/enable
        kill $! $server"#;
    case("estimate_stops_no_thread", COUNTED, script, |outcome| {
        let read = |name| serde_json::from_str::<Value>(outcome.file(name)).unwrap();
        outcome.stdout("perf");
        assert_eq!(outcome.run("perf.stops").stdout, "0\n");
        assert_eq!(outcome.run("ptrace.stops").stdout, "1\n");
        let mut truth = BTreeMap::<&str, f64>::new();
        for call in outcome.file("calls").lines() {
            *truth.entry(call.trim_start_matches("sys_")).or_default() += 1.0 / 2.5;
        }
        assert!(truth["read"] > 900.0 && truth["write"] > 900.0, "{truth:?}");
        let estimate = read("perf.json");
        for (call, rate) in truth.into_iter().filter(|&(_, rate)| rate >= 100.0) {
            let sites = estimate["sites"]
                .as_array()
                .unwrap()
                .iter()
                .filter(|it| it["syscall"] == call);
            let found: f64 = sites.map(|it| number(&it["calls_per_second"])).sum();
            println!(
                "estimate found {found:.0} calls of {call} a second, and the truth is {rate:.0}"
            );
            assert!(
                (found / rate - 1.0).abs() <= 0.2,
                "{call}: {found} against {rate}"
            );
        }
        let traced = read("ptrace.json");
        assert!(
            number(&traced["longest_stall_ms"]) <= 1.5 * number(&traced["max_stall_ms"]),
            "{traced:#}"
        );
    })
    .program(Program::new("estimate/served.go"))
}

fn main() -> ExitCode {
    common::run_cases([
        trial_finds_the_truth(),
        trial_leaves_no_trace_and_explains(),
        trial_takes_a_counter(),
        chance_alone_is_unclear(),
        the_guard_withdraws_what_loses(),
        a_cgroup_pays_for_its_traces(),
        estimate_stops_no_thread(),
    ])
}
