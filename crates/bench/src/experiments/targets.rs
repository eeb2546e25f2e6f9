//! The experiments behind the project's own targets.

use super::definition::{Context, Experiment, command};
use crate::case::{Case, Recipe, Sides};
use crate::plan::Work;
use crate::report::{Figure, Outcome, Row, Source};
use crate::workloads::Found;

const COLD_CALLS: u64 = 100_000;
const COLD_SPACING: u64 = 20_000;
const PROCESSES: u64 = 100;

pub static CHAIN: Experiment = Experiment {
    name: "chain",
    title: "A loop of getppid",
    operation: "call",
    note: "The best case: next to no code between the calls.",
    cases: |context| vec![Case::new("getppid", "", calls(context, "getppid"))],
    figures: |rows| {
        let name = "cost of a chained call, against a native one";
        isolated(rows)
            .filter_map(|row| {
                Some(Figure::new(name, ratio(row)?, "×", row.source()?).at_most(0.55))
            })
            .collect()
    },
};

pub static COLD: Experiment = Experiment {
    name: "cold",
    title: "Calls too far apart to pay",
    operation: "call",
    note: "The whole run under the default policy, with the supervisor and its start included.",
    cases: |context| {
        let point = format!("{COLD_SPACING} instructions");
        vec![Case::new("getppid", point, cold(context))]
    },
    figures: |rows| {
        let name = "extra cost for a program that cannot gain";
        let figure = |row: &Row| {
            let figure = Figure::new(name, (ratio(row)? - 1.0) * 100.0, "%", row.source()?);
            Some(figure.at_most(1.0))
        };
        isolated(rows).filter_map(figure).collect()
    },
};

pub static FOOTPRINT: Experiment = Experiment {
    name: "footprint",
    title: "The supervisor's memory",
    operation: "process",
    note: "Its peak resident memory while the processes are all alive and accelerated.",
    cases: |context| vec![Case::new("processes", PROCESSES, footprint(context))],
    figures: |rows| {
        let figure = |row: &Row| match row.outcome {
            Outcome::Resident { bytes, .. } => {
                let name = format!("supervisor's memory with {PROCESSES} processes");
                Some(Figure::new(name, bytes as f64 / 1e6, "MB", Source::Counted).at_most(50.0))
            }
            _ => None,
        };
        isolated(rows).filter_map(figure).collect()
    },
};

pub static THREADS: Experiment = Experiment {
    name: "threads",
    title: "A loop of getppid in many threads",
    operation: "call",
    note: "The threads are all alive at once, and share one trace.",
    cases: |context| {
        let counts = context.sweep(&[10, 100, 1000]).into_iter();
        counts
            .map(|count| Case::new("threads", count, threads(context, count)))
            .collect()
    },
    figures: |rows| growth(rows).into_iter().collect(),
};

/// A call that does nothing, and so counts the instructions of the transition alone.
pub fn null_call(context: &Context) -> Found<Recipe> {
    Ok(calls(context, "null")?.on(Sides::Native))
}

fn calls(context: &Context, call: &str) -> Found<Recipe> {
    Ok(Recipe::workload(
        command(context.workloads.c("calls.c")?, &[&call]),
        context.warm_up(2000, 1_000_000),
        context.operations(20_000, 10_000_000),
    ))
}

/// Not shortened in a quick run, since the supervisor's start would then weigh more.
fn cold(context: &Context) -> Found<Recipe> {
    let spaced = context.workloads.c("spaced.c")?;
    let work = Work::Whole {
        timer: context.workloads.c("timed.c")?,
        command: command(spaced, &[&COLD_SPACING, &0, &COLD_CALLS]),
    };
    Ok(Recipe {
        whole_machine: true,
        ..Recipe::once(COLD_CALLS, work).on(Sides::BothAsShipped)
    })
}

fn footprint(context: &Context) -> Found<Recipe> {
    let blocks = context.warm_up(500, 200_000);
    let work = command(context.workloads.c("processes.c")?, &[&PROCESSES, &blocks]);
    Ok(Recipe::once(PROCESSES, Work::Footprint(work)).on(Sides::Accelerated))
}

/// Each thread makes as many calls whatever their number, so that its fixed costs weigh the same.
fn threads(context: &Context, threads: u64) -> Found<Recipe> {
    let each = context.operations(200, 20_000);
    let warm_up = context.warm_up(2000, 2_000_000).div_ceil(threads);
    let program = command(context.workloads.c("threads.c")?, &[&threads]);
    Ok(Recipe {
        operations: each * threads,
        ..Recipe::workload(program, warm_up, each)
    })
}

fn growth(rows: &[Row]) -> Option<Figure> {
    let (few, many) = (isolated(rows).next()?, isolated(rows).last()?);
    let name = format!(
        "growth of a call's cost from {} to {} threads",
        few.point, many.point
    );
    let percent = (many.outcome.accelerated()? / few.outcome.accelerated()? - 1.0) * 100.0;
    Some(Figure::new(name, percent, "%", many.source()?).at_most(10.0))
}

/// The targets are set for a machine with page-table isolation.
fn isolated(rows: &[Row]) -> impl Iterator<Item = &Row> {
    rows.iter().filter(|row| row.isolation)
}

fn ratio(row: &Row) -> Option<f64> {
    Some(row.outcome.accelerated()? / row.outcome.native()?)
}
