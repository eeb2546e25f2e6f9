//! Which registers and slots a final instruction reads and changes, and where another register
//! could stand in for one that it reads.

use iced_x86::{Code, ConditionCode, Instruction, Mnemonic, OpKind, Register};
use underpass_abi::sys::{UP_SLOT_LOW, UP_SLOTS_SIZE};

use crate::ir::{Machine, Source};
use crate::registers::{Borrowed, bit, is_high_byte, named, operands, resized};
use crate::step::with_modrm;

/// A set of general registers, as [`bit`] numbers them, and above those of slots.
pub(crate) type Holders = u32;

pub(crate) const REGISTERS: usize = 16;
pub(crate) const HOLDERS: usize = REGISTERS + UP_SLOTS_SIZE as usize / 8;
/// All that an instruction on the allow list can use without naming it: %rax to %rbx, %rsi and %rdi.
const IMPLIED: Holders = 0b1100_1111;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Uses {
    /// It reads these, or may.
    pub read: Holders,
    /// Those of them for which [`replace`] cannot put another.
    pub fixed: Holders,
    /// Those of them of which it reads more than the low half.
    pub wide: Holders,
    /// Their values may change. A mask changes none.
    pub changed: Holders,
    /// The one of those whose new value owes nothing to the old.
    pub set: Holders,
}

/// What an instruction does with its first operand.
#[derive(Clone, Copy, PartialEq)]
enum First {
    Read,
    Set,
    Changed,
}

/// The register or the slot that an operand is.
pub(crate) fn holder(it: &Instruction, operand: u32) -> Option<usize> {
    let register = it.op_register(operand);
    match it.op_kind(operand) {
        OpKind::Register if register.is_gpr() => Some(bit(register).trailing_zeros() as usize),
        OpKind::Memory if it.memory_base() == Register::RSP => {
            Some(REGISTERS + it.memory_displacement64() as usize / 8)
        }
        _ => None,
    }
}

/// Whether it is an `xor` of a register with itself, which sets all of that.
pub(crate) fn is_zeroing(it: &Instruction) -> bool {
    matches!(it.code(), Code::Xor_rm32_r32 | Code::Xor_r32_rm32)
        && it.op_kinds().all(|kind| kind == OpKind::Register)
        && it.op0_register() == it.op1_register()
}

fn is_mask(it: &Instruction, own: Borrowed) -> bool {
    let is_low = || it.memory_base() == Register::RSP && it.memory_displacement32() == UP_SLOT_LOW;
    match it.code() {
        Code::And_r64_rm64 if it.op1_kind() == OpKind::Register => it.op1_register() == own.limit,
        Code::And_r64_rm64 | Code::VEX_Pext_r64_r64_rm64 => is_low(),
        _ => false,
    }
}

/// `None` unless the instruction implies no register, and could name any other in its operands.
fn first(it: &Instruction, own: Borrowed) -> Option<First> {
    use Mnemonic::*;
    let is_whole = it.op0_kind() == OpKind::Memory || it.op0_register() >= Register::EAX;
    let has_high_byte = is_high_byte(it.op0_register()) || is_high_byte(it.op1_register());
    Some(match it.mnemonic() {
        _ if has_high_byte || with_modrm(it.code()).is_some() => return None,
        Cmp | Test => First::Read,
        And | Pext if is_mask(it, own) => First::Read,
        Mov | Movzx | Movsx | Movsxd | Lea | Pext if is_whole => First::Set,
        Mov | Add | Sub | And | Or | Xor | Adc | Sbb | Neg | Not | Inc | Dec => First::Changed,
        Movaps | Movups | Movdqa | Movdqu | Movd | Movq | Pxor => First::Changed,
        Shl | Shr | Sar | Rol | Ror if it.op1_kind() != OpKind::Register => First::Changed,
        Imul if it.op_count() > 1 => First::Changed,
        _ if it.condition_code() != ConditionCode::None => First::Changed,
        _ => return None,
    })
}

impl Uses {
    pub fn of(machine: &Machine, own: Borrowed) -> Self {
        let it = &machine.instruction;
        let address = Holders::from(bit(it.memory_base()) | bit(it.memory_index()));
        let operand = |number| holder(it, number).map_or(0, |holder| 1 << holder);
        let (target, written) = (operand(0), Holders::from(machine.written));
        let Some(first) = first(it, own) else {
            let changed = Holders::from(named(it)) | written | IMPLIED;
            let read = changed | address | target | operand(1) | operand(2);
            return Self {
                read,
                fixed: read,
                wide: read,
                changed: changed | target,
                set: 0,
            };
        };
        let mut uses = Self {
            read: address,
            wide: address,
            ..Self::default()
        };
        if is_zeroing(it) {
            (uses.changed, uses.set) = (target, target);
            return uses;
        }
        for number in u32::from(first == First::Set)..it.op_count() {
            uses.read |= operand(number);
            uses.wide |= operand(number) * Holders::from(it.op_register(number) >= Register::RAX);
        }
        uses.changed = written | if first == First::Read { 0 } else { target };
        match first {
            First::Set => uses.set = target,
            _ => uses.fixed = uses.changed,
        }
        uses.fixed |= uses.read >> REGISTERS << REGISTERS;
        uses
    }
}

/// Makes `machine` read `new` wherever it reads `old`, which is none of its [`Uses::fixed`].
pub(crate) fn replace(machine: &mut Machine, old: Register, new: Register, own: Borrowed) {
    let it = &mut machine.instruction;
    let sets_first = first(it, own) == Some(First::Set);
    for (number, register) in operands(&it.clone()) {
        if register.full_register() == old && !(number == 0 && sets_first) {
            it.set_op_register(number, resized(new, register));
        }
    }
    if it.memory_base() == old {
        it.set_memory_base(new);
    }
    if it.memory_index() == old {
        it.set_memory_index(new);
    }
    machine.source = Source::Assembled;
}
