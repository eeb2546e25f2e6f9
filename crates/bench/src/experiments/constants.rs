//! Checks the cost model's constants against what the module executes.

use underpass_model::{
    CHAIN_INSTRUCTIONS, ENTRY_INSTRUCTIONS, EXIT_INSTRUCTIONS, HOOK_INSTRUCTIONS, LINK_INSTRUCTIONS,
};

use super::definition::{Context, Experiment, command};
use crate::case::{Case, Recipe, Sides};
use crate::report::{Figure, Outcome, Row, Source};
use crate::workloads::Found;

/// The nops in the path of `parts.c` that has links, and those links.
const NOPS: f64 = 30_000.0;
const LINKS: f64 = 29.0;
const TOLERANCE_PERCENT: f64 = 15.0;

pub static CONSTANTS: Experiment = Experiment {
    name: "constants",
    title: "The cost model's constants",
    operation: "call",
    note: "Each loop adds one part to getppid, under the eager policy. A figure says how far the \
           model's constant for that part is from the count.",
    cases: |context| {
        let parts = ["chain", "hook", "exit", "link"];
        parts
            .map(|part| Case::new("part", part, recipe(context, part)))
            .into()
    },
    figures,
};

fn recipe(context: &Context, part: &str) -> Found<Recipe> {
    let program = command(context.workloads.c("parts.c")?, &[&part]);
    Ok(Recipe::workload(program, 1_000, 4_000).on(Sides::BothEager))
}

/// The model has the entry code of a kernel that does not isolate its page tables.
fn figures(rows: &[Row]) -> Vec<Figure> {
    let added = |part: &str| {
        let row = rows
            .iter()
            .find(|row| row.point == part && !row.isolation)?;
        let is_counted = matches!(row.outcome, Outcome::Counted { .. });
        Some(row.outcome.accelerated()? - row.outcome.native()?).filter(|_| is_counted)
    };
    let (chain, hook) = (
        added("chain").map(|it| it + ENTRY_INSTRUCTIONS),
        added("hook"),
    );
    let exit = || Some(added("exit")? - chain? - hook?);
    let link = || Some((added("link")? + NOPS - added("chain")?) / LINKS);
    let parts = [
        ("chain", chain, CHAIN_INSTRUCTIONS),
        ("hook", hook, HOOK_INSTRUCTIONS),
        ("exit", exit(), EXIT_INSTRUCTIONS),
        ("link", link(), LINK_INSTRUCTIONS),
    ];
    let figure = |(part, counted, constant): (&str, Option<f64>, f64)| {
        let name = format!("error of the model's {constant} instructions for the {part}");
        let percent = 100.0 * (constant / counted? - 1.0).abs();
        Some(Figure::new(name, percent, "%", Source::Counted).at_most(TOLERANCE_PERCENT))
    };
    parts.into_iter().filter_map(figure).collect()
}
