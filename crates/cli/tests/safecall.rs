//! Safe functions through every way in, and the key-value cache on top of them.

mod common;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use common::{Case, Guest, Outcome, Program, UNDERPASS, repository};

/// Between them: both kernels, isolation on and off, and both kinds of paging.
const STOCK: &[Guest] = &[Guest::NEW_SMP, Guest::OLD_SMP.with_pti()];
/// Linux 6.1 returns from a safe function's system call by SYSRET, and 6.12 by IRET.
const ISA: &[Guest] = &[
    Guest::NEW_SMP.with_isa(),
    Guest::NEW_SMP.with_pti().with_isa(),
    Guest::OLD_SMP.with_pti().with_isa(),
];
const COUNTING: &[Guest] = &[
    Guest::NEW.with_pti().with_icount(),
    Guest::OLD.with_pti().with_icount(),
];
const COUNTING_ISA: &[Guest] = &[COUNTING[0].with_isa(), COUNTING[1].with_isa()];

fn both() -> Vec<Guest> {
    [STOCK, ISA].concat()
}

/// Holds the libraries and their stubs.
fn folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("safe-libraries")
}

fn build_library(source: &str, name: &str, stubs: &str, flags: &[&str]) {
    let mut build = Command::new(UNDERPASS);
    build.args(["safecall", "build"]).arg(repository(source));
    build.arg("-o").arg(folder().join(name));
    build.arg("--header").arg(folder().join(stubs));
    let built = build.args(["--", "-Werror"]).args(flags).output().unwrap();
    let errors = String::from_utf8_lossy(&built.stderr);
    assert!(built.status.success(), "{errors}");
}

fn build_libraries() {
    fs::create_dir_all(folder()).unwrap();
    for ring in 0..=2 {
        let (name, flag) = (format!("ring{ring}.safe"), format!("-DRING={ring}"));
        build_library(
            "tests/safecall/subject.c",
            &name,
            "subject_stubs.h",
            &[&flag],
        );
    }
    for (name, flags) in [
        ("first", &["-DBUILD=1"][..]),
        ("second", &["-DBUILD=2"]),
        ("swapped", &["-DBUILD=2", "-DSWAPPED"]),
        ("longer", &["-DBUILD=2", "-DLONGER=1"]),
        ("added", &["-DBUILD=2", "-DADDED"]),
        ("grown", &["-DBUILD=2", "-DMARKS=300000"]),
        ("untyped", &["-DBUILD=2", "-g0"]),
    ] {
        let (source, name) = ("tests/safecall/ledger.c", format!("{name}.safe"));
        build_library(source, &name, "ledger_stubs.h", flags);
    }
    let tickets = "sdk/safecall/examples/tickets.c";
    build_library(tickets, "tickets.safe", "tickets_stubs.h", &[]);
    let flags = ["-DKV_MEMORY_MIB=8"];
    build_library("sdk/safecall/kv/library.c", "kv.safe", "kv_stubs.h", &flags);
}

fn client(source: &str, name: &str) -> Program {
    let include = |path: PathBuf| &*format!("-I{}", path.display()).leak();
    let flags = [repository("sdk/safecall/include"), folder()].map(include);
    Program::new(source).variant(name, &flags)
}

/// The script finds the libraries in `$libraries`.
fn case(
    name: &str,
    guests: &[Guest],
    programs: &[&str],
    script: &str,
    check: impl Fn(&Outcome) + Send + Sync + 'static,
) -> Case {
    let script = format!("libraries='{}'\n{script}", folder().display());
    let case = Case::new(name, guests, script, check).with(folder());
    programs.iter().fold(case, |case, name| {
        case.program(client(&format!("safecall/{name}.c"), name))
    })
}

fn numbers(text: &str) -> Vec<f64> {
    let words = text.split_whitespace();
    words.map(|word| word.parse().unwrap()).collect()
}

fn listed(json: &str, name: &str) -> serde_json::Value {
    let list: serde_json::Value = serde_json::from_str(json).unwrap();
    assert_eq!(list["schema"], 1);
    let mut libraries = list["libraries"].as_array().unwrap().iter();
    libraries.find(|it| it["name"] == name).unwrap().clone()
}

