//! What of AnyCall needs no module: building, bad input, and the tools on plain calls.

mod common;

use std::path::Path;
use std::process::{Command, Output};
use std::{env, fs};

use common::{Program, UNDERPASS, repository};
use tempfile::TempDir;

const DU: &str = env!("CARGO_BIN_EXE_anycall-du");

/// Runs the script in an empty folder, with tests/anycall/functions.sh, and returns its output.
#[track_caller]
fn shell(script: &str) -> String {
    let tree = Program::new("anycall/tree.c");
    let folders = [tree.build(), DU.into()].map(|it| it.parent().unwrap().to_owned());
    let inherited = env::var_os("PATH").unwrap();
    let path = env::join_paths(folders.into_iter().chain(env::split_paths(&inherited)));
    let scratch = TempDir::new().unwrap();
    let script = format!(
        ". \"$0\"; mkdir \"$OUT/work\"; cd \"$OUT/work\"
        trap 'chmod -R u+rwx \"$OUT/work\"; rm -rf \"$OUT/work\"' EXIT
        {script}"
    );
    let output = Command::new("sh")
        .args(["-euc", &script])
        .arg(repository("tests/anycall/functions.sh"))
        .envs([("MODE", "--plain"), ("LC_ALL", "C")])
        .env("OUT", scratch.path())
        .env("PATH", path.unwrap())
        .output()
        .unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{errors}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

#[test]
fn du_matches_gnu_du_for_random_options_and_operands() {
    let options = "-s -a -b -k -h -c -x -d0 -d1 -d2 --apparent-size --inodes --max-d=3";
    let operands = ". a a/ a// a/b a/b/twin a/large a/up a/up/ a/loop/ a/sparse other missing ''";
    let [options, operands] = [options, operands].map(|it| it.split(' ').collect::<Vec<_>>());
    let mut random = fastrand::Rng::with_seed(5);
    let mut script = String::from("tree odd");
    for _ in 0..200 {
        script += "\nlike_du";
        for words in [&options, &operands] {
            for _ in 0..random.usize(..4) {
                script += &format!(" {}", random.choice(words).unwrap());
            }
        }
    }
    let verdicts = shell(&script);
    assert_eq!(verdicts.lines().count(), 200);
    assert!(verdicts.contains("same 0") && verdicts.contains("same 1"));
}

#[test]
fn du_quotes_names_as_gnu_du_does() {
    let script = r#"for LC_ALL in C C.UTF-8; do
        like_du "it's" "it's \$x" 'a b' "$(printf 'a\nb\033\377c\303\251')" '"' "it's:#" "~'"
    done"#;
    assert_eq!(shell(script), "same 1 7\n".repeat(2));
}

#[test]
fn du_goes_deep_on_few_descriptors() {
    let script = "tree deep 1100; like_du -a; (ulimit -n 16; like_du --inodes . d/d/d)";
    assert_eq!(shell(script).matches("same 0").count(), 2);
}

#[test]
fn magic_finds_bytes_at_an_offset() {
    let script = r#"tree odd; chmod -R u+rwx .
        anycall-magic --plain -0 '#!/bin/sh' a/ | tr -cd '\0' | wc -c
        finds 0 'a/...' -o 8 H a
        finds 0 'a/b/twin a/large' -o 49743 "$(head -c 256 a/large)" a
        finds 0 '' -o 49744 "$(head -c 256 a/large)" a
        finds 0 'a/sparse' -o 21474836479 -x 00 a
        finds 1 'a/pointer' '#!' a/pointer a/loop missing
        printf 'a/short\0\0a/empty\0' | anycall-magic --plain -0 '#!' | tr '\0' '\n'
        { head -c 9000 /dev/zero | tr '\0' x; printf '\nnul\0\na/short\n'; } | finds 1 a/short '#!'
        wc -l <"$OUT/found.err"
        yes a/script | head -n 9000 | anycall-magic --plain '#!' | wc -l"#;
    assert_eq!(shell(script), "7\na/short\n2\n9000\n");
}

#[test]
fn the_tools_refuse_bad_usage() {
    let script = r#"bad() { "$@" 2>&1 >/dev/full </dev/null && exit 1; [ $? = 1 ]; }
        bad anycall-du --plain -d x
        bad anycall-du --plain
        bad anycall-magic --plain ''
        bad anycall-magic --plain -x abc
        bad anycall-magic --plain -o 9223372036854775807 a"#;
    let complaints = shell(script);
    for words in [
        "--max-depth",
        "write error: No space left on device",
        "from 1 to 256 bytes",
        "hexadecimal",
        "--offset",
    ] {
        assert!(complaints.contains(words), "{words} in {complaints}");
    }
}

fn anycall(folder: &Path, arguments: &[&str]) -> Output {
    let mut command = Command::new(UNDERPASS);
    command.arg("anycall").args(arguments).current_dir(folder);
    command.output().unwrap()
}

#[test]
fn build_needs_no_checkout_and_repeats() {
    let folder = TempDir::new().unwrap();
    let path = |name| folder.path().join(name);
    fs::copy(repository("sdk/anycall/examples/empty.c"), path("-e.c")).unwrap();
    let objects = [(); 2].map(|()| {
        assert!(
            anycall(folder.path(), &["build", "./-e.c"])
                .status
                .success()
        );
        fs::read(path("-e.bpf.o")).unwrap()
    });
    assert!(objects[0] == objects[1]);
}

#[test]
fn a_program_for_the_first_release_may_define_names_of_the_c_library() {
    let folder = TempDir::new().unwrap();
    let source = repository("tests/released/own_names.c");
    let output = anycall(folder.path(), &["build", source.to_str().unwrap()]);
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert!(folder.path().join("own_names.bpf.o").is_file());
}

/// None of these gets as far as the module, or the kernel's verifier.
#[test]
fn bad_input_is_named() {
    let folder = TempDir::new().unwrap();
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    write("broken.c", "int f(void) { return x; }");
    write("none.c", "int f(void) { return 0; }");
    write("source", "");
    for (arguments, words) in [
        ("build missing.c", "cannot read \"missing.c\""),
        ("build broken.c", "undeclared identifier 'x'"),
        ("build none.c", "exactly one ANYCALL_PROGRAM"),
        ("build --native source", "would overwrite the source"),
        ("load missing.o", "cannot read \"missing.o\""),
        ("load broken.c", "not a whole ELF file"),
        ("load /bin/true", "not compiled for BPF"),
        ("load --builtin anycall-du --user no-such", "no user named"),
        ("run a\x1b[2Jb", r"a\u{1b}[2Jb"),
        ("unload a/b", "cannot name a program"),
    ] {
        let output = anycall(folder.path(), &arguments.split(' ').collect::<Vec<_>>());
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(125), "{arguments}");
        assert!(errors.contains(words), "{arguments}: {errors}");
    }
}

