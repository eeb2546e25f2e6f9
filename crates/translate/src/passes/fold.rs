//! Drops a comparison of known numbers, with the exit that it can never lead to.
//!
//! Inlining makes many of these: a caller tests the constant that a function has just returned, and a
//! function the one that it has just been passed. The comparison's flags are left as a recipe.
//! Labels that nothing jumps to go as well, so that later passes forget nothing there.

use iced_x86::{ConditionCode, Instruction, Mnemonic, OpKind, Register};

use crate::analysis::constants::{Constants, is_comparison};
use crate::ir::{ALWAYS, Body, Input, Op};
use crate::recipe::{self, Recipe};
use crate::registers::{Borrowed, is_high_byte};
use crate::step::with_modrm;
use crate::trace::Masks;

/// A comparison of `left` with `right`. A `test` compares its result with zero.
struct Comparison {
    left: u64,
    right: u64,
    size: usize,
}

impl Comparison {
    fn of(instruction: &Instruction, constants: &Constants) -> Option<Self> {
        let register = instruction.op0_register();
        let (left, right) = (constants.of(register)?, constants.source(instruction)?);
        let (left, right) = match instruction.mnemonic() {
            Mnemonic::Test => (left & right, 0),
            _ => (left, right),
        };
        let size = register.size();
        Some(Self { left, right, size })
    }

    fn meets(&self, condition: ConditionCode) -> Option<bool> {
        use ConditionCode::*;
        let signed = |value: u64| (value << (64 - 8 * self.size)) as i64;
        let (left, right) = (self.left, self.right);
        Some(match condition {
            e => left == right,
            ne => left != right,
            b => left < right,
            ae => left >= right,
            be => left <= right,
            a => left > right,
            l => signed(left) < signed(right),
            ge => signed(left) >= signed(right),
            le => signed(left) <= signed(right),
            g => signed(left) > signed(right),
            s => signed(left.wrapping_sub(right)) < 0,
            ns => signed(left.wrapping_sub(right)) >= 0,
            _ => return Option::None,
        })
    }
}

/// How to make the flags of `instruction` with no register, if they rule `condition` out.
fn folded(
    instruction: &Instruction,
    condition: ConditionCode,
    constants: &Constants,
    own: Borrowed,
) -> Option<Recipe> {
    let comparison = Comparison::of(instruction, constants)?;
    (!comparison.meets(condition)?).then_some(())?;
    if comparison.left == comparison.right {
        return Some(Recipe::Equal);
    }
    let register = instruction.op0_register();
    let is_alone = [register, Register::None].contains(&instruction.op1_register());
    let value = i32::try_from(constants.of(register)?).ok()?;
    let input = recipe::Input::at(Register::None, value);
    let mut operation = *instruction;
    operation.set_code(with_modrm(operation.code()).map_or(operation.code(), |it| it.0));
    Recipe::redo(operation, register, input, own).filter(|_| is_alone)
}

/// What a register holds once a comparison has found it equal.
fn equality(instruction: &Instruction, constants: &Constants) -> Option<(Register, u64)> {
    let register = instruction.op0_register();
    (instruction.op0_kind() == OpKind::Register && !is_high_byte(register)).then_some(())?;
    let value = match instruction.mnemonic() {
        Mnemonic::Test => (instruction.op1_register() == register).then_some(0)?,
        _ => constants.source(instruction)?,
    };
    Some((register, value))
}

pub(crate) fn run(body: &mut Body, input: &Input<'_>) {
    if input.masks == Masks::Naive {
        return;
    }
    body.rewrite(|ops, body| {
        let mut is_joined = vec![false; body.labels as usize];
        let mut constants = Constants::default();
        let mut position = 0;
        while let Some(op) = ops.get(position) {
            if let Op::Original(number) = *op {
                let step = &input.node(number).step;
                if is_comparison(&step.instruction)
                    && let [Op::Original(branch), Op::At(_), Op::Exit(code, ..), ..] =
                        ops[position + 1..]
                    && code != ALWAYS
                {
                    let (it, condition) = (&step.instruction, code.condition_code());
                    if let Some(recipe) = folded(it, condition, &constants, input.own) {
                        let defer = body.defer(recipe);
                        (body.ops).extend([Op::Origin(number), defer, Op::Origin(branch)]);
                        position += 4;
                        continue;
                    }
                    let equality = equality(it, &constants);
                    if let Some((register, value)) = equality
                        && condition == ConditionCode::ne
                    {
                        constants.learn(register, value);
                    }
                }
                constants.apply(step);
            } else if let Some(label) = op.destination() {
                is_joined[label as usize] = true;
            } else if matches!(*op, Op::Label(label) if !is_joined[label as usize]) {
                position += 1;
                continue;
            } else if matches!(*op, Op::Label(_) | Op::Head(..)) {
                constants = Constants::default();
            }
            body.ops.push(*op);
            position += 1;
        }
    });
}
