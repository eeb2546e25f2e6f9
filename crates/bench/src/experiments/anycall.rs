//! The experiments of the AnyCall thesis, each beside its rivals.

use std::ffi::OsString;
use std::path::PathBuf;

use underpass_anycall::VECTOR_NAME;

use super::definition::{Context, Experiment, command};
use crate::case::{Case, Recipe, Sides};
use crate::plan::{Contents, Fixture, Storage, Work};
use crate::render::on_or_off;
use crate::report::{Figure, Outcome, Row, Source};
use crate::workloads::{Found, Unavailable};

const PLAIN: &str = "plain";
const ANYCALL: &str = "anycall";
const LOADING: &str = "anycall with its load";
const URING: &str = "io_uring";

/// The thesis's calls per run.
const BATCH: u32 = 200;
const FILES_PER_FOLDER: u64 = 200;
const MAGIC: &str = "#!/bin/sh";
const HOT: &str = "hot";
const DROP_CACHES: &str = "sync && echo 3 >/proc/sys/vm/drop_caches";

pub static GETPID: Experiment = Experiment {
    name: "anycall-getpid",
    title: "AnyCall: getpid, by the calls in a run",
    operation: "call",
    note: "A program's figure is under \"native\"; \"accelerated\" is bypass on the plain loop. The \
           stepped program uses anycall_loop() in place of a bounded loop.",
    cases: getpid,
    figures: |rows| figures(rows, &BATCH.to_string(), "calls", Some(0.65)),
};

pub static VECTOR: Experiment = Experiment {
    name: "anycall-vector",
    title: "AnyCall: vector open and close",
    operation: "file",
    note: "Opens 200 unnamed files in tmpfs, then closes them. \"Accelerated\" is bypass on the \
           plain loop.",
    cases: vector,
    figures: |rows| figures(rows, &BATCH.to_string(), "files", None),
};

pub static MAGIC_SEARCH: Experiment = Experiment {
    name: "anycall-magic",
    title: "AnyCall: finding files by their first bytes",
    operation: "file",
    note: "The whole process, on a tree in tmpfs (hot) or on a disk with the caches dropped (cold). \
           \"Accelerated\" is bypass on the plain build.",
    cases: |context| tool(context, "anycall-magic", MAGIC, &["magic", MAGIC]),
    figures: |rows| figures(rows, HOT, "files", None),
};

pub static DISK_USAGE: Experiment = Experiment {
    name: "anycall-du",
    title: "AnyCall: disk usage",
    operation: "file",
    note: "The whole process of du -s, on a tree in tmpfs (hot) or on a disk with the caches \
           dropped (cold). \"Accelerated\" is bypass on the plain programs.",
    cases: |context| {
        let mut cases = tool(context, "anycall-du", "-s", &["du"]);
        cases.extend(caches(context).map(|cache| {
            let du = context.workloads.installed("du", "coreutils");
            let recipe = du.and_then(|du| cache.recipe(context, command(du, &[&"-s"]), None));
            Case::new("GNU du", cache.name, recipe)
        }));
        cases
    },
    figures: |rows| figures(rows, HOT, "files", Some(1.0)),
};

/// The model needs a rival's entries, which are what it is there to save.
fn rival_sides(context: &Context) -> Sides {
    match context.counting {
        true => Sides::NativeAndEntries,
        false => Sides::Native,
    }
}

/// `object` is none for plain calls.
fn batch(
    context: &Context,
    work: &str,
    object: Option<&PathBuf>,
    size: u32,
) -> Found<Vec<OsString>> {
    let object = object.map_or(PLAIN.into(), OsString::from);
    let program = context.workloads.with_libanycall("batch.c")?;
    Ok(vec![
        program.into(),
        work.into(),
        object,
        size.to_string().into(),
    ])
}

fn load_first(context: &Context, object: PathBuf, words: Vec<OsString>) -> Found<Vec<OsString>> {
    let loader = context.workloads.with_libanycall("batch.c")?;
    Ok([vec![loader.into(), "load".into(), object.into()], words].concat())
}

/// The whole process, which first has the object verified and loaded.
fn loading(context: &Context, work: &str, object: PathBuf, operations: u64) -> Found<Recipe> {
    let mut words = batch(context, work, Some(&object), BATCH)?;
    words.extend([0, operations].map(|count| count.to_string().into()));
    let timer = vec![context.workloads.c("timed.c")?.into()];
    let words = [timer, load_first(context, object, words)?].concat();
    Ok(Recipe::once(operations, Work::Timed(words)).on(Sides::Native))
}

