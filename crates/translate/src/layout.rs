//! The order of a trace's code, and the registers that it borrows.

use iced_x86::Register;

use crate::profile::Profile;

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

/// The three registers that the paths use least, each with whether they use it at all. No listed
/// instruction uses r8 to r15 implicitly.
pub(crate) fn least_used(profile: &Profile) -> [(Register, bool); 3] {
    use Register::*;
    let mut uses = [0u64; 16];
    for node in &profile.nodes {
        let instruction = &node.step.instruction;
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
    [0, 1, 2].map(|rank| (candidates[rank], uses[candidates[rank].number()] > 0))
}
