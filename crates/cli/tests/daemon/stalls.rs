//! Whatever blocks, the daemon goes on serving its other targets and its clients.
//!
//! Each stall outlasts the commands that are tried, so any answer shows that they do not depend on
//! it. How long they take is judged where the guest's clock counts instructions.

use serde_json::{Value, json};

use crate::common::{Case, Guest, Outcome, Program};
use crate::{BATCH, SMP, batch_site, case, contains, only_target, refused, status};

/// Its clock does not depend on the host's load, and it skips the time that it is idle.
const COUNTED: Guest = Guest::NEW.with_icount();

fn stalling(name: &str, guests: &[Guest], script: &str, check: fn(&Outcome)) -> Case {
    let probe = "[ -d /proc/sys/fs/fanotify ] || { touch $RESULTS/unable; exit; }";
    let case = case(name, guests, &format!("{probe}\n{script}"), check);
    case.program(Program::new("daemon/stall.c"))
        .skip_for(|outcome| {
            (outcome.has("unable")).then_some("this kernel lacks fanotify, which makes the stall")
        })
}

#[track_caller]
fn target(outcome: &Outcome, run: &str, name: &str) -> Value {
    let status = status(outcome, run);
    let mut targets = status["targets"].as_array().unwrap().iter();
    let target = targets.find(|target| target["name"] == name);
    (target.unwrap_or_else(|| panic!("no {name} in {status:#}"))).clone()
}

/// The runs of `timed` succeeded, each within `seconds`.
#[track_caller]
fn took_at_most(outcome: &Outcome, seconds: f64, runs: &[&str]) {
    for run in runs {
        outcome.stdout(run);
        let times = outcome.file(&format!("{run}.times")).split_whitespace();
        let times = Vec::from_iter(times.map(|time| time.parse::<f64>().unwrap()));
        assert!(times[1] - times[0] <= seconds, "{run}: {times:?}");
    }
}

const STALLED_TARGET: &str = r#"
    cp "$(which worker)" slow
    start_worker slow in_cgroup slow ./slow slow
    start_worker good in_cgroup good worker good
    start_daemon
    underpass attach --cgroup good $POLICY
    start_stall open slow
    underpass attach --cgroup slow $POLICY
    prod_until_blocked slow
    timed stalled underpass status --json
    timed metrics scrape
    ask_until good work shows 'in worker: translated'
    ask good work
    snapshot other

    stop_daemon KILL
    : >stall.out
    start_daemon
    prod_until_blocked slow
    timed successor underpass status --json
    timed detach underpass detach --cgroup slow
    drain slow
    : >stall.out
    underpass attach --cgroup slow $POLICY
    prod_until_blocked slow
    timed off underpass off
    drain slow
    timed term stop_daemon TERM
    quit slow"#;

const COMMANDS: &[&str] = &["stalled", "metrics", "successor", "detach", "off", "term"];

fn others_were_served(outcome: &Outcome) {
    COMMANDS.iter().for_each(|run| _ = outcome.stdout(run));
    for run in ["stalled", "successor"] {
        let slow = target(outcome, run, "/slow");
        assert_eq!(slow["processes"], json!([]), "{slow:#}");
    }
    let good = target(outcome, "other", "/good");
    assert!(
        batch_site(&good)["bypassed"].as_u64() >= Some(BATCH - 10),
        "{good:#}"
    );
}

fn a_stalled_target_delays_nothing() -> [Case; 3] {
    let with = |name: &str, guests, policy: &str, check| {
        let name = format!("a_stalled_target_delays_nothing_{name}");
        stalling(
            &name,
            guests,
            &format!("POLICY={policy}{STALLED_TARGET}"),
            check,
        )
    };
    [
        with("model", SMP, "$DEAR", others_were_served),
        with("eager", SMP, "--eager", others_were_served),
        with("for_2_s", &[COUNTED], "--eager", |outcome| {
            others_were_served(outcome);
            took_at_most(outcome, 2.0, COMMANDS);
            for run in ["stalled", "successor"] {
                assert_eq!(target(outcome, run, "/slow")["stale"], true);
            }
        }),
    ]
}

