//! Decodes accepted code with iced-x86, and compares each instruction with the verifier's view.

use iced_x86::{
    CpuidFeature, Decoder, DecoderOptions, EncodingKind, FlowControl, Instruction,
    InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use underpass_verifier::sys::*;

/// An instruction as iced-x86 sees it.
pub struct Seen {
    pub instruction: Instruction,
    pub used: u16,
    pub written: u16,
    pub accesses_operand: bool,
    pub fpu: bool,
}

#[macro_export]
macro_rules! demand {
    ($instruction:expr, $holds:expr) => {
        let holds: bool = $holds;
        if !holds {
            return Err(format!("at {}: not {}", $instruction, stringify!($holds)));
        }
    };
}

/// Fields that a form has no use for are decoded as if they were clear. A CPU raises #UD for them.
const OPTIONS: u32 = DecoderOptions::NO_INVALID_CHECK;

pub fn decode(code: &[u8], factory: &mut InstructionInfoFactory) -> Result<Vec<Seen>, String> {
    let mut decoder = Decoder::new(64, code, OPTIONS);
    let mut amd = Decoder::new(64, code, OPTIONS | DecoderOptions::AMD);
    let mut all = Vec::with_capacity(8);
    while decoder.can_decode() {
        let ours = underpass_verifier::decode(&code[decoder.position()..]).ok_or("unlisted")?;
        let instruction = decoder.decode();
        demand!(
            instruction,
            !instruction.is_invalid() && amd.decode() == instruction
        );
        let seen = see(instruction, factory)?;
        compare(&seen, &ours)?;
        all.push(seen);
    }
    Ok(all)
}

fn see(instruction: Instruction, factory: &mut InstructionInfoFactory) -> Result<Seen, String> {
    let info = factory.info(&instruction);
    let x87 = [
        CpuidFeature::FPU,
        CpuidFeature::FPU287,
        CpuidFeature::FPU387,
    ];
    let mut seen = Seen {
        instruction,
        used: 0,
        written: 0,
        accesses_operand: !info.used_memory().is_empty() && !instruction.is_string_instruction(),
        fpu: x87.contains(&instruction.cpuid_features()[0]),
    };
    for used in info.used_registers() {
        let register = used.register();
        let written = !matches!(used.access(), OpAccess::Read | OpAccess::CondRead);
        if register.is_gpr() {
            let bit = 1 << register.full_register().number();
            seen.used |= bit;
            seen.written |= if written { bit } else { 0 };
        } else if register != Register::FS {
            demand!(
                instruction,
                register.is_vector_register() || register.is_k() || register.is_st()
            );
            seen.fpu = true;
        }
    }
    for memory in info.used_memory() {
        let operand = (instruction.memory_base(), instruction.memory_index());
        let string = matches!(memory.base(), Register::RSI | Register::RDI);
        demand!(
            instruction,
            (memory.base(), memory.index()) == operand
                || (string && instruction.is_string_instruction())
        );
        demand!(instruction, memory.memory_size().size() <= 64);
    }
    Ok(seen)
}

fn compare(seen: &Seen, ours: &up_insn) -> Result<(), String> {
    let theirs = &seen.instruction;
    let has = |flag| ours.flags & flag != 0;
    let has_operand = |wanted| theirs.op_kinds().any(|kind| kind == wanted);
    demand!(theirs, usize::from(ours.size) == theirs.len());
    demand!(
        theirs,
        !theirs.is_privileged() && !theirs.is_stack_instruction()
    );
    demand!(theirs, theirs.mnemonic() != Mnemonic::Std);
    let is_fixed = seen.accesses_operand
        && [theirs.memory_base(), theirs.memory_index()] == [Register::None; 2];
    let segment = if ours.in_fs {
        Register::FS
    } else {
        Register::None
    };
    demand!(theirs, theirs.segment_prefix() == segment);
    demand!(theirs, is_fixed || !ours.in_fs);
    demand!(theirs, seen.written & !ours.written == 0);
    demand!(theirs, has(UP_FPU) || !seen.fpu);

    let on_stack = theirs.memory_base() == Register::RSP;
    demand!(
        theirs,
        seen.used & !ours.named & !(u16::from(on_stack) << UP_RSP) == 0
    );
    demand!(theirs, has(UP_MEM) == has_operand(OpKind::Memory));
    demand!(theirs, has(UP_AT_SI) == has_operand(OpKind::MemorySegRSI));
    demand!(theirs, has(UP_AT_DI) == has_operand(OpKind::MemoryESRDI));
    demand!(theirs, !(has(UP_NO_ACCESS) && seen.accesses_operand));
    let repeats = theirs.has_rep_prefix() || theirs.has_repne_prefix();
    demand!(
        theirs,
        has(UP_REP) == (repeats && theirs.is_string_instruction())
    );

    if has(UP_MEM) {
        let number = |register: Register| match register {
            Register::None => UP_NONE as usize,
            Register::RIP => UP_RIP as usize,
            _ if register.is_gpr64() => register.number(),
            _ => usize::MAX,
        };
        demand!(
            theirs,
            usize::from(ours.base) == number(theirs.memory_base())
        );
        demand!(
            theirs,
            usize::from(ours.index) == number(theirs.memory_index())
        );
        demand!(theirs, 1 << ours.scale == theirs.memory_index_scale());
        let from = if theirs.is_ip_rel_memory_operand() {
            theirs.next_ip()
        } else {
            0
        };
        let displacement = theirs.memory_displacement64().wrapping_sub(from) as i64;
        let compressed = theirs.encoding() == EncodingKind::EVEX && theirs.memory_displ_size() == 1;
        let mut shifts = 0..=if compressed { 6 } else { 0 };
        demand!(
            theirs,
            shifts.any(|shift| i64::from(ours.disp) << shift == displacement)
        );
    }

    let flow = match (has(UP_JUMP), has(UP_BRANCH)) {
        (false, _) => FlowControl::Next,
        (true, false) => FlowControl::UnconditionalBranch,
        (true, true) => FlowControl::ConditionalBranch,
    };
    demand!(theirs, flow == theirs.flow_control());
    let target = theirs.next_ip().wrapping_add_signed(ours.imm);
    demand!(theirs, !has(UP_JUMP) || target == theirs.near_branch64());
    Ok(())
}
