//! Which masks are worth keeping from one round of a loop to the next, and which loops to unroll.
//!
//! This only guides: a jump back to a loop's head masks whatever the round has lost.

use iced_x86::{Code, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, Register};
use underpass_verifier::sys::UP_MAX_STEP;

use crate::assembler::bit;
use crate::layout::Layout;
use crate::operands::MAX_FIELD_OFFSET;
use crate::profile::{Node, Profile};
use crate::step::{Kind, has_memory};

/// The most instructions in a loop that is unrolled, and the fewest rounds that it has to make.
const MAX_UNROLLED: usize = 12;
const MIN_ROUNDS: u32 = 4;

#[derive(Clone, Copy, Default)]
pub(crate) struct Loop {
    /// The user's registers that a round may change by more than a step upwards.
    pub scrambled: u16,
    /// Those that every round uses as a base, before it branches.
    pub first_bases: u16,
}

/// By node number, the loop that starts there.
pub(crate) fn loops(profile: &Profile, layout: &Layout) -> Vec<Option<Loop>> {
    let mut loops = vec![None::<Loop>; profile.len()];
    if layout.back_edges.is_empty() {
        return loops;
    }
    let mut factory = InstructionInfoFactory::new();
    let mut positions = vec![0; profile.len()];
    // For each register, the latest position that scrambles it, as of each position.
    let mut latest = Vec::with_capacity(layout.order.len());
    let mut so_far = [None; 16];
    for (position, &number) in layout.order.iter().enumerate() {
        positions[number] = position;
        let scrambled = scrambles(&profile.nodes[number].step.instruction, &mut factory);
        for (register, latest) in so_far.iter_mut().enumerate() {
            if scrambled >> register & 1 != 0 {
                *latest = Some(position as u32);
            }
        }
        latest.push(so_far);
    }

    // A round lies between its head and its jump back, since other edges point forwards.
    for &(from, head) in &layout.back_edges {
        let body = loops[head].get_or_insert_with(|| Loop {
            scrambled: 0,
            first_bases: first_bases(profile, head),
        });
        for (register, latest) in latest[positions[from]].into_iter().enumerate() {
            body.scrambled |= u16::from(latest >= Some(positions[head] as u32)) << register;
        }
    }
    loops
}

/// If `branch` closes a short, busy loop with no other branch: the numbers of its other nodes.
pub(crate) fn short_loop(profile: &Profile, branch: &Node) -> Option<Vec<usize>> {
    let instruction = &branch.step.instruction;
    let after = profile.number(branch.place.at(instruction.next_ip()));
    let ends = after.map_or(1, |number| profile.nodes[number].visits);
    if branch.visits / MIN_ROUNDS < ends {
        return None;
    }
    let mut body = Vec::new();
    let mut place = branch.place.at(instruction.near_branch_target());
    while place != branch.place {
        let number = profile.number(place)?;
        let step = &profile.nodes[number].step;
        if body.len() == MAX_UNROLLED || !matches!(step.kind, Kind::Plain | Kind::Hint) {
            return None;
        }
        body.push(number);
        place = place.at(step.instruction.next_ip());
    }
    Some(body)
}

fn scrambles(instruction: &Instruction, factory: &mut InstructionInfoFactory) -> u16 {
    if matches!(
        instruction.code(),
        Code::Add_rm64_imm8 | Code::Add_rm64_imm32
    ) && instruction.immediate(1) < UP_MAX_STEP.into()
    {
        return 0;
    }
    let used = factory.info(instruction).used_registers().iter();
    used.filter(|used| used.register().is_gpr())
        .filter(|used| !matches!(used.access(), OpAccess::Read | OpAccess::CondRead))
        .fold(0, |set, used| set | bit(used.register()))
}

fn first_bases(profile: &Profile, head: usize) -> u16 {
    let mut bases = 0;
    let mut node = &profile.nodes[head];
    while matches!(node.step.kind, Kind::Plain | Kind::Hint) {
        let instruction = &node.step.instruction;
        let displacement = instruction.memory_displacement64() as i64;
        if node.step.kind == Kind::Plain
            && has_memory(instruction)
            && instruction.mnemonic() != Mnemonic::Lea
            && instruction.memory_base().is_gpr64()
            && instruction.memory_index() == Register::None
            && instruction.segment_prefix() == Register::None
            && displacement.abs() < MAX_FIELD_OFFSET
        {
            bases |= bit(instruction.memory_base());
        }
        match profile.number(node.place.at(instruction.next_ip())) {
            Some(next) => node = &profile.nodes[next],
            None => break,
        }
    }
    bases
}
