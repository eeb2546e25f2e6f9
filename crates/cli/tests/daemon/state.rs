//! What must outlast the daemon or the module, and what happens when it cannot be saved.

use serde_json::Value;

use crate::common::{Case, Program};
use crate::{BATCH, ONE, SMP, batch_site, case, contains, only_target, refused, status};

fn off_outlasts_the_module() -> Case {
    let script = r#"
        reload_module() {
            await rmmod underpass
            insmod /lib/modules/underpass.ko
        }
        start_daemon
        underpass off
        reload_module
        snapshot reloaded
        record metrics scrape
        record attach underpass attach --cgroup /
        stop_daemon TERM
        reload_module
        record model underpass run --require -- true
        record eager underpass run --require --eager -- true
        record doctor underpass doctor
        underpass on
        record on underpass run --require -- true"#;
    case("off_outlasts_the_module", SMP, script, |outcome| {
        assert_eq!(status(outcome, "reloaded")["module"]["off"], true);
        contains(outcome.stdout("metrics"), "\nunderpass_off 1\n");
        for run in ["attach", "model", "eager"] {
            refused(outcome, run, "switched off");
        }
        contains(outcome.run("doctor").stdout, "switched off");
        outcome.stdout("on");
    })
}

fn a_full_disk_is_reported() -> Case {
    let script = r#"
        mkdir -p /run/underpass /sys/fs/cgroup/a /sys/fs/cgroup/b /sys/fs/cgroup/c
        mount -t tmpfs -o size=16k,mode=755 none /run/underpass
        start_daemon
        underpass attach --cgroup a
        underpass attach --cgroup b --eager
        cat /dev/zero >/run/underpass/fill 2>/dev/null || true
        record detach underpass detach --cgroup a
        record attach underpass attach --cgroup c
        record again underpass attach --cgroup c
        snapshot full
        rm /run/underpass/fill
        stop_daemon TERM
        start_daemon
        snapshot saved_later
        stop_daemon TERM
        umount /run/underpass

        mkdir -p /var/lib/underpass
        mount -t tmpfs -o ro none /var/lib/underpass
        record off underpass off
        record stopped underpass run --require -- true
        record on underpass on
        start_daemon
        start_worker w in_cgroup w worker w
        underpass attach --cgroup w $DEAR
        ask_until w work shows 'in worker: translated'
        underpass attach --cgroup w --eager
        ask w work
        snapshot cold
        stop_daemon TERM

        mount -o remount,rw /var/lib/underpass
        underpass off
        mount -o remount,ro /var/lib/underpass
        record still_off underpass off
        record not_on underpass on
        umount /var/lib/underpass"#;
    case("a_full_disk_is_reported", SMP, script, |outcome| {
        refused(
            outcome,
            "detach",
            "cgroup /a is detached now, but a restart",
        );
        for run in ["attach", "again"] {
            refused(outcome, run, "cgroup /c is attached now, but a restart");
            refused(outcome, run, "No space left on device");
        }
        for run in ["full", "saved_later"] {
            let targets = status(outcome, run)["targets"].clone();
            let names = targets.as_array().unwrap().iter().map(|it| &it["name"]);
            assert_eq!(Vec::from_iter(names), ["/b", "/c"]);
        }
        refused(outcome, "off", "Read-only file system");
        refused(outcome, "stopped", "switched off");
        outcome.stdout("on");
        contains(outcome.file("log"), "cgroup /w starts cold: cannot use");
        let cold = only_target(outcome, "cold");
        assert!(
            batch_site(&cold)["bypassed"].as_u64() >= Some(BATCH - 10),
            "{cold:#}"
        );
        outcome.stdout("still_off");
        refused(outcome, "not_on", "acceleration stays off");
    })
}

fn only_a_named_file_must_exist() -> Case {
    let script = r#"
        record check underpass daemon --check
        record named underpass daemon --check --config missing.toml
        start_daemon
        reload
        snapshot reloaded
        record metrics scrape
        mkdir -p /etc/underpass
        printf 'version = 1\n[[attach]]\ncgroup = "/kept"\n' >/etc/underpass/underpass.toml
        reload
        rm /etc/underpass/underpass.toml
        reload
        snapshot removed"#;
    case("only_a_named_file_must_exist", SMP, script, |outcome| {
        contains(outcome.stdout("check"), "Valid");
        refused(outcome, "named", "cannot read \"missing.toml\"");
        assert_eq!(status(outcome, "reloaded")["config_error"], Value::Null);
        contains(outcome.stdout("metrics"), "\nunderpass_config_valid 1\n");
        let removed = status(outcome, "removed");
        assert_eq!(removed["config_error"], Value::Null);
        assert_eq!(removed["targets"].as_array().map(Vec::len), Some(1));
    })
}

fn a_long_list_of_sleepers_says_what_it_omits() -> Case {
    let script = r#"
        # Long numbers fill the list sooner.
        echo 20000 >/proc/sys/kernel/ns_last_pid
        start_daemon
        mkdir /sys/fs/cgroup/sleepers
        underpass attach --cgroup sleepers --eager
        in_cgroup sleepers many_sleepers 400 >sleepers.out &
        await grep -q ready sleepers.out
        underpass detach --cgroup sleepers
        cat /sys/module/underpass/parameters/sleepers >"$RESULTS/list"
        echo $! >"$RESULTS/pid"
        kill -KILL $!"#;
    let case = case(
        "a_long_list_of_sleepers_says_what_it_omits",
        ONE,
        script,
        |outcome| {
            let (listed, last) = outcome.file("list").trim_end().rsplit_once('\n').unwrap();
            let omitted = last
                .strip_prefix("and ")
                .and_then(|it| it.strip_suffix(" more"));
            let omitted: usize = omitted.expect(last).parse().unwrap();
            let pid = format!("{} ", outcome.file("pid").trim());
            assert!(
                listed.lines().all(|line| line.starts_with(&pid)),
                "{listed}"
            );
            // The main thread may be one too.
            assert!(
                [400, 401].contains(&(listed.lines().count() + omitted)),
                "{last}"
            );
        },
    );
    case.program(Program::new("daemon/many_sleepers.c"))
}

pub fn cases() -> [Case; 4] {
    [
        off_outlasts_the_module(),
        a_full_disk_is_reported(),
        only_a_named_file_must_exist(),
        a_long_list_of_sleepers_says_what_it_omits(),
    ]
}
