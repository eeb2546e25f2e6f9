//! Feeds the verifier generated code, and has iced-x86 and a second checker judge what it accepts.
//!
//! `UNDERPASS_INPUTS` and `UNDERPASS_SEED` choose how many inputs there are, and which.

mod agreement;
#[path = "../common/mod.rs"]
mod common;
mod inputs;
mod rows;
mod sandbox;

use std::env;

use fastrand::Rng;
use iced_x86::InstructionInfoFactory;
use underpass_verifier::verify;

pub const POINTS: u32 = 2;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn whatever_is_accepted_is_understood_and_confined() {
    let count = setting("UNDERPASS_INPUTS", 1_000_000);
    let mut rng = Rng::with_seed(setting("UNDERPASS_SEED", 1));
    let rows = rows::all();
    let mut covered = vec![false; rows.len()];
    let mut factory = InstructionInfoFactory::new();
    let mut input = inputs::Input::default();
    let (mut accepted, mut landed) = (0, 0);
    for _ in 0..count {
        input.generate(&mut rng, &rows);
        let points = common::points(input.landing);
        let Ok(verified) = verify(&input.code, input.epilogue, &points, 0) else {
            continue;
        };
        accepted += 1;
        landed += u64::from(input.landing != 0);
        if let Some(row) = input.row {
            covered[row] = true;
        }
        let checked = agreement::decode(&input.code, &mut factory)
            .and_then(|code| sandbox::check(&code, &input, verified.verdict(), &mut rng));
        if let Err(problem) = checked {
            panic!(
                "{:02x?}, epilogue {}, landing {}: {problem}",
                input.code, input.epilogue, input.landing
            );
        }
    }
    let missed = Vec::from_iter(rows.iter().zip(covered).filter(|(_, covered)| !covered));
    println!(
        "{count} inputs, {accepted} accepted, {landed} with a landing, {} rows",
        rows.len()
    );
    assert!(missed.is_empty(), "no input had {missed:x?}");
    assert!(accepted >= count / 10 && landed >= count / 1000);
}
