//! Whole commands whose loop is generated code.

use std::ffi::OsString;

use super::definition::{Context, Experiment, command, no_figures};
use crate::case::{Case, Recipe};
use crate::plan::Work;
use crate::workloads::Found;

const BLOCK_BYTES: u32 = 64;

pub static RUNTIMES: Experiment = Experiment {
    name: "runtimes",
    title: "Generated code: Java, Node and a loop in writable memory",
    operation: "call",
    note: "Each is one cold run. The start of the runtime and of underpass, the JIT's compiling, and \
           all translating and supervising are included.",
    cases,
    figures: no_figures,
};

fn cases(context: &Context) -> Vec<Case> {
    let workloads = context.workloads;
    let case = |name, calls: u64, words: &dyn Fn(u64) -> Found<Vec<OsString>>| {
        let calls = context.quickened(if context.counting { calls } else { 4 * calls });
        let recipe = words(calls).and_then(|command| {
            let timer = workloads.c("timed.c")?;
            Ok(Recipe::once(calls, Work::Whole { timer, command }))
        });
        Case::new("cold", name, recipe)
    };
    let generated = |calls: u64| Ok(command(workloads.c("generated.c")?, &[&calls]));
    let java = |calls: u64| {
        let (java, classes) = workloads.java("Read.java")?;
        let classes = classes.display();
        Ok(command(
            java,
            &[&"-cp", &classes, &"Read", &calls, &BLOCK_BYTES],
        ))
    };
    let node = |calls: u64| {
        let script = workloads.folder().join("read.js");
        Ok(command(
            workloads.node()?,
            &[&script.display(), &calls, &BLOCK_BYTES],
        ))
    };
    let mut cases = vec![case("generated loop", 1_000_000, &generated)];
    if !context.quick {
        cases.extend([
            case("Java", 2_500_000, &java),
            case("Node", 1_000_000, &node),
        ]);
    }
    cases
}
