//! The sandbox's promises, checked in another way than the verifier's: along random walks through
//! the code, with a numeric upper bound for each register and no merging of states.

use fastrand::Rng;
use iced_x86::{Code, FlowControl, Instruction, Mnemonic, OpKind, Register};
use underpass_abi::sys::*;
use underpass_verifier::sys::up_verdict;

use crate::agreement::Seen;
use crate::inputs::Input;
use crate::{POINTS, demand};

const LOW: u64 = (1 << UP_ADDRESS_BITS) - 1;
/// Nothing of the kernel's lies below this, or within a megabyte below zero.
const REACH: u128 = (1 << UP_ADDRESS_BITS) + (64 << 30);

type Checked = Result<(), String>;

/// How far a register has come in charging the budget with an amount, and perhaps with %rcx.
#[derive(Clone, Copy, PartialEq)]
enum Charge {
    None,
    Added(u64, bool),
    Stored(u64, bool),
    Tested(u64, bool),
}

struct Walk {
    most: [u64; 16],
    charges: [Charge; 16],
    /// Instructions run, less those paid for.
    debt: i64,
    count_is_paid: bool,
}

fn slot(instruction: &Instruction) -> Option<u32> {
    let offset = instruction
        .memory_displacement64()
        .try_into()
        .unwrap_or(u32::MAX);
    (instruction.memory_base() == Register::RSP).then_some(offset)
}

pub fn check(code: &[Seen], input: &Input, verdict: &up_verdict, rng: &mut Rng) -> Checked {
    let epilogue = u64::from(input.epilogue);
    let end = code.last().ok_or("empty")?.instruction.next_ip();
    let find = |ip| {
        code.binary_search_by_key(&ip, |seen| seen.instruction.ip())
            .ok()
    };
    demand!(epilogue, epilogue == end || find(epilogue).is_some());
    let mut branches = false;
    for seen in code {
        check_alone(seen, epilogue, verdict)?;
        if seen.instruction.flow_control() != FlowControl::Next {
            let target = seen.instruction.near_branch64();
            demand!(
                seen.instruction,
                target == epilogue || (target < epilogue && find(target).is_some())
            );
            branches = true;
        }
    }

    // A walk starts at the entry, or where a fault lands, and then has to be short.
    let landing = epilogue.wrapping_sub(input.landing.into());
    demand!(landing, u64::from(verdict.landings) == landing);
    let mut starts = vec![0; if branches { 3 } else { 1 }];
    let entries = starts.len();
    if input.landing != 0 {
        starts.push(find(landing).ok_or("a fault lands in no instruction")?);
    }
    for (round, mut position) in starts.into_iter().enumerate() {
        let mut walk = Walk {
            most: [u64::MAX; 16],
            charges: [Charge::None; 16],
            debt: 0,
            count_is_paid: false,
        };
        let mut debts = vec![i64::MAX; if branches { code.len() } else { 0 }];
        for _ in 0..3 * code.len() {
            let Some(seen) = code.get(position) else {
                break;
            };
            if let Some(earlier) = debts.get_mut(position) {
                // No cycle may run more than it pays for.
                demand!(seen.instruction, walk.debt <= *earlier);
                *earlier = walk.debt;
            }
            if round >= entries && seen.instruction.ip() < epilogue {
                let short = walk.debt < UP_MAX_LANDING.into();
                demand!(seen.instruction, short && seen.instruction.ip() >= landing);
            }
            walk.check_access(seen)?;
            walk.run(seen)?;
            position = match seen.instruction.flow_control() {
                FlowControl::Next => position + 1,
                FlowControl::ConditionalBranch if rng.bool() => position + 1,
                _ => find(seen.instruction.near_branch64()).unwrap_or(code.len()),
            };
        }
    }
    Ok(())
}

/// What has to hold wherever the instruction stands.
fn check_alone(seen: &Seen, epilogue: u64, verdict: &up_verdict) -> Checked {
    let it = &seen.instruction;
    let mut registers = (0..it.op_count()).map(|operand| it.op_register(operand));
    demand!(
        it,
        registers.all(|register| register.full_register() != Register::RSP)
    );
    demand!(
        it,
        seen.used & !verdict.registers & !(1 << 4) == 0 && seen.written & 1 << 4 == 0
    );
    demand!(
        it,
        (verdict.fpu || !seen.fpu) && it.memory_base() != Register::RIP
    );
    let moves = matches!(it.code(), Code::Mov_r64_rm64 | Code::Mov_rm64_r64);
    demand!(it, it.ip() < epilogue || (moves && slot(it).is_some()));
    let Some(offset) = slot(it) else {
        return Ok(());
    };
    demand!(
        it,
        seen.accesses_operand && it.memory_index() == Register::None
    );
    demand!(
        it,
        offset < UP_SLOTS_SIZE && offset % 8 == 0 && it.memory_size().size() <= 8
    );
    if it.op0_kind() != OpKind::Memory {
        demand!(it, verdict.slots >> (offset / 8) & 1 != 0);
    } else if offset == UP_SLOT_EXIT {
        demand!(
            it,
            it.code() == Code::Mov_rm32_imm32 && (1..=POINTS).contains(&it.immediate32())
        );
    } else {
        demand!(
            it,
            moves && ![UP_SLOT_FS, UP_SLOT_LOW, UP_SLOT_HIGH, UP_SLOT_FLAGS].contains(&offset)
        );
    }
    Ok(())
}

