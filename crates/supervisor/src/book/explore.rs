//! Scouts one new path, as far as the book lacks it, and cuts it into walks for fragments.

use iced_x86::{Mnemonic, OpKind, Register};
use rustc_hash::FxHashSet;
use underpass_abi::sys::up_event;
use underpass_translate::scout::{End, Guide, Path, Snapshot, scout_with};
use underpass_translate::{Kind, Place, Step};

use super::{Book, Key, Walk};
use crate::program::Program;

/// A new fragment has this many instructions at most, or a quarter more to hold the end of its path,
/// so a later path can join it soon.
const MAX_FRAGMENT: usize = 1024;
/// A path from an exit mostly comes back to known code within this many instructions. If it goes on
/// for much longer, it is cut there, so that the next such path need not copy that code again.
const DETOUR: usize = 64;
/// A path that never reaches a call is a loop if it has no more instructions than this.
const MAX_LOOP: usize = 400;
/// How far a site's own function is followed to its return.
const MAX_RETURN: usize = 64;

/// How far a path is followed.
#[derive(Clone, Copy)]
pub struct Reach {
    /// A path with more steps than this is a dead end.
    pub steps: usize,
    /// It is cut after this many.
    pub usual_steps: Option<usize>,
    /// It is also cut after this much work. A step takes one, and its instruction more at first.
    pub work: usize,
    pub work_if_new: usize,
}

/// The most instructions in the first piece of a path, and in each later one.
#[derive(Clone, Copy)]
pub struct Cuts {
    pub first: usize,
    pub later: usize,
}

struct Joiner<'a> {
    book: &'a mut Book,
    place: Place,
    reach: Reach,
    steps: usize,
    seen: FxHashSet<Place>,
    /// Where the path meets a fragment, or is cut.
    ends_at: Option<u64>,
}

impl Guide for Joiner<'_> {
    fn visits(&self, ip: u64) -> u32 {
        self.book.covers(ip).into()
    }

    fn follows(&mut self, step: &Step, ip: u64) -> bool {
        self.place = self.book.contexts.follow(self.place, step, ip);
        let key = Key::new(self.place, None);
        let work = 1 + usize::from(self.seen.insert(self.place)) * self.reach.work_if_new;
        self.reach.work = self.reach.work.saturating_sub(work);
        self.steps += 1;
        let is_cut = self.reach.work == 0 || self.reach.usual_steps == Some(self.steps);
        let ends = is_cut || self.book.positions.contains_key(&key);
        self.ends_at = ends.then_some(ip);
        !ends
    }
}

pub struct Exploration {
    key: Key,
    path: Path,
    next: Option<u64>,
    /// Its instructions, each counted once for each context.
    size: usize,
    /// Why the path can never reach a call within a trace.
    pub dead_end: Option<String>,
}

/// Follows the thread from where `event` has it, which is at `key`.
pub fn explore(
    book: &mut Book,
    key: Key,
    event: &up_event,
    reach: Reach,
    program: &mut Program<'_>,
) -> Exploration {
    let snapshot = Snapshot {
        regs: event.regs,
        fs_base: event.fs_base,
        stack: &event.stack[..event.stack.len().min(event.stack_size as usize)],
        target: key.indirect_target(),
    };
    let known = book.contexts.calls().len();
    let place = Place::new(event.regs.ip, key.context());
    let mut joiner = Joiner {
        book,
        place,
        reach,
        steps: 0,
        seen: FxHashSet::from_iter([place]),
        ends_at: None,
    };
    let limit = reach.steps;
    let mut path = scout_with(program, &snapshot, &mut joiner, limit);
    let is_astray = path.steps.len() > 1 && path.steps.last().is_some_and(Step::is_indirect);
    if matches!(path.end, End::Native(_)) && is_astray && program.is_no_code {
        // No program goes there, so the scout has read memory that had changed, at some point.
        path.steps.truncate(MAX_FRAGMENT / 2);
        path.end = End::Unknown;
    }
    let (next, dead_end) = match path.end {
        End::SystemCall | End::Unknown => (joiner.ends_at, None),
        End::Unsupported => (None, path.steps.last().map(Step::obstacle)),
        End::Native(ip) => (Some(ip), Some(program.refusal.into())),
        End::TooLong => (
            None,
            Some(format!("the path is longer than {limit} instructions")),
        ),
    };
    let size = joiner.seen.len().min(path.steps.len());
    // Only the walks that are kept may number contexts.
    book.contexts.truncate(known);
    Exploration {
        key,
        path,
        next,
        size,
        dead_end,
    }
}