fn conformance(way: &'static str, guests: &[Guest]) -> Case {
    let driver = repository("tests/safecall/conformance.sh");
    let launcher = match way {
        "direct" => "underpass run --require --eager --",
        _ => "",
    };
    let script = format!(
        r#"
        record suite '{}' "$libraries" {launcher} conformance {way}
        cp libraries.json "$RESULTS""#,
        driver.display()
    );
    let defined = ["behaviour.h", "guards.h"].map(|name| {
        let source = fs::read_to_string(repository("tests/safecall").join(name)).unwrap();
        source.matches("\nCASE(").count()
    });
    let check = move |outcome: &Outcome| {
        let lines: Vec<_> = outcome.stdout("suite").lines().collect();
        assert_eq!(lines.len(), defined.iter().sum::<usize>());
        // The module's own counts show that the calls went the way that they were meant to.
        let mut trapped = 0.0;
        for line in lines {
            let counts = numbers(line.split_once(' ').unwrap().1);
            let [_, gate, trap, direct] = counts[..] else {
                panic!("{line}");
            };
            trapped += trap;
            let as_meant = match way {
                "gate" => gate > 0.0 && direct == 0.0,
                "trap" => trap > 0.0 && direct == 0.0,
                "direct" => direct > 0.0,
                _ => direct == 0.0,
            };
            assert!(as_meant, "{line}");
        }
        assert_eq!(trapped > 0.0, way == "trap");
        let library = |name| listed(outcome.file("libraries.json"), name);
        assert_eq!(library("fragile")["broken"], true);
        assert_eq!(library("subject")["broken"], false);
        assert!(library("subject")["faults"].as_u64() > Some(0));
    };
    let name = format!("conformance_{way}");
    case(&name, guests, &["conformance"], &script, check).with(driver)
}

fn malformed_libraries() -> Case {
    let script = "record loads malformed";
    let check = |outcome: &Outcome| assert_eq!(outcome.stdout("loads"), "refused\n");
    case("malformed", &both(), &["malformed"], script, check)
}

fn a_load_that_lacks_memory_kills_nothing() -> Case {
    let library = folder().join("kv.safe");
    let script = format!(
        "mkdir ballast
        mount -t tmpfs -o size=100% none ballast
        surplus=$(awk '/MemTotal/ {{ all = $2 }} /MemAvail/ {{ print int(($2 - all / 20) / 1024) }}' /proc/meminfo)
        dd if=/dev/zero of=ballast/file bs=1M count=$surplus 2>/dev/null
        for number in 1 2 3; do record $number underpass safecall load {} --name large$number; done
        umount ballast
        for number in 1 2 3; do underpass safecall unload large$number 2>/dev/null || :; done
        ! dmesg | grep 'oom-killer'",
        library.display()
    );
    let check = |outcome: &Outcome| {
        let last = outcome.run("3");
        assert!(
            last.status == 125 && last.stderr.contains("memory"),
            "{}",
            last.stderr
        );
    };
    case("low_memory", STOCK, &[], &script, check)
}

fn commands() -> Case {
    let script = r#"
        record empty underpass safecall list
        underpass safecall load "$libraries/ring1.safe" --user nobody --group 77
        record twice underpass safecall load "$libraries/ring1.safe"
        record misnamed underpass safecall load "$libraries/ring1.safe" --name 'a b'
        record ungranted underpass safecall load "$libraries/ring1.safe" --name b --user no-one
        record program underpass safecall load /bin/sh
        record unprivileged su -s /bin/sh nobody -c 'underpass safecall unload subject'
        record text underpass safecall list
        record json underpass safecall list --json
        record held rmmod underpass
        underpass safecall unload subject
        record gone underpass safecall unload subject
        rmmod underpass
        record absent underpass safecall list
        insmod /lib/modules/underpass.ko"#;
    case("commands", &both(), &[], script, |outcome| {
        assert_eq!(outcome.stdout("empty"), "No safe library is loaded.\n");
        assert!(outcome.stdout("text").contains("nobody, group 77"));
        let library = listed(outcome.stdout("json"), "subject");
        assert_eq!(
            (&library["ring"], &library["users"][0]),
            (&1.into(), &"nobody".into())
        );
        assert!(
            library["entries"]
                .as_array()
                .unwrap()
                .contains(&"combine".into())
        );
        assert_ne!(outcome.run("held").status, 0);
        for (name, cause) in [
            ("twice", "loaded already"),
            ("misnamed", "\"a b\""),
            ("ungranted", "no user named"),
            ("program", "no SAFE_LIBRARY"),
            ("unprivileged", "only an administrator"),
            ("gone", "no library named subject"),
            ("absent", "module is not loaded"),
        ] {
            refused(outcome, name, cause);
        }
    })
}

#[track_caller]
fn refused(outcome: &Outcome, name: &str, cause: &str) {
    let run = outcome.run(name);
    assert!(run.status == 125 && run.stderr.contains(cause), "{run:?}");
}

