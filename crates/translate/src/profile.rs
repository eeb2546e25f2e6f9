//! The paths that start at one site, as a graph of instructions.
//!
//! An instruction appears once for each chain of calls that leads to it. That inlines every call,
//! and gives nearly every return a single target.

use rustc_hash::FxHashMap;

use crate::step::{Kind, Step};

/// Deeper calls share their caller's context, which bounds recursion.
const MAX_CALL_DEPTH: u32 = 48;
/// The targets that one indirect branch compares against. Others are exits.
const MAX_TARGETS: usize = 48;

/// An instruction in a calling context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub ip: u64,
    context: u32,
}

impl Place {
    /// Its number in the profile. The same paths in the same order give the same numbers.
    pub fn context(self) -> u32 {
        self.context
    }

    pub(crate) fn at(self, ip: u64) -> Self {
        Self { ip, ..self }
    }
}

#[derive(Clone, Copy)]
struct Context {
    caller: u32,
    return_address: u64,
    depth: u32,
}

#[derive(Clone)]
pub(crate) struct Node {
    pub step: Step,
    pub place: Place,
    pub visits: u32,
    /// Where a call, a return or an indirect jump was seen to go.
    pub targets: Vec<Place>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "the site's paths have more than {} instructions",
    Profile::MAX_INSTRUCTIONS
)]
pub struct Full;

#[derive(Clone)]
pub struct Profile {
    entry: Place,
    pub(crate) nodes: Vec<Node>,
    numbers: FxHashMap<Place, usize>,
    contexts: Vec<Context>,
    callees: FxHashMap<(u32, u64), u32>,
    visits: FxHashMap<u64, u32>,
}

impl Profile {
    pub const MAX_INSTRUCTIONS: usize = 12_000;

    /// An empty profile of the paths that start at `ip`, the address after a system call.
    pub fn new(ip: u64) -> Self {
        let root = Context {
            caller: 0,
            return_address: 0,
            depth: 0,
        };
        Self {
            entry: Place { ip, context: 0 },
            nodes: Vec::new(),
            numbers: FxHashMap::default(),
            contexts: vec![root],
            callees: FxHashMap::default(),
            visits: FxHashMap::default(),
        }
    }

    pub fn entry(&self) -> Place {
        self.entry
    }

    /// The number of instructions, counting each once for each context.
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// How often recorded paths ran the instruction at `ip`, in any context.
    pub fn visits(&self, ip: u64) -> u32 {
        self.visits.get(&ip).copied().unwrap_or(0)
    }

    /// The place at `ip` in the numbered context, if the paths so far lead there.
    pub fn reachable(&self, ip: u64, context: u32) -> Option<Place> {
        let place = Place { ip, context };
        let leads_there = |node| self.successors(node).contains(&place);
        (place == self.entry || self.nodes.iter().rev().any(leads_there)).then_some(place)
    }

    /// Whether `place` holds a return or an indirect branch.
    pub fn is_indirect(&self, place: Place) -> bool {
        self.number(place)
            .is_some_and(|number| self.nodes[number].step.is_indirect())
    }

    /// Every instruction, once for each of its contexts.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.nodes.iter().map(|node| &node.step)
    }

    /// Adds a path: steps in the order that they ran, the first of them at `from`.
    /// Returns whether that taught the profile anything. A full profile keeps the path's start.
    pub fn record(&mut self, from: Place, path: &[Step]) -> Result<bool, Full> {
        let known = self.nodes.len();
        let mut new_target = false;
        let mut place = from;
        for (position, step) in path.iter().enumerate() {
            let number = self.visit(place, step)?;
            let Some(next) = path.get(position + 1) else {
                break;
            };
            place = self.follow(place, step, next.ip());
            let targets = &mut self.nodes[number].targets;
            if (step.is_indirect() || step.kind == Kind::Call) && !targets.contains(&place) {
                if targets.len() == MAX_TARGETS {
                    break;
                }
                targets.push(place);
                new_target = true;
            }
        }
        Ok(new_target || self.nodes.len() > known)
    }

    fn visit(&mut self, place: Place, step: &Step) -> Result<usize, Full> {
        let number = match self.number(place) {
            Some(number) => number,
            None if self.nodes.len() == Self::MAX_INSTRUCTIONS => return Err(Full),
            None => {
                self.numbers.insert(place, self.nodes.len());
                self.nodes.push(Node {
                    step: *step,
                    place,
                    visits: 0,
                    targets: Vec::new(),
                });
                self.nodes.len() - 1
            }
        };
        for visits in [
            &mut self.nodes[number].visits,
            self.visits.entry(place.ip).or_default(),
        ] {
            *visits = visits.saturating_add(1);
        }
        Ok(number)
    }

    /// The place that `step` leads to, given the address that it led to.
    fn follow(&mut self, from: Place, step: &Step, ip: u64) -> Place {
        let current = self.contexts[from.context as usize];
        let context = match step.kind {
            Kind::Call | Kind::IndirectCall if current.depth < MAX_CALL_DEPTH => {
                let return_address = step.instruction.next_ip();
                *self
                    .callees
                    .entry((from.context, return_address))
                    .or_insert_with(|| {
                        self.contexts.push(Context {
                            caller: from.context,
                            return_address,
                            depth: current.depth + 1,
                        });
                        self.contexts.len() as u32 - 1
                    })
            }
            Kind::Return if current.return_address == ip => current.caller,
            _ => from.context,
        };
        Place { ip, context }
    }

    pub(crate) fn number(&self, place: Place) -> Option<usize> {
        self.numbers.get(&place).copied()
    }

    /// Where control can go from a node, the most visited place first.
    pub(crate) fn successors(&self, node: &Node) -> Vec<Place> {
        let instruction = &node.step.instruction;
        let next = node.place.at(instruction.next_ip());
        let target = node.place.at(instruction.near_branch_target());
        let mut places = match node.step.kind {
            Kind::SystemCall | Kind::Unsupported => Vec::new(),
            Kind::Jump => vec![target],
            Kind::Branch => vec![next, target],
            Kind::Call | Kind::IndirectCall | Kind::IndirectJump | Kind::Return => {
                node.targets.clone()
            }
            _ => vec![next],
        };
        if places.len() > 1 {
            places.sort_by_key(|&place| {
                std::cmp::Reverse(self.number(place).map(|number| self.nodes[number].visits))
            });
        }
        places
    }
}
