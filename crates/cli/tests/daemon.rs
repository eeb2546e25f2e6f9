//! The daemon and its commands, as an operator uses them, in guests without systemd.

mod common;
#[path = "daemon/libraries.rs"]
mod libraries;
#[path = "daemon/stalls.rs"]
mod stalls;
#[path = "daemon/state.rs"]
mod state;

use std::io::Write;
use std::path::Path;
use std::process::{Command, ExitCode, Stdio};

use common::{Case, Guest, Outcome, Program, contains, daemon_case};
use serde_json::{Value, json};

const BOTH: &[Guest] = &[Guest::NEW_SMP, Guest::OLD];
const SMP: &[Guest] = &[Guest::NEW_SMP, Guest::OLD_SMP];
const ONE: &[Guest] = &[Guest::OLD];
/// The calls of one batch of tests/daemon/worker.c.
const BATCH: u64 = 500;
/// With this, the model takes any path however slow the guest is.
const DEAR: &str = "--transition-ns 1000000000";

fn case(name: &str, guests: &[Guest], script: &str, check: fn(&Outcome)) -> Case {
    daemon_case(name, guests, &format!("DEAR='{DEAR}'\n{script}"), check)
        .with("setpriv")
        .program(Program::new("daemon/worker.c"))
}

#[track_caller]
fn status(outcome: &Outcome, name: &str) -> Value {
    let status: Value = serde_json::from_str(outcome.stdout(name)).unwrap();
    assert_eq!(status["schema"], 1);
    status
}

#[track_caller]
fn only_target(outcome: &Outcome, name: &str) -> Value {
    match status(outcome, name)["targets"]
        .as_array()
        .unwrap()
        .as_slice()
    {
        [target] => target.clone(),
        targets => panic!("{name} has {targets:#?}"),
    }
}

/// The site of the worker's loop, in the target's busiest process.
#[track_caller]
fn batch_site(target: &Value) -> &Value {
    let mut sites = target["processes"][0]["sites"]
        .as_array()
        .into_iter()
        .flatten();
    let site = sites.find(|site| site["syscall"] == "getuid");
    site.unwrap_or_else(|| panic!("no getuid in {target:#}"))
}

#[track_caller]
fn bypassed_a_batch(target: &Value, warm: bool) {
    let site = batch_site(target);
    assert!(site["bypassed"].as_u64() >= Some(BATCH - 10), "{target:#}");
    assert!(target["totals"]["bypassed"].as_u64() >= site["bypassed"].as_u64());
    assert!(site["symbol"].as_str().unwrap().starts_with("batch+"));
    assert_eq!(
        (&site["state"], &site["warm"]),
        (&json!("translated"), &json!(warm))
    );
}

#[track_caller]
fn refused(outcome: &Outcome, name: &str, reason: &str) {
    let run = outcome.run(name);
    assert_eq!((run.status, run.stdout), (125, ""), "{name}");
    assert_eq!(run.stderr.lines().count(), 1, "{}", run.stderr);
    contains(run.stderr, reason);
}

