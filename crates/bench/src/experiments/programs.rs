//! Everyday programs, and the user's own.

use std::ffi::OsString;

use super::definition::{Context, Experiment, command, no_figures};
use super::reads::data;
use crate::case::{Case, Recipe};
use crate::plan::{Contents, Fixture, Storage, Work};
use crate::workloads::Found;

pub static PROGRAMS: Experiment = Experiment {
    name: "programs",
    title: "dd, tar, SQLite, Go and Python",
    operation: "operation",
    note: "An operation is a block of 64 B copied by dd or read by Go or Python, a file of 1 KiB \
           archived by tar, or a row that SQLite inserts and commits. All are in tmpfs.",
    cases: |context| {
        let recipes = [
            ("dd", dd(context)),
            ("tar", tar(context)),
            ("SQLite", sqlite(context)),
            ("Go", go_command(context).map(|go| read_loop(context, go))),
            (
                "Python",
                python_command(context).map(|python| read_loop(context, python)),
            ),
        ];
        recipes
            .map(|(name, recipe)| Case::new("program", name, recipe))
            .into()
    },
    figures: no_figures,
};

static COMMAND: Experiment = Experiment {
    name: "command",
    title: "Your command",
    operation: "run",
    note: "The whole run, with the supervisor and its translating included.",
    cases: |_| Vec::new(),
    figures: no_figures,
};

pub fn own_command(context: &Context, words: &[OsString]) -> (&'static Experiment, Vec<Case>) {
    let recipe = context.workloads.c("timed.c").map(|timer| {
        let command = words.to_vec();
        Recipe::once(1, Work::Whole { timer, command }).at(Storage::Current)
    });
    let label = words.join(" ".as_ref() as &std::ffi::OsStr);
    (&COMMAND, vec![Case::new(label.display(), "", recipe)])
}

/// For a program that cannot time itself. `arguments` gives those for a number of operations.
fn unmodified(
    context: &Context,
    program: &'static str,
    package: &'static str,
    [warm_up, operations]: [u64; 2],
    arguments: impl Fn(u64) -> Vec<String>,
) -> Found<Recipe> {
    let start = [
        context.workloads.c("timed.c")?,
        context.workloads.installed(program, package)?,
    ];
    Ok(Recipe::steady(operations, |count| {
        let arguments = arguments(warm_up + count).into_iter().map(OsString::from);
        Work::Timed(start.iter().map(OsString::from).chain(arguments).collect())
    }))
}

/// Gives the short run and the long run an input each.
fn with_inputs(
    recipe: Recipe,
    [warm_up, operations]: [u64; 2],
    input: fn(u64) -> Fixture,
) -> Recipe {
    recipe
        .reading(input(warm_up))
        .reading(input(warm_up + operations))
}

fn dd(context: &Context) -> Found<Recipe> {
    let counts = [
        context.warm_up(1000, 500_000),
        context.operations(5000, 3_000_000),
    ];
    unmodified(context, "dd", "coreutils", counts, |blocks| {
        let count = format!("count={blocks}");
        ["if=/dev/zero", "of=/dev/null", "bs=64", &count]
            .map(String::from)
            .into()
    })
}

fn tar(context: &Context) -> Found<Recipe> {
    let tree = |files| Fixture {
        name: format!("tree-{files}"),
        contents: Contents::Folder { files, bytes: 1024 },
    };
    let counts = [
        context.warm_up(300, 10_000),
        context.operations(500, 40_000),
    ];
    let recipe = unmodified(context, "tar", "tar", counts, |files| {
        // To /dev/null by name, tar would not read the files.
        vec!["-cf".into(), "/dev/zero".into(), tree(files).name]
    });
    Ok(with_inputs(recipe?, counts, tree))
}

fn sqlite(context: &Context) -> Found<Recipe> {
    let script = |count| Fixture {
        name: format!("inserts-{count}"),
        contents: Contents::Lines {
            line: "INSERT INTO t VALUES ('a row');".into(),
            count,
        },
    };
    let counts = [context.warm_up(100, 5000), context.operations(100, 20_000)];
    let recipe = unmodified(context, "sqlite3", "sqlite3", counts, |rows| {
        let read = format!(".read {}", script(rows).name);
        let words = [
            "-bail",
            ":memory:",
            ".open --new db",
            "CREATE TABLE t (text)",
            &read,
        ];
        words.map(String::from).into()
    });
    Ok(with_inputs(recipe?, counts, script))
}

pub fn go_command(context: &Context) -> Found<Vec<OsString>> {
    Ok(command(context.workloads.go("read.go")?, &[&data().name]))
}

pub fn python_command(context: &Context) -> Found<Vec<OsString>> {
    let script = context.workloads.folder().join("read.py");
    let python = context.workloads.python()?;
    Ok(vec![
        python.into(),
        "-IS".into(),
        script.into(),
        data().name.into(),
    ])
}

fn read_loop(context: &Context, program: Vec<OsString>) -> Recipe {
    let (warm_up, reads) = (
        context.warm_up(2000, 500_000),
        context.operations(5000, 2_000_000),
    );
    Recipe::workload(program, warm_up, reads).reading(data())
}
