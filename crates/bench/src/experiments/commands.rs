//! Whole commands, with everything that underpass does for them charged.

use std::ffi::OsString;

use super::definition::{Context, Experiment};
use crate::case::{Case, Recipe};
use crate::plan::{Contents, Fixture, Work};
use crate::report::{Figure, Row};
use crate::workloads::Found;

const WARM_RUN: u32 = 5;
const SHELL_LOOP: &str = "while read -r line; do n=$((n + ${#line})); done <lines";
const PERL_LOOP: &str = "open F, 'bytes' or die; $n++ while sysread(F, $block, 64)";
const MAKE_REPOSITORY: &str = "cp -r \"$2\" \"$1\"; cd \"$1\"; git init -q --template=; git add .";
const MAKE_SOURCES: &str = "mkdir \"$1\"; for file in 1 2 3 4; do for n in $(seq 12); do
    echo \"int f$n(int *a, int n) { int s = 0; while (n--) s += a[n] * $n; return s; }\"
done >\"$1/$file.c\"; done";

pub static COMMANDS: Experiment = Experiment {
    name: "commands",
    title: "Whole commands, cold and warm",
    operation: "run",
    note: "The start of underpass, its translating and its supervising are all included. A warm run \
           is the fifth, with the profiles that the four before it have stored. All files are in tmpfs.",
    cases,
    figures,
};

fn lines() -> Fixture {
    let line = "this is one short line of text".into();
    fixture(
        "lines",
        Contents::Lines {
            line,
            count: 12_000,
        },
    )
}

fn tree(folders: u64) -> Fixture {
    let contents = Contents::Tree {
        folders,
        files: 200,
        magic: "needle".into(),
    };
    fixture(&format!("tree-of-{folders}"), contents)
}

fn fixture(name: &str, contents: Contents) -> Fixture {
    let name = name.into();
    Fixture { name, contents }
}

fn whole(
    context: &Context,
    program: &'static str,
    package: &'static str,
    arguments: &[&str],
) -> Found<Recipe> {
    let mut command = vec![context.workloads.installed(program, package)?.into()];
    command.extend(arguments.iter().map(OsString::from));
    let timer = context.workloads.c("timed.c")?;
    Ok(Recipe::once(1, Work::Whole { timer, command }))
}

fn recipe(context: &Context, name: &str) -> Found<Recipe> {
    let whole = |program, package, arguments: &[&str]| whole(context, program, package, arguments);
    let (large, small) = (tree(120), tree(30));
    let copy = || fixture("copy", Contents::Absent);
    Ok(match name {
        "shell loop" => whole("dash", "dash", &["-c", SHELL_LOOP])?.reading(lines()),
        "Perl loop" => whole("perl", "perl", &["-e", PERL_LOOP])?
            .reading(fixture("bytes", Contents::Bytes(12_000_000))),
        "grep -r" => {
            whole("grep", "grep", &["-r", "haystack\\|needle", &large.name])?.reading(large)
        }
        "cp -r" => whole("cp", "coreutils", &["-r", &large.name, "copy"])?
            .reading(large)
            .reading(copy()),
        "rsync" => whole("rsync", "rsync", &["-a", &small.name, "copy"])?
            .reading(small)
            .reading(copy()),
        "git status" => {
            let script = format!("set -- \"$1\" {}; {MAKE_REPOSITORY}", large.name);
            whole("git", "git", &["-C", "repository", "status", "--short"])?
                .reading(large)
                .reading(fixture("repository", Contents::Made(script)))
        }
        _ => {
            context.workloads.compiler_parts()?;
            let job = "cd sources; for file in *.c; do gcc -O2 -nostdinc -c $file; done";
            whole("dash", "dash", &["-c", job])?
                .reading(fixture("sources", Contents::Made(MAKE_SOURCES.into())))
        }
    })
}

fn cases(context: &Context) -> Vec<Case> {
    let names = [
        "shell loop",
        "Perl loop",
        "grep -r",
        "cp -r",
        "rsync",
        "git status",
        "compile job",
    ];
    let runs = [("cold", 0), ("warm", WARM_RUN - 1)];
    let names = &names[..if context.quick { 1 } else { names.len() }];
    let case = |series, name: &str, earlier_runs| {
        let recipe = recipe(context, name).map(|recipe| Recipe {
            earlier_runs,
            ..recipe
        });
        Case::new(series, name, recipe)
    };
    let of_run = |(series, earlier)| names.iter().map(move |name| case(series, name, earlier));
    runs.into_iter().flat_map(of_run).collect()
}

fn figures(rows: &[Row]) -> Vec<Figure> {
    let losses = rows
        .iter()
        .filter_map(|row| Some((-row.outcome.gain()?, row.source()?)));
    let worst = losses.max_by(|one, other| one.0.total_cmp(&other.0));
    let figure = |(loss, source): (f64, _)| {
        Figure::new("worst loss of a command", loss.max(0.0), "%", source).at_most(3.0)
    };
    Vec::from_iter(worst.map(figure))
}
