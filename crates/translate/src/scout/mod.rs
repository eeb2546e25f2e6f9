//! Predicts the path that a thread is about to take, by emulating it on a copy of its state.
//!
//! The prediction only chooses which code is worth translating. A wrong one costs an exit, never a
//! wrong result, so the emulation may be partial and the memory that it reads may be out of date.

mod input;
mod integer;
mod machine;
mod memory;
mod vector;

use crate::{Kind, Profile, Step};
pub use input::{Program, Snapshot};
use machine::Machine;
use memory::Memory;

/// Branches on unknown values that a scout decides by what the profile has seen.
const MAX_GUESSES: u32 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    SystemCall,
    /// The path goes on, but the scout cannot tell where.
    Unknown,
    /// The last step cannot be translated.
    Unsupported,
    /// The code at this address must stay native.
    Native(u64),
    TooLong,
}

#[derive(Debug)]
pub struct Path {
    pub steps: Vec<Step>,
    pub end: End,
}

/// What is known of the paths so far.
pub trait Guide {
    /// How often they ran the instruction at `ip`.
    fn visits(&self, ip: u64) -> u32;

    /// Hears that `step` leads to `ip`. False ends the path with `step`, as [`End::Unknown`].
    fn follows(&mut self, step: &Step, ip: u64) -> bool;
}

impl Guide for &Profile {
    fn visits(&self, ip: u64) -> u32 {
        Profile::visits(self, ip)
    }

    fn follows(&mut self, _: &Step, _: u64) -> bool {
        true
    }
}

/// Follows the thread for at most `limit` instructions.
pub fn scout(
    program: &mut dyn Program,
    snapshot: &Snapshot<'_>,
    mut profile: &Profile,
    limit: usize,
) -> Path {
    scout_with(program, snapshot, &mut profile, limit)
}

/// The same with any guide.
pub fn scout_with(
    program: &mut dyn Program,
    snapshot: &Snapshot<'_>,
    guide: &mut dyn Guide,
    limit: usize,
) -> Path {
    let mut machine = Machine::new(snapshot, Memory::new(program));
    let mut steps = Vec::with_capacity(limit.min(4_096));
    let mut guesses = 0;
    let mut first_guess = None;
    let mut ip = snapshot.regs.ip;
    let end = loop {
        if steps.len() == limit {
            break End::TooLong;
        }
        let Some(step) = machine.memory.program.step(ip) else {
            break End::Native(ip);
        };
        steps.push(step);
        let seen = snapshot
            .target
            .filter(|_| steps.len() == 1 && step.is_indirect());
        let next = match step.kind {
            Kind::SystemCall => break End::SystemCall,
            Kind::Unsupported => break End::Unsupported,
            _ => machine.run(&step),
        };
        ip = match seen.or(next) {
            Some(next) => next,
            None => match guess(&step, guide).filter(|_| guesses < MAX_GUESSES) {
                Some(next) => {
                    guesses += 1;
                    first_guess.get_or_insert(steps.len());
                    next
                }
                None => break End::Unknown,
            },
        };
        if !guide.follows(&step, ip) {
            break End::Unknown;
        }
    };
    match first_guess {
        // A dead end that follows from a guess says nothing about the real path.
        Some(sure) if !matches!(end, End::SystemCall | End::Unknown) => {
            steps.truncate(sure);
            Path {
                steps,
                end: End::Unknown,
            }
        }
        _ => Path { steps, end },
    }
}

fn guess(step: &Step, guide: &dyn Guide) -> Option<u64> {
    let ways = [
        step.instruction.near_branch_target(),
        step.instruction.next_ip(),
    ];
    ways.into_iter()
        .filter(|&ip| step.kind == Kind::Branch && guide.visits(ip) > 0)
        .max_by_key(|&ip| guide.visits(ip))
}
