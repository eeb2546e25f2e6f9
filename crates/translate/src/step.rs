//! One original instruction, and how it has to be translated.

use iced_x86::{Code, Decoder, DecoderOptions, Encoder, Instruction, Mnemonic, OpKind, Register};
use underpass_abi::sys::UP_ADDRESS_BITS;
use underpass_verifier::sys::{UP_JUMP, UP_X87, up_insn};

use crate::assembler::bit;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Runs as it is, with its registers and its address replaced.
    Plain,
    /// Has no effect that a program can see.
    Hint,
    String,
    Push,
    Pop,
    Leave,
    Jump,
    Branch,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    SystemCall,
    /// Ends the trace.
    Unsupported,
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub instruction: Instruction,
    pub kind: Kind,
    /// What the x87 unit records of this instruction, if it is one of its own.
    pub(crate) x87_opcode: u16,
    /// The general registers that it may write, but for the stack pointer.
    pub(crate) written: u16,
}

impl Step {
    /// Decodes the instruction at `ip`. One that is invalid, or cut short, is unsupported.
    pub fn decode(bytes: &[u8], ip: u64) -> Self {
        let mut instruction = Decoder::with_ip(64, bytes, ip, DecoderOptions::NONE).decode();
        // 64-bit mode ignores the other segments.
        if !matches!(instruction.segment_prefix(), Register::FS | Register::GS) {
            instruction.set_segment_prefix(Register::None);
        }
        let bytes = &bytes[..instruction.len().min(bytes.len())];
        let (kind, listed) = classify(&instruction, bytes);
        let x87 = listed.flags & UP_X87 != 0;
        let escape = bytes.windows(2).find(|pair| x87 && pair[0] & 0xf8 == 0xd8);
        Self {
            instruction,
            kind,
            x87_opcode: escape.map_or(0, |pair| u16::from_be_bytes([pair[0] & 7, pair[1]])),
            written: match kind {
                Kind::Pop => bit(instruction.op0_register()),
                Kind::Leave => bit(Register::RBP),
                _ => listed.written & !bit(Register::RSP),
            },
        }
    }

    pub fn ip(&self) -> u64 {
        self.instruction.ip()
    }

    /// For a user who asks why an unsupported instruction ends a path.
    pub fn obstacle(&self) -> String {
        let name = format!("{:?}", self.instruction.mnemonic()).to_lowercase();
        let how = match self.instruction.segment_prefix() {
            Register::GS => " through %gs",
            _ if !addresses_are_plain(&self.instruction) => " with this kind of address",
            _ => "",
        };
        format!("the instruction {name}{how} is not translated")
    }

    pub(crate) fn is_indirect(&self) -> bool {
        matches!(
            self.kind,
            Kind::IndirectJump | Kind::IndirectCall | Kind::Return
        )
    }
}

pub(crate) fn has_memory(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// Returns the kind and, for an instruction that runs as it is, what the verifier makes of it.
fn classify(instruction: &Instruction, bytes: &[u8]) -> (Kind, up_insn) {
    use Mnemonic::*;
    if matches!(
        instruction.mnemonic(),
        Nop | Endbr64 | Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchw
    ) {
        return (Kind::Hint, up_insn::default());
    }
    if !addresses_are_plain(instruction) {
        return (Kind::Unsupported, up_insn::default());
    }
    let kind = match instruction.code() {
        Code::Syscall => Kind::SystemCall,
        Code::Push_r64 | Code::Push_rm64 | Code::Pushq_imm8 | Code::Pushq_imm32 => Kind::Push,
        Code::Pop_r64 if instruction.op0_register() != Register::RSP => Kind::Pop,
        Code::Leaveq => Kind::Leave,
        Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => Kind::Jump,
        Code::Call_rel32_64 => Kind::Call,
        Code::Jmp_rm64 => Kind::IndirectJump,
        Code::Call_rm64 => Kind::IndirectCall,
        Code::Retnq => Kind::Return,
        code if code.is_jcc_short_or_near() => Kind::Branch,
        _ => return classify_by_allow_list(instruction),
    };
    // Intel ignores an operand-size prefix on a branch and AMD does not, unless REX.W follows it.
    let is_stack = matches!(kind, Kind::Push | Kind::Pop);
    let disputed = !is_stack && {
        let amd = Decoder::new(64, bytes, DecoderOptions::AMD).decode();
        amd.code() != instruction.code()
    };
    // A branch to an address that is not canonical faults before it has any effect.
    let astray = instruction.near_branch_target() >> UP_ADDRESS_BITS != 0;
    (
        if disputed || astray {
            Kind::Unsupported
        } else {
            kind
        },
        up_insn::default(),
    )
}

fn addresses_are_plain(instruction: &Instruction) -> bool {
    let narrow = [instruction.memory_base(), instruction.memory_index()]
        .iter()
        .any(|register| register.is_gpr32() || *register == Register::EIP);
    let narrow_absolute = has_memory(instruction)
        && instruction.memory_base() == Register::None
        && instruction.memory_index() == Register::None
        && instruction.memory_displ_size() != 8;
    instruction.segment_prefix() != Register::GS
        && !narrow
        && !narrow_absolute
        && (instruction.next_ip() >> UP_ADDRESS_BITS) == 0
}

/// Asks the verifier, so that there is one allow list.
fn classify_by_allow_list(instruction: &Instruction) -> (Kind, up_insn) {
    let in_fs = instruction.segment_prefix() == Register::FS;
    let mut bare = *instruction;
    bare.set_segment_prefix(Register::None);
    let mut encoder = Encoder::new(64);
    let listed = encoder.encode(&bare, bare.ip()).ok();
    let Some(listed) = listed.and_then(|_| underpass_verifier::decode(&encoder.take_buffer()))
    else {
        return (Kind::Unsupported, up_insn::default());
    };
    let x87 = listed.flags & UP_X87 != 0;
    let string = instruction.is_string_instruction();
    // The x87 unit records an operand's offset within its segment, which a trace does not keep.
    let kind = if listed.flags & UP_JUMP != 0 || (in_fs && (x87 || string)) {
        Kind::Unsupported
    } else if string {
        Kind::String
    } else {
        Kind::Plain
    };
    (kind, listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_obstacle_names_the_address_if_that_is_the_cause() {
        let cases: [(&[u8], _); 3] = [
            (&[0x0f, 0xa2], "cpuid"),
            (&[0x65, 0x8b, 0x00], "mov through %gs"),
            (&[0x67, 0x8b, 0x00], "mov with this kind of address"),
        ];
        for (bytes, words) in cases {
            let step = Step::decode(bytes, 0x1000);
            assert_eq!(step.kind, Kind::Unsupported);
            assert_eq!(
                step.obstacle(),
                format!("the instruction {words} is not translated")
            );
        }
    }
}
