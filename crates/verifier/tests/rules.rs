//! For each check in the verifier, code that only that check refuses, beside a twin that passes.
//! `scripts/mutants.sh` shows that a test fails when any one check is switched off.

mod common;

use std::time::Instant;

use common::*;
use underpass_abi::sys::*;
use underpass_verifier::sys::*;
use underpass_verifier::verify;

const CLC: u8 = 0xf8;

macro_rules! code {
    ($($part:expr),*) => { [$(&$part[..]),*].concat() };
}

fn judge(code: &[u8], epilogue: usize) -> up_rule {
    judge_landing(code, epilogue, 0)
}

fn judge_landing(code: &[u8], epilogue: usize, landing: usize) -> up_rule {
    let verified = verify(code, epilogue as u32, &points(landing as u32), 0x1000);
    verified.map_or_else(|refusal| refusal.rule(), |_| UP_RULE_NONE)
}

#[track_caller]
fn differ(good: &[u8], bad: &[u8], rule: up_rule) {
    assert_eq!(judge(good, good.len()), UP_RULE_NONE);
    assert_eq!(judge(bad, bad.len()), rule);
}

/// `body`, with a conditional jump back to its start.
fn cycle(body: &[u8]) -> Vec<u8> {
    code![body, [JNE, (body.len() as u8 + 2).wrapping_neg()]]
}

fn paid(amount: i32) -> Vec<u8> {
    spend(R8, amount, RSP).concat()
}

/// `body`, then `landing`, on whose first byte a fault resumes.
fn landed(body: &[u8], landing: &[u8]) -> up_rule {
    let code = code![body, [JMP, landing.len() as u8], landing];
    judge_landing(&code, code.len(), landing.len())
}

#[test]
fn a_fault_lands_on_an_instruction_of_the_code() {
    let code = [0xb0, CLC, CLC];
    let rules = [1, 2, 3, 4, u32::MAX as usize].map(|landing| judge_landing(&code, 3, landing));
    let [fine, astray] = [UP_RULE_NONE, UP_RULE_LANDING];
    assert_eq!(rules, [fine, astray, fine, astray, astray]);

    let code = code![paid(0), [CLC]];
    assert_eq!(judge_landing(&code, code.len(), 1), fine);
    let in_spend = 1 + spend(R8, 0, RSP)[4].len();
    assert_eq!(judge_landing(&code, code.len(), in_spend), astray);
}

#[test]
fn a_landing_knows_nothing_of_the_registers() {
    let access = memory(LOAD, RCX, RAX, 0);
    let code = code![mask(RAX), access];
    assert_eq!(judge_landing(&code, code.len(), 0), UP_RULE_NONE);
    // Another point could land between the two.
    for landing in [access.len(), code.len()] {
        assert_eq!(judge_landing(&code, code.len(), landing), UP_RULE_UNMASKED);
    }
}

#[test]
fn a_landing_leads_straight_to_the_epilogue() {
    let longest = [CLC; UP_MAX_LANDING as usize];
    assert_eq!(landed(&[], &longest), UP_RULE_NONE);
    assert_eq!(landed(&[], &code![longest, [CLC]]), UP_RULE_LANDING);
    assert_eq!(landed(&[], &[JNE, 1, CLC]), UP_RULE_NONE);
    assert_eq!(landed(&[], &[JNE, 0, CLC]), UP_RULE_LANDING);
    // This would repeat a fault for ever, at no cost to the budget.
    let back = [JMP, 5u8.wrapping_neg()];
    assert_eq!(landed(&[CLC; 8], &back), UP_RULE_LANDING);
}

#[test]
fn code_has_a_size() {
    differ(&[CLC], &[], UP_RULE_SIZE);
    let long = code![[0x49, 0xc7, 0xc0], [0; 4], [JMP, 0]].repeat(UP_MAX_CODE as usize);
    assert_eq!(judge(&long, UP_MAX_CODE as usize), UP_RULE_SIZE);
}

#[test]
fn instructions_are_whole_and_listed() {
    differ(&[0xb0, 1], &[0xb0], UP_RULE_ENCODING);
    let unlisted: [&[u8]; 12] = [
        &[0x0f, 0x05],             // syscall
        &[0xc3],                   // ret
        &[0xff, 0xe0],             // jmp *%rax
        &[0x50],                   // push
        &[0x9d],                   // popf
        &[0xfd],                   // std
        &[0xfa],                   // cli
        &[0x0f, 0x01, 0xf8],       // swapgs
        &[0x65, 0x8b, 0x00],       // a load through %gs
        &[0x67, 0x8b, 0x00],       // a 32-bit address
        &[0x66, 0x0f, 0xab, 0x08], // bts %cx, (%rax)
        &[0x66, 0xe9, 0, 0, 0, 0], // a jump on whose length CPUs disagree
    ];
    for bytes in unlisted {
        differ(&mask(RAX), &code![mask(RAX), bytes], UP_RULE_ENCODING);
    }
}