fn getpid(context: &Context) -> Vec<Case> {
    let (warm_up, calls) = (
        context.warm_up(1000, 100_000),
        context.operations(20_000, 5_000_000),
    );
    let object = context.workloads.bpf("getpids.c");
    let plain = batch(context, "getpid", None, BATCH);
    let in_kernel = |work, size| {
        let words = batch(context, work, Some(&object.clone()?), size)?;
        Ok(Recipe::workload(words, warm_up, calls).on(rival_sides(context)))
    };
    let plain = plain.map(|words| Recipe::workload(words, warm_up, calls));
    let mut cases = vec![Case::new(PLAIN, BATCH, plain)];
    let sizes = context
        .sweep(&[1, 2, 5, 10, 20, 50, 100, BATCH])
        .into_iter();
    cases.extend(sizes.map(|size| Case::new(ANYCALL, size, in_kernel("getpid", size))));
    cases.push(Case::new(
        "anycall, stepped",
        BATCH,
        in_kernel("stepped", BATCH),
    ));
    let loading = object.and_then(|object| loading(context, "getpid", object, 10 * calls));
    cases.push(Case::new(LOADING, BATCH, loading));
    cases
}

fn vector(context: &Context) -> Vec<Case> {
    let (warm_up, files) = (
        context.warm_up(400, 20_000),
        context.operations(2000, 400_000),
    );
    let steady = |words| Recipe::workload(words, warm_up, files);
    let object = context.workloads.builtin(VECTOR_NAME);
    let in_kernel = object
        .clone()
        .and_then(|object| batch(context, "files", Some(&object), BATCH));
    let uring = context.workloads.with_liburing("uring_files.c");
    [
        (PLAIN, batch(context, "files", None, BATCH).map(steady)),
        (
            ANYCALL,
            in_kernel.map(|it| steady(it).on(rival_sides(context))),
        ),
        (
            LOADING,
            object.and_then(|object| loading(context, "files", object, files)),
        ),
        (
            URING,
            uring.map(|it| steady(command(it, &[&"files"])).on(rival_sides(context))),
        ),
    ]
    .map(|(series, recipe)| Case::new(series, BATCH, recipe))
    .into()
}

#[derive(Clone, Copy)]
struct Cache {
    name: &'static str,
    files: u64,
}

fn caches(context: &Context) -> [Cache; 2] {
    [
        (HOT, context.operations(20_000, 200_000)),
        ("cold", context.operations(2000, 10_000)),
    ]
    .map(|(name, files)| Cache { name, files })
}

impl Cache {
    /// Times `words` on the tree. `before` is run first, untimed, to have a program cached.
    fn recipe(
        self,
        context: &Context,
        words: Vec<OsString>,
        before: Option<&[OsString]>,
    ) -> Found<Recipe> {
        let hot = self.name == HOT;
        if !hot && !context.has_disk {
            return Err(Unavailable::Needs("name a folder on the disk with --disk"));
        }
        let tree = Fixture {
            name: format!("forest-{}", self.files),
            contents: Contents::Tree {
                folders: self.files / FILES_PER_FOLDER,
                files: FILES_PER_FOLDER,
                magic: MAGIC.into(),
            },
        };
        let mut steps = Vec::new();
        if let Some(before) = before {
            let words: Vec<_> = (1..=before.len()).map(|n| format!("\"${n}\"")).collect();
            steps.push(format!("{} /dev/null >&2", words.join(" ")));
            steps.push(format!("shift {}", before.len()));
        }
        steps.extend((!hot).then(|| DROP_CACHES.to_owned()));
        let mut all = Vec::new();
        if !steps.is_empty() {
            let script = steps.join(" && ") + " && exec \"$@\"";
            all.extend(["/bin/sh", "-c", &script, "sh"].map(OsString::from));
            all.extend_from_slice(before.unwrap_or_default());
        }
        all.push(context.workloads.c("timed.c")?.into());
        all.extend(words);
        all.push((&tree.name).into());
        let recipe = Recipe::once(self.files, Work::Timed(all)).reading(tree);
        Ok(recipe.at(if hot { Storage::Memory } else { Storage::Disk }))
    }
}

