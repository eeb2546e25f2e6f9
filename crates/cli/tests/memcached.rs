//! Unmodified programs of libmemcached on the safe cache, beside a real memcached.

mod common;

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use common::{Case, Guest, Outcome, Program, UNDERPASS, python_library, repository};

/// The package and its extension, whose name has Python's version.
fn pylibmc() -> impl Iterator<Item = PathBuf> {
    let packages = std::fs::read_dir("/usr/lib/python3/dist-packages").unwrap();
    let paths = packages.map(|entry| entry.unwrap().path());
    paths.filter(|path| path.to_string_lossy().contains("pylibmc"))
}

fn build() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("memcached");
    std::fs::create_dir_all(&folder).unwrap();
    let mut make = Command::new("make");
    make.env_remove("MAKEFLAGS")
        .arg("-sC")
        .arg(repository("sdk/safecall/kv"));
    make.args([
        format!("BUILD={}", folder.display()),
        format!("UNDERPASS={UNDERPASS}"),
    ]);
    assert!(make.arg("MEMORY_MIB=16").status().unwrap().success());
    folder
}

fn case(folder: &Path, name: &str, guests: &[Guest], script: &str, check: fn(&Outcome)) -> Case {
    let script = format!(
        r#"built='{}' cache=/dev/underpass-safecall
        real=/tmp/{name}.1 other=/tmp/{name}.2
        underpass safecall load "$built/kv.safe" --user nobody
        trap 'underpass safecall unload kv; killall memcached' EXIT
        for socket in $real $other; do
            memcached -u nobody -t 1 -s $socket &
            await test -S $socket
        done
        preloaded() {{ LD_PRELOAD=$built/libunderpass-memcached.so "$@"; }}
        {script}
        "$built/underpass-kv" audit"#,
        folder.display()
    );
    let answers =
        Program::new("safecall/memcached_answers.c").variant("memcached_answers", &["-lmemcached"]);
    Case::new(name, guests, script, check)
        .with(folder)
        .with("memcached")
        .program(answers)
}

#[track_caller]
fn assert_same(outcome: &Outcome, expected: &str, found: &str) {
    let (expected, found) = (outcome.stdout(expected), outcome.stdout(found));
    let pairs = expected.lines().zip(found.lines()).enumerate();
    let differences = Vec::from_iter(pairs.filter(|(_, (one, other))| one != other).take(8));
    assert!(
        differences.is_empty() && expected.len() == found.len(),
        "{differences:?}"
    );
}

fn answers(folder: &Path) -> Case {
    let script = r#"
        for protocol in text binary; do
            record $protocol.real memcached_answers $protocol $real
            record $protocol.cache preloaded memcached_answers $protocol $cache
        done
        record two.real memcached_answers text $real $other
        record two.cache preloaded memcached_answers text $cache $other
        record race preloaded memcached_answers race $cache"#;
    case(folder, "answers", &[Guest::NEW_SMP], script, |outcome| {
        for name in ["text", "binary", "two"] {
            assert!(
                outcome
                    .stdout(&format!("{name}.real"))
                    .matches("SUCCESS")
                    .count()
                    > 500
            );
            assert_same(outcome, &format!("{name}.real"), &format!("{name}.cache"));
        }
        assert_eq!(outcome.stdout("race"), "12000\n");
    })
}

fn debians_clients(folder: &Path) -> Case {
    let script = r#"
        echo hello >greeting
        tools() {
            memccp --servers=$1 --flags=7 greeting
            memccat --servers=$1 --flags greeting
            memctouch --servers=$1 --expire=100 greeting
            memcexist --servers=$1 greeting && echo exists
            memcrm --servers=$1 greeting
            memccat --servers=$1 greeting 2>/dev/null || echo gone
            memccp --servers=$1 greeting
            memcflush --servers=$1
            memcexist --servers=$1 greeting || echo flushed
            python3 -c 'import pylibmc, sys
c = pylibmc.Client(sys.argv[1:], behaviors={"cas": True})
print(c.set("a", {"b": [1]}), c.add("a", 0), c.get("a"), c.get("z"), c.set_multi({"n": 1, "e": b""}))
print(c.incr("n", 4), c.decr("n"), sorted(c.get_multi(["n", "e", "z"]).items()), c.touch("z", 5))
_, version = c.gets("a")
print(c.cas("a", "x", version), c.cas("a", "y", version), c.append("a", "z"), c.get("a"), c.delete("z"))' $1
        }
        record real tools $real
        export LD_PRELOAD=$built/libunderpass-memcached.so
        record cache tools $cache
        record foreign setpriv --reuid 65534 memccat --servers=$cache n
        record own memccat --servers=$cache n"#;
    let case = case(
        folder,
        "debians_clients",
        &[Guest::OLD],
        script,
        |outcome| {
            assert!(
                outcome.stdout("real").contains("True False True xz False"),
                "{}",
                outcome.stdout("real")
            );
            assert_same(outcome, "real", "cache");
            assert_eq!(
                (outcome.run("foreign").stdout, outcome.stdout("own")),
                ("", "4\n")
            );
        },
    );
    let tools = [
        "memccat",
        "memccp",
        "memcexist",
        "memcflush",
        "memcrm",
        "memctouch",
        "/usr/bin/python3",
    ];
    tools.into_iter().fold(
        pylibmc().fold(case.with(python_library()), Case::with),
        Case::with,
    )
}

fn expired_keys_make_room(folder: &Path) -> Case {
    let script = r#"
        head -c 600 /dev/zero >value
        "$built/underpass-kv" quota root 1K
        preloaded memccp --servers=$cache --expire=3 value
        record full "$built/underpass-kv" set other <value
        sleep 4
        record later "$built/underpass-kv" set other <value"#;
    let case = case(
        folder,
        "expired_keys_make_room",
        &[Guest::NEW.with_icount()],
        script,
        |outcome| {
            assert!(outcome.run("full").stderr.contains("the quota is used up"));
            outcome.stdout("later");
        },
    );
    case.with("memccp")
}

fn cost(folder: &Path) -> Case {
    let script = "record real memcached_answers count $real
        record cache preloaded memcached_answers count $cache";
    case(
        folder,
        "cost",
        &[Guest::NEW.with_icount_anywhere()],
        script,
        |outcome| {
            let [real, cache] =
                ["real", "cache"].map(|name| outcome.stdout(name).trim().parse::<f64>().unwrap());
            assert!(cache <= 0.15 * real, "{cache} against {real}");
        },
    )
}

fn main() -> ExitCode {
    let folder = build();
    common::run_cases([
        answers(&folder),
        debians_clients(&folder),
        cost(&folder),
        expired_keys_make_room(&folder),
    ])
}