fn upgrades_and_grants_under_calls(name: &str, guests: &[Guest], direct: bool) -> Case {
    let administer = repository("tests/safecall/administer.sh");
    let command = match direct {
        true => "underpass run --require --eager -- upgrades direct",
        false => "upgrades",
    };
    let script = format!(
        r#"
        underpass safecall load "$libraries/first.safe" --user 1000
        underpass safecall load "$libraries/first.safe" --user 1000 --name filler
        record calls {administer:?} "$libraries" {command}
        record list underpass safecall list --json
        underpass safecall unload filler
        underpass safecall unload ledger"#
    );
    let check = move |outcome: &Outcome| {
        assert_eq!(outcome.stdout("calls"), "served throughout\n");
        let ledger = listed(outcome.stdout("list"), "ledger");
        assert_eq!(ledger["calls"]["direct"] != 0, direct);
        assert_eq!(ledger["faults"], u64::from(!direct));
        // Only the entries of the last build are listed.
        let entries = ledger["entries"].as_array().unwrap();
        assert_eq!(entries.contains(&"about".into()), direct);
        assert_eq!(entries.contains(&"only_first".into()), !direct);
    };
    case(name, guests, &["upgrades"], &script, check).with(administer)
}

fn upgrades_and_grants_refused() -> Case {
    let script = r#"
        record absent underpass safecall upgrade "$libraries/first.safe"
        underpass safecall load "$libraries/first.safe" --user 1000 --group 77
        for build in swapped longer added grown untyped; do
            record $build underpass safecall upgrade "$libraries/$build.safe"
        done
        record other underpass safecall upgrade "$libraries/tickets.safe" --name ledger
        record unknown underpass safecall grant tickets --user 1000
        record ungranted underpass safecall revoke ledger --user 1000 --user 1001
        record many underpass safecall grant ledger $(seq 32 | sed s/^/--user=/)
        underpass safecall grant ledger --user 1001 --user 1000
        underpass safecall revoke ledger --group 77
        record list underpass safecall list --json
        underpass safecall unload ledger"#;
    case("upgrades_refused", &STOCK[1..], &[], script, |outcome| {
        for (name, cause) in [
            ("absent", "no library named ledger"),
            ("swapped", "has another type"),
            ("longer", "another layout: spare has another size"),
            ("added", "another layout: newcomer is new"),
            ("grown", "grown by over 256 KiB"),
            ("untyped", "is not recorded"),
            ("other", "is gone"),
            ("unknown", "no library named \"tickets\""),
            ("ungranted", "none was revoked"),
            ("many", "at most 32 users"),
        ] {
            refused(outcome, name, cause);
        }
        let ledger = listed(outcome.stdout("list"), "ledger");
        assert_eq!(ledger["users"], serde_json::json!(["1000", "1001"]));
        assert_eq!(ledger["groups"], serde_json::json!([]));
        assert!(ledger["entries"].to_string().contains("only_first"));
    })
}

/// The library, its client and the anycall program were built by the first release.
fn released_files() -> Case {
    let released = repository("tests/released");
    let administer = repository("tests/safecall/administer.sh");
    let script = format!(
        r#"
        released={released:?}
        as_nobody() {{ su -s /bin/sh nobody -c "$*"; }}
        underpass safecall load "$released/tickets.safe"
        record first "$released/queue"
        record untyped underpass safecall upgrade "$libraries/tickets.safe"
        underpass safecall grant tickets --user nobody
        record second as_nobody UNDERPASS_SAFECALL_WAY=jmps "$released/queue"
        underpass safecall unload tickets
        record program {administer:?} "$released" program_grants"#
    );
    let check = |outcome: &Outcome| {
        assert_eq!(outcome.stdout("first"), "ticket 0 belongs to user 0\n");
        assert_eq!(outcome.stdout("second"), "ticket 1 belongs to user 65534\n");
        refused(outcome, "untyped", "is not recorded");
        assert_eq!(outcome.stdout("program"), "revoked\n");
    };
    let programs = ["program_grants"];
    let case = case("released_files", STOCK, &programs, &script, check);
    case.with(released).with(administer)
}

fn with_cache(script: &str) -> String {
    format!(
        r#"
        underpass safecall load "$libraries/kv.safe" --user 1000 --user 1001 --user nobody
        trap 'underpass safecall unload kv' EXIT
        {script}"#
    )
}

fn cache_rules(way: &str) -> Case {
    let script = with_cache(&format!(
        "UNDERPASS_SAFECALL_WAY={way} record rules kv_rules"
    ));
    let check = |outcome: &Outcome| assert_eq!(outcome.stdout("rules"), "0\n");
    case(
        &format!("cache_rules_{way}"),
        &both(),
        &["kv_rules"],
        &script,
        check,
    )
}