fn tool(context: &Context, name: &'static str, argument: &str, rival: &[&str]) -> Vec<Case> {
    let words = |mode| {
        Ok(command(
            context.workloads.companion(name)?,
            &[&mode, &argument],
        ))
    };
    let plain = |cache: Cache| cache.recipe(context, words("--plain")?, None);
    let in_kernel = |cache: Cache, with_load| {
        let cached: Vec<_> = words("--require")?;
        let timed = match with_load {
            true => load_first(context, context.workloads.builtin(name)?, cached.clone())?,
            false => cached.clone(),
        };
        let sides = if with_load {
            Sides::Native
        } else {
            rival_sides(context)
        };
        Ok(cache.recipe(context, timed, Some(&cached))?.on(sides))
    };
    let uring = |cache: Cache| {
        let mut words = vec![context.workloads.with_liburing("uring_files.c")?.into()];
        words.extend(rival.iter().map(OsString::from));
        Ok(cache.recipe(context, words, None)?.on(rival_sides(context)))
    };
    let [hot, cold] = caches(context);
    let mut cases = Vec::new();
    cases.extend([hot, cold].map(|it| Case::new(PLAIN, it.name, plain(it))));
    cases.extend([hot, cold].map(|it| Case::new(ANYCALL, it.name, in_kernel(it, false))));
    cases.push(Case::new(LOADING, hot.name, in_kernel(hot, true)));
    cases.extend([hot, cold].map(|it| Case::new(URING, it.name, uring(it))));
    cases
}

/// Compares the rows at `point`, once for each setting of isolation.
fn figures(rows: &[Row], point: &str, unit: &'static str, target: Option<f64>) -> Vec<Figure> {
    let mut figures = Vec::new();
    for isolation in [true, false] {
        let find = |series: &str| {
            let mut rows = rows.iter().filter(|row| row.isolation == isolation);
            let row = rows.find(|row| row.series == series && row.point == point)?;
            Some((row, row.outcome.native()?, row.source()?))
        };
        let (Some((_, plain, source)), Some((_, cached, _))) = (find(PLAIN), find(ANYCALL)) else {
            continue;
        };
        let cycles = |series| find(series)?.0.outcome.modelled_native();
        let name = |what: &str| format!("{what}, isolation {}", on_or_off(isolation));
        let ratio = name("cost of anycall against plain calls");
        figures.push(Figure {
            at_most: target,
            ..Figure::new(ratio, cached / plain, "×", source)
        });
        for rival in [ANYCALL, URING] {
            figures.extend(cycles(PLAIN).zip(cycles(rival)).map(|(plain, cycles)| {
                let gain = (plain / cycles - 1.0) * 100.0;
                Figure::new(
                    name(&format!("gain of {rival}")),
                    gain,
                    "%",
                    Source::Modelled,
                )
            }));
        }

        let Some((row, with_load, _)) = find(LOADING) else {
            continue;
        };
        let (Outcome::Counted { operations, .. } | Outcome::Measured { operations, .. }) =
            row.outcome
        else {
            continue;
        };
        let load = (with_load - cached) * operations as f64;
        let millions = match source {
            Source::Measured => "ms",
            _ => "million instructions",
        };
        figures.push(Figure::new(name("a load"), load / 1e6, millions, source));
        if plain > cached {
            let count = load / (plain - cached);
            figures.push(Figure::new(name("break-even"), count, unit, source));
        }
        let saved = cycles(PLAIN)
            .zip(cycles(ANYCALL))
            .map(|(plain, cached)| plain - cached);
        if let Some(saved) = saved.filter(|&saved| saved > 0.0) {
            let name = name("break-even with the transitions");
            figures.push(Figure::new(name, load / saved, unit, Source::Modelled));
        }
    }
    figures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_load_pays_once_the_savings_add_up_to_it() {
        let row = |(series, each, cycles): (&str, f64, Option<f64>)| Row {
            series: series.into(),
            point: HOT.into(),
            isolation: false,
            outcome: Outcome::Counted {
                operations: 1000,
                calls: None,
                native_instructions: each,
                accelerated_instructions: None,
                modelled_native_cycles: cycles,
                modelled_gain_percent: None,
            },
        };
        let values = |plain, cycles| {
            let rows = [
                (PLAIN, plain, cycles),
                (ANYCALL, 100.0, Some(125.0)),
                (LOADING, 2100.0, None),
            ]
            .map(row);
            let figures = figures(&rows, HOT, "files", None).into_iter();
            figures.map(|figure| figure.value).collect::<Vec<_>>()
        };
        assert_eq!(values(200.0, None), [0.5, 2.0, 20_000.0]);
        assert_eq!(values(50.0, None), [2.0, 2.0]);
        assert_eq!(values(50.0, Some(625.0)), [2.0, 400.0, 2.0, 4_000.0]);
    }
}
