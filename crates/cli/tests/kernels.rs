//! A short run on the newest kernel, and the features that the module can be loaded without.

mod common;

use std::process::ExitCode;

use common::{Case, Guest};

const LATEST: Guest = Guest {
    audit: true,
    ..Guest::LATEST
};
const RELOAD: &str = "trap 'rmmod underpass || true; insmod /lib/modules/underpass.ko' EXIT
    reload() {
        if [ -e /sys/module/underpass ]; then await rmmod underpass; fi
        insmod /lib/modules/underpass.ko features=\"$1\"
    }";

fn selftest() -> Case {
    let script = "record doctor underpass doctor --selftest";
    Case::new("selftest", &[LATEST], script, |outcome| {
        let text = outcome.stdout("doctor");
        assert!(text.contains("35 of 35 programs behaved"), "{text}");
    })
}

fn anycall() -> Case {
    let script = "mkdir -p tree/a; seq 9999 >tree/a/file
        record ours anycall-du -s tree; record theirs du -s tree";
    Case::new("anycall", &[LATEST], script, |outcome| {
        assert_eq!(outcome.stdout("ours"), outcome.stdout("theirs"));
    })
}

fn features() -> Case {
    let script = format!(
        "{RELOAD}
        show() {{ ls /dev/underpass*; cut -d' ' -f1 /sys/kernel/tracing/enabled_functions; }}
        reload bypass
        record bypass show
        accelerate dd --eager -- dd if=/dev/zero of=/dev/null bs=1 count=500
        record no_anycall underpass anycall list
        record no_safecall underpass safecall list
        reload anycall
        record anycall show
        record no_bypass underpass run --require -- true
        record doctor underpass doctor
        reload safecall,anycall
        record both cat /sys/module/underpass/parameters/features
        record unknown reload bypass,all
        record log dmesg"
    );
    Case::new("features", &[LATEST, Guest::OLD], script, |outcome| {
        let bypass = outcome.stdout("bypass");
        assert!(bypass.contains("syscall_user_dispatch"), "{bypass}");
        for other in ["underpass-", "page_fault_oops"] {
            assert!(!bypass.contains(other), "{bypass}");
        }
        outcome.report("dd").bypassed_percent(90);
        assert_eq!(
            outcome.stdout("anycall"),
            "/dev/underpass\n/dev/underpass-anycall\n"
        );
        for name in ["no_anycall", "no_safecall", "no_bypass"] {
            let run = outcome.run(name);
            assert!(
                run.status != 0 && run.stderr.contains("`features`"),
                "{run:?}"
            );
        }
        assert!(
            outcome
                .run("doctor")
                .stdout
                .contains("loaded without bypass")
        );
        assert_eq!(outcome.stdout("both"), "anycall,safecall\n");
        assert_ne!(outcome.run("unknown").status, 0);
        assert!(outcome.stdout("log").contains("features takes a list"));
    })
}

fn loads_under_audit_and_with_no_share() -> Case {
    let script = format!(
        "{RELOAD}
        for _ in 1 2 3 4; do
            await rmmod underpass
            insmod /lib/modules/underpass.ko user_share=0
        done
        record log dmesg"
    );
    let name = "loads_under_audit_and_with_no_share";
    Case::new(name, &[LATEST], script, |outcome| {
        let log = outcome.stdout("log");
        assert!(
            !log.contains("unrecoverable") && !log.contains("the self-test"),
            "{log}"
        );
    })
}

fn main() -> ExitCode {
    let loads = loads_under_audit_and_with_no_share();
    common::run_cases([selftest(), anycall(), features(), loads])
}
