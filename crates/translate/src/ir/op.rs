//! The operations of the IR.

use iced_x86::{Code, MemoryOperand, Register};
use underpass_abi::sys::UP_EXIT_UNKNOWN_TARGET;

use super::address::Address;
use super::machine::Machine;
use crate::context::Place;
use crate::profile::Profile;
use crate::relocation::Absolute;

/// A node's number is also the label of its code. Other labels have higher numbers.
pub(crate) type Label = u32;

/// The condition of a jump is the code of its near form. This one always holds.
pub(crate) const ALWAYS: Code = Code::Jmp_rel32_64;

/// How to make the user's state if the trace ends. It holds until the next snapshot or label.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Snapshot {
    /// Where the program goes on.
    pub place: Place,
    /// The user's stack pointer is `Borrowed::stack` plus this. Pushes and pops change only this,
    /// so one mask serves every access to the stack.
    pub sp_delta: i32,
    /// At a system call, the likeliest number of the call instead.
    pub x87_opcode: u16,
    /// Which of the body's recipes makes the user's flags, if a guard has changed them.
    pub recipe: Option<u32>,
    /// The start and the end, among the body's sunk moves, of those that have to be made before that.
    pub sunk: (u32, u32),
}

impl Snapshot {
    pub fn at(place: Place) -> Self {
        Self {
            place,
            sp_delta: 0,
            x87_opcode: 0,
            recipe: None,
            sunk: (0, 0),
        }
    }
}

/// Where the target of an indirect branch is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Target {
    /// A later pass decides.
    Pending,
    /// Until `lower`: on top of the stack, for a return that the trace has not begun.
    Top,
    Register(Register),
    Memory(MemoryOperand),
}

/// Goes on only if an indirect branch has the expected target. Leaves the user's flags alone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Match {
    pub target: Target,
    pub expected: Absolute,
    /// `Borrowed::address` holds what is expected.
    pub is_loaded: bool,
    /// `Borrowed::address` is the target's base, and holds this before and after.
    pub kept: Option<Absolute>,
    /// Where any other target goes. With no label, the trace ends before the branch.
    pub otherwise: Option<Label>,
}

/// Ends the trace unless some original code still has these bytes. Leaves the user's flags alone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Expect {
    pub address: u64,
    /// The operand for that address, once `guards` has chosen it.
    pub memory: Option<MemoryOperand>,
    pub bytes: u64,
    /// 1, 2, 4 or 8.
    pub size: u8,
}

/// Ends the trace unless the memory holds the register's value. Leaves the user's flags alone.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Confirm {
    pub memory: MemoryOperand,
    pub register: Register,
}

/// What a charge to the budget pays for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Charge {
    /// A round of the loop with this head. The jump back follows at once.
    Round(Label),
    /// The repeats of the string instruction that follows at once.
    Repeats,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Op {
    /// Jumps from earlier operations arrive here.
    Label(Label),
    /// Jumps from later operations arrive here, with masks on these registers.
    Head(Label, u16),
    /// A jump, or with `Code::Jrcxz_rel8_64` a short one.
    Jump(Code, Label),
    /// Ends the trace if the condition holds, at a point of this kind, and may report a target.
    Exit(Code, u32, Option<Target>),

    /// Until `lower`: the instruction of this node, less any jump that it makes.
    Original(u32),
    /// Until `lower`: the push or the pop of this node's indirect branch.
    Transfer(u32),
    /// Until `lower`: the program has come to this place.
    At(Place),

    /// The code for this node starts here.
    Origin(u32),
    Snapshot(Snapshot),
    Machine(Machine),
    /// Charges this many instructions to the budget, and faults if it is gone.
    Spend(Charge, u32),

    /// Until `guards`: the memory that the next access or match goes to.
    Address(Address),

    /// Until `flags`: ends the trace unless the register holds a user address, and masks it.
    Check(Register),
    /// Until `flags`.
    Match(Match),
    /// Until `flags`.
    Expect(Expect),
    /// From `guards` until `flags`.
    Confirm(Confirm),
    /// Until `flags`: the user's flags are now those of this recipe, though nothing has made them.
    Defer(u32),
}

impl Op {
    pub fn expect(address: u64, bytes: &[u8]) -> Self {
        let mut value = [0; 8];
        value[..bytes.len()].copy_from_slice(bytes);
        Self::Expect(Expect {
            address,
            memory: None,
            bytes: u64::from_le_bytes(value),
            size: bytes.len() as u8,
        })
    }

    /// Ends the trace at `place` if the condition holds, since no path has gone on from there.
    pub fn unseen(condition: Code, place: Place, profile: &Profile) -> [Self; 2] {
        let report = profile.is_return(place).then_some(Target::Top);
        let exit = Self::Exit(condition, UP_EXIT_UNKNOWN_TARGET, report);
        [Self::At(place), exit]
    }

    /// Whether control can pass from this operation to the one after it.
    pub fn falls_through(&self) -> bool {
        !matches!(self, Self::Jump(ALWAYS, _) | Self::Exit(ALWAYS, ..))
    }

    pub fn can_end_trace(&self) -> bool {
        match self {
            Self::Machine(machine) => machine.faults,
            Self::Exit(..) | Self::Spend(..) | Self::Address(_) => true,
            Self::Check(_) | Self::Match(_) | Self::Expect(_) | Self::Confirm(_) => true,
            _ => false,
        }
    }

    /// The label that it may jump to.
    pub fn destination(&self) -> Option<Label> {
        match *self {
            Self::Jump(_, label) => Some(label),
            Self::Match(Match { otherwise, .. }) => otherwise,
            _ => None,
        }
    }
}
