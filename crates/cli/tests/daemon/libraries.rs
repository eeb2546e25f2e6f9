//! Whose a library is, when it is replaced, and who may load it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{Case, Outcome, Program, UNDERPASS, repository};
use crate::{BOTH, ONE, case, contains, refused, status};

pub fn build(source: &str, name: &str) -> PathBuf {
    build_with(source, name, &[])
}

fn build_with(source: &str, name: &str, flags: &[&str]) -> PathBuf {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    let mut build = Command::new(UNDERPASS);
    build.args(["safecall", "build", "-o"]).arg(&library);
    let built = build
        .arg(repository(source))
        .arg("--")
        .args(flags)
        .output()
        .unwrap();
    assert!(built.status.success(), "{built:?}");
    library
}

/// The option with which `setpriv` leaves a command the capabilities of a packaged unit.
fn bounding_set(unit: &str) -> String {
    let unit = fs::read_to_string(repository(unit)).unwrap();
    let mut lines = unit.lines();
    let set = lines.find_map(|line| line.strip_prefix("CapabilityBoundingSet="));
    let set = set.unwrap().to_lowercase();
    format!(
        "--bounding-set=-all,{}",
        set.replace("cap_", "+").replace(' ', ",")
    )
}

#[track_caller]
fn error(outcome: &Outcome, run: &str) -> String {
    let error = status(outcome, run)["published"][0]["error"].clone();
    error.as_str().unwrap_or_default().into()
}

/// The name and the users of each loaded library.
#[track_caller]
fn loaded(outcome: &Outcome, run: &str) -> Value {
    let list: Value = serde_json::from_str(outcome.stdout(&format!("{run}.libraries"))).unwrap();
    let libraries = list["libraries"].as_array().unwrap().iter();
    libraries
        .map(|it| json!([it["name"], it["users"]]))
        .collect()
}

const FUNCTIONS: &str = r#"
    rule() { printf 'version = 1\n[[safecall]]\nfile = "%s"\nusers = [%s]\n' "$1" "$2" >rules.toml; }
    look() {
        record $1.libraries underpass safecall list --json
        snapshot $1
    }"#;

fn a_library_outlasts_a_bad_replacement(good: &Path, bad: &Path) -> Case {
    let script = format!(
        r#"{FUNCTIONS}
        rule {good:?} 1000
        start_daemon --config rules.toml
        rule {bad:?} 1001
        reload
        look refused
        rule {good:?} 1002
        reload
        look replaced
        stop_daemon TERM
        underpass daemon --unpublish
        await rmmod underpass
        insmod /lib/modules/underpass.ko"#
    );
    case(
        "a_library_outlasts_a_bad_replacement",
        BOTH,
        &script,
        |outcome| {
            contains(&error(outcome, "refused"), "the module refused the library");
            assert_eq!(loaded(outcome, "refused"), json!([["tickets", ["1000"]]]));
            assert_eq!(error(outcome, "replaced"), "");
            assert_eq!(loaded(outcome, "replaced"), json!([["tickets", ["1002"]]]));
        },
    )
}

/// The daemon lacks CAP_SYS_MODULE, as its unit does, so each new build goes through the loader.
fn a_library_keeps_its_data(good: &Path, bad: &Path) -> Case {
    let tickets = "sdk/safecall/examples/tickets.c";
    let rebuilt = build_with(tickets, "rebuilt.safe", &["-O1"]);
    let queue = repository("tests/released/queue");
    let daemon = bounding_set("packaging/debian/underpass.service");
    let script = format!(
        r#"{FUNCTIONS}
        step() {{
            cp $2 library.safe
            rule "$PWD/library.safe" $3
            reload
            look $1
            record $1.ticket as_nobody {queue:?}
        }}
        echo 'version = 1' >rules.toml
        activate /run/underpass-loader underpass daemon --loader --config rules.toml >activate.out &
        await grep -q ready activate.out
        DAEMON_PREFIX='setpriv --no-new-privs {daemon}'
        start_daemon --config rules.toml
        step loaded {good:?} 65534
        step revoked {good:?} 1000
        step upgraded {rebuilt:?} 65534
        step refused {bad:?} 65534
        step revoked_anyway {bad:?} 1000
        stop_daemon TERM
        underpass daemon --unpublish
        record left underpass safecall list
        rm /run/underpass-loader"#
    );
    let case = case("a_library_keeps_its_data", ONE, &script, |outcome| {
        for (number, run) in ["loaded", "upgraded", "refused"].iter().enumerate() {
            let ticket = outcome.stdout(&format!("{run}.ticket"));
            assert_eq!(ticket, format!("ticket {number} belongs to user 65534\n"));
        }
        for run in ["revoked.ticket", "revoked_anyway.ticket"] {
            contains(outcome.run(run).stderr, "no grant");
        }
        assert_eq!(error(outcome, "upgraded"), "");
        contains(&error(outcome, "refused"), "another layout");
        assert_eq!(
            outcome
                .file("log")
                .matches("library.safe as tickets")
                .count(),
            2
        );
        contains(outcome.stdout("left"), "No safe library");
    });
    let case = case.program(Program::new("daemon/activate.c"));
    case.with(rebuilt).with(queue).with(bad)
}

