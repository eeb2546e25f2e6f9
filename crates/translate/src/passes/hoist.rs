//! Checks a pointer where the program tests it for null, if it is about to be used.
//!
//! The mask then makes the very flags of the test, which so need not run. Nothing may branch between
//! the test and the use, or a value that is no pointer could end a trace that would have gone on.

use iced_x86::{Code, Instruction, Register};

use crate::analysis::loops::MAX_FIELD_OFFSET;
use crate::ir::{Body, Input, Op};
use crate::recipe::Recipe;
use crate::registers::bit;
use crate::step::{Kind, Step};
use crate::trace::Masks;

/// How many operations ahead a use is looked for.
const REACH: usize = 16;

/// The register that `instruction` tests against itself, if the trace has it where the user does.
fn tested(instruction: &Instruction, input: &Input<'_>) -> Option<Register> {
    let register = instruction.op0_register();
    (instruction.code() == Code::Test_rm64_r64 && instruction.op1_register() == register)
        .then_some(register)
        .filter(|&it| it != Register::RSP && input.own.set & bit(it) == 0)
}

/// Whether the step reads or writes a field of what one of `pointers` points to.
fn uses(step: &Step, pointers: u16) -> bool {
    let (it, base) = (&step.instruction, step.instruction.memory_base());
    step.accesses
        && base.is_gpr64()
        && pointers & bit(base) != 0
        && (it.memory_index(), it.segment_prefix()) == (Register::None, Register::None)
        && (it.memory_displacement64() as i64).unsigned_abs() < MAX_FIELD_OFFSET
}

/// Whether `ops` use `register`, or a copy of it, before they can branch.
fn is_used(register: Register, ops: &[Op], input: &Input<'_>) -> bool {
    let mut pointers = bit(register);
    for op in ops.iter().take(REACH) {
        let step = match *op {
            Op::Original(number) => &input.node(number).step,
            Op::Label(_) | Op::Transfer(_) | Op::At(_) | Op::Expect(_) => continue,
            Op::Match(it) if it.otherwise.is_none() => continue,
            _ => return false,
        };
        let (to, from) = (
            step.instruction.op0_register(),
            step.instruction.op1_register(),
        );
        match (step.kind, step.instruction.code()) {
            (Kind::Hint, _) => {}
            _ if uses(step, pointers) => return true,
            (Kind::Return | Kind::Leave, _) => return false,
            (Kind::Pop, _) => pointers &= !bit(to),
            (_, Code::Mov_rm64_r64 | Code::Mov_r64_rm64)
                if !step.accesses && pointers & bit(from) != 0 =>
            {
                pointers |= bit(to) & !input.own.set;
            }
            _ => pointers &= !step.written,
        }
    }
    false
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    if input.masks != Masks::Shared {
        return;
    }
    body.rewrite(|ops, body| {
        for (position, op) in ops.iter().enumerate() {
            if let Op::Original(number) = *op
                && let test = &input.node(number).step.instruction
                && let Some(register) = tested(test, input)
                && let [Op::Original(branch), ref rest @ ..] = ops[position + 1..]
                && let [Op::At(_), Op::Exit(Code::Je_rel32_64, ..), ref rest @ ..]
                | [Op::Jump(Code::Je_rel32_64, _), ref rest @ ..] = *rest
                && input.node(branch).step.kind == Kind::Branch
                && is_used(register, rest, input)
            {
                let (defer, place) = (body.defer(Recipe::Repeat(*test)), input.node(branch).place);
                let check = Op::Check(register);
                (body.ops).extend([Op::Origin(number), defer, Op::At(place), check]);
            } else {
                body.ops.push(*op);
            }
        }
    });
}
