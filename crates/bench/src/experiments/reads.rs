//! File reads: from memory and from a disk, plain and through io_uring.

use super::definition::{Context, Experiment, command, no_figures, size_label};
use crate::case::{Case, Recipe, Sides};
use crate::plan::{Contents, Fixture, Storage};
use crate::report::{Figure, Row, Source};
use crate::workloads::{Found, Unavailable};

const SMALL_BLOCK: usize = 64;
const DISK_BLOCK: u64 = 1024;
/// Beyond this, Zhou et al. found that a deeper queue gains nothing.
const URING_DEPTH: u64 = 128;

pub static TMPFS: Experiment = Experiment {
    name: "tmpfs",
    title: "Reads from tmpfs, by block size",
    operation: "read",
    note: "io_uring has a queue of 128, and is not accelerated. Its cost includes that of the \
           kernel's worker threads.",
    cases: |context| {
        let sizes = context.sweep(&[64, 256, 1024, 4096]);
        let plain = sizes
            .iter()
            .map(|&size| Case::new("read", size_label(size), from_memory(context, size, "none")));
        let rival = sizes.iter().map(|&size| {
            let recipe = uring(context, size, URING_DEPTH, "enter");
            Case::new("io_uring", size_label(size), recipe)
        });
        plain.chain(rival).collect()
    },
    figures: no_figures,
};

pub static URING: Experiment = Experiment {
    name: "uring",
    title: "Reads of 64 B through io_uring, by queue depth",
    operation: "read",
    note: "Nothing here is accelerated. SQPOLL wants a CPU of its own: under emulation there is \
           none, and its count is mostly the poller's spinning.",
    cases: |context| {
        let mut cases = Vec::new();
        for (series, mode) in [
            ("io_uring", "enter"),
            ("on ramfs", "ramfs"),
            ("SQPOLL", "sqpoll"),
        ] {
            for depth in context.sweep(&[1, 4, 16, 64, 256, 1024]) {
                cases.push(Case::new(
                    series,
                    depth,
                    uring(context, SMALL_BLOCK, depth, mode),
                ));
            }
        }
        cases
    },
    figures: no_figures,
};

pub static COMPUTE: Experiment = Experiment {
    name: "compute",
    title: "A read of 64 B and then a computation, by its instructions",
    operation: "read",
    note: "Four instructions in ten touch memory.",
    cases: |context| {
        let lengths = context
            .sweep(&[10, 100, 300, 1000, 3000, 10_000])
            .into_iter();
        lengths
            .map(|length| Case::new("compute", length, from_memory(context, SMALL_BLOCK, length)))
            .collect()
    },
    figures: break_even,
};

pub static NVME: Experiment = Experiment {
    name: "nvme",
    title: "Reads of 1 KiB from a disk",
    operation: "read",
    note: "One pass over a file that is not in the page cache, with read-ahead.",
    cases: |context| {
        [("only read", "none"), ("read and sum", "sum")]
            .map(|(point, work)| Case::new("read", point, from_disk(context, work)))
            .into()
    },
    figures: no_figures,
};

pub fn data() -> Fixture {
    Fixture {
        name: "data".into(),
        contents: Contents::Bytes(16 << 20),
    }
}

fn from_memory(context: &Context, size: usize, work: impl ToString) -> Found<Recipe> {
    let recipe = Recipe::workload(
        command(
            context.workloads.c("read.c")?,
            &[&data().name, &size, &work],
        ),
        context.warm_up(1000, 500_000),
        context.operations(3000, 2_000_000),
    );
    Ok(recipe.reading(data()))
}

fn from_disk(context: &Context, work: &str) -> Found<Recipe> {
    if !context.has_disk {
        return Err(Unavailable::Needs("name a folder on the disk with --disk"));
    }
    let (warm_up, reads) = (
        context.warm_up(1000, 200_000),
        context.operations(8000, 1_000_000),
    );
    let file = Fixture {
        name: "data".into(),
        contents: Contents::Bytes((warm_up + reads) * DISK_BLOCK),
    };
    let program = command(
        context.workloads.c("read.c")?,
        &[&file.name, &DISK_BLOCK, &work],
    );
    Ok(Recipe::workload(program, warm_up, reads)
        .reading(file)
        .at(Storage::Disk))
}

fn uring(context: &Context, size: usize, depth: u64, mode: &str) -> Found<Recipe> {
    if mode == "ramfs" && !context.is_root {
        return Err(Unavailable::Needs("mounting ramfs needs root"));
    }
    let reads = match mode {
        // Each batch can cost a whole time slice of spinning.
        "sqpoll" if context.counting => depth * 16,
        _ => context.operations(4096, 2_000_000).next_multiple_of(depth),
    };
    let program = command(
        context.workloads.with_liburing("uring.c")?,
        &[&data().name, &size, &depth, &mode],
    );
    Ok(Recipe::workload(program, depth, reads)
        .reading(data())
        .on(Sides::Native))
}

/// Where the gain first falls to nothing, on a straight line between the cases on either side.
fn break_even(rows: &[Row]) -> Vec<Figure> {
    let crossing = |pair: &[Row]| {
        let point = |row: &Row| Some((row.point.parse::<f64>().ok()?, row.outcome.gain()?));
        let ((short, gain), (long, loss)) = (point(&pair[0])?, point(&pair[1])?);
        let source = match pair[0].source()? {
            Source::Counted => Source::Modelled,
            source => source,
        };
        (gain > 0.0 && loss <= 0.0).then(|| {
            let state = if pair[0].isolation { "on" } else { "off" };
            let name = format!("break-even path length, isolation {state}");
            let length = short + (long - short) * gain / (gain - loss);
            Figure::new(name, length.round(), "instructions", source)
        })
    };
    rows.chunk_by(|a, b| a.isolation == b.isolation)
        .filter_map(|rows| rows.windows(2).find_map(crossing))
        .collect()
}
