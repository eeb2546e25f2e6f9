//! Calling contexts. An instruction is translated once for each chain of calls that leads to it,
//! which inlines every call and gives nearly every return a single target.

use rustc_hash::FxHashMap;

use crate::step::{Kind, Step};

/// Deeper calls share their caller's context, which bounds recursion.
const MAX_CALL_DEPTH: u32 = 48;

/// An instruction in a calling context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub ip: u64,
    context: u32,
    /// Tells apart copies of the instruction within one profile. Any of them can stand for another.
    pub(crate) copy: u16,
}

impl Place {
    /// Context 0 is that of the site, and of the callers that it returns to.
    pub fn new(ip: u64, context: u32) -> Self {
        Self {
            ip,
            context,
            copy: 0,
        }
    }

    /// Its context's number. The same paths in the same order give the same numbers.
    pub fn context(self) -> u32 {
        self.context
    }

    /// Whether the two are the same, or copies of one another.
    pub(crate) fn is_like(self, other: Self) -> bool {
        (self.ip, self.context) == (other.ip, other.context)
    }

    pub(crate) fn at(self, ip: u64) -> Self {
        Self { ip, ..self }
    }
}

#[derive(Clone, Copy, Default)]
struct Frame {
    caller: u32,
    return_address: u64,
    depth: u32,
}

/// Numbers the chains of calls that the paths from one site have made.
#[derive(Clone, Default)]
pub struct Contexts {
    /// Context `n` is at `n - 1`.
    frames: Vec<Frame>,
    callees: FxHashMap<(u32, u64), u32>,
}

impl Contexts {
    fn frame(&self, context: u32) -> Frame {
        let frame = self.frames.get((context as usize).wrapping_sub(1));
        frame.copied().unwrap_or_default()
    }

    /// The place that `step` leads to, given the address that it led to.
    #[inline]
    pub fn follow(&mut self, from: Place, step: &Step, ip: u64) -> Place {
        let context = match step.kind {
            Kind::Call | Kind::IndirectCall => self.enter(from.context, step.instruction.next_ip()),
            Kind::Return if self.frame(from.context).return_address == ip => {
                self.frame(from.context).caller
            }
            _ => from.context,
        };
        Place {
            ip,
            context,
            ..from
        }
    }

    /// The context of a call that is made in the context `caller`.
    pub fn enter(&mut self, caller: u32, return_address: u64) -> u32 {
        let depth = self.frame(caller).depth + 1;
        if depth > MAX_CALL_DEPTH {
            return caller;
        }
        let callee = self.callees.entry((caller, return_address));
        *callee.or_insert_with(|| {
            self.frames.push(Frame {
                caller,
                return_address,
                depth,
            });
            self.frames.len() as u32
        })
    }

    /// The arguments of [`Self::enter`] that made each context after the first, in their order.
    pub fn calls(&self) -> impl ExactSizeIterator<Item = (u32, u64)> {
        let frames = self.frames.iter();
        frames.map(|frame| (frame.caller, frame.return_address))
    }

    /// Forgets all but the first `count` of [`Self::calls`].
    pub fn truncate(&mut self, count: usize) {
        for frame in self.frames.drain(count.min(self.frames.len())..) {
            self.callees.remove(&(frame.caller, frame.return_address));
        }
    }
}
