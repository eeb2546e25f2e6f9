//! Writes the final operations, and tracks how the user's flags can be had at each.

use iced_x86::{Code, Instruction, Mnemonic};

use crate::ir::{Body, Machine, Op, Snapshot, make_flags};
use crate::recipe::Recipe;
use crate::registers::{Borrowed, input_slot, members};

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flags {
    /// An index into the body's recipes, and the registers that the recipe needs.
    pub recipe: Option<(u32, u16)>,
    /// If the zero flag is set, all are as `Recipe::Equal` makes them.
    pub zero_is_equal: bool,
    /// The CPU's flags are not the user's. Without a recipe, those will be overwritten unseen.
    pub stale: bool,
}

impl Flags {
    /// Those of a recipe that has not been run.
    pub fn deferred(recipe: (u32, u16)) -> Self {
        Self {
            recipe: Some(recipe),
            zero_is_equal: false,
            stale: true,
        }
    }
}

pub(super) struct Writer<'a> {
    pub body: &'a mut Body,
    pub own: Borrowed,
    pub flags: Flags,
    /// The snapshot of the operations that are being read, which has no recipe yet.
    pub snapshot: Option<Snapshot>,
    /// The one that is in force in those being written.
    pub described: Option<Snapshot>,
    /// `Recipe::Equal`, as `Flags::recipe` holds it.
    pub equal: (u32, u16),
}

impl Writer<'_> {
    pub fn recipe(&self) -> Option<&Recipe> {
        let (number, _) = self.flags.recipe?;
        Some(&self.body.recipes[number as usize])
    }

    pub fn set_recipe(&mut self, recipe: Option<Recipe>) {
        self.flags.recipe = recipe.map(|recipe| {
            if matches!(recipe, Recipe::Equal) {
                return self.equal;
            }
            self.body.recipes.push(recipe);
            (self.body.recipes.len() as u32 - 1, recipe.needs(self.own))
        });
    }

    /// Takes note of an instruction that has changed the user's flags.
    pub fn changed_by(&mut self, instruction: &Instruction) {
        use Mnemonic::*;
        self.set_recipe(Recipe::after(instruction, self.own));
        self.flags.zero_is_equal = matches!(
            instruction.mnemonic(),
            Cmp | Cmpxchg | Sub | Test | And | Or | Xor
        );
        self.flags.stale = false;
    }

    /// Learns from the way that a branch went, given the condition that did not hold.
    pub fn passed(&mut self, condition: Code) {
        if condition == Code::Jne_rel32_64 && self.flags.zero_is_equal {
            self.flags.recipe = Some(self.equal);
        }
    }

    /// Makes sure that the snapshot in force has the flags' recipe.
    fn describe(&mut self) {
        let Flags { recipe, stale, .. } = self.flags;
        debug_assert!(recipe.is_some() || !stale, "the flags are lost at an exit");
        let recipe = recipe.filter(|_| stale).map(|(number, _)| number);
        let snapshot = self
            .snapshot
            .map(|snapshot| Snapshot { recipe, ..snapshot });
        if std::mem::replace(&mut self.described, snapshot) != snapshot {
            self.body.ops.extend(snapshot.map(Op::Snapshot));
        }
    }

    /// Writes an operation that can end the trace.
    #[inline(always)]
    pub fn guard(&mut self, op: Op) {
        self.describe();
        self.body.ops.push(op);
    }

    /// Writes an instruction, and leaves it to the caller to say what that did to the flags.
    #[inline(always)]
    pub fn put(&mut self, machine: Machine) {
        if machine.faults {
            self.describe();
        }
        self.body.ops.push(Op::Machine(machine));
    }

    /// Makes the CPU's flags the user's, unless those will go unseen.
    pub fn settle(&mut self) {
        if self.flags.stale
            && let Some(&recipe) = self.recipe()
        {
            make_flags(&recipe, self.own, |machine| self.put(machine));
            self.flags.stale = false;
        }
    }

    pub fn forget_recipe(&mut self) {
        self.settle();
        self.flags.recipe = None;
    }

    /// Makes the flags independent of the registers in `written`. `is_wanted` says that a guard
    /// could use their recipe.
    pub fn release(&mut self, written: u16, is_wanted: bool) {
        let lost = self.flags.recipe.map_or(0, |(_, needs)| needs & written);
        let Some(register) = members(lost).next() else {
            return;
        };
        let worthwhile = lost.is_power_of_two() && (is_wanted || self.flags.stale);
        let recipe = self.recipe().filter(|_| worthwhile);
        match recipe.and_then(|recipe| recipe.without(register, self.own)) {
            Some(saved) => {
                self.put(Machine::store(input_slot(), register));
                self.set_recipe(Some(saved));
            }
            None => self.forget_recipe(),
        }
    }
}

/// Widens `into` to cover `other`. Neither has a recipe that is still to be run.
pub(super) fn merge(into: &mut Flags, other: &Flags, recipes: &[Recipe]) {
    let recipe = |flags: &Flags| flags.recipe.map(|(number, _)| &recipes[number as usize]);
    into.stale |= other.stale;
    if into.stale || recipe(into) != recipe(other) {
        into.recipe = None;
    }
    into.zero_is_equal &= other.zero_is_equal;
}
