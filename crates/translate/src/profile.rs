//! The paths that one trace is to hold, as a graph of instructions in their calling contexts.
//!
//! A *dispatch* is an indirect call or jump with several targets, as in an interpreter. What follows
//! each target is copied, up to the next dispatch. That one then has only the targets that were seen
//! after this one, and is no loop unless a target comes again.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::context::{Contexts, Place};
use crate::step::{Kind, Step};

/// The targets that one indirect branch compares against. Others are exits.
const MAX_TARGETS: usize = 48;
const MAX_COPIES: usize = 64;

#[derive(Clone)]
pub(crate) struct Node {
    pub step: Step,
    pub place: Place,
    pub visits: u32,
    /// Where a call, a return or an indirect jump was seen to go.
    pub targets: Vec<Place>,
    /// Whether a branch was seen to fall through, and to be taken.
    pub ways: [bool; 2],
    /// A path has begun here, so some branch has led here unseen.
    pub is_start: bool,
    /// The node that was added last before it, for the same address in another context.
    sibling: Option<u32>,
}

impl Node {
    pub fn next(&self) -> Place {
        self.place.at(self.step.instruction.next_ip())
    }

    /// Where a direct jump or branch goes.
    pub fn taken(&self) -> Place {
        self.place.at(self.step.instruction.near_branch_target())
    }

    fn has_targets(&self) -> bool {
        self.step.is_indirect() || self.step.kind == Kind::Call
    }
}

/// A jump through a register, as compilers make for a `switch`. It counts as a dispatch from its
/// first target on, or a state machine's first state would lead back to it and make a loop.
fn is_switch(step: &Step) -> bool {
    step.kind == Kind::IndirectJump && !step.accesses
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
    /// By address, the last of its nodes.
    latest: FxHashMap<u64, u32>,
    contexts: Contexts,
    /// The targets of dispatches that have a copy, which is one more than the position here.
    copied: Vec<u64>,
}

impl Profile {
    pub const MAX_INSTRUCTIONS: usize = 12_000;

    /// An empty profile of the paths that start at `ip`, the address after a system call.
    pub fn new(ip: u64) -> Self {
        Self::starting_at(Place::new(ip, 0), 0)
    }