fn attaches_and_survives_the_daemon() -> Case {
    let script = r#"
        start_daemon
        snapshot empty
        start_worker w worker w
        parent=$worker
        ask w fork
        echo "$worker" >"$RESULTS/child"
        record attach underpass attach --pid $parent --eager
        record again underpass attach --pid $parent --eager
        ask w work
        snapshot attached
        record text underpass status --sites
        record part underpass detach --pid $worker

        underpass detach --pid $parent
        snapshot detached
        await arena_is_empty
        ask w work

        underpass attach --pid $parent --eager
        await eval 'ls /var/lib/underpass/profiles/*.profile'
        stop_daemon KILL
        record dead underpass status
        await arena_is_empty
        ask w work
        start_daemon
        ask w work
        snapshot restarted

        quit w
        await logged 'its processes have ended'
        snapshot ended
        stop_daemon TERM"#;
    case(
        "attaches_and_survives_the_daemon",
        BOTH,
        script,
        |outcome| {
            for name in ["empty", "detached", "ended"] {
                assert_eq!(status(outcome, name)["targets"], json!([]), "{name}");
            }
            contains(outcome.stdout("attach"), "Attached pid");
            contains(outcome.stdout("again"), "Attached already");
            let target = only_target(outcome, "attached");
            bypassed_a_batch(&target, false);
            assert_eq!(target["totals"]["threads"], 2);
            assert_eq!(
                target["processes"][0]["pid"].to_string(),
                outcome.file("child").trim()
            );
            contains(outcome.stdout("text"), "getuid at batch+");
            refused(outcome, "part", "is followed as part of pid");
            refused(outcome, "dead", "the daemon is not running");
            bypassed_a_batch(&only_target(outcome, "restarted"), true);
        },
    )
}

fn off_stops_everything() -> Case {
    let script = r#"
        start_daemon
        start_worker w worker w
        underpass attach --pid $worker --eager
        ask w work
        record off underpass off
        await arena_is_empty
        ask w work
        snapshot switched_off
        record refused underpass attach --cgroup /
        record run underpass run --require -- true
        record doctor underpass doctor
        underpass on
        ask w work
        snapshot switched_on

        # The daemon hangs while a thread waits for it, and another supervisor has traces too.
        start_worker other sh -c 'underpass run --eager -- worker other 2>"$RESULTS/other"'
        kill -STOP $daemon
        echo waste >w.in
        underpass off
        read -r _ <w.out
        await arena_is_empty
        await test -s "$RESULTS/other"
        ask other work
        quit other
        stop_daemon KILL

        # Neither a new module nor a new daemon forgets it.
        ask w work
        await rmmod underpass
        insmod /lib/modules/underpass.ko
        start_daemon
        snapshot still_off
        stop_daemon KILL
        underpass on
        start_daemon
        ask w work
        snapshot at_last"#;
    case("off_stops_everything", BOTH, script, |outcome| {
        contains(outcome.stdout("off"), "Every process runs natively");
        for name in ["switched_off", "still_off"] {
            assert_eq!(status(outcome, name)["module"]["off"], true);
            contains(
                only_target(outcome, name)["waiting"].as_str().unwrap(),
                "switched off",
            );
        }
        refused(outcome, "refused", "`underpass on`");
        refused(outcome, "run", "switched off");
        contains(outcome.run("doctor").stdout, "switched off");
        contains(outcome.file("other"), "the program goes on natively");
        bypassed_a_batch(&only_target(outcome, "switched_on"), true);
        let site = batch_site(&only_target(outcome, "at_last")).clone();
        assert!(site["bypassed"].as_u64() >= Some(BATCH - 10), "{site:#}");
    })
}

fn follows_a_cgroup_into_containers() -> Case {
    let script = r#"
        printf 'version = 1\n[[attach]]\ncgroup = "pods"\npolicy = "eager"\n' >rules.toml
        start_daemon --config rules.toml
        mkdir private
        # Its program is at a path that only its own mount namespace has.
        contained='mount -t tmpfs none private; cp "$(which worker)" private; exec private/worker $0'
        for name in first second; do
            start_worker $name in_cgroup pods/$name unshare -mpf sh -c "$contained" $name
            echo $worker >"$RESULTS/$name.pid"
            snapshot $name
            [ $name = second ] || { quit $name; wait $!; await eval '! shows getuid'; }
        done
        mkdir -p /sys/fs/cgroup/elsewhere
        for pid in $(cat /sys/fs/cgroup/pods/second/cgroup.procs); do
            echo $pid >/sys/fs/cgroup/elsewhere/cgroup.procs
        done
        await shows 'Threads: 0.'
        snapshot moved
        ask second work
        snapshot later"#;
    case(
        "follows_a_cgroup_into_containers",
        BOTH,
        script,
        |outcome| {
            for (name, warm) in [("first", false), ("second", true)] {
                assert_eq!(outcome.file(&format!("{name}.pid")), "1\n");
                let target = only_target(outcome, name);
                bypassed_a_batch(&target, warm);
                assert_eq!(
                    (&target["name"], &target["source"]),
                    (&json!("/pods"), &json!("config"))
                );
                assert_eq!(target["processes"][0]["name"], "worker");
            }
            let totals = |name| only_target(outcome, name)["totals"].clone();
            assert_eq!(totals("moved")["bypassed"], totals("later")["bypassed"]);
        },
    )
    .with("unshare")
}

