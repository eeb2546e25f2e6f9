//! A packet counter on a raw socket, beside the same in XDP.

use super::definition::{Context, Experiment, command, no_figures, size_label};
use crate::case::{Case, Recipe, Sides};
use crate::workloads::{Found, Unavailable};

pub static PACKETS: Experiment = Experiment {
    name: "packets",
    title: "Counting packets with a raw socket and with XDP, by size",
    operation: "packet",
    note: "The program sends the packets to itself, so every figure includes the cost of sending. \
           XDP is not accelerated.",
    cases: |context| {
        let mut cases = Vec::new();
        for (series, way, work) in [
            ("socket", "socket", "none"),
            ("socket, sum", "socket", "sum"),
            ("XDP", "xdp", "none"),
            ("XDP, sum", "xdp", "sum"),
        ] {
            for size in context.sweep(&[128, 512, 1472]) {
                cases.push(Case::new(
                    series,
                    size_label(size),
                    count(context, way, size, work),
                ));
            }
        }
        cases
    },
    figures: no_figures,
};

fn count(context: &Context, way: &str, size: usize, work: &str) -> Found<Recipe> {
    if !context.is_root {
        return Err(Unavailable::Needs("a raw socket needs root"));
    }
    let (interface, sides) = match (way, context.interface) {
        ("xdp", None) => {
            return Err(Unavailable::Needs(
                "name an interface for XDP with --interface",
            ));
        }
        ("xdp", Some(interface)) => (interface, Sides::Native),
        (_, interface) => (interface.unwrap_or("lo"), Sides::Both),
    };
    let recipe = Recipe::workload(
        command(
            context.workloads.c("packets.c")?,
            &[&interface, &way, &size, &work],
        ),
        context.warm_up(640, 200_000),
        context.operations(1600, 1_000_000),
    );
    Ok(recipe.on(sides))
}