    /// An empty profile with room for `size` instructions, to be filled by [`Self::add`].
    pub fn starting_at(entry: Place, size: usize) -> Self {
        Self {
            entry,
            nodes: Vec::with_capacity(size),
            latest: FxHashMap::with_capacity_and_hasher(size, Default::default()),
            contexts: Contexts::default(),
            copied: Vec::new(),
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

    fn siblings(&self, last: Option<u32>) -> impl Iterator<Item = usize> {
        let earlier = |&number: &u32| self.nodes[number as usize].sibling;
        std::iter::successors(last, earlier).map(|number| number as usize)
    }

    /// How often recorded paths ran the instruction at `ip`, in any context.
    pub fn visits(&self, ip: u64) -> u32 {
        let nodes = self.siblings(self.latest.get(&ip).copied());
        nodes.fold(0, |sum, at| sum.saturating_add(self.nodes[at].visits))
    }

    /// The place at `ip` in the numbered context, if the paths so far lead there.
    pub fn reachable(&self, ip: u64, context: u32) -> Option<Place> {
        let place = Place::new(ip, context);
        let leads_there = |node: &Node| match node.step.kind {
            Kind::SystemCall | Kind::Unsupported => false,
            _ if node.has_targets() => node.targets.iter().any(|it| it.is_like(place)),
            Kind::Jump => node.taken().is_like(place),
            Kind::Branch => node.taken().is_like(place) || node.next().is_like(place),
            _ => node.next().is_like(place),
        };
        (place == self.entry || self.nodes.iter().rev().any(leads_there)).then_some(place)
    }

    pub fn contains(&self, place: Place) -> bool {
        self.number(place).is_some()
    }

    /// Whether `place` holds a return or an indirect branch.
    pub fn is_indirect(&self, place: Place) -> bool {
        self.number(place)
            .is_some_and(|number| self.nodes[number].step.is_indirect())
    }

    pub(crate) fn is_return(&self, place: Place) -> bool {
        self.number(place)
            .is_some_and(|number| self.nodes[number].step.kind == Kind::Return)
    }

    /// Whether the call, return or indirect branch at `place` was seen to go to `target`.
    pub fn has_target(&self, place: Place, target: Place) -> bool {
        self.number(place)
            .is_some_and(|number| self.nodes[number].targets.contains(&target))
    }

    /// Every instruction, once for each of its contexts.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.nodes.iter().map(|node| &node.step)
    }

    /// Adds a path: steps in the order that they ran, the first of them at `from`.
    /// Returns whether that taught the profile anything. A full profile keeps the path's start.
    pub fn record(&mut self, from: Place, path: &[Step]) -> Result<bool, Full> {
        if self.is_empty() {
            *self = Self::starting_at(self.entry, path.len().min(Self::MAX_INSTRUCTIONS));
        }
        let was_start = self.number(from).is_some_and(|it| self.nodes[it].is_start);
        let grew = self.add_path(from, path);
        self.mark_start(from);
        Ok(grew? || (!was_start && !path.is_empty()))
    }

    fn add_path(&mut self, from: Place, path: &[Step]) -> Result<bool, Full> {
        let (mut place, mut grew) = (self.resume(from), false);
        for (position, step) in path.iter().enumerate() {
            let Some(next) = path.get(position + 1) else {
                return Ok(self.add(place, step, None)? || grew);
            };
            let next = self.contexts.follow(place, step, next.ip());
            let next = self.lead(place, step, next, position == 0);
            grew |= self.add(place, step, Some(next))?;
            if step.is_indirect() && !self.has_target(place, next) {
                break;
            }
            place = next;
        }
        Ok(grew)
    }

    /// The copy of `start` in which a path from there goes on: that of the latest branch that has
    /// lacked it. In another copy the path could come to an earlier dispatch, and make a loop.
    pub fn resume(&self, start: Place) -> Place {
        if self.copied.is_empty() {
            return start;
        }
        let lacks = |node: &Node| match node.step.kind {
            Kind::Branch => ([node.next(), node.taken()].into_iter().zip(node.ways))
                .any(|(way, is_seen)| !is_seen && way.is_like(start)),
            _ => node.step.is_indirect() && node.place.is_like(start),
        };
        let from = self.nodes.iter().rev().find(|node| lacks(node));
        from.map_or(start, |node| node.place.at(start.ip))
    }

    /// Says that a path which has been added begins at `place`.
    pub fn mark_start(&mut self, place: Place) {
        for number in Vec::from_iter(self.copies(place)) {
            self.nodes[number].is_start = true;
        }
    }

    /// The copy of `next` that `step` leads to. If a path starts with it, its target is added to
    /// every copy, since any may have been the one that lacked it.
    #[inline]
    pub fn lead(&mut self, place: Place, step: &Step, next: Place, is_start: bool) -> Place {
        match step.is_indirect() {
            true => self.dispatch(place, step, next, is_start),
            false => next,
        }
    }

    fn dispatch(&mut self, place: Place, step: &Step, mut next: Place, is_start: bool) -> Place {
        let copies = Vec::from_iter(self.copies(place));
        let first = copies.last().and_then(|&it| self.nodes[it].targets.first());
        match first.filter(|_| step.kind != Kind::Return) {
            _ if is_switch(step) => next.copy = self.copy_for(next.ip),
            Some(first) if first.ip == next.ip && copies.len() > 1 => next.copy = first.copy,
            Some(first) if first.ip != next.ip => next.copy = self.copy_for(next.ip),
            _ => {}
        }
        let own = copies
            .iter()
            .map(|&it| &self.nodes[it])
            .find(|node| node.place == place);
        let known = own.and_then(|node| node.targets.iter().find(|it| it.is_like(next)));
        let next = known.copied().unwrap_or(next);
        for number in copies.into_iter().filter(|_| is_start) {
            let node = &mut self.nodes[number];
            let lacks = node.place != place && !node.targets.iter().any(|it| it.is_like(next));
            if lacks && node.targets.len() < MAX_TARGETS {
                node.targets.push(next);
            }
        }
        next
    }

    fn copy_for(&mut self, target: u64) -> u16 {
        if !self.copied.contains(&target) && self.copied.len() < MAX_COPIES {
            self.copied.push(target);
        }
        let position = self.copied.iter().position(|&it| it == target);
        position.map_or(0, |position| position as u16 + 1)
    }

    /// The nodes for any copy of `place`, the latest first.
    fn copies(&self, place: Place) -> impl Iterator<Item = usize> {
        let nodes = self.siblings(self.latest.get(&place.ip).copied());
        nodes.filter(move |&number| self.nodes[number].place.is_like(place))
    }

    /// Adds one step, for a caller that numbers the contexts itself. `next` is where the step led.
    /// Returns whether that taught the profile anything.
    #[inline]
    pub fn add(&mut self, place: Place, step: &Step, next: Option<Place>) -> Result<bool, Full> {
        let known = self.nodes.len();
        let number = self.find_or_add(place, step)?;
        let node = &mut self.nodes[number];
        node.visits = node.visits.saturating_add(1);
        let ways = node.ways;
        if step.kind == Kind::Branch {
            let is = |ip| next.is_none_or(|next| next.ip == ip);
            node.ways[0] |= is(step.instruction.next_ip());
            node.ways[1] |= is(step.instruction.near_branch_target());
        }
        let has_room = node.has_targets() && node.targets.len() < MAX_TARGETS;
        let target = next.filter(|next| has_room && !node.targets.contains(next));
        if let Some(target) = target {
            node.targets.push(target);
        }
        Ok(number == known || target.is_some() || node.ways != ways)
    }

    #[inline]
    fn find_or_add(&mut self, place: Place, step: &Step) -> Result<usize, Full> {
        let entry = self.latest.entry(place.ip);
        let sibling = match &entry {
            Entry::Occupied(last) => Some(*last.get()),
            Entry::Vacant(_) => None,
        };
        let mut candidate = sibling;
        while let Some(number) = candidate {
            let node = &self.nodes[number as usize];
            if node.place == place {
                return Ok(number as usize);
            }
            candidate = node.sibling;
        }
        let number = self.nodes.len();
        if number == Self::MAX_INSTRUCTIONS {
            return Err(Full);
        }
        entry.insert_entry(number as u32);
        self.nodes.push(Node {
            step: *step,
            place,
            visits: 0,
            targets: Vec::new(),
            ways: [false; 2],
            is_start: false,
            sibling,
        });
        Ok(number)
    }

    /// The node for `place`, or else for its first copy.
    pub(crate) fn number(&self, place: Place) -> Option<usize> {
        let mut first = None;
        let exact = self.copies(place).find(|&number| {
            first = Some(number);
            self.nodes[number].place == place
        });
        exact.or(first)
    }

    /// The same for a place that the node `from` leads to, which is mostly the node after it.
    pub(crate) fn number_after(&self, from: usize, place: Place) -> Option<usize> {
        match self.nodes.get(from + 1) {
            Some(next) if next.place == place => Some(from + 1),
            _ => self.number(place),
        }
    }

    /// Whether only arithmetic lies between the nodes, so that a join at `to` loses next to no mask.
    fn is_short_skip(&self, from: usize, to: usize) -> bool {
        let is_arithmetic = |node: &Node| node.step.kind == Kind::Plain && !node.step.accesses;
        (self.nodes.get(from + 1..to)).is_some_and(|between| between.iter().all(is_arithmetic))
    }

    /// Where the branch `from` goes on if it is not taken, and if it is. A way that no path has taken
    /// has no node, unless it leads to where a path starts, to a return just ahead, or to an indirect
    /// call or jump: an exit at one has to have its target, and only a return's is at hand.
    pub(crate) fn ways(&self, from: usize) -> [(Place, Option<u32>); 2] {
        let node = &self.nodes[from];
        let is_open = |to: usize| match &self.nodes[to] {
            node if node.is_start => true,
            node if node.step.kind == Kind::Return => self.is_short_skip(from, to),
            node => node.step.is_indirect(),
        };
        [(node.next(), node.ways[0]), (node.taken(), node.ways[1])].map(|(place, is_seen)| {
            let to = (self.number_after(from, place)).filter(|&to| is_seen || is_open(to));
            (place, to.map(|to| to as u32))
        })
    }
}
