//! A trace of generated code never runs the translation of bytes that have changed.

use fastrand::Rng;
use iced_x86::{InstructionInfoFactory, OpAccess};
use underpass_translate::{Kind, Options, Step, translate};

use crate::forms::CATALOGUE;
use crate::generator::Generator;
use crate::setting;
use crate::trial::{Rig, Verdict};

#[test]
fn a_changed_byte_ends_the_trace_before_it() {
    let cases = setting("UNDERPASS_CASES", 40_000) / 10;
    let mut rig = Rig::new();
    for seed in (setting("UNDERPASS_SEED", 1)..).take(cases as usize) {
        let mut rng = Rng::with_seed(!seed);
        let mut program = Generator::new(seed, None).sequence();
        let profile = program.profile(&mut rng, |ip| ip, 0);
        let trace = translate(&profile, Options::default()).unwrap();
        // The rig needs the last two bytes, the system call.
        let Some(at) = rng.choice(0..program.code.len() - 2) else {
            continue;
        };
        program.code[at] ^= 1 << rng.u8(..8);
        rig.try_trace(&program, &trace, &format!("seed {seed}, byte {at}"));
    }
    assert!(rig.count(Verdict::Unsupported) > cases / 5, "{rig}");
}

#[test]
fn every_form_that_stores_is_known_to() {
    let (mut factory, mut stores) = (InstructionInfoFactory::new(), 0);
    for form in &CATALOGUE.all {
        let mut encoder = iced_x86::Encoder::new(64);
        encoder.encode(form, 0).unwrap();
        let step = Step::decode(&encoder.take_buffer(), 0);
        let mut accesses = factory
            .info(form)
            .used_memory()
            .iter()
            .map(|it| it.access());
        let only_reads = |it| {
            matches!(
                it,
                OpAccess::Read | OpAccess::CondRead | OpAccess::NoMemAccess
            )
        };
        if step.kind == Kind::Plain && !accesses.all(only_reads) {
            assert!(step.may_store(), "{:?}", form.code());
            stores += 1;
        }
    }
    assert!(stores > 200, "{stores}");
}