fn is_probe(it: &Instruction) -> bool {
    it.mnemonic() == Mnemonic::Movzx
        && it.memory_size().size() == 1
        && it.memory_displacement64() as i64 == UP_PROBE_DISPLACEMENT.into()
}

impl Walk {
    fn most(&self, register: Register) -> u64 {
        match register {
            Register::None => 0,
            _ => self.most[register.full_register().number()],
        }
    }

    /// The most that the base and the index add up to.
    fn sum(&self, it: &Instruction) -> u128 {
        let index = u128::from(self.most(it.memory_index())) * u128::from(it.memory_index_scale());
        u128::from(self.most(it.memory_base())) + index
    }

    fn check_access(&self, seen: &Seen) -> Checked {
        let it = &seen.instruction;
        if it.is_string_instruction() {
            for (kind, base) in [
                (OpKind::MemorySegRSI, Register::RSI),
                (OpKind::MemoryESRDI, Register::RDI),
            ] {
                demand!(
                    it,
                    it.op_kinds().all(|own| own != kind) || u128::from(self.most(base)) < REACH
                );
            }
            demand!(
                it,
                self.count_is_paid || !(it.has_rep_prefix() || it.has_repne_prefix())
            );
        } else if is_probe(it) {
            demand!(it, self.sum(it) < UP_PROBE_HOLE.into());
        } else if seen.accesses_operand && slot(it).is_none() {
            use Mnemonic::{Bt, Btc, Btr, Bts};
            if matches!(it.mnemonic(), Bt | Bts | Btr | Btc) && it.op1_kind() == OpKind::Register {
                let offset = it.op1_register();
                demand!(it, offset.size() >= 4 && self.most(offset) < 1 << 17);
            }
            demand!(it, self.sum(it) + (1 << 31) + (1 << 14) < REACH);
            demand!(it, it.memory_displacement64() as i64 >= -(1 << 20));
        }
        Ok(())
    }

    fn run(&mut self, seen: &Seen) -> Checked {
        let it = &seen.instruction;
        let (most, charge) = (self.result(it), self.charge(it)?);
        self.debt += 1;
        for register in (0..16).filter(|register| seen.written >> register & 1 != 0) {
            self.most[register] = u64::MAX;
            self.charges[register] = Charge::None;
        }
        let to = it.op0_register();
        if to.is_gpr() && seen.written >> to.full_register().number() & 1 != 0 {
            self.most[to.full_register().number()] = most;
            self.charges[to.full_register().number()] = charge;
        }
        Ok(())
    }

    /// The most that the first operand's whole register can hold afterwards.
    fn result(&self, it: &Instruction) -> u64 {
        use Mnemonic::*;
        let to = it.op0_register();
        let source = || match (it.op1_kind(), slot(it)) {
            (OpKind::Register, _) if it.op1_register().is_gpr() => self.most(it.op1_register()),
            (OpKind::Memory, Some(UP_SLOT_LOW | UP_SLOT_FS)) => LOW,
            _ => it.try_immediate(1).unwrap_or(u64::MAX),
        };
        match (it.mnemonic(), to.size()) {
            (Movzx, 4 | 8) if it.op1_register().is_gpr8() || it.memory_size().size() == 1 => 0xff,
            (Mov | Movzx | Lea | Add | Adc | Sub | Sbb | And | Or | Xor, 4) | (Movzx, 8) => {
                u32::MAX.into()
            }
            (Mov, 8) => source(),
            (And, 8) => source().min(self.most(to)),
            (Add, 8) => source().saturating_add(self.most(to)),
            (Lea, 8) => (self.sum(it) + u128::from(it.memory_displacement64()))
                .try_into()
                .unwrap_or(u64::MAX),
            (Pext, 8) if slot(it) == Some(UP_SLOT_LOW) => LOW,
            (Pext, 8) if slot(it) == Some(UP_SLOT_HIGH) => u64::MAX >> UP_ADDRESS_BITS,
            _ => u64::MAX,
        }
    }

    /// Follows a charge through to the probe that enforces it. Returns that of the first operand.
    fn charge(&mut self, it: &Instruction) -> Result<Charge, String> {
        let of = |register: Register| match register.is_gpr64() {
            true => self.charges[register.number()],
            false => Charge::None,
        };
        let (base, source) = (of(it.memory_base()), of(it.op1_register()));
        self.count_is_paid = false;
        Ok(match (it.code(), slot(it), base, source) {
            (Code::Mov_r64_rm64, Some(UP_SLOT_BUDGET), ..) => Charge::Added(0, false),
            (Code::Lea_r64_m, _, Charge::Added(0, false), _) => {
                let amount = it.memory_displacement64();
                demand!(
                    it,
                    amount < 1 << 31 && u128::from(self.most(it.memory_index())) < REACH
                );
                Charge::Added(amount, it.memory_index() == Register::RCX)
            }
            (Code::Mov_rm64_r64, Some(UP_SLOT_BUDGET), _, source) => {
                let Charge::Added(amount, count) = source else {
                    return Err(format!("{it} sets the budget"));
                };
                self.charges = [Charge::None; 16];
                self.charges[it.op1_register().number()] = Charge::Stored(amount, count);
                Charge::None
            }
            (Code::VEX_Pext_r64_r64_rm64, Some(UP_SLOT_HIGH), _, Charge::Stored(amount, count)) => {
                Charge::Tested(amount, count)
            }
            (_, _, Charge::Tested(amount, count), _) if is_probe(it) => {
                self.charges = [Charge::None; 16];
                self.debt -= amount as i64;
                self.count_is_paid = count;
                Charge::None
            }
            _ => Charge::None,
        })
    }
}
