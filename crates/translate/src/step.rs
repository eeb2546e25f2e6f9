//! One original instruction, and how it has to be translated.

use iced_x86::{
    Code, CpuidFeature, Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register,
    RflagsBits,
};
use underpass_abi::MAX_INSTRUCTION_SIZE;
use underpass_abi::sys::UP_ADDRESS_BITS;
use underpass_verifier::sys::{UP_JUMP, UP_X87, up_insn};

use crate::codec;
use crate::registers::named;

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

/// What an instruction does with the arithmetic flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Ignores,
    Reads,
    /// Changes some, and may read some or leave them as they were.
    Updates,
    Overwrites,
}

impl Effect {
    pub fn of(instruction: &Instruction) -> Self {
        use Mnemonic::*;
        match instruction.mnemonic() {
            Cmp | Test | Add | Sub | And | Or | Xor | Neg => Self::Overwrites,
            Shl | Shr | Sar if is_plain_shift(instruction) => Self::Overwrites,
            // iced-x86 takes some counts to change nothing, where CPUs still set the overflow flag.
            Rcl | Rcr | Rol | Ror | Sal | Sar | Shl | Shr | Shld | Shrd => Self::Updates,
            _ if instruction.rflags_modified() != 0 => Self::Updates,
            _ if instruction.rflags_read() & !RflagsBits::DF != 0 => Self::Reads,
            _ => Self::Ignores,
        }
    }

    pub fn changes(self) -> bool {
        matches!(self, Self::Updates | Self::Overwrites)
    }

    pub fn reads(self) -> bool {
        matches!(self, Self::Reads | Self::Updates)
    }
}

/// An instruction, with all that the passes ask about it worked out once.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub instruction: Instruction,
    pub kind: Kind,
    /// Its bytes can change with no notice, so a trace has to compare them. Decoding leaves it false.
    pub is_generated: bool,
    bytes: [u8; MAX_INSTRUCTION_SIZE],
    /// The verifier takes its bytes as they are.
    pub(crate) verbatim: bool,
    pub(crate) effect: Effect,
    /// It has a memory operand, and is no `lea`.
    pub(crate) accesses: bool,
    pub(crate) faults: bool,
    /// What the x87 unit records of this instruction, if it is one of its own.
    pub(crate) x87_opcode: u16,
    /// The general registers that are its operands.
    pub(crate) named: u16,
    /// The general registers that the verifier takes it to write.
    pub(crate) written: u16,
}

impl Step {
    /// Decodes the instruction at `ip`. One that is invalid, or cut short, is unsupported.
    pub fn decode(bytes: &[u8], ip: u64) -> Self {
        let mut instruction = codec::decode(bytes, ip);
        // 64-bit mode ignores the other segments.
        if !matches!(instruction.segment_prefix(), Register::FS | Register::GS) {
            instruction.set_segment_prefix(Register::None);
        }
        let bytes = &bytes[..instruction.len().min(bytes.len()).min(MAX_INSTRUCTION_SIZE)];
        let accesses = has_memory(&instruction) && instruction.mnemonic() != Mnemonic::Lea;
        let mut step = Self {
            instruction,
            kind: classify(&instruction, bytes),
            is_generated: false,
            bytes: [0; MAX_INSTRUCTION_SIZE],
            verbatim: false,
            effect: Effect::of(&instruction),
            accesses,
            faults: accesses || faults_without_memory(&instruction),
            x87_opcode: 0,
            named: named(&instruction),
            written: 0,
        };
        step.bytes[..bytes.len()].copy_from_slice(bytes);
        if step.kind == Kind::Plain {
            step.ask_allow_list(bytes);
        }
        step
    }

    /// Asks the verifier, so that there is one allow list.
    fn ask_allow_list(&mut self, bytes: &[u8]) {
        let instruction = &self.instruction;
        let listed = underpass_verifier::decode(bytes);
        let as_is = listed.filter(|listed| usize::from(listed.size) == bytes.len());
        self.verbatim = as_is.is_some();
        let Some(listed) = as_is.or_else(|| listed_without_prefixes(instruction)) else {
            self.kind = Kind::Unsupported;
            return;
        };
        let in_fs = instruction.segment_prefix() == Register::FS;
        let x87 = listed.flags & UP_X87 != 0;
        let string = instruction.is_string_instruction();
        // The x87 unit records an operand's offset within its segment, which a trace does not keep.
        if listed.flags & UP_JUMP != 0 || (in_fs && (x87 || string)) {
            self.kind = Kind::Unsupported;
        } else if string {
            self.kind = Kind::String;
        }
        if x87 && let Some(pair) = bytes.windows(2).find(|pair| pair[0] & 0xf8 == 0xd8) {
            self.x87_opcode = u16::from_be_bytes([pair[0] & 7, pair[1]]);
        }
        self.written = listed.written;
    }

    /// The bytes that it was decoded from.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.instruction.len().min(MAX_INSTRUCTION_SIZE)]
    }

    /// Copies a fixed length and takes the rest back, which spares a call of `memcpy`.
    pub(crate) fn append_to(&self, code: &mut Vec<u8>) {
        let end = code.len() + self.bytes().len();
        code.extend_from_slice(&self.bytes);
        code.truncate(end);
    }

    #[inline]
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

    /// The bytes of arguments that a return takes off the stack, after its address.
    pub(crate) fn dropped_bytes(&self) -> u16 {
        match self.instruction.code() {
            Code::Retnq_imm16 => self.instruction.immediate16(),
            _ => 0,
        }
    }

    /// Whether a plain instruction may write to memory. Each that does has it as its first operand.
    pub fn may_store(&self) -> bool {
        let it = &self.instruction;
        self.accesses
            && it.op0_kind() == OpKind::Memory
            && !matches!(it.mnemonic(), Mnemonic::Cmp | Mnemonic::Test)
    }

    /// Whether it is a return, or a jump or call through a pointer.
    #[inline]
    pub fn is_indirect(&self) -> bool {
        matches!(
            self.kind,
            Kind::IndirectJump | Kind::IndirectCall | Kind::Return
        )
    }
}

