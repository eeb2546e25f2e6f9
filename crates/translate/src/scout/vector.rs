//! The vector instructions that copy structures and scan strings, so that the lengths and
//! pointers which pass through them stay known.

use iced_x86::{EncodingKind, Instruction, Mnemonic as M, OpKind, Register};

use super::machine::{Machine, Vector, operand_size};

impl Machine<'_> {
    /// Zero-extended from the operand's size.
    fn get_vector(&mut self, i: &Instruction, operand: u32) -> Option<Vector> {
        let size = operand_size(i, operand);
        let register = i.op_register(operand);
        let mut vector = [0; 64];
        if i.op_kind(operand) == OpKind::Memory {
            self.memory
                .read(self.address(i, operand)?, vector.get_mut(..size)?)?;
        } else if register.is_vector_register() {
            vector[..size].copy_from_slice(&self.vectors[register.number()]?[..size]);
        } else {
            vector[..8].copy_from_slice(&self.register(register)?.to_le_bytes());
        }
        Some(vector)
    }

    fn set_vector(&mut self, i: &Instruction, vector: Vector) -> Option<()> {
        let register = i.op0_register();
        if i.op0_kind() == OpKind::Memory {
            self.memory
                .write(self.address(i, 0)?, &vector[..operand_size(i, 0)]);
        } else if register.is_vector_register() {
            self.vectors[register.number()] = Some(vector);
        } else if register.is_gpr() {
            self.set_register(
                register,
                vector.first_chunk().copied().map(u64::from_le_bytes),
            );
        }
        Some(())
    }

    /// Returns `None`, having changed nothing, when it cannot tell the result.
    pub fn vector(&mut self, i: &Instruction) -> Option<()> {
        if i.op_count() < 2 || i.op_mask() != Register::None || i.is_broadcast() {
            return None;
        }
        let (first, last) = (i.op_count() - 2, i.op_count() - 1);
        let same =
            i.op_kind(last) == OpKind::Register && i.op_register(first) == i.op_register(last);
        let bytewise: fn(u8, u8) -> u8 = match i.mnemonic() {
            M::Pxor | M::Vpxor | M::Vpxord | M::Vpxorq | M::Xorps | M::Vxorps if same => {
                return self.set_vector(i, [0; 64]);
            }
            M::Pxor | M::Vpxor => |a, b| a ^ b,
            M::Por | M::Vpor => |a, b| a | b,
            M::Pand | M::Vpand => |a, b| a & b,
            M::Pandn | M::Vpandn => |a, b| !a & b,
            M::Pminub | M::Vpminub => u8::min,
            M::Pcmpeqb | M::Vpcmpeqb if i.encoding() != EncodingKind::EVEX => {
                |a, b| if a == b { 0xff } else { 0 }
            }
            _ => {
                let result = self.rearranged(i, first, last)?;
                return self.set_vector(i, result);
            }
        };
        let (a, b) = (self.get_vector(i, first)?, self.get_vector(i, last)?);
        self.set_vector(i, std::array::from_fn(|at| bytewise(a[at], b[at])))
    }

    fn rearranged(&mut self, i: &Instruction, first: u32, last: u32) -> Option<Vector> {
        let mut vector = self.get_vector(i, last)?;
        match i.mnemonic() {
            M::Movaps | M::Movups | M::Movapd | M::Movupd | M::Movdqa | M::Movdqu => {}
            M::Vmovaps | M::Vmovups | M::Vmovdqa | M::Vmovdqu | M::Vmovdqa64 | M::Vmovdqu64 => {}
            M::Movd | M::Vmovd => vector[4..].fill(0),
            M::Movq | M::Vmovq => vector[8..].fill(0),
            M::Vpbroadcastb => vector = [vector[0]; 64],
            M::Punpcklqdq | M::Vpunpcklqdq | M::Movhps if i.op0_register().is_xmm() => {
                vector.copy_within(..8, 8);
                vector[..8].copy_from_slice(&self.get_vector(i, first)?[..8]);
            }
            M::Pmovmskb | M::Vpmovmskb => {
                let bits = (0..32).fold(0u64, |bits, at| bits | u64::from(vector[at] >> 7) << at);
                vector[..8].copy_from_slice(&bits.to_le_bytes());
            }
            _ => return None,
        }
        Some(vector)
    }
}