fn cache_model(name: &str, guests: &[Guest], operations: u32, kills: u32, direct: bool) -> Case {
    let command = match direct {
        true => format!("accelerate model --eager -- kv_model {operations} {kills} gate"),
        false => format!("record model kv_model {operations} {kills}"),
    };
    let script = with_cache(&format!(
        "{command}\nrecord list underpass safecall list --json"
    ));
    case(name, guests, &["kv_model"], &script, move |outcome| {
        let done = numbers(outcome.stdout("model"));
        assert!(done[0] >= operations.into() && done[2] >= kills.into());
        let cache = listed(outcome.stdout("list"), "kv");
        assert_eq!(cache["faults"], 0);
        assert_eq!(cache["calls"]["direct"] != 0, direct);
    })
}

fn cache_client() -> Case {
    let script = with_cache(
        r#"
        as_nobody() { su -s /bin/sh nobody -c "underpass-kv $*"; }
        underpass-kv set greeting 'hello, world'
        record value underpass-kv get greeting
        head -c 100000 /dev/urandom >binary
        underpass-kv set binary <binary
        underpass-kv get binary | cmp - binary
        record own as_nobody get greeting
        record closed as_nobody --owner root get greeting
        underpass-kv share nobody read
        record shared as_nobody --owner root get greeting
        record read_only as_nobody --owner root delete greeting
        underpass-kv quota nobody 1K
        record full as_nobody set big <binary
        as_nobody set small -- -1
        record usage underpass-kv --owner nobody usage --json
        head -c 1048577 /dev/zero | record long underpass-kv set long
        record unit underpass-kv quota nobody 1T
        record other underpass-kv --library other get greeting
        underpass-kv delete greeting
        record deleted underpass-kv get greeting
        underpass-kv audit"#,
    );
    let check = |outcome: &Outcome| {
        assert_eq!(outcome.stdout("value"), "hello, world");
        assert_eq!(outcome.stdout("shared"), "hello, world");
        let usage = r#"{"schema": 1, "keys": 1, "bytes": 256, "quota": 1024}"#;
        assert_eq!(outcome.stdout("usage").trim(), usage);
        for (name, status, cause) in [
            ("own", 1, "no such key"),
            ("deleted", 1, "no such key"),
            ("closed", 2, "not allowed"),
            ("read_only", 2, "not allowed"),
            ("full", 2, "quota"),
            ("long", 2, "1 MiB"),
            ("unit", 2, "K, M or G"),
            ("other", 2, "not loaded"),
        ] {
            let run = outcome.run(name);
            assert!(
                run.status == status && run.stderr.contains(cause),
                "{run:?}"
            );
        }
    };
    case("cache_client", &[STOCK[0], ISA[0]], &[], &script, check)
        .program(client("../sdk/safecall/kv/client.c", "underpass-kv"))
}

fn direct_cost() -> Case {
    let script = r#"
        underpass safecall load "$libraries/ring1.safe"
        record gate cost
        UNDERPASS_SAFECALL_WAY=jmps record trap cost
        accelerate direct --eager -- cost
        underpass safecall unload subject"#;
    case("direct_cost", COUNTING, &["cost"], script, |outcome| {
        let [gate, trap, direct] = ["gate", "trap", "direct"].map(|it| numbers(outcome.stdout(it)));
        assert!(direct[1] <= 0.5 * gate[0], "{direct:?} against {gate:?}");
        // Left to itself, the client has chosen the cheaper of the two.
        assert!(gate[1] < trap[1], "{gate:?} against {trap:?}");
    })
}

/// `make test-kernels` gives each kernel to the first guest. Without isolation `getppid` is at its
/// cheapest, and the bound hardest to keep.
fn gate_cost() -> Case {
    let latest = Guest {
        kernel: "latest",
        ..Guest::NEW.with_icount_anywhere()
    };
    let script = r#"
        hooks() { cut -d' ' -f1 /sys/kernel/tracing/enabled_functions; }
        measure() {
            await rmmod underpass
            insmod /lib/modules/underpass.ko $2
            record $1.idle hooks
            underpass safecall load "$libraries/ring1.safe"
            record $1.hooks hooks
            record $1 cost
            underpass safecall unload subject
        }
        measure unhooked gate_hook=0
        measure hooked ''"#;
    let guests = [&[latest], COUNTING].concat();
    case("gate_cost", &guests, &["cost"], script, |outcome| {
        let [hooked, unhooked] = ["hooked", "unhooked"].map(|it| numbers(outcome.stdout(it)));
        assert!(hooked[1] <= 1.5 * hooked[0], "{hooked:?}");
        assert!(hooked[1] < unhooked[1], "{hooked:?} against {unhooked:?}");
        let hooks = ["hooked.idle", "hooked.hooks", "unhooked.hooks"];
        let has_hook = hooks.map(|it| outcome.stdout(it).contains("sys_ioctl"));
        assert_eq!(has_hook, [false, true, false]);
    })
}