#[test]
fn what_cannot_work_fails_to_build_at_its_line() {
    let folder = TempDir::new().unwrap();
    for (name, words) in [
        ("deep_stack", "the stack needs"),
        ("floating", "is not supported"),
        ("heap", "a program has no heap"),
        ("indirect", "cannot call through a pointer"),
        ("large_frame", "stack limit"),
        ("pointer_table", "holds a pointer"),
        ("recursion", "cannot recurse"),
        ("undeclared", "getpwuid"),
        ("undefined", "elsewhere is defined nowhere"),
        ("unknown_size", "size of this buffer is unknown"),
        ("user_cast", "cast to the other kind"),
        ("user_pointer", "use anycall_peek()"),
    ] {
        let source = repository(format!("tests/anycall/unbuildable/{name}.c"));
        let text = fs::read_to_string(&source).unwrap();
        let marked = text.lines().position(|line| line.ends_with("/* here */"));
        let place = format!("{name}.c:{}:", marked.unwrap() + 1);
        let output = anycall(folder.path(), &["build", source.to_str().unwrap()]);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(125), "{name}");
        assert!(
            errors.contains(&place) && errors.contains(words),
            "{errors}"
        );
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 0, "{name}");
    }
}

/// The guest tests run the examples, so this makes the tutorial's code tested.
#[test]
fn the_tutorial_quotes_the_examples() {
    let read = |path: &str| fs::read_to_string(repository(path)).unwrap();
    let tutorial = read("docs/anycall.md");
    let examples = [
        "empty.c",
        "resident.c",
        "larger.c",
        "sizes.h",
        "sizes.c",
        "sizes_main.c",
    ];
    for name in examples {
        let source = read(&format!("sdk/anycall/examples/{name}"));
        assert!(tutorial.contains(&format!("```c\n{source}```")), "{name}");
    }
    assert_eq!(tutorial.matches("```c\n").count(), examples.len());
}
