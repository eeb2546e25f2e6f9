//! Which instructions may run in ring 0.
//!
//! An instruction qualifies if it does the same in ring 0 as in ring 3, touches no memory but its
//! one operand or what a bit offset adds to that, and uses no register that the verifier cannot see.

use iced_x86::CpuidFeature::*;
use iced_x86::{Code, CpuidFeature, FlowControl, Instruction, Mnemonic as M, OpKind};

#[rustfmt::skip]
const FEATURES: &[CpuidFeature] = &[
    INTEL8086, INTEL186, INTEL286, INTEL386, INTEL486, X64, CMOV, CX8, CMPXCHG16B, PAUSE,
    MULTIBYTENOP, POPCNT, LZCNT, MOVBE, BMI1, BMI2, ADX, TSC, RDTSCP, RDPID,
    FPU, FPU287, FPU387,
    SSE, SSE2, SSE3, SSSE3, SSE4_1, SSE4_2, AES, PCLMULQDQ, SHA, GFNI,
    AVX, AVX2, FMA, F16C, VAES, VPCLMULQDQ, AVX_VNNI,
    AVX512F, AVX512VL, AVX512BW, AVX512DQ, AVX512CD, AVX512_IFMA, AVX512_VBMI, AVX512_VBMI2,
    AVX512_VNNI, AVX512_BITALG, AVX512_VPOPCNTDQ,
];

#[rustfmt::skip]
const EXCLUDED: &[M] = &[
    // These show or depend on the privilege level, or on descriptor tables.
    M::Cpuid, M::Lar, M::Lsl, M::Verr, M::Verw, M::Sgdt, M::Sidt, M::Sldt, M::Str, M::Smsw,
    // The kernel, and the rule for strings, rely on a clear direction flag.
    M::Std,
    // These reach memory that their operand does not name.
    M::Xlatb, M::Maskmovdqu, M::Vmaskmovdqu,
    // These store or load the address of the last x87 instruction, or reset it.
    M::Fnstenv, M::Fnsave, M::Fldenv, M::Frstor, M::Fninit,
    // After this an earlier instruction's opcode could stay recorded, in its translated form.
    M::Fnclex,
    // Hints, which the translator drops.
    M::Prefetchnta, M::Prefetcht0, M::Prefetcht1, M::Prefetcht2, M::Reservednop,
    // Leftovers of the 8087 and 287, and loops that compilers do not emit.
    M::Fneni, M::Fndisi, M::Fnsetpm, M::Loop, M::Loope, M::Loopne,
];

/// Whether a register picks a bit of memory, which may lie far from the operand.
pub fn has_bit_offset(instruction: &Instruction) -> bool {
    matches!(instruction.mnemonic(), M::Bt | M::Bts | M::Btr | M::Btc)
        && instruction.op0_kind() == OpKind::Memory
        && instruction.op1_kind() == OpKind::Register
}

pub fn allows(instruction: &Instruction) -> bool {
    let mnemonic = instruction.mnemonic();
    let foreign_register = (0..instruction.op_count()).any(|operand| {
        let register = instruction.op_register(operand);
        register.is_segment_register() || register.is_mm()
    });
    let flow_is_direct = match instruction.flow_control() {
        FlowControl::Next => true,
        FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch => {
            instruction.op0_kind() == OpKind::NearBranch64
        }
        _ => false,
    };
    instruction
        .cpuid_features()
        .iter()
        .all(|feature| FEATURES.contains(feature))
        && flow_is_direct
        && !foreign_register
        && !EXCLUDED.contains(&mnemonic)
        && !matches!(mnemonic, M::Lss | M::Lfs | M::Lgs)
        && !matches!(mnemonic, M::Cvtpi2ps | M::Cvtpi2pd)
        && !instruction.is_privileged()
        && !instruction.is_stack_instruction()
        && !instruction.is_vsib()
        // Half of what the verifier takes for a small offset would be negative in 16 bits.
        && !(has_bit_offset(instruction) && instruction.op1_register().is_gpr16())
        // One nop is enough, and 90 changes its meaning with REX.B.
        && (mnemonic != M::Nop || instruction.code() == Code::Nop_rm32)
}
