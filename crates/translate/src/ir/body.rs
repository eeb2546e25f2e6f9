//! A trace on its way through the passes, and what they all may look at.

use std::sync::Mutex;

use super::machine::Machine;
use super::op::{Label, Op};
use crate::profile::{Node, Profile};
use crate::recipe::Recipe;
use crate::registers::Borrowed;
use crate::relocation::Objects;
use crate::trace::Masks;

#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub profile: &'a Profile,
    pub objects: Objects<'a>,
    pub masks: Masks,
    /// Translating has to be quick rather than its result.
    pub is_draft: bool,
    pub own: Borrowed,
}

impl<'a> Input<'a> {
    /// Whether the user's flags come in a slot, to be made only if they are seen.
    pub fn has_flags_in_slot(&self) -> bool {
        self.masks != Masks::Naive
    }

    pub fn node(&self, number: u32) -> &'a Node {
        &self.profile.nodes[number as usize]
    }
}

/// A node that cannot be translated, so that the trace has to end before it with this kind of exit.
pub(crate) type Cut = (u32, u32);

/// The latest body's two lists. Faulting fresh memory in would take a third of a translation's time.
static FREE_LISTS: Mutex<[Vec<Op>; 2]> = Mutex::new([Vec::new(), Vec::new()]);

pub(crate) struct Body {
    /// In the order of the final code. Only the jumps to a head lead backwards.
    pub ops: Vec<Op>,
    /// Every label is below this.
    pub labels: Label,
    pub recipes: Vec<Recipe>,
    /// Moves that are made only where the trace ends early.
    pub sunk: Vec<Machine>,
    /// If a pass leaves any, the translation starts again with these nodes left out.
    pub cuts: Vec<Cut>,
    /// The memory of an earlier pass's operations, for the next pass to write to.
    spare: Vec<Op>,
}

impl Drop for Body {
    fn drop(&mut self) {
        if let Ok(mut lists) = FREE_LISTS.lock() {
            *lists = [&mut self.ops, &mut self.spare].map(std::mem::take);
        }
    }
}

impl Body {
    /// An empty body, in which each of `nodes` has a label.
    pub fn new(nodes: usize) -> Self {
        let lists = FREE_LISTS.lock().map(|mut it| std::mem::take(&mut *it));
        let [mut ops, spare] = lists.unwrap_or_default();
        ops.clear();
        ops.reserve(9 * nodes + 64);
        Self {
            ops,
            labels: nodes as Label,
            recipes: Vec::with_capacity(nodes / 4 + 4),
            sunk: Vec::new(),
            cuts: Vec::new(),
            spare,
        }
    }

    pub fn new_label(&mut self) -> Label {
        self.labels += 1;
        self.labels - 1
    }

    /// The operation that makes `recipe` that of the user's flags.
    pub fn defer(&mut self, recipe: Recipe) -> Op {
        self.recipes.push(recipe);
        Op::Defer(self.recipes.len() as u32 - 1)
    }

    pub fn sunk(&self, (start, end): (u32, u32)) -> &[Machine] {
        &self.sunk[start as usize..end as usize]
    }

    /// Empties the body, so that `pass` can fill it again from the operations that it had.
    pub fn rewrite(&mut self, pass: impl FnOnce(&mut [Op], &mut Self)) {
        let mut old = std::mem::replace(&mut self.ops, std::mem::take(&mut self.spare));
        self.ops.clear();
        self.ops.reserve(self.labels as usize * 8);
        pass(&mut old, self);
        self.spare = old;
    }
}