fn a_stalled_target_runs_natively_until_the_stall_ends() -> Case {
    let script = r#"
        cp "$(which worker)" slow
        start_worker slow in_cgroup slow ./slow slow
        start_daemon
        start_stall open slow
        underpass attach --cgroup slow --eager
        until logged 'runs natively'; do
            ask slow work
            sleep 0.5
        done
        snapshot stalled
        stop_stall
        ask_until slow work shows 'in slow: translated'
        snapshot recovered
        quit slow"#;
    let name = "a_stalled_target_runs_natively_until_the_stall_ends";
    stalling(name, &[COUNTED], script, |outcome| {
        let waiting = only_target(outcome, "stalled")["waiting"].clone();
        contains(waiting.as_str().unwrap(), "its supervisor is blocked");
        assert_eq!(only_target(outcome, "recovered")["waiting"], Value::Null);
        contains(outcome.file("log"), "cgroup /slow: the stall is over");
    })
}

fn a_dead_disk_costs_only_the_profiles() -> Case {
    let script = r#"
        profiles=/var/lib/underpass/profiles
        mkdir -p $profiles
        start_stall mount $profiles
        start_daemon
        start_worker w in_cgroup w worker w
        underpass attach --cgroup w --eager
        ask w work
        timed cold underpass status --json

        # Its first thread is blocked beyond the reach of any signal.
        first=$daemon
        kill -KILL $first
        await arena_is_empty
        await flock -n /run/underpass/lock true
        start_daemon
        ask w work
        timed successor underpass status --json
        record metrics scrape
        record lingers ls /proc/$first/task
        kill -TERM $daemon
        timed term await flock -n /run/underpass/lock true
        await arena_is_empty
        stop_stall
        wait $daemon
        umount $profiles

        start_stall open /var/lib/underpass
        record off underpass off
        record run underpass run --require -- true"#;
    stalling(
        "a_dead_disk_costs_only_the_profiles",
        &[COUNTED],
        script,
        |outcome| {
            took_at_most(outcome, 2.0, &["cold", "successor", "term"]);
            for run in ["cold", "successor"] {
                crate::bypassed_a_batch(&only_target(outcome, run), false);
            }
            outcome.stdout("metrics");
            assert_eq!(outcome.stdout("lingers").lines().count(), 2);
            contains(outcome.file("log"), "cgroup /w starts cold");
            refused(outcome, "off", "the disk does not answer");
            refused(outcome, "run", "switched off");
        },
    )
    .with("flock")
}

fn a_hung_systemctl_delays_only_units() -> Case {
    let script = r#"
        mkdir bin
        printf '#!/bin/sh\necho >>%s/asked\nexec sleep 1000\n' "$PWD" >bin/systemctl
        chmod +x bin/systemctl
        PATH=$PWD/bin:$PATH
        printf 'version = 1\n[[attach]]\nunit = "a"\n[[attach]]\nunit = "b"\n' >rules.toml
        printf '[[attach]]\ncgroup = "w"\npolicy = "eager"\n' >>rules.toml
        underpass daemon --config rules.toml 2>>"$RESULTS/log" &
        daemon=$!
        await logged 'attached cgroup /w'
        start_worker w in_cgroup w worker w
        record attach underpass attach --unit c &
        attach=$!
        record unknown underpass detach --unit d &
        unknown=$!
        await eval '[ $(wc -l <asked) = 4 ]'
        timed hung underpass status --json
        timed metrics scrape
        timed detach underpass detach --unit a
        wait $attach $unknown
        await logged 'is ready'
        snapshot later
        kill -HUP $daemon
        await eval '[ $(wc -l <asked) = 6 ]'
        timed term stop_daemon TERM
        killall sleep"#;
    case(
        "a_hung_systemctl_delays_only_units",
        &[COUNTED],
        script,
        |outcome| {
            took_at_most(outcome, 2.0, &["hung", "metrics", "detach", "term"]);
            crate::bypassed_a_batch(&target(outcome, "hung", "/w"), false);
            let waiting = |run| target(outcome, run, "b.service")["waiting"].clone();
            assert_eq!(waiting("hung"), "it is being attached");
            assert_eq!(
                waiting("later"),
                "cannot ask systemd about b.service: timed out"
            );
            refused(outcome, "attach", "cannot ask systemd about c.service");
            refused(outcome, "unknown", "unit d.service is not attached");
            assert_eq!(
                status(outcome, "later")["targets"]
                    .as_array()
                    .unwrap()
                    .len(),
                2
            );
        },
    )
}

