//! Runs generated programs natively and translated, and demands the same state at each exit.
//!
//! `UNDERPASS_CASES` and `UNDERPASS_SEED` choose how many random cases run, and which.

mod forms;
mod generated;
mod generator;
mod memory;
mod operands;
mod program;
mod relocation;
mod sequence;
mod trial;
mod values;

use std::collections::BTreeSet;
use std::env;

use fastrand::Rng;
use iced_x86::Mnemonic;

use forms::CATALOGUE;
use generator::Generator;
use trial::{Rig, Verdict};
use values::BAD_ADDRESSES;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| value.parse().expect(name))
}

#[test]
fn every_form_behaves_as_the_original() {
    let rounds = (setting("UNDERPASS_CASES", 0) / 50_000).max(4);
    let mut seeds = Rng::with_seed(setting("UNDERPASS_SEED", 1));
    let mut rig = Rig::new();
    let mut absent = 0;
    let mut never_ran = Vec::new();
    for form in &CATALOGUE.all {
        let mut verdicts = BTreeSet::new();
        // Random operands often fault, so a form gets more rounds until one of them does not.
        for round in 0..rounds + 200 {
            if round >= rounds && verdicts.first() <= Some(&Verdict::Undefined) {
                break;
            }
            let seed = seeds.u64(..);
            let program = Generator::new(seed, None).single(form);
            verdicts.insert(rig.try_program(&program, seed));
            for bad in BAD_ADDRESSES.into_iter().filter(|_| round % 8 == 0) {
                for access in 0..program.accesses {
                    let poisoned = Generator::new(seed, Some((access, bad))).single(form);
                    rig.try_program(&poisoned, seed);
                }
            }
        }
        match verdicts.first() {
            Some(Verdict::Completed) => {}
            Some(Verdict::Undefined) => absent += 1,
            _ => never_ran.push(form.code()),
        }
    }
    let forms = CATALOGUE.all.len();
    println!("{forms} forms, of which this CPU lacks {absent}\n{rig}");
    assert!(never_ran.is_empty(), "never ran to the end: {never_ran:?}");
    assert!(forms - absent > 1500);
}

#[test]
fn random_sequences_behave_as_the_original() {
    let cases = setting("UNDERPASS_CASES", 40_000);
    let first_seed = setting("UNDERPASS_SEED", 1);
    let mut rig = Rig::new();
    let mut seed = first_seed;
    while rig.cases() < cases {
        let program = Generator::new(seed, None).sequence();
        rig.try_program(&program, seed);
        // One program in eight runs again for each of its accesses, with that one made to fault.
        for access in (0..program.accesses).filter(|_| seed.is_multiple_of(8)) {
            let bad = BAD_ADDRESSES[(access + seed as usize / 8) % BAD_ADDRESSES.len()];
            rig.try_program(&Generator::new(seed, Some((access, bad))).sequence(), seed);
        }
        seed += 1;
    }
    println!("seeds {first_seed} to {}\n{rig}", seed - 1);
    for verdict in [Verdict::Completed, Verdict::Fault, Verdict::UnknownTarget] {
        assert!(rig.count(verdict) > cases / 20, "too few of {verdict:?}");
    }
    assert!(rig.count(Verdict::Budget) > 0);
    assert!(rig.count(Verdict::Unsupported) < cases / 40);
    assert!(rig.count(Verdict::SelfModifying) < cases / 1000);
}

/// Their results differ from run to run.
fn reads_the_machine(mnemonic: Mnemonic) -> bool {
    matches!(
        mnemonic,
        Mnemonic::Rdtsc | Mnemonic::Rdtscp | Mnemonic::Rdpid
    )
}
