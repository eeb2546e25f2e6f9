//! Translates a program as if its objects lay elsewhere, relocates the trace, and runs it.

use fastrand::Rng;
use underpass_translate::{Options, Profile, Step, draft_within, relocate, translate_within};

use crate::generator::Generator;
use crate::memory::{BASES, CODE_SIZE};
use crate::setting;
use crate::trial::{Rig, Verdict};

/// Small distances leave the program's absolute addresses within reach of the moved ones, so that
/// a translator which confused the two would be caught.
fn distance(rng: &mut Rng) -> i64 {
    let pages = [1 << 4, 1 << 8, 1 << 20, 1 << 31][rng.usize(..4)];
    rng.i64(-pages..pages) << 12
}

#[test]
fn relocated_traces_behave_as_the_original() {
    let cases = setting("UNDERPASS_CASES", 40_000) / 10;
    let mut rig = Rig::new();
    let mut patched = 0;
    for seed in setting("UNDERPASS_SEED", 1).. {
        if rig.cases() >= cases {
            break;
        }
        let program = Generator::new(seed, None).two_objects();
        let mut rng = Rng::with_seed(!seed);
        let moves = program.base == BASES[1];
        let distances = [(); 2].map(|()| if moves { distance(&mut rng) } else { 0 });
        let entry = program.start.regs.ip;
        let moved = |ip: u64| ip.wrapping_add_signed(-distances[usize::from(ip >= entry)]);
        let objects = [
            moved(program.base)..moved(entry - 1) + 1,
            moved(entry)..moved(program.base + CODE_SIZE as u64),
        ];
        if objects[0].start < objects[1].end && objects[1].start < objects[0].end {
            continue;
        }

        let profile = program.profile(&mut rng, moved, u64::MAX);
        let translation = match rng.bool() {
            true => draft_within(&profile, &objects).unwrap(),
            false => translate_within(&profile, Options::default(), &objects).unwrap(),
        };
        let relocations = translation.relocations.expect("no direct branch crosses");
        assert!(moves || relocations.is_empty());
        patched += relocations.len() as u64;
        let mut trace = translation.trace;
        relocate(&mut trace.code, &relocations, &distances).unwrap();
        for point in &mut trace.points {
            let object = usize::from(objects[1].contains(&point.ip));
            point.ip = point.ip.wrapping_add_signed(distances[object]);
        }
        rig.try_trace(&program, &trace, &format!("seed {seed}, {distances:x?}"));
    }
    println!("{patched} relocations\n{rig}");
    assert!(rig.count(Verdict::Completed) > cases / 5);
    assert!(patched > cases);
}

#[test]
fn code_that_strays_from_its_object_has_no_relocations() {
    const START: u64 = 0x7000_0000_0000;
    let objects = [START..START + 0x1000, START + 0x1000..START + 0x2000];
    let is_relocatable = |ip, bytes: &[u8]| {
        let mut profile = Profile::new(ip);
        let path = [Step::decode(bytes, ip)];
        profile.record(profile.entry(), &path).unwrap();
        let translation = translate_within(&profile, Options::default(), &objects).unwrap();
        translation.relocations.is_some()
    };
    let (nop, jump) = ([0x90], [0xeb, 0x70]);
    assert!(is_relocatable(START, &nop) && is_relocatable(START, &jump));
    assert!(!is_relocatable(START - 0x10, &nop), "in no object");
    assert!(!is_relocatable(START + 0xfff, &nop), "runs into the next");
    assert!(!is_relocatable(START + 0xff0, &jump), "jumps into the next");
}