impl Exploration {
    pub fn steps(&self) -> usize {
        self.path.steps.len()
    }

    /// About how many instructions its fragments would have.
    pub fn size(&self) -> usize {
        self.size.min(self.steps())
    }

    pub fn is_too_long(&self) -> bool {
        self.path.end == End::TooLong
    }

    pub fn is_loop(&self) -> bool {
        self.size() <= MAX_LOOP
    }

    /// Keeps only what all callers of the site's function share, so that each can be learned apart.
    pub fn cut_at_return(&mut self) {
        let steps = &mut self.path.steps;
        let is_return = |step: &Step| step.kind == Kind::Return;
        let last = steps.iter().take(MAX_RETURN).position(is_return);
        steps.truncate(last.unwrap_or(0) + 1);
        self.next = None;
    }

    /// Ends the path at the first branch after it has read memory other than the stack, if there is
    /// one. The exits there then show which way the program really goes.
    pub fn cut_at_doubt(&mut self) -> bool {
        let reads_memory = |step: &Step| {
            let it = &step.instruction;
            let has_memory = it.op_kinds().any(|kind| kind == OpKind::Memory);
            step.kind == Kind::Plain
                && has_memory
                && it.mnemonic() != Mnemonic::Lea
                && it.memory_base() != Register::RSP
        };
        let steps = self.path.steps.iter().enumerate();
        let branch = steps
            .skip_while(|it| !reads_memory(it.1))
            .find(|it| it.1.kind == Kind::Branch);
        let end = branch.map(|(position, _)| position + 1);
        self.next = self.next.filter(|_| end.is_none());
        end.map(|end| self.path.steps.truncate(end)).is_some()
    }

    /// The pieces in which a running process gets the path.
    pub fn usual_cuts(&self, cuts_detour: bool) -> Cuts {
        let is_detour = cuts_detour && self.key != Key::ROOT && self.steps() > 5 * DETOUR;
        Cuts {
            first: if is_detour { DETOUR } else { MAX_FRAGMENT },
            later: MAX_FRAGMENT,
        }
    }

    /// Each walk with the key of its fragment. This numbers their contexts.
    pub fn into_walks(self, book: &mut Book, cuts: Cuts) -> Vec<(Key, Walk)> {
        let steps = &self.path.steps;
        let Some(first) = steps.first() else {
            return Vec::new();
        };
        let (mut key, mut start) = (self.key, 0);
        let mut place = Place::new(first.ip(), key.context());
        let mut places = FxHashSet::default();
        let mut walks = Vec::new();
        for (position, pair) in steps.windows(2).enumerate() {
            let most = MAX_FRAGMENT.min(if start == 0 { cuts.first } else { cuts.later });
            if steps.len() > most {
                places.insert(place);
            }
            place = book.contexts.follow(place, &pair[0], pair[1].ip());
            let is_rest_short = steps.len() - position <= most / 4;
            if places.len() >= most && !places.contains(&place) && !is_rest_short {
                let walk = Walk::new(key.context(), &steps[start..=position], Some(place.ip));
                walks.push((key, walk));
                (key, start) = (Key::new(place, None), position + 1);
                places.clear();
            }
        }
        let last = &steps[steps.len() - 1];
        let callee = (last.kind == Kind::Call).then(|| last.instruction.near_branch_target());
        let walk = Walk::new(key.context(), &steps[start..], self.next.or(callee));
        walks.push((key, walk));
        walks
    }
}
