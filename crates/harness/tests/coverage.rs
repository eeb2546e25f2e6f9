//! Compiler output must translate: every instruction of some system binaries, each on its own.

use std::collections::BTreeMap;
use std::{env, fs};

use iced_x86::{FlowControl, Instruction};
use object::{Object, ObjectSection};
use underpass_abi::sys::UP_EXIT_UNSUPPORTED;
use underpass_translate::{Options, Profile, Step, translate};
use underpass_verifier::verify;

fn translates(step: Step) -> bool {
    let mut profile = Profile::new(step.ip());
    profile.record(profile.entry(), &[step]).unwrap();
    let trace = translate(&profile, Options::default()).unwrap();
    if let Err(refusal) = verify(&trace.code, trace.epilogue, &trace.points, 0) {
        panic!("{}: {refusal}", step.instruction);
    }
    let mut kinds = trace.points.iter().map(|point| u32::from(point.kind));
    kinds.all(|kind| kind != UP_EXIT_UNSUPPORTED)
}

/// Padding and deliberate traps, which no hot path runs.
fn is_trap(instruction: &Instruction) -> bool {
    instruction.is_privileged()
        || matches!(
            instruction.flow_control(),
            FlowControl::Interrupt | FlowControl::Exception
        )
}

/// `UNDERPASS_BINARIES` can name others, with spaces between them.
#[test]
fn nearly_all_of_the_c_library_translates() {
    let binaries = env::var("UNDERPASS_BINARIES");
    let libc = "/lib/x86_64-linux-gnu/libc.so.6";
    for path in binaries.as_deref().unwrap_or(libc).split(' ') {
        let file = fs::read(path).unwrap();
        let file = object::File::parse(&*file).unwrap();
        let section = file.section_by_name(".text").unwrap();
        let text = section.data().unwrap();

        let mut refused = BTreeMap::<_, usize>::new();
        let (mut offset, mut count) = (0, 0);
        while offset < text.len() {
            let step = Step::decode(&text[offset..], section.address() + offset as u64);
            offset += step.instruction.len().max(1);
            count += 1;
            if !is_trap(&step.instruction) && !translates(step) {
                *refused.entry(step.instruction.code()).or_default() += 1;
            }
        }
        let total: usize = refused.values().sum();
        println!("{path}: {total} of {count} instructions end a trace: {refused:?}");
        assert!(total * 1000 < count);
    }
}