fn reloads_its_rules() -> Case {
    let script = r#"
        rule() { printf '[[attach]] \r\ncgroup = "%s"\t\r\npolicy = "%s"\r\n' "$1" "$2"; }
        printf '\357\273\277version = 1\r\n' >head.toml
        { cat head.toml; rule kept eager; rule dropped model; } >rules.toml
        start_daemon --config rules.toml
        start_worker w in_cgroup kept worker w
        record other_policy underpass attach --cgroup kept
        record second underpass daemon

        { cat head.toml; rule kept fast; } >rules.toml
        kill -HUP $daemon
        await logged 'stay in force'
        snapshot refused
        record invalid scrape

        { cat head.toml; echo 'metrics.listen = "127.0.0.1:9000"'; rule kept eager; } >rules.toml
        kill -HUP $daemon
        await logged reloaded
        snapshot taken
        record moved scrape 9000
        record old scrape"#;
    case("reloads_its_rules", ONE, script, |outcome| {
        refused(
            outcome,
            "other_policy",
            "the configuration file gives cgroup /kept another",
        );
        refused(outcome, "second", "another daemon is running");
        contains(
            outcome.file("log"),
            "line 4, policy: unknown variant `fast`",
        );
        let refused = status(outcome, "refused");
        contains(refused["config_error"].as_str().unwrap(), "line 4, policy");
        assert_eq!(refused["targets"].as_array().unwrap().len(), 2);
        contains(outcome.stdout("invalid"), "\nunderpass_config_valid 0\n");
        // The rule that stayed has kept its session, and so its counts.
        bypassed_a_batch(&only_target(outcome, "taken"), false);
        contains(outcome.stdout("moved"), "\nunderpass_config_valid 1\n");
        assert_ne!(outcome.run("old").status, 0);
    })
}

