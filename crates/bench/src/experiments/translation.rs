//! Translated code against the original, on the real CPU.

use std::ffi::OsString;
use std::iter;

use underpass_model::CHAIN_INSTRUCTIONS;

use super::definition::{Context, Experiment, command};
use super::{programs, servers};
use crate::case::{Case, Recipe};
use crate::plan::{Contents, Fixture, Service, Work};
use crate::report::{Figure, Outcome, Row, Slowdown, Source};
use crate::workloads::Found;

/// More operations than any capture lasts.
const ENDLESS: u64 = 1 << 40;

const SHELL_LOOP: &str =
    "while :; do while read -r line; do n=$((n + ${#line})); done <lines; done";
const PERL_LOOP: &str = "open F, '/dev/zero'; $n++ while sysread(F, $block, 64)";
/// The module moves at most this many registers in and out.
const REGISTER_MOVES: f64 = 32.0;

pub static TRANSLATION: Experiment = Experiment {
    name: "translation",
    title: "Time of translated code over that of the original",
    operation: "path",
    note: "Paths are captured from each program and timed in user space, in time-stamp cycles. \
           The naive translation masks every access and optimizes nothing. The unmasked one is \
           never accepted by the verifier, and shows what the masks cost.",
    cases: |context| {
        let recipes = [
            ("dd", dd(context)),
            ("find", find(context)),
            ("Redis", servers::serve(context, Service::RedisGet, 64)),
            (
                "nginx",
                servers::serve(context, Service::Nginx { workers: 1 }, 1024),
            ),
            ("memcached", servers::serve(context, Service::Memcached, 64)),
            ("PostgreSQL", servers::serve(context, Service::Postgres, 64)),
            ("dash", script(context, "dash", "-c", SHELL_LOOP)),
            ("Perl", script(context, "perl", "-e", PERL_LOOP)),
            ("Go", programs::go_command(context).map(read_loop)),
            ("Python", programs::python_command(context).map(read_loop)),
        ];
        recipes
            .map(|(name, recipe)| Case::new("program", name, recipe))
            .into()
    },
    figures,
};

fn dd(context: &Context) -> Found<Recipe> {
    let dd = context.workloads.installed("dd", "coreutils")?;
    let words = command(dd, &[&"if=/dev/zero", &"of=/dev/null", &"bs=64"]);
    Ok(Recipe::once(ENDLESS, Work::Timed(words)))
}

fn find(context: &Context) -> Found<Recipe> {
    let tree = Fixture {
        name: "tree".into(),
        contents: Contents::Folder {
            files: 200,
            bytes: 1,
        },
    };
    let mut words = command(context.workloads.installed("find", "findutils")?, &[]);
    words.extend(iter::repeat_n(OsString::from(&tree.name), 50_000));
    words.extend(["-size", "+1M"].map(OsString::from));
    Ok(Recipe::once(ENDLESS, Work::Timed(words)).reading(tree))
}

fn script(context: &Context, program: &'static str, option: &str, text: &str) -> Found<Recipe> {
    let lines = Fixture {
        name: "lines".into(),
        contents: Contents::Lines {
            line: "a short line of text".into(),
            count: 10_000,
        },
    };
    let interpreter = context.workloads.installed(program, program)?;
    let words = command(interpreter, &[&option, &text]);
    Ok(Recipe::once(ENDLESS, Work::Timed(words)).reading(lines))
}

fn read_loop(program: Vec<OsString>) -> Recipe {
    Recipe::workload(program, 0, ENDLESS).reading(super::reads::data())
}

fn figures(rows: &[Row]) -> Vec<Figure> {
    let programs = rows.iter().filter_map(|row| match &row.outcome {
        Outcome::Slowdown(slowdown) => Some(slowdown),
        _ => None,
    });
    let programs: Vec<_> = programs.collect();
    if programs.is_empty() {
        return Vec::new();
    }
    let count = programs.len();
    let mean = |name: &str, of: fn(&Slowdown) -> f64| {
        let logarithms = programs.iter().map(|program| of(program).ln());
        let name = format!("{name}, geometric mean of {count} programs");
        Figure::new(
            name,
            (logarithms.sum::<f64>() / count as f64).exp(),
            "×",
            Source::Measured,
        )
    };
    let slowest = programs
        .iter()
        .map(|program| program.translate_ms_per_1000)
        .fold(0.0, f64::max);
    let cycles = |how: &str, of: fn(&Slowdown) -> f64| {
        let mean = programs.iter().map(|program| of(program)).sum::<f64>() / count as f64;
        let name = format!("a trace's entry and exit{how}, against the model's charge");
        Figure::new(name, mean, "cycles", Source::Measured)
            .at_most(CHAIN_INSTRUCTIONS + REGISTER_MOVES)
    };
    let name = "translating and verifying 1,000 instructions, at worst";
    vec![
        mean("translated code", |it| it.translated).at_most(1.25),
        mean("naive translation", |it| it.naive),
        mean("with masks over without", |it| it.translated / it.unmasked),
        cycles("", |it| it.boundary.plain),
        cycles(" with a retpoline", |it| it.boundary.with_retpoline),
        Figure::new(name, slowest, "ms", Source::Measured).at_most(5.0),
    ]
}