fn what_was_loaded_by_hand_is_left_alone(good: &Path) -> Case {
    let script = format!(
        r#"{FUNCTIONS}
        rules() {{
            rule {good:?} $1
            printf '[[anycall]]\nbuiltin = "anycall-du"\nusers = [%s]\n' $1 >>rules.toml
        }}
        underpass safecall load {good:?} --user 1000
        underpass anycall load --builtin anycall-du --user 1000
        rules 1000
        start_daemon --config rules.toml
        look same
        rules 1001
        reload
        look other
        echo 'version = 1' >rules.toml
        reload
        look none
        record programs underpass anycall list --json
        underpass anycall unload anycall-du
        underpass safecall unload tickets

        # The daemon's own is exchanged for its like.
        rule {good:?} 1000
        reload
        underpass safecall unload tickets
        underpass safecall load {good:?} --user 1000
        echo 'version = 1' >rules.toml
        reload
        look exchanged
        stop_daemon TERM
        underpass daemon --unpublish
        underpass safecall unload tickets"#
    );
    case(
        "what_was_loaded_by_hand_is_left_alone",
        ONE,
        &script,
        |outcome| {
            for run in ["same", "other", "none", "exchanged"] {
                assert_eq!(
                    loaded(outcome, run),
                    json!([["tickets", ["1000"]]]),
                    "{run}"
                );
            }
            for rule in [0, 1] {
                let error = |run| status(outcome, run)["published"][rule]["error"].clone();
                assert_eq!(error("same"), Value::Null);
                contains(error("other").as_str().unwrap(), "was loaded by hand");
            }
            contains(outcome.stdout("programs"), "\"1000\"");
        },
    )
}

fn only_the_loader_may_load(good: &Path) -> Case {
    let daemon = bounding_set("packaging/debian/underpass.service");
    let loader = bounding_set("packaging/underpass-loader@.service");
    let script = format!(
        r#"{FUNCTIONS}
        record direct setpriv {daemon} underpass safecall load {good:?}
        rule {good:?} 1000
        DAEMON_PREFIX='setpriv --no-new-privs {daemon}'
        start_daemon --config rules.toml
        look no_loader

        activate /run/underpass-loader setpriv --no-new-privs {loader} \
            underpass daemon --loader --config rules.toml >activate.out &
        await grep -q ready activate.out
        reload
        look loaded
        rule {good:?} 1001
        reload
        look replaced

        request() {{
            printf '{{"version":1,"request":{{"file":"%s","name":%s,"users":["%s"],' "$2" "$3" "$4" >request
            echo '"groups":[],"replace":true}}}}' >>request
            record $1 underpass daemon --loader --config rules.toml <request
        }}
        cp {good:?} copy.safe
        request other_file "$PWD/copy.safe" null 1001
        request other_name {good:?} '"other"' 1001
        request other_user {good:?} null 1002
        record nonsense underpass daemon --loader --config rules.toml <copy.safe
        look asked
        cp rules.toml earlier.toml
        echo 'version = 1' >rules.toml
        reload
        look none
        cp earlier.toml rules.toml
        request as_the_rule {good:?} null 1001
        underpass safecall unload tickets
        rm /run/underpass-loader"#
    );
    let case = case("only_the_loader_may_load", BOTH, &script, |outcome| {
        refused(outcome, "direct", "takes CAP_SYS_MODULE");
        contains(
            &error(outcome, "no_loader"),
            "systemctl start underpass-loader.socket",
        );
        for (run, user) in [("loaded", "1000"), ("replaced", "1001"), ("asked", "1001")] {
            assert_eq!(error(outcome, run), "");
            assert_eq!(loaded(outcome, run), json!([["tickets", [user]]]));
        }
        for run in ["other_file", "other_name", "other_user"] {
            contains(outcome.stdout(run), "has no such rule");
        }
        assert_eq!(outcome.stdout("as_the_rule"), "{\"Ok\":null}\n");
        contains(outcome.stdout("nonsense"), "{\"Err\":");
        for run in ["no_loader", "none"] {
            assert_eq!(loaded(outcome, run), json!([]));
        }
    });
    case.program(Program::new("daemon/activate.c"))
}

pub fn cases(good: &Path) -> [Case; 4] {
    let bad = build("tests/daemon/refused_library.c", "refused.safe");
    let other = build_with(
        "sdk/safecall/examples/tickets.c",
        "other.safe",
        &["-Dissued=drawn"],
    );
    let cases = [
        a_library_keeps_its_data(good, &other),
        a_library_outlasts_a_bad_replacement(good, &bad).with(bad),
        what_was_loaded_by_hand_is_left_alone(good),
        only_the_loader_may_load(good),
    ];
    cases.map(|case| case.with(good))
}