fn a_short_command_starts_warm() -> Case {
    let script = r#"
        run() { accelerate $1 $2 --profiles profiles -- paced 100 40; }
        run cold --eager
        run warm --eager
        profile=$(ls profiles/*)
        cp $profile good
        sed -i 's/"nr":110/"nr":111/' $profile
        run damaged --eager
        run mended --eager
        sed 's/"build_id":"/&00/' good >$profile
        run foreign --eager
        sed 's/"version":1/"version":2/' good >$profile
        run later --eager"#;
    case("a_short_command_starts_warm", BOTH, script, |outcome| {
        let ticks = |name: &str| {
            assert_eq!(outcome.stdout(name), "finished\n");
            let report: Value =
                serde_json::from_str(outcome.file(&format!("{name}.json"))).unwrap();
            let mut sites = report["sites"].as_array().unwrap().iter();
            let site = sites.find(|site| site["syscall"] == "getppid").unwrap();
            (site["warm"] == true, site["bypassed"].as_u64().unwrap())
        };
        assert_eq!(ticks("cold"), (false, 98));
        for name in ["warm", "mended"] {
            // Every call but the first, which has no call before it.
            assert_eq!(ticks(name), (true, 99));
            assert_eq!(outcome.run(name).stderr, "");
        }
        for (name, why) in [
            ("damaged", "it is damaged"),
            ("foreign", "it belongs to another program"),
            ("later", "it is of version 2"),
        ] {
            assert_eq!(ticks(name), (false, 98));
            contains(outcome.run(name).stderr, why);
        }
    })
    .program(Program::new("programs/paced.c"))
}

fn bad_targets_are_explained() -> Case {
    let script = r#"
        record no_daemon underpass attach --pid $$
        start_daemon
        record no_pid underpass attach --pid 4000000
        record kernel underpass attach --pid 2
        record itself underpass attach --pid $daemon
        record thread underpass attach --pid "$(ls /proc/$daemon/task | grep -vx $daemon | head -1)"
        record no_cgroup underpass attach --cgroup /typo
        record bad_unit underpass attach --unit 'redis*'
        record no_systemd underpass attach --unit redis
        record not_attached underpass detach --pid 1
        snapshot unchanged

        start_worker w worker w
        underpass attach --pid $worker
        stop_daemon TERM
        quit w
        wait $worker
        start_worker heir worker heir $worker
        start_daemon
        snapshot reused
        stop_daemon TERM

        other=$(which other_version.so)
        LD_PRELOAD=$other underpass daemon 2>>"$RESULTS/log" &
        daemon=$!
        await underpass status
        record version underpass attach --pid $worker
        record off env LD_PRELOAD=$other underpass off"#;
    case("bad_targets_are_explained", ONE, script, |outcome| {
        for (name, reason) in [
            ("no_daemon", "start it with `systemctl start underpass`"),
            ("no_pid", "there is no process 4000000"),
            ("kernel", "process 2 is a kernel thread"),
            ("itself", "is the daemon itself"),
            ("thread", "is a thread of process"),
            ("no_cgroup", "there is no cgroup \"/typo\""),
            ("bad_unit", "is not the name of a unit"),
            ("no_systemd", "cannot ask systemd about redis.service"),
            ("not_attached", "pid 1 is not attached"),
            ("version", "load the module that came with it"),
        ] {
            refused(outcome, name, reason);
        }
        for name in ["unchanged", "reused"] {
            assert_eq!(status(outcome, name)["targets"], json!([]));
        }
        contains(outcome.file("log"), "another process now has its pid");
        outcome.stdout("off");
    })
    .program(
        Program::new("daemon/other_version.c").variant("other_version.so", &["-shared", "-fPIC"]),
    )
}

fn users_see_only_their_own() -> Case {
    let script = r#"
        start_daemon
        start_worker secret worker secret
        ask secret 'name secret'
        underpass attach --pid $worker --eager
        ask secret work
        record blind as_nobody underpass status --json

        mkdir /sys/fs/cgroup/shared
        underpass attach --cgroup shared --eager
        start_worker roots in_cgroup shared worker roots
        start_worker own in_cgroup shared setpriv --reuid 65534 worker own
        echo $worker >"$RESULTS/own.pid"
        snapshot all
        record own as_nobody underpass status --json
        record metrics scrape
        record attach as_nobody underpass attach --pid $worker
        record detach as_nobody underpass detach --cgroup shared
        record off as_nobody underpass off
        record daemon as_nobody underpass daemon
        record profiles as_nobody ls /var/lib/underpass/profiles
        quit secret"#;
    case("users_see_only_their_own", ONE, script, |outcome| {
        assert_eq!(status(outcome, "blind")["targets"], json!([]));
        assert_eq!(outcome.stdout("all").matches("\"uid\"").count(), 3);
        let own = only_target(outcome, "own");
        assert_eq!(own["totals"], Value::Null);
        assert_eq!(own["processes"].as_array().unwrap().len(), 1);
        assert_eq!(
            own["processes"][0]["pid"].to_string(),
            outcome.file("own.pid").trim()
        );
        assert!(!outcome.stdout("metrics").contains("secret"));
        for name in ["attach", "detach", "off", "daemon"] {
            refused(outcome, name, "only root can");
        }
        assert_ne!(outcome.run("profiles").status, 0);
    })
}

fn keeps_published_code_loaded(library: &Path) -> Case {
    let script = r#"
        rules() {
            printf 'version = 1\n[[anycall]]\nbuiltin = "anycall-du"\nusers = [%s]\n' "$1"
            printf '[[safecall]]\nfile = "%s"\nusers = [%s]\n' "$2" "$1"
        }
        lists() {
            record $1.programs underpass anycall list --json
            record $1.libraries underpass safecall list --json
            snapshot $1
        }
        rules '"nobody"' "$LIBRARY" >rules.toml
        start_daemon --config rules.toml
        lists first
        record du as_nobody anycall-du --require -s /etc
        stop_daemon KILL
        : >"$RESULTS/log"
        start_daemon --config rules.toml
        cp "$RESULTS/log" "$RESULTS/restart"

        rules '"nobdy"' /missing >rules.toml
        reload
        lists mistyped
        rules 1000 "$LIBRARY" >rules.toml
        reload
        lists changed
        underpass anycall unload anycall-du
        snapshot unloaded
        echo 'version = 1' >rules.toml
        reload
        lists none"#;
    let script = format!("LIBRARY='{}'{script}", library.display());
    case("keeps_published_code_loaded", ONE, &script, |outcome| {
        let errors = |name| {
            let published = status(outcome, name)["published"].clone();
            [0, 1].map(|rule| {
                published[rule]["error"]
                    .as_str()
                    .unwrap_or_default()
                    .to_owned()
            })
        };
        for (name, user) in [
            ("first", "\"nobody\""),
            ("mistyped", "\"nobody\""),
            ("changed", "\"1000\""),
        ] {
            for list in ["programs", "libraries"] {
                contains(outcome.stdout(&format!("{name}.{list}")), user);
            }
        }
        outcome.stdout("du");
        assert_eq!(errors("first"), ["", ""]);
        assert!(
            !outcome.file("restart").contains("loaded"),
            "a restart loaded them again"
        );
        contains(&errors("mistyped")[0], "there is no user named \"nobdy\"");
        contains(&errors("unloaded")[0], "it has been unloaded");
        assert!(!outcome.stdout("none.libraries").contains("tickets"));
    })
    .with(library)
}

fn promtool_accepts(metrics: &str) {
    let mut promtool = Command::new("promtool");
    promtool.args(["check", "metrics"]).stdin(Stdio::piped());
    let mut promtool = promtool.spawn().unwrap();
    promtool
        .stdin
        .take()
        .unwrap()
        .write_all(metrics.as_bytes())
        .unwrap();
    assert!(promtool.wait().unwrap().success(), "{metrics}");
}

fn withdraws_and_says_why_in_plain_text() -> Case {
    let script = r#"
        evil=$(printf 'e\033[2J\302\233"\\')
        cp "$(which worker)" "$(printf '%s\nx' "$evil")"
        mkdir "/sys/fs/cgroup/$evil"
        start_daemon
        record attach underpass attach --cgroup "$evil" $DEAR
        start_worker w in_cgroup "$evil" ./"$evil"?x w
        ask_until w work shows 'x: translated'
        ask w work
        snapshot paying
        ask_until w waste logged withdrew
        record text underpass status --sites
        snapshot withdrawn
        record metrics scrape
        record elsewhere wget -O- http://127.0.0.1:9877/
        quit w"#;
    case(
        "withdraws_and_says_why_in_plain_text",
        ONE,
        script,
        |outcome| {
            let paying = only_target(outcome, "paying");
            assert!(batch_site(&paying)["saved_ns"].as_f64() > Some(0.0));
            assert!(paying["totals"]["saved_ns"].as_f64() > Some(0.0));
            let withdrawn = only_target(outcome, "withdrawn");
            assert_eq!(batch_site(&withdrawn)["state"], "withdrawn");
            assert_eq!(withdrawn["processes"][0]["name"], "e\x1b[2J\u{9b}\"\\\nx");

            let (log, metrics) = (outcome.file("log"), outcome.stdout("metrics"));
            contains(log, "withdrew the trace after getuid at batch+");
            contains(log, "it did not pay");
            assert!(
                log.lines().all(|line| line.starts_with("underpass: ")),
                "{log}"
            );
            let printed = ["attach", "text", "withdrawn"].map(|name| outcome.stdout(name));
            for text in printed.into_iter().chain([log, metrics]) {
                assert!(!text.contains(['\x1b', '\u{9b}']), "{text:?}");
            }
            promtool_accepts(metrics);
            let value = |name: &str| {
                let line = metrics.lines().find(|line| line.starts_with(name)).unwrap();
                line.rsplit(' ').next().unwrap().parse::<u64>().ok()
            };
            for total in ["bypassed", "withdrawals"] {
                let counted = value(&format!("underpass_{total}_total{{kind=\"cgroup\""));
                assert!(counted > Some(0) && counted >= withdrawn["totals"][total].as_u64());
            }
            contains(outcome.run("elsewhere").stderr, "404");
        },
    )
}

fn top_follows_the_daemon() -> Case {
    let script = r#"
        export LANG=C.UTF-8
        start_daemon
        record piped underpass top
        underpass top --json --interval 0.5 | head -2 >"$RESULTS/lines"
        start_worker w worker w
        ask w "$(printf 'name hot\033[2J')"
        underpass attach --pid $worker $DEAR
        screen() { tmux capture-pane -p >screen; mv screen "$RESULTS/$1"; grep -qE "$2" "$RESULTS/$1"; }
        tmux new-session -d -x 80 -y 24 'underpass top --interval 0.5; echo "left with $?"; sleep 600'
        # A rate shows only until the next refresh, which a slow guest does not beat.
        ask_until w work test -e enough &
        await screen busy '^ +getuid at .* [1-9][0-9]*k? .*\+[0-9]'
        touch enough
        wait $!
        tmux send-keys Down
        await screen chosen 'in worker: translated'
        tmux send-keys s
        await eval '! screen folded "^ +getuid at"'
        underpass off
        await screen off 'Switched off'
        stop_daemon TERM
        await screen gone 'the daemon is not running'
        tmux resize-window -x 10 -y 3
        tmux resize-window -x 80 -y 24
        tmux send-keys q
        await screen left 'left with'
        tmux kill-server
        quit w"#;
    case("top_follows_the_daemon", ONE, script, |outcome| {
        refused(outcome, "piped", "top needs a terminal");
        let lines = outcome.file("lines").lines();
        assert_eq!(
            lines
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .count(),
            2
        );
        for part in [
            "BYPASSED TARGET UNSUP FAULT SIGNL BUDGT   GAIN",
            "(modelled)",
            "hot\\u{1b}[2J",
        ] {
            contains(outcome.file("busy"), part);
        }
        contains(outcome.file("folded"), "hot");
        assert_eq!(outcome.file("left").trim(), "left with 0");
    })
    .with("tmux")
    .with("/usr/lib/locale/C.utf8")
    .with("/lib/terminfo")
}

fn main() -> ExitCode {
    let library = libraries::build("sdk/safecall/examples/tickets.c", "published.safe");
    let cases = [
        attaches_and_survives_the_daemon(),
        off_stops_everything(),
        follows_a_cgroup_into_containers(),
        reloads_its_rules(),
        a_short_command_starts_warm(),
        bad_targets_are_explained(),
        users_see_only_their_own(),
        withdraws_and_says_why_in_plain_text(),
        top_follows_the_daemon(),
        keeps_published_code_loaded(&library),
    ];
    let cases = cases.into_iter().chain(libraries::cases(&library));
    common::run_cases(cases.chain(stalls::cases()).chain(state::cases()))
}
