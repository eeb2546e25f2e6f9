//! The integer instructions that compilers use to decide where to go.
//!
//! Each function returns `None`, having changed nothing, when it cannot tell the result.

use iced_x86::{ConditionCode, Instruction, Mnemonic as M, OpKind, Register};

use super::machine::{Flags, Machine, low_bytes, operand_size};

/// The longest `rep` that is followed.
const MAX_REPEATS: u64 = 0x4000;

fn signed(value: u64, size: usize) -> i64 {
    let spare = 64 - 8 * size.clamp(1, 8);
    (value << spare) as i64 >> spare
}

fn flags_of(result: u64, size: usize, carry: Option<bool>, overflow: Option<bool>) -> Flags {
    let result = signed(result, size);
    Flags {
        carry,
        zero: Some(result == 0),
        sign: Some(result < 0),
        overflow,
    }
}

fn logic(result: u64, size: usize) -> (u64, Flags) {
    (result, flags_of(result, size, Some(false), Some(false)))
}

/// `a + sign * (b + carry)`.
fn sum(a: u64, sign: i128, b: u64, carry: bool, size: usize) -> (u64, Flags) {
    let wide = |a: i128, b: i128| a + sign * (b + i128::from(carry));
    let unsigned = wide(low_bytes(a, size).into(), low_bytes(b, size).into());
    let exact = wide(signed(a, size).into(), signed(b, size).into());
    let result = low_bytes(unsigned as u64, size);
    let (carry, overflow) = (
        unsigned != result.into(),
        exact != signed(result, size).into(),
    );
    (result, flags_of(result, size, Some(carry), Some(overflow)))
}

fn shift(mnemonic: M, value: u64, count: u64, size: usize) -> u64 {
    let bits = 8 * size as u32;
    let count = count as u32 & if size == 8 { 63 } else { 31 };
    let left = |by: u32| value << by | value.unbounded_shr(bits - by);
    match mnemonic {
        M::Shl | M::Sal | M::Shlx => value << count,
        M::Shr | M::Shrx => value >> count,
        M::Sar | M::Sarx => (signed(value, size) >> count) as u64,
        M::Rol => left(count % bits),
        _ => left((bits - count % bits) % bits),
    }
}