#[test]
fn the_kernel_s_addresses_stay_hidden() {
    differ(
        &[0x48, LOAD, 0xc5],
        &[0x48, LOAD, 0xc4],
        UP_RULE_STACK_POINTER,
    );
    differ(&[0xb4, 0], &[0x40, 0xb4, 0], UP_RULE_STACK_POINTER);
    differ(
        &memory(LEA, RAX, RCX, 0),
        &memory(LEA, RAX, RSP, 0),
        UP_RULE_OWN_ADDRESS,
    );
    differ(&[LEA, 0x00], &[LEA, 0x05, 0, 0, 0, 0], UP_RULE_OWN_ADDRESS);
}

#[test]
fn a_base_is_masked() {
    let access = memory(LOAD, RCX, RAX, 0);
    let after = |change: &[u8]| code![mask(RAX), change, access];
    differ(&after(&[]), &access, UP_RULE_UNMASKED);
    differ(&after(&[0xb1, 0]), &after(&[0xb4, 0]), UP_RULE_UNMASKED);
    differ(
        &after(&[0x31, 0xc8]),
        &after(&[0x48, 0x31, 0xc8]),
        UP_RULE_UNMASKED,
    );
    differ(&after(&[]), &[LOAD, 0x05, 0, 0, 0, 0], UP_RULE_UNMASKED);
    let anded = |with| code![slot(AND, RAX, with), access];
    differ(&anded(UP_SLOT_LOW), &anded(UP_SLOT_HIGH), UP_RULE_SLOT);
    let limited = |limit: &[u8]| code![limit, [0x48, AND, 0xc6], access];
    differ(
        &limited(&slot(LOAD, RSI, UP_SLOT_LOW)),
        &limited(&slot(LOAD, RSI, UP_SLOT_SPILL)),
        UP_RULE_UNMASKED,
    );
    let constant = |value: u64| code![[0x48, 0xb8], value.to_le_bytes(), access];
    differ(
        &constant((1 << 47) - 1),
        &constant(1 << 47),
        UP_RULE_UNMASKED,
    );
}

#[test]
fn a_mask_survives_only_small_steps_upwards() {
    let stepped = |step| {
        code![
            mask(RAX),
            memory(LEA, RAX, RAX, step),
            memory(LOAD, RCX, RAX, 0)
        ]
    };
    differ(&stepped(0), &stepped(-1), UP_RULE_UNMASKED);
    let most = UP_MAX_STEP as i32 - 1;
    differ(&stepped(most), &stepped(most + 1), UP_RULE_UNMASKED);
}

#[test]
fn a_mask_holds_on_every_way_in() {
    let skipped = |distance| code![[JNE, distance], mask(RAX), memory(LOAD, RCX, RAX, 0)];
    differ(
        &skipped(0),
        &skipped(mask(RAX).len() as u8),
        UP_RULE_UNMASKED,
    );
}

#[test]
fn an_index_is_small() {
    let after = |setup: &[u8]| code![mask(RAX), setup, indexed(true, &[LOAD], R8, RAX, RCX, 0)];
    differ(&after(&[LOAD, 0xc9]), &after(&mask(RCX)), UP_RULE_INDEX);
    differ(
        &after(&[0x83, 0xc1, 1]),
        &after(&[0x83, 0xf9, 1]),
        UP_RULE_INDEX,
    );
}

#[test]
fn a_bit_offset_is_tiny() {
    let (from_byte, from_word) = ([0x0f, 0xb6, 0xc9], [0x0f, 0xb7, 0xc9]);
    for opcode in [0xa3, 0xab, 0xb3, 0xbb] {
        let test = |wide| indexed(wide, &[0x0f, opcode], RCX, RAX, RSP, 0);
        for wide in [false, true] {
            let after = |setup: &[u8]| code![mask(RAX), setup, test(wide)];
            differ(&after(&from_byte), &after(&from_word), UP_RULE_INDEX);
        }
        let sized = |prefix: &[u8]| code![mask(RAX), from_byte, prefix, test(false)];
        differ(&sized(&[]), &sized(&[0x66]), UP_RULE_ENCODING);
    }
}