fn jmps_cost() -> Case {
    let script = r#"
        underpass safecall load "$libraries/ring1.safe"
        record instructions cost
        record flushes cost flushes
        underpass safecall unload subject"#;
    case("jmps_cost", COUNTING_ISA, &["cost"], script, |outcome| {
        let [cost, flushes] = ["instructions", "flushes"].map(|it| numbers(outcome.stdout(it)));
        assert!(cost[1] > 0.0 && cost[1] <= 0.1 * cost[0], "{cost:?}");
        // With isolation a system call does flush, which shows that the counter counts.
        assert!(flushes[0] >= 1.0 && flushes[1] == 0.0, "{flushes:?}");
    })
}

/// The kernel lets ten lines through in five seconds. Earlier cases may have used those up.
fn faults_cannot_flood_the_log() -> Case {
    let script = r#"
        underpass safecall load "$libraries/ring1.safe"
        sleep 6
        dmesg -c >/dev/null
        record ms many_faults
        record log dmesg
        record list underpass safecall list --json
        underpass safecall unload subject"#;
    let check = |outcome: &Outcome| {
        let periods = outcome.stdout("ms").trim().parse::<usize>().unwrap() / 5000 + 1;
        let lines = outcome.stdout("log").matches("subject faulted").count();
        assert!((10..=10 * periods).contains(&lines), "{lines} lines");
        assert_eq!(listed(outcome.stdout("list"), "subject")["faults"], 1000);
    };
    case(
        "logged_faults",
        &STOCK[..1],
        &["many_faults"],
        script,
        check,
    )
}

fn safe_mode_refuses_far_transfers() -> Case {
    let script = r#"
        for ring in 0 1 2; do
            underpass safecall load "$libraries/ring$ring.safe"
            # The log takes ten faults in five seconds.
            sleep 6
            dmesg -c >/dev/null
            record tried$ring far_transfers
            record log$ring dmesg
            underpass safecall unload subject
        done"#;
    let check = |outcome: &Outcome| {
        for ring in 0..=2 {
            let tried = numbers(outcome.stdout(&format!("tried{ring}")))[0] as usize;
            let log = outcome.stdout(&format!("log{ring}"));
            let invalid_opcodes = log.lines().filter(|line| line.ends_with("exception 6"));
            let offsets = invalid_opcodes.filter_map(|line| line.split_once("faulted at offset "));
            let offsets = BTreeSet::from_iter(offsets.map(|(_, rest)| rest));
            assert_eq!(offsets.len(), tried, "{log}");
        }
    };
    case("far_transfers", ISA, &["far_transfers"], script, check)
}

fn gate_under_audit() -> Case {
    let script = r#"
        underpass safecall load "$libraries/ring1.safe"
        compare audited
        underpass safecall unload subject"#;
    case("logged_by_audit", STOCK, &["audited"], script, |outcome| {
        outcome.same_as_native().bypassed_call("ioctl", 150);
    })
}

fn main() -> ExitCode {
    build_libraries();
    common::run_cases([
        conformance("gate", &both()),
        conformance("trap", STOCK),
        conformance("direct", &both()),
        conformance("jmps", ISA),
        malformed_libraries(),
        a_load_that_lacks_memory_kills_nothing(),
        cache_rules("gate"),
        cache_rules("jmps"),
        cache_client(),
        cache_model(
            "cache_model",
            &[STOCK[0], ISA[0], ISA[2]],
            100_000,
            100,
            false,
        ),
        cache_model(
            "cache_model_short",
            &[STOCK[1], Guest::LATEST],
            10_000,
            10,
            false,
        ),
        cache_model("cache_model_direct", &[STOCK[0]], 2_000, 2, true),
        commands(),
        upgrades_and_grants_under_calls(
            "upgrades",
            &[&both()[..], &[Guest::LATEST]].concat(),
            false,
        ),
        upgrades_and_grants_under_calls("upgrades_direct", &[STOCK[0], ISA[0]], true),
        upgrades_and_grants_refused(),
        released_files(),
        gate_cost(),
        direct_cost(),
        jmps_cost(),
        faults_cannot_flood_the_log(),
        safe_mode_refuses_far_transfers(),
        // Last, because a guest that has had audit on makes no direct calls any more.
        gate_under_audit(),
    ])
}
