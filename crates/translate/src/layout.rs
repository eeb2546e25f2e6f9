//! The order of a trace's code, and the registers that it borrows.

use iced_x86::Register;

use crate::profile::Profile;
use crate::step::{Kind, has_memory};

pub(crate) struct Layout {
    /// Node numbers in reverse postorder, with a node's likeliest successor straight after it.
    /// Only the edges that close a cycle point backwards.
    pub order: Vec<usize>,
    /// Those edges, from one node to another.
    pub back_edges: Vec<(usize, usize)>,
    /// By node number, its likeliest successor.
    pub likeliest: Vec<Option<usize>>,
    /// By node number, whether more than one edge leads there.
    pub joins: Vec<bool>,
}

pub(crate) fn layout(profile: &Profile) -> Layout {
    #[derive(Clone, Copy, PartialEq)]
    enum Visit {
        New,
        Open,
        Done,
    }
    let mut visits = vec![Visit::New; profile.len()];
    let mut back_edges = Vec::new();
    let mut likeliest = vec![None; profile.len()];
    let mut joins = vec![false; profile.len()];
    let mut order = Vec::with_capacity(profile.len());
    let mut stack = vec![(None, vec![profile.entry()])];
    while let Some((open, successors)) = stack.last_mut() {
        // The least likely successor is finished first, and so is placed last.
        let Some(place) = successors.pop() else {
            if let Some(number) = *open {
                visits[number] = Visit::Done;
                order.push(number);
            }
            stack.pop();
            continue;
        };
        let Some(number) = profile.number(place) else {
            continue;
        };
        if let Some(from) = *open {
            likeliest[from] = Some(number);
        }
        joins[number] = visits[number] != Visit::New;
        match visits[number] {
            Visit::New => {
                visits[number] = Visit::Open;
                stack.push((Some(number), profile.successors(&profile.nodes[number])));
            }
            Visit::Open => back_edges.extend(open.map(|from| (from, number))),
            Visit::Done => {}
        }
    }
    order.reverse();
    Layout {
        order,
        back_edges,
        likeliest,
        joins,
    }
}

/// About one access in this many, apart from those to the stack and to fixed places, needs a mask.
const ACCESSES_PER_MASK: u64 = 3;
/// A mask in a register saves two loads each time. Borrowing one takes about this many.
const COST_OF_BORROWING: u64 = 4;

/// The three or four registers that the paths use least, each with whether they use it at all. No
/// listed instruction uses r8 to r15 implicitly.
pub(crate) fn least_used(profile: &Profile) -> Vec<(Register, bool)> {
    use Register::*;
    let mut uses = [0u64; 16];
    let mut accesses = 0;
    for node in &profile.nodes {
        let instruction = &node.step.instruction;
        let base = instruction.memory_base();
        if node.step.kind == Kind::Plain && has_memory(instruction) && base.is_gpr() && base != RSP
        {
            accesses += u64::from(node.visits);
        }
        let operands = (0..instruction.op_count()).map(|operand| instruction.op_register(operand));
        for register in operands.chain([instruction.memory_base(), instruction.memory_index()]) {
            if register.is_gpr() {
                uses[register.full_register().number()] += u64::from(node.visits);
            }
        }
    }
    // Ties go to the registers that the kernel need not save.
    let mut candidates = [R11, R10, R9, R8, R15, R14, R13, R12];
    candidates.sort_by_key(|register| uses[register.number()]);
    let runs = profile.nodes.first().map_or(0, |node| node.visits);
    let cost = uses[candidates[3].number()] + COST_OF_BORROWING * u64::from(runs);
    let count = 3 + usize::from(2 * accesses / ACCESSES_PER_MASK > cost);
    let borrowed = candidates[..count].iter();
    Vec::from_iter(borrowed.map(|&register| (register, uses[register.number()] > 0)))
}
