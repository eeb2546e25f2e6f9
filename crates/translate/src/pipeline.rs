//! Runs the passes in their order.

use std::fmt::Write;
use std::ops::Range;

use underpass_abi::sys::{UP_MAX_CODE, UP_MAX_POINTS};

use crate::ir::{Body, Input, Level, check, print};
use crate::passes::{
    blocks, borrow, budget, encode, flags, fold, guards, hoist, lower, rebase, recheck, reloads,
    sink, unroll,
};
use crate::profile::Profile;
use crate::relocation::Objects;
use crate::step::Kind;
use crate::trace::{Options, TooLarge, Trace, Translation};

type Pass = fn(&mut Body, &Input<'_>);

/// Those between `blocks`, which makes the IR, and `encode`. Each has the level that it leaves.
const PASSES: [(&str, Pass, Level); 11] = [
    ("unroll", unroll::run, Level::Original),
    ("recheck", recheck::run, Level::Original),
    ("fold", fold::run, Level::Original),
    ("hoist", hoist::run, Level::Original),
    ("lower", lower::run, Level::Lowered),
    ("guards", guards::run, Level::Guarded),
    ("flags", flags::run, Level::Final),
    ("reloads", reloads::run, Level::Final),
    ("rebase", rebase::run, Level::Final),
    ("sink", sink::run, Level::Final),
    ("budget", budget::run, Level::Final),
];

pub fn translate(profile: &Profile, options: Options) -> Result<Trace, TooLarge> {
    Ok(translate_within(profile, options, &[])?.trace)
}

/// `objects` has the address range of each ELF file that the process has mapped.
pub fn translate_within(
    profile: &Profile,
    options: Options,
    objects: &[Range<u64>],
) -> Result<Translation, TooLarge> {
    let objects = Objects(objects);
    within_limits(run(profile, options, false, objects, &mut |_, _, _| ()))
}

/// The same with the default options, but in a tenth less time and with a few more moves.
pub fn draft_within(profile: &Profile, objects: &[Range<u64>]) -> Result<Translation, TooLarge> {
    let (options, objects) = (Options::default(), Objects(objects));
    within_limits(run(profile, options, true, objects, &mut |_, _, _| ()))
}

fn within_limits(translation: Translation) -> Result<Translation, TooLarge> {
    let Trace { code, points, .. } = &translation.trace;
    if code.len() > UP_MAX_CODE as usize || points.len() > UP_MAX_POINTS as usize {
        return Err(TooLarge);
    }
    Ok(translation)
}

/// The IR after each pass, under the pass's name.
pub fn print_passes(profile: &Profile, options: Options) -> String {
    let mut text = String::new();
    let mut watch = |name: &str, body: &Body, input: &Input<'_>| {
        if name == "blocks" {
            text.clear();
        }
        let _ = write!(text, "== {name}\n{}", print(body, input));
    };
    run(profile, options, false, Objects(&[]), &mut watch);
    text
}

fn run(
    profile: &Profile,
    Options { masks }: Options,
    is_draft: bool,
    objects: Objects<'_>,
    watch: &mut dyn FnMut(&str, &Body, &Input<'_>),
) -> Translation {
    let input = &Input {
        profile,
        objects,
        masks,
        is_draft,
        own: borrow::run(profile, masks),
    };
    let mut after = |name, body: &Body, level| {
        if cfg!(debug_assertions)
            && let Err((position, rule)) = check(body, level)
        {
            panic!(
                "after {name}, at {position}: {rule}\n{}",
                print(body, input)
            );
        }
        watch(name, body, input);
    };
    let mut cuts = Vec::new();
    'again: loop {
        let mut body = blocks::run(input, &cuts);
        after("blocks", &body, Level::Original);
        for (name, pass, level) in PASSES {
            pass(&mut body, input);
            if !body.cuts.is_empty() {
                cuts.append(&mut body.cuts);
                continue 'again;
            }
            after(name, &body, level);
        }
        let mut translation = encode::run(&mut body, input);
        if body.cuts.is_empty() {
            (translation.relocations).take_if(|_| !keeps_to_objects(profile, objects));
            return translation;
        }
        cuts.append(&mut body.cuts);
    }
}

/// Whether all the code lies in objects and is not generated, and only indirect branches lead from one to another.
fn keeps_to_objects(profile: &Profile, objects: Objects<'_>) -> bool {
    let mut home = &(0..0);
    profile.nodes.iter().all(|node| {
        if !home.contains(&node.place.ip) {
            match objects.holding(node.place.ip) {
                Some(object) => home = &objects.0[usize::from(object)],
                None => return false,
            }
        }
        let is_direct = matches!(node.step.kind, Kind::Jump | Kind::Branch | Kind::Call);
        !node.step.is_generated
            && home.contains(&node.next().ip)
            && (!is_direct || home.contains(&node.taken().ip))
            && (node.targets.iter()).all(|target| objects.holding(target.ip).is_some())
    })
}