pub(crate) fn has_memory(instruction: &Instruction) -> bool {
    instruction.op_kinds().any(|kind| kind == OpKind::Memory)
}

/// Whether it is a `bt` or one of its relatives, whose register picks any bit of memory.
pub(crate) fn has_bit_offset(instruction: &Instruction) -> bool {
    use Mnemonic::*;
    matches!(instruction.mnemonic(), Bt | Bts | Btr | Btc)
        && instruction.op0_kind() == OpKind::Memory
        && instruction.op1_kind() == OpKind::Register
}

/// The verifier takes an accumulator that is not encoded to be written, and no other register can
/// stand in for it. Returns the form that encodes it, and whether that writes it.
pub(crate) fn with_modrm(code: Code) -> Option<(Code, bool)> {
    use Code::*;
    Some(match code {
        Cmp_AL_imm8 => (Cmp_rm8_imm8, false),
        Cmp_AX_imm16 => (Cmp_rm16_imm16, false),
        Cmp_EAX_imm32 => (Cmp_rm32_imm32, false),
        Cmp_RAX_imm32 => (Cmp_rm64_imm32, false),
        Test_AL_imm8 => (Test_rm8_imm8, false),
        Test_AX_imm16 => (Test_rm16_imm16, false),
        Test_EAX_imm32 => (Test_rm32_imm32, false),
        Test_RAX_imm32 => (Test_rm64_imm32, false),
        Add_EAX_imm32 => (Add_rm32_imm32, true),
        Add_RAX_imm32 => (Add_rm64_imm32, true),
        Sub_EAX_imm32 => (Sub_rm32_imm32, true),
        Sub_RAX_imm32 => (Sub_rm64_imm32, true),
        // With %r8 as a stand-in, the short form would be a nop.
        Xchg_r16_AX => (Xchg_rm16_r16, true),
        Xchg_r32_EAX => (Xchg_rm32_r32, true),
        Xchg_r64_RAX => (Xchg_rm64_r64, true),
        _ => return None,
    })
}

/// A shift of a register by a constant that is not zero.
pub(crate) fn is_plain_shift(instruction: &Instruction) -> bool {
    let bits = 8 * instruction.op0_register().size() as u64;
    matches!(
        instruction.mnemonic(),
        Mnemonic::Shl | Mnemonic::Shr | Mnemonic::Sar
    ) && instruction.op0_kind() == OpKind::Register
        && instruction.op1_kind() == OpKind::Immediate8
        && bits >= 32
        && (1..bits).contains(&instruction.immediate(1))
}

fn faults_without_memory(instruction: &Instruction) -> bool {
    use {CpuidFeature::*, Mnemonic::*};
    let always_present =
        |feature| matches!(feature, &(INTEL8086 | INTEL186 | INTEL386 | X64 | CMOV));
    matches!(instruction.mnemonic(), Div | Idiv | Wait | Lahf | Sahf)
        || !instruction.cpuid_features().iter().all(always_present)
}

/// `Kind::Plain` stands for all that the allow list has to decide.
fn classify(instruction: &Instruction, bytes: &[u8]) -> Kind {
    use Mnemonic::*;
    if matches!(
        instruction.mnemonic(),
        Nop | Endbr64 | Prefetchnta | Prefetcht0 | Prefetcht1 | Prefetcht2 | Prefetchw
    ) {
        return Kind::Hint;
    }
    if instruction.is_invalid() || !addresses_are_plain(instruction) {
        return Kind::Unsupported;
    }
    let kind = match instruction.code() {
        Code::Push_r64 | Code::Push_rm64 | Code::Pushq_imm8 | Code::Pushq_imm32 => {
            return Kind::Push;
        }
        Code::Pop_r64 if instruction.op0_register() != Register::RSP => return Kind::Pop,
        Code::Syscall => Kind::SystemCall,
        Code::Leaveq => Kind::Leave,
        Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => Kind::Jump,
        Code::Call_rel32_64 => Kind::Call,
        Code::Jmp_rm64 => Kind::IndirectJump,
        Code::Call_rm64 => Kind::IndirectCall,
        Code::Retnq | Code::Retnq_imm16 => Kind::Return,
        code if code.is_jcc_short_or_near() => Kind::Branch,
        _ => return Kind::Plain,
    };
    // Intel ignores an operand-size prefix on a branch and AMD does not, unless REX.W follows it.
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let disputed = bytes.iter().take_while(is_prefix).any(|&byte| byte == 0x66) && {
        let amd = Decoder::new(64, bytes, DecoderOptions::AMD).decode();
        amd.code() != instruction.code()
    };
    // A branch to an address that is not canonical faults before it has any effect.
    let astray = instruction.near_branch_target() >> UP_ADDRESS_BITS != 0;
    if disputed || astray {
        Kind::Unsupported
    } else {
        kind
    }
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

/// What the verifier makes of the instruction, once it is encoded with no needless prefix.
fn listed_without_prefixes(instruction: &Instruction) -> Option<up_insn> {
    let mut bare = *instruction;
    bare.set_segment_prefix(Register::None);
    let mut code = Vec::new();
    codec::encode(&bare, &mut code)?;
    underpass_verifier::decode(&code)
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