#[test]
fn a_landing_cannot_pay_for_more_instructions() {
    let stretch = [CLC; UP_MAX_LANDING as usize - 6];
    assert_eq!(landed(&[], &stretch), UP_RULE_NONE);
    let renewed = code![stretch, paid(100), stretch];
    assert_eq!(landed(&[], &renewed), UP_RULE_LANDING);
}

#[test]
fn a_displacement_stays_above_the_kernel() {
    let at = |displacement| code![mask(RAX), memory(LOAD, RCX, RAX, displacement)];
    let lowest = UP_MIN_DISPLACEMENT;
    differ(&at(lowest), &at(lowest - 1), UP_RULE_DISPLACEMENT);
}

#[test]
fn only_a_fixed_place_is_reached_through_fs() {
    let fixed = |opcode: u8, displacement: i32| {
        code![[0x64, 0x48, opcode, 0x04, 0x25], displacement.to_le_bytes()]
    };
    let good = fixed(0x8b, UP_MIN_DISPLACEMENT);
    differ(
        &good,
        &fixed(0x8b, UP_MIN_DISPLACEMENT - 1),
        UP_RULE_DISPLACEMENT,
    );
    let others: [&[u8]; 7] = [
        &[0x64, 0x8b, 0x00],                   // a base
        &[0x64, 0x8b, 0x04, 0x05, 0, 0, 0, 0], // an index
        &[0x64, 0x8b, 0x04, 0x24],             // a slot
        &[0x64, 0xac],                         // a string
        &[0x64, 0xd9, 0x04, 0x25, 0, 0, 0, 0], // x87
        &fixed(0x8d, 0),
        &code![[0x64], good],
    ];
    let prepared = code![mask(RSI), [0x31, 0xc0]];
    for bytes in others {
        differ(&good, &code![prepared, bytes], UP_RULE_ENCODING);
    }
    assert!(
        verify(&good, good.len() as u32, &points(0), 0)
            .unwrap()
            .verdict()
            .fs
    );
}

#[test]
fn a_probe_stays_in_the_hole() {
    let after = |slot| code![pext(R8, RAX, slot), probe(R8, R8)];
    differ(&after(UP_SLOT_HIGH), &after(UP_SLOT_LOW), UP_RULE_PROBE);
}

#[test]
fn only_slots_are_reached_through_the_stack_pointer() {
    let spill = slot(STORE, RAX, UP_SLOT_SP);
    for offset in [
        UP_SLOT_EXIT,
        UP_SLOT_SP + 1,
        UP_SLOT_FS,
        UP_SLOT_BUDGET,
        UP_SLOT_LOW,
        UP_SLOT_FLAGS,
    ] {
        differ(&spill, &slot(STORE, RAX, offset), UP_RULE_SLOT);
    }
    differ(&spill, &slot(LOAD, RAX, UP_SLOTS_SIZE), UP_RULE_SLOT);
    differ(
        &spill,
        &indexed(true, &[STORE], RAX, RSP, RCX, 16),
        UP_RULE_SLOT,
    );
    differ(&exit(1), &[0xc7, 0x04, 0x0c, 1, 0, 0, 0], UP_RULE_SLOT);
}

#[test]
fn an_exit_names_a_point() {
    differ(&exit(1), &exit(0), UP_RULE_EXIT);
    differ(&exit(2), &exit(3), UP_RULE_EXIT);
}

#[test]
fn strings_are_masked_and_paid_for() {
    let both = code![mask(RSI), mask(RDI)];
    differ(
        &code![both, [0xa4]],
        &code![mask(RSI), [0xa4]],
        UP_RULE_STRING,
    );
    let counted = spend(R8, 0, RCX).concat();
    let good = code![both, mask(RCX), counted, REP_MOVSB];
    differ(&good, &code![both, mask(RCX), REP_MOVSB], UP_RULE_REP);
    differ(&good, &code![both, counted, REP_MOVSB], UP_RULE_SPEND);
    differ(&good, &code![mask(RCX), counted, REP_MOVSB], UP_RULE_STRING);
    let escape = memory(LOAD, RAX, RAX, 0);
    differ(
        &good,
        &code![both, mask(RCX), counted, escape],
        UP_RULE_SPEND,
    );
}