impl Machine<'_> {
    pub fn integer(&mut self, instruction: &Instruction) -> Option<()> {
        if instruction.is_string_instruction() {
            return self.string(instruction);
        }
        self.movement(instruction)
            .or_else(|| self.arithmetic(instruction))
            .or_else(|| self.on_accumulator(instruction))
    }

    /// The instructions that leave the flags alone.
    fn movement(&mut self, i: &Instruction) -> Option<()> {
        let size = operand_size(i, 0);
        let value = match i.mnemonic() {
            M::Mov | M::Movzx => self.get(i, 1)?,
            M::Movsx | M::Movsxd => signed(self.get(i, 1)?, operand_size(i, 1)) as u64,
            M::Lea => self.address(i, 1)?,
            M::Not => !self.get(i, 0)?,
            M::Bswap => self.get(i, 0)?.swap_bytes() >> (64 - 8 * size),
            M::Movbe => self.get(i, 1)?.swap_bytes() >> (64 - 8 * size),
            M::Shlx | M::Shrx | M::Sarx | M::Rorx => {
                shift(i.mnemonic(), self.get(i, 1)?, self.get(i, 2)?, size)
            }
            M::Xchg => {
                let (first, second) = (self.get(i, 0), self.get(i, 1));
                self.set(i, 0, second);
                self.set(i, 1, first);
                return Some(());
            }
            _ if i.condition_code() == ConditionCode::None => return None,
            _ if i.op_count() == 1 => self.holds(i.condition_code())?.into(),
            _ => self.get(i, self.holds(i.condition_code())?.into())?,
        };
        self.set(i, 0, Some(value));
        Some(())
    }

    fn arithmetic(&mut self, i: &Instruction) -> Option<()> {
        let (size, mnemonic) = (operand_size(i, 0), i.mnemonic());
        let with_itself = i.op0_kind() == OpKind::Register && i.op0_register() == i.op1_register();
        // The last two operands are the inputs, also in the forms that have three.
        let first = i.op_count().saturating_sub(2);
        let (a, b) = match mnemonic {
            M::Xor | M::Sub | M::Sbb if with_itself => (Some(0), Some(0)),
            _ if i.op_count() == 0 => return None,
            _ => (self.get(i, first), self.get(i, i.op_count() - 1)),
        };
        let only = |carry, zero| Flags {
            carry,
            zero,
            sign: None,
            overflow: None,
        };
        let (result, mut flags) = match mnemonic {
            M::Add | M::Xadd => sum(a?, 1, b?, false, size),
            M::Adc => sum(a?, 1, b?, self.flags.carry?, size),
            M::Sub | M::Cmp => sum(a?, -1, b?, false, size),
            M::Sbb => sum(a?, -1, b?, self.flags.carry?, size),
            M::Inc => sum(a?, 1, 1, false, size),
            M::Dec => sum(a?, -1, 1, false, size),
            M::Neg => sum(0, -1, a?, false, size),
            M::And | M::Test => logic(a? & b?, size),
            M::Or => logic(a? | b?, size),
            M::Xor => logic(a? ^ b?, size),
            M::Andn => logic(!a? & b?, size),
            M::Bzhi => logic(a? & !u64::MAX.unbounded_shl(b? as u8 as u32), size),
            M::Blsr => logic(b? & b?.wrapping_sub(1), size),
            M::Blsmsk => logic(b? ^ b?.wrapping_sub(1), size),
            M::Popcnt => logic(b?.count_ones().into(), size),
            M::Shl | M::Sal | M::Shr | M::Sar | M::Rol | M::Ror => {
                let result = shift(mnemonic, a?, b?, size);
                (result, flags_of(result, size, None, None))
            }
            M::Imul if i.op_count() > 1 => {
                let product = i128::from(signed(a?, size)) * i128::from(signed(b?, size));
                let lost = Some(product != signed(product as u64, size).into());
                (product as u64, flags_of(product as u64, size, lost, lost))
            }
            M::Tzcnt => {
                let count = b?.trailing_zeros().min(8 * size as u32);
                (count.into(), only(Some(b? == 0), Some(count == 0)))
            }
            M::Lzcnt => {
                let count = b?.leading_zeros() - (64 - 8 * size as u32);
                (count.into(), only(Some(b? == 0), Some(count == 0)))
            }
            M::Bsf | M::Bsr if b? == 0 => (a?, only(None, Some(true))),
            M::Bsf => (b?.trailing_zeros().into(), only(None, Some(false))),
            M::Bsr => (b?.ilog2().into(), only(None, Some(false))),
            M::Bt | M::Bts | M::Btr | M::Btc => {
                let bit = 1 << (b? % (8 * size as u64));
                let result = match mnemonic {
                    M::Bts => a? | bit,
                    M::Btr => a? & !bit,
                    _ => a? ^ bit,
                };
                (result, only(Some(a? & bit != 0), self.flags.zero))
            }
            M::Cmpxchg => {
                let (difference, flags) = sum(self.general[0]?, -1, a?, false, size);
                if difference != 0 {
                    self.general[0] = a;
                }
                (if difference == 0 { b? } else { a? }, flags)
            }
            _ => return None,
        };
        if matches!(mnemonic, M::Inc | M::Dec) {
            flags.carry = self.flags.carry;
        }
        self.flags = flags;
        if !matches!(mnemonic, M::Cmp | M::Test | M::Bt) {
            self.set(i, 0, Some(result));
        }
        if mnemonic == M::Xadd {
            self.set(i, 1, a);
        }
        Some(())
    }

    /// The instructions that work on %rdx and %rax, in their 32- and 64-bit forms.
    fn on_accumulator(&mut self, i: &Instruction) -> Option<()> {
        let (low, high) = (self.general[0]?, self.general[2]);
        let size = operand_size(i, 0);
        let dividend = || Some(u128::from(high?) << (8 * size) | u128::from(low_bytes(low, size)));
        let (low, high) = match i.mnemonic() {
            M::Cdqe => (signed(low, 4) as u64, high),
            M::Cwde => (low_bytes(signed(low, 2) as u64, 4), high),
            M::Cdq => (low, Some(low_bytes((signed(low, 4) >> 63) as u64, 4))),
            M::Cqo => (low, Some((low as i64 >> 63) as u64)),
            M::Mul | M::Imul | M::Div | M::Idiv if i.op_count() == 1 && size >= 4 => {
                let operand = self.get(i, 0)?;
                let halves = |both: u128| (both, both >> (8 * size));
                let (low, high) = match i.mnemonic() {
                    M::Mul => halves(u128::from(low_bytes(low, size)) * u128::from(operand)),
                    M::Imul => halves(
                        (i128::from(signed(low, size)) * i128::from(signed(operand, size))) as u128,
                    ),
                    M::Div => (
                        dividend()?.checked_div(operand.into())?,
                        dividend()? % u128::from(operand),
                    ),
                    _ => {
                        // Compilers widen the dividend from %rax alone.
                        let (a, b) = (signed(low, size), signed(operand, size));
                        (a.checked_div(b)? as u128, (a % b) as u128)
                    }
                };
                let lost = Some(high as u64 != 0).filter(|_| i.mnemonic() == M::Mul);
                self.flags = Flags {
                    carry: lost,
                    overflow: lost,
                    ..Flags::default()
                };
                (
                    low_bytes(low as u64, size),
                    Some(low_bytes(high as u64, size)),
                )
            }
            _ => return None,
        };
        (self.general[0], self.general[2]) = (Some(low), high);
        Some(())
    }

    /// `movs` and `stos`.
    fn string(&mut self, i: &Instruction) -> Option<()> {
        let repeats = i.has_rep_prefix();
        let count = if repeats {
            self.register(Register::RCX)?
        } else {
            1
        };
        if i.op0_kind() != OpKind::MemoryESRDI || count > MAX_REPEATS {
            return None;
        }
        for _ in 0..count {
            let value = self.get(i, 1);
            self.set(i, 0, value);
            let source = Some(Register::RSI).filter(|_| i.op1_kind() == OpKind::MemorySegRSI);
            for pointer in source.into_iter().chain([Register::RDI]) {
                let moved = self
                    .register(pointer)
                    .map(|at| at.wrapping_add(operand_size(i, 0) as u64));
                self.set_register(pointer, moved);
            }
        }
        if repeats {
            self.set_register(Register::RCX, Some(0));
        }
        Some(())
    }
}