fn a_blocked_log_delays_nothing() -> Case {
    let script = r#"
        mkfifo pipe
        exec 3<>pipe
        fill() { dd if=/dev/zero of=pipe bs=4096 oflag=nonblock 2>/dev/null || true; }
        rules() { echo 'version = 1'; seq "$1" | sed 's/.*/[[attach]]\ncgroup = "&"/'; }
        has() { underpass status --json >now; [ "$(grep -c '"waiting": null' now)" = "$1" ]; }
        fill
        rules 512 >rules.toml
        (ulimit -Sn 1024; exec underpass daemon --config rules.toml 2>pipe) &
        daemon=$!
        await has 512
        rules 0 >rules.toml
        kill -HUP $daemon
        await has 0
        start_worker w in_cgroup w worker w
        timed attach underpass attach --cgroup w --eager
        ask w work
        timed blocked underpass status --json
        timed metrics scrape
        timed detach underpass detach --cgroup w

        cat <&3 >read &
        reader=$!
        await grep -q 'lines were dropped' read
        kill $reader
        wait $reader || true
        fill
        timed term stop_daemon TERM"#;
    let case = case(
        "a_blocked_log_delays_nothing",
        &[COUNTED],
        script,
        |outcome| {
            took_at_most(
                outcome,
                2.0,
                &["attach", "blocked", "metrics", "detach", "term"],
            );
            crate::bypassed_a_batch(&only_target(outcome, "blocked"), false);
        },
    );
    case.with("dd")
}

fn a_stalled_rule_delays_nothing() -> Case {
    let script = r#"
        echo 'not read yet' >library
        printf 'version = 1\n[[safecall]]\nfile = "%s/library"\n' "$PWD" >rules.toml
        start_stall open library
        underpass daemon --config rules.toml 2>>"$RESULTS/log" &
        daemon=$!
        await grep -q blocked stall.out
        await test -S /run/underpass/control
        timed loading underpass status --json
        timed attach underpass attach --cgroup /
        stop_stall
        await logged 'is ready'

        start_stall open rules.toml
        kill -HUP $daemon
        await grep -q blocked stall.out
        timed reloading underpass status --json
        timed term stop_daemon TERM

        underpass daemon --config rules.toml &
        daemon=$!
        await eval '[ $(grep -c blocked stall.out) = 2 ]'
        timed starting stop_daemon TERM"#;
    stalling(
        "a_stalled_rule_delays_nothing",
        &[COUNTED],
        script,
        |outcome| {
            took_at_most(
                outcome,
                2.0,
                &["loading", "attach", "reloading", "term", "starting"],
            );
            let error = |run| status(outcome, run)["published"][0]["error"].clone();
            assert_eq!(error("loading"), json!("it is being loaded"));
            contains(
                error("reloading").as_str().unwrap(),
                "no usable safe library",
            );
        },
    )
}

fn idle_clients_shut_nobody_out() -> Case {
    let script = r#"
        start_daemon
        setpriv --reuid 65534 idle_clients >idle.out &
        await grep -q ready idle.out
        timed metrics scrape
        timed own as_nobody underpass status
        kill $!"#;
    let case = case(
        "idle_clients_shut_nobody_out",
        &[COUNTED],
        script,
        |outcome| {
            // The daemon hangs up on an idle client only after 10 s.
            took_at_most(outcome, 2.0, &["metrics", "own"]);
            contains(outcome.stdout("metrics"), "\nunderpass_module_up 1\n");
        },
    );
    case.program(Program::new("daemon/idle_clients.c"))
}

pub fn cases() -> impl Iterator<Item = Case> {
    a_stalled_target_delays_nothing().into_iter().chain([
        a_stalled_target_runs_natively_until_the_stall_ends(),
        a_dead_disk_costs_only_the_profiles(),
        a_hung_systemctl_delays_only_units(),
        a_blocked_log_delays_nothing(),
        a_stalled_rule_delays_nothing(),
        idle_clients_shut_nobody_out(),
    ])
}