#[test]
fn a_spend_is_exactly_its_sequence() {
    let other = R8 + 1;
    for (position, wrong) in [
        (1, memory(LEA, R8, R8, -1)),
        (1, memory(LEA, R8, other, 1)),
        (2, slot(STORE, other, UP_SLOT_BUDGET)),
        (3, pext(R8, other, UP_SLOT_HIGH)),
        (4, vec![CLC]),
    ] {
        let mut parts = spend(R8, 1, RSP);
        parts[position] = wrong;
        differ(&paid(1), &parts.concat(), UP_RULE_SPEND);
    }
}

#[test]
fn jumps_land_on_instructions() {
    differ(&[JMP, 0], &[JMP, 1], UP_RULE_JUMP_OUTSIDE);
    differ(&[JMP, 0], &[JMP, 0xfd], UP_RULE_JUMP_OUTSIDE);
    differ(&[JMP, 0, 0xb0, 0], &[JMP, 1, 0xb0, 0], UP_RULE_JUMP_INSIDE);
    let back = |start: &[u8]| code![[0xb0], cycle(&code![start, paid(9)])];
    differ(
        &code![[0xb0, 0], cycle(&paid(9))],
        &back(&[0]),
        UP_RULE_JUMP_INSIDE,
    );
    let into = |distance| code![[JNE, distance], paid(1)];
    differ(
        &into(0),
        &into(spend(R8, 1, RSP)[0].len() as u8),
        UP_RULE_JUMP_INSIDE,
    );
}

#[test]
fn loops_keep_their_masks_and_pay() {
    differ(
        &code![[CLC], cycle(&paid(6))],
        &code![[CLC], cycle(&paid(5))],
        UP_RULE_LOOP_BUDGET,
    );
    let chase = |then: &[u8]| code![memory(LOAD, RAX, RAX, 0), then, paid(9)];
    let bad = code![mask(RAX), cycle(&chase(&[]))];
    differ(
        &code![mask(RAX), cycle(&chase(&mask(RAX)))],
        &bad,
        UP_RULE_LOOP_MASK,
    );
    let forgetful = code![forget_all_but(0), memory(LEA, RAX, RAX, -1), paid(9)];
    differ(
        &code![mask(RAX), cycle(&forgetful)],
        &bad,
        UP_RULE_LOOP_MASK,
    );
}

#[test]
fn a_straight_path_has_an_end() {
    let most = UP_MAX_DEPTH as usize;
    differ(&vec![CLC; most], &vec![CLC; most + 1], UP_RULE_DEPTH);
    const { assert!(UP_MAX_DEPTH + UP_BUDGET <= 50_000) };
}

#[test]
fn the_epilogue_only_moves_slots() {
    let restore = slot(LOAD, R8, UP_SLOT_SPILL);
    assert_eq!(judge(&restore, 0), UP_RULE_NONE);
    assert_eq!(judge(&restore, 1), UP_RULE_EPILOGUE);
    assert_eq!(judge(&restore, restore.len() + 1), UP_RULE_EPILOGUE);
    assert_eq!(judge(&restore.repeat(9), 0), UP_RULE_EPILOGUE);
    assert_eq!(judge(&[CLC], 0), UP_RULE_EPILOGUE);
}

#[test]
fn the_verdict_names_all_that_the_head_must_fill() {
    let code = code![slot(LOAD, RSI, UP_SLOT_SPILL), [0xf7, 0xe1], mask(RDI)];
    let verified = verify(&code, code.len() as u32, &points(0), 0).unwrap();
    assert_eq!(verified.verdict().registers, 0b1100_0111);
    let slots = 1 << (UP_SLOT_SPILL / 8) | 1 << (UP_SLOT_LOW / 8);
    assert_eq!(verified.verdict().slots, slots);
}

#[test]
#[ignore = "it is timed, so only make fuzz runs it"]
fn time_is_linear() {
    let access = code![mask(RAX), memory(LOAD, RAX, RAX, 8), [JNE, 0]];
    let piece = code![forget_all_but(0), cycle(&code![access.repeat(3), paid(20)])];
    let per_byte = |size: usize| {
        let code = piece.repeat(size / piece.len());
        let once = |_| {
            let start = Instant::now();
            assert_eq!(judge(&code, code.len()), UP_RULE_NONE);
            start.elapsed().as_nanos() as f64 / code.len() as f64
        };
        (0..200).map(once).fold(f64::MAX, f64::min)
    };
    let [usual, tenfold, most] = [12_000, 120_000, UP_MAX_CODE as usize].map(per_byte);
    println!("ns a byte at 12 kB, 120 kB and the limit: {usual:.1}, {tenfold:.1}, {most:.1}");
    assert!(tenfold.max(most) < 2.5 * usual);
}
