//! `anycall-find` beside GNU find.

mod common;

use std::process::ExitCode;

use common::{Case, Guest, repository};

const KERNELS: &[Guest] = &[Guest::NEW, Guest::OLD];

fn matches_gnu_find() -> Case {
    let script = repository("tests/anycall/find.sh");
    Case::new(
        "matches_gnu_find",
        KERNELS,
        format!(". '{}'", script.display()),
        |outcome| {
            let expected = outcome.file("gnu");
            assert!(expected.lines().count() > 800 && expected.contains("Permission denied"));
            for ours in ["require", "plain"].map(|mode| outcome.file(mode)) {
                for (expected, ours) in expected.split("\n== ").zip(ours.split("\n== ")) {
                    assert_eq!(expected, ours);
                }
                assert_eq!(expected.len(), ours.len());
            }
            for (name, complaint) in [
                ("exec", "\"-exec\" is not supported"),
                ("size", "\"1T\" is no argument for -size"),
                ("deep", "nested more than"),
            ] {
                let run = outcome.run(name);
                assert!(run.status == 1 && run.stderr.contains(complaint), "{run:?}");
            }
        },
    )
    .with(script)
    .with("find")
    .with("touch")
}

/// The numbers that the line starts with.
fn numbers(line: &str) -> Vec<u64> {
    let words = line.split_whitespace();
    words.map_while(|word| word.parse().ok()).collect()
}

/// It is counted with the program loaded. The kernel's tracer counts the entries.
fn costs_less() -> Case {
    let script = r#"
        for folder in $(seq 100); do
            mkdir -p tree/$folder
            (cd tree/$folder && touch $(seq -f %g.txt 199) last.c)
        done
        mkdir hollow twigs
        seq -f twigs/%g 2000 | xargs mkdir
        for name in $(seq -f %g.txt 9) last.c; do seq -f twigs/%g/$name 2000; done | xargs touch
        underpass anycall load --builtin anycall-find
        tracing=/sys/kernel/tracing
        measure() {
            timed "$@" $query | cut -d ' ' -f 1 | tail -n 1
            echo >$tracing/trace
            echo 1 >$tracing/events/raw_syscalls/sys_enter/enable
            "$@" $query >/dev/null
            echo 0 >$tracing/events/raw_syscalls/sys_enter/enable
            sed -n '3{s|.*/\([0-9]*\) .*|\1|p;q}' $tracing/trace
        }
        set -f
        for query in '-print' '-name *.c' '-type f -size +1' '-name *.c -mmin -5'; do
            echo $(measure /usr/bin/find tree) $(measure anycall-find --require tree) \
                $(measure anycall-find --require hollow) "$query"
        done >"$RESULTS/counts"
        query='-name *.c'
        echo $(measure /usr/bin/find twigs) $(measure anycall-find --require twigs) >"$RESULTS/twigs""#;
    Case::new(
        "costs_less",
        &[Guest::NEW.with_icount_anywhere()],
        script,
        |outcome| {
            assert_eq!(outcome.file("counts").lines().count(), 4);
            for line in outcome.file("counts").lines() {
                let [gnu, gnu_entries, ours, entries, _, start_entries] = numbers(line)[..] else {
                    panic!("{line}");
                };
                assert!(ours < gnu && entries < gnu_entries, "{line}");
                // Starting a process takes more entries than 1% of GNU find's, unless that needs
                // each file's status. An empty folder shows how many. A status that few files
                // need, as for -mmin here, is taken by a plain call.
                assert!(
                    line.ends_with("-mmin -5") || 100 * (entries - start_entries) <= gnu_entries,
                    "{line}"
                );
                assert!(
                    !line.ends_with("-size +1") || 100 * entries <= gnu_entries,
                    "{line}"
                );
            }
            // With ten files to a folder, the whole process is within 1% even for names alone.
            let line = outcome.file("twigs");
            let [gnu, gnu_entries, ours, entries] = numbers(line)[..] else {
                panic!("{line}");
            };
            assert!(ours < gnu && 100 * entries <= gnu_entries, "{line}");
        },
    )
    .program(common::Program::new("../bench/timed.c"))
    .with("find")
    .with("seq")
}

fn main() -> ExitCode {
    common::run_cases([matches_gnu_find(), costs_less()])
}
