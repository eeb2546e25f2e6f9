//! `underpass run` and `underpass doctor` when something is missing, forbidden or killed.

mod common;

use std::process::ExitCode;

use common::{Case, Guest, Outcome, Program};

const GUESTS: &[Guest] = &[Guest::NEW, Guest::OLD_SMP];

const AS_NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";
/// The module is back for the next case, however this one ends.
const UNLOAD: &str = "trap 'insmod /lib/modules/underpass.ko' EXIT; await rmmod underpass";

fn program(name: &str) -> Program {
    Program::new(&format!("programs/{name}.c"))
}

#[track_caller]
fn says_why(outcome: &Outcome, name: &str, status: i32, stdout: &str, cause: &str) {
    let run = outcome.run(name);
    assert_eq!((run.status, run.stdout), (status, stdout), "{run:?}");
    assert_eq!(run.stderr.lines().count(), 1, "{run:?}");
    assert!(run.stderr.contains(cause), "no {cause:?} in {run:?}");
}

fn cannot_start() -> Case {
    let script = "
        touch plain
        record missing underpass run -- no-such-command
        record missing_path underpass run --require -- ./no-such-command
        record plain underpass run -- ./plain
        record folder underpass run -- /tmp
        record user underpass run --user no-such-user -- echo ran
        record report underpass run --report /no/such/folder/report -- echo ran";
    Case::new("cannot_start", GUESTS, script, |outcome| {
        says_why(outcome, "missing", 127, "", "no-such-command");
        says_why(outcome, "missing_path", 127, "", "no-such-command");
        says_why(outcome, "plain", 126, "", "plain");
        says_why(outcome, "folder", 126, "", "/tmp");
        says_why(outcome, "user", 125, "", "no-such-user");
        says_why(outcome, "report", 125, "", "/no/such/folder/report");
    })
}

/// After `setup`, `launcher underpass run` cannot accelerate `command`, which prints "hello".
fn runs_natively(
    name: &str,
    setup: &str,
    launcher: &str,
    command: &str,
    cause: &'static str,
) -> Case {
    let script = format!(
        "{setup}
        record native {launcher} underpass run --report $RESULTS/native.json -- {command}
        record required {launcher} underpass run --require -- {command}"
    );
    Case::new(name, GUESTS, script, move |outcome| {
        says_why(outcome, "native", 0, "hello\n", cause);
        says_why(outcome, "required", 125, "", cause);
        let report = outcome.report("native");
        let explained = report
            .reason
            .as_ref()
            .is_some_and(|why| why.contains(cause));
        report.assert(
            !report.accelerated && report.bypassed == 0 && explained,
            "a native run",
        );
    })
}

fn only_an_administrator_opens_the_device() -> Case {
    let script = format!(
        "
        set -- sh -c ': </dev/underpass'
        record mode stat -c '%a %U' /dev/underpass
        record root \"$@\"
        record nobody {AS_NOBODY} \"$@\"
        record incapable setpriv --bounding-set=-sys_admin \"$@\"
        record namespaced unshare --map-root-user \"$@\"
        trap 'chmod 600 /dev/underpass' EXIT
        chmod 666 /dev/underpass
        record opened_up {AS_NOBODY} \"$@\""
    );
    Case::new(
        "only_an_administrator_opens_the_device",
        GUESTS,
        script,
        |outcome| {
            assert_eq!(outcome.stdout("mode"), "600 root\n");
            outcome.stdout("root");
            says_why(outcome, "nobody", 2, "", "Permission denied");
            for name in ["incapable", "namespaced", "opened_up"] {
                says_why(outcome, name, 2, "", "not permitted");
            }
        },
    )
}

fn survives_its_supervisor() -> Case {
    let script = r#"
        mkfifo output
        cat output >"$RESULTS/output" &
        underpass run --require --eager -- until_told >output &
        await test -e hot
        kill -KILL $!
        wait $! || true
        sleep 0.5
        kill -0 "$(cat hot)"
        touch stop
        wait"#;
    Case::new("survives_its_supervisor", GUESTS, script, |outcome| {
        assert_eq!(outcome.file("output"), "finished\n");
    })
    .program(program("until_told"))
}

fn unloads_cleanly() -> Case {
    let script = "
        accelerate running --eager -- until_told &
        await test -e hot
        record busy rmmod underpass
        touch stop
        wait
        await rmmod underpass
        [ ! -e /dev/underpass ]
        record hooks cat /sys/kernel/tracing/enabled_functions
        insmod /lib/modules/underpass.ko
        accelerate reloaded --eager -- until_told";
    Case::new("unloads_cleanly", GUESTS, script, |outcome| {
        assert_ne!(outcome.run("busy").status, 0);
        assert_eq!(outcome.stdout("hooks"), "");
        for name in ["running", "reloaded"] {
            assert_eq!(outcome.stdout(name), "finished\n");
            outcome.report(name).bypassed_percent(80);
        }
    })
    .program(program("until_told"))
}

fn doctor() -> Case {
    let script = format!(
        "
        record healthy underpass doctor
        record json underpass doctor --json
        record unprivileged {AS_NOBODY} underpass doctor
        {UNLOAD}
        record unloaded underpass doctor"
    );
    Case::new("doctor", GUESTS, script, |outcome| {
        let healthy = outcome.stdout("healthy").to_lowercase();
        for topic in ["kernel", "isolation", "lockdown", "module", "transition"] {
            assert!(healthy.contains(topic), "no {topic} in {healthy}");
        }
        let json: serde_json::Value = serde_json::from_str(outcome.stdout("json")).unwrap();
        assert!(json["transition_ns"].as_f64().unwrap() > 0.0, "{json}");
        for (name, fix) in [("unprivileged", "root"), ("unloaded", "modprobe")] {
            let run = outcome.run(name);
            assert!(run.status != 0 && run.stdout.contains(fix), "{run:?}");
        }
    })
}

fn main() -> ExitCode {
    let hello_32 = program("hello_32").variant("hello_32", &["-m32", "-nostdlib", "-static"]);
    common::run_cases([
        cannot_start(),
        runs_natively("without_the_module", UNLOAD, "", "echo hello", "module"),
        runs_natively("without_privilege", "", AS_NOBODY, "echo hello", "root"),
        // The personality makes uname report 2.6, for which the module is never there.
        runs_natively(
            "unsupported_kernel",
            UNLOAD,
            "setarch --uname-2.6",
            "echo hello",
            "2.6",
        )
        .with("setarch"),
        runs_natively("program_of_32_bits", "", "", "hello_32", "32-bit").program(hello_32),
        only_an_administrator_opens_the_device(),
        survives_its_supervisor(),
        unloads_cleanly(),
        doctor(),
    ])
}
