//! Safe functions: each way in, and the cache that is built on them.

use super::definition::{Context, Experiment, command, size_label};
use crate::case::{Case, Recipe, Sides};
use crate::plan::{Contents, Fixture};
use crate::report::{Figure, Outcome, Row, Source};
use crate::workloads::{Found, Unavailable};

/// What a library is loaded under, so that an installed one is left alone.
const NAME: &str = "underpass-bench";
const GETPPID: &str = "getppid";
const GATE: &str = "gate";
const JMPS: &str = "JMPS";
const TRAP: &str = "trapped JMPS";
const NEEDS_ISA: Unavailable = Unavailable::Needs("JMPS itself runs only with --isa");

pub static CALLS: Experiment = Experiment {
    name: "safecall",
    title: "An empty safe function, beside other calls",
    operation: "call",
    note: "The accelerated gate is the direct call. Natively, getppid, the gate and the trap make \
           one transition each, and the others none. The paper's own figure for JMPS and RETS is \
           111 cycles in gem5, against 1,432 for a system call; nothing here measures that.",
    cases: |context| {
        let native = |call| empty_calls(context, call).map(|it| it.on(Sides::Native));
        let (jmps, trap) = match context.isa {
            true => (
                native("jmps"),
                Err(Unavailable::Needs("this CPU does not trap JMPS")),
            ),
            false => (Err(NEEDS_ISA), native("jmps")),
        };
        vec![
            Case::new("plain call", "", native("plain")),
            Case::new("vDSO clock", "", native("vdso")),
            Case::new(GETPPID, "", empty_calls(context, "getppid")),
            Case::new(GATE, "", empty_calls(context, "gate")),
            Case::new(TRAP, "", trap),
            Case::new(JMPS, "", jmps),
        ]
    },
    figures: |rows| {
        let row = |series| rows.iter().find(|it| it.isolation && it.series == series);
        let share = |way: &str, series, cost: fn(&Outcome) -> Option<f64>, limit| {
            let ratio = cost(&row(series)?.outcome)? / row(GETPPID)?.outcome.native()?;
            let name = format!("cost of {way}, against a native getppid");
            Some(Figure::new(name, ratio, "×", row(series)?.source()?).at_most(limit))
        };
        let figures = [
            share("a direct call", GATE, Outcome::accelerated, 0.5),
            share("a call by JMPS", JMPS, Outcome::native, 0.1),
        ];
        let transitions = row(GATE).into_iter().flat_map(transitions);
        figures.into_iter().flatten().chain(transitions).collect()
    },
};

pub static CACHE: Experiment = Experiment {
    name: "cache",
    title: "The safe cache, beside Redis over a Unix socket",
    operation: "request",
    note: "One client makes one request at a time, and checks each reply. Costs are those of \
           client and server together.",
    cases: |context| {
        let mut cases = Vec::new();
        for operation in ["get", "set"] {
            for &size in &[64, 4096][..if context.quick { 1 } else { 2 }] {
                let point = format!("{operation} {}", size_label(size));
                let through = |way: &str| cache(context, way, operation, size);
                let jmps = match context.isa {
                    true => through("jmps").map(|it| it.on(Sides::Native)),
                    false => Err(NEEDS_ISA),
                };
                let redis = context.workloads.installed("redis-server", "redis-server");
                let redis = redis.and_then(|server| through(&server.to_string_lossy()));
                let rivals = [(GATE, through("gate")), (JMPS, jmps), ("Redis", redis)];
                cases.extend(rivals.map(|(series, recipe)| Case::new(series, &point, recipe)));
            }
        }
        cases
    },
    figures: |rows| {
        let first = |row: &&Row| row.isolation && row.point == rows[0].point;
        rows.iter().filter(first).flat_map(transitions).collect()
    },
};

fn library(context: &Context, source: &'static str) -> Found<Fixture> {
    Ok(Fixture {
        name: NAME.into(),
        contents: Contents::SafeLibrary(context.workloads.safe_library(source)?),
    })
}

fn empty_calls(context: &Context, call: &str) -> Found<Recipe> {
    let library = library(context, "safe_empty.c")?;
    let program = context.workloads.safe_client("safe_calls.c")?;
    let recipe = Recipe::workload(
        command(program, &[&NAME, &call]),
        context.warm_up(5000, 1_000_000),
        context.operations(20_000, 10_000_000),
    );
    Ok(recipe.reading(library))
}

fn cache(context: &Context, way: &str, operation: &str, size: usize) -> Found<Recipe> {
    let library = library(context, "kv.c")?;
    let program = context.workloads.safe_client("cache.c")?;
    let recipe = Recipe::workload(
        command(program, &[&NAME, &way, &operation, &size]),
        context.warm_up(300, 20_000),
        context.operations(1000, 200_000),
    );
    Ok(Recipe {
        // A server is another process. Otherwise the supervisor's last translation would count.
        whole_machine: way.contains('/'),
        ..recipe.reading(library)
    })
}

/// The module sees every system call of an accelerated run, and natively each is a transition.
fn transitions(row: &Row) -> Vec<Figure> {
    let Outcome::Counted {
        operations,
        calls: Some(calls),
        ..
    } = row.outcome
    else {
        return Vec::new();
    };
    let sides = [
        ("native", calls.calls),
        ("accelerated", calls.calls - calls.bypassed),
    ];
    let figure = |(side, count): (&str, u64)| {
        let case = [&*row.series, &row.point].join(" ");
        let name = format!(
            "transitions in 1,000 operations, {}, {side}",
            case.trim_end()
        );
        let value = 1000.0 * count as f64 / operations as f64;
        Figure::new(name, value, "", Source::Counted)
    };
    sides.map(figure).into()
}
