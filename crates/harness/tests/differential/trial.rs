//! Runs a program's trace, and then the original up to the state in which the trace left.
//!
//! A trace may leave anywhere, but only in a state that the original passes through.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;
use iced_x86::FlowControl;
use nix::sys::signal::Signal;
use underpass_abi::sys::*;
use underpass_harness::{Cpu, Exit, Fpu, Loaded, Probe, State, Stop};
use underpass_translate::{Kind, Masks, Options, Trace, translate};

use crate::memory::{BASES, Memory};
use crate::program::{Listing, Program};

const INT3: u8 = 0xcc;
const SYSCALL_SIZE: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// Both reached the system call.
    Completed,
    /// Both raised #UD at the same instruction.
    Undefined,
    /// Both raised some other fault at the same instruction.
    Fault,
    /// The trace left at an instruction that the original could run.
    Cautious,
    UnknownTarget,
    Budget,
    Unsupported,
    /// Not compared: the program wrote to its own code, which the rig cannot follow.
    SelfModifying,
}

pub struct Rig {
    memories: [Memory; 2],
    probe: Probe,
    loaded: Loaded,
    counts: BTreeMap<Verdict, u64>,
    // Last, so that the next test finds the fixed addresses free.
    cpu: Cpu,
}

/// Where a trace left, and what it left behind.
struct Left {
    exit: Exit,
    state: State,
    data: Vec<u8>,
}

impl Rig {
    pub fn new() -> Self {
        let cpu = Cpu::take().unwrap();
        Self {
            memories: BASES.map(Memory::at),
            probe: Probe::new().unwrap(),
            loaded: Loaded::empty().unwrap(),
            counts: BTreeMap::new(),
            cpu,
        }
    }

    pub fn cases(&self) -> u64 {
        self.counts.values().sum()
    }

    pub fn count(&self, verdict: Verdict) -> u64 {
        self.counts.get(&verdict).copied().unwrap_or(0)
    }

    /// Panics at any difference.
    pub fn try_program(&mut self, program: &Program, seed: u64) -> Verdict {
        let mut rng = Rng::with_seed(!seed);
        let options = Options {
            masks: match rng.u8(..6) {
                0 => Masks::Naive,
                _ => Masks::Shared,
            },
        };
        let generated_from = match rng.u8(..4) {
            0 => rng.u64(..program.code.len() as u64 / 2),
            _ => u64::MAX,
        };
        let profile = program.profile(&mut rng, |ip| ip, generated_from);
        let trace = translate(&profile, options).unwrap();
        self.try_trace(program, &trace, &format!("seed {seed}, {options:?}"))
    }

    /// Panics at any difference, and names the `case`.
    pub fn try_trace(&mut self, program: &Program, trace: &Trace, case: &str) -> Verdict {
        let loaded = self.loaded.replace(trace, &self.probe);
        let result = loaded.map_err(|refusal| refusal.to_string());
        let verdict = result.and_then(|()| self.compare(program));
        let verdict = verdict.unwrap_or_else(|problem| {
            panic!(
                "{}\n{}\n{:x?}\n{case}: {problem}",
                Listing(&program.code, program.base),
                Listing(&trace.code, 0),
                program.start.regs,
            )
        });
        *self.counts.entry(verdict).or_default() += 1;
        verdict
    }

    fn memory(&mut self, program: &Program) -> &mut Memory {
        &mut self.memories[usize::from(program.base == BASES[1])]
    }

    fn reset(&mut self, program: &Program) -> State {
        let memory = self.memory(program);
        memory.data.bytes_mut().copy_from_slice(&program.data);
        let (code, rest) = memory.code.bytes_mut().split_at_mut(program.code.len());
        code.copy_from_slice(&program.code);
        rest[..64].fill(INT3);
        program.start.clone()
    }

    fn compare(&mut self, program: &Program) -> Result<Verdict, String> {
        let mut state = self.reset(program);
        // SAFETY: the program's pointers lead to its own memory, or far from any.
        let exit = unsafe { self.loaded.run(&mut self.cpu, &mut state) };
        if !self.memory(program).code.bytes().starts_with(&program.code) {
            return Ok(Verdict::SelfModifying);
        }
        if exit.kind == UP_POINT_CALL {
            state.regs.ip -= SYSCALL_SIZE;
        }
        let data = self.memory(program).data.bytes().to_vec();
        let left = Left { exit, state, data };
        // A program that reads its own code can see a breakpoint, but not the slower steps.
        self.follow(program, &left, true)
            .or_else(|_| self.follow(program, &left, false))
            .map_err(|problem| format!("after {exit:x?} at {:x}, {problem}", left.state.regs.ip))
    }

    fn follow(&mut self, program: &Program, left: &Left, fast: bool) -> Result<Verdict, String> {
        let ip = left.state.regs.ip;
        let step = program.step(ip);
        let mut state = self.reset(program);
        let mut differences = Vec::new();
        for _ in 0..UP_BUDGET + UP_MAX_DEPTH {
            if state.regs.ip != ip {
                if program.step(state.regs.ip).kind == Kind::SystemCall {
                    break;
                }
                match self.advance(program, &mut state, fast.then_some(ip)) {
                    Some(stop) => return Err(format!("{differences:?}, then {stop:x?}")),
                    None => continue,
                }
            }

            let before = self.difference(program, left, &state);
            match (left.exit.kind, &before) {
                (UP_POINT_CALL, None) if step.kind == Kind::SystemCall => {
                    return Ok(Verdict::Completed);
                }
                (UP_EXIT_BUDGET, None) => return Ok(Verdict::Budget),
                (UP_EXIT_UNSUPPORTED, None) => return Ok(Verdict::Unsupported),
                _ => {}
            }
            let indirect = matches!(
                step.kind,
                Kind::IndirectCall | Kind::IndirectJump | Kind::Return
            );
            let at_unknown = left.exit.kind == UP_EXIT_UNKNOWN_TARGET && before.is_none();
            // The target is 0 if the trace left on its way to this instruction.
            if at_unknown && !(indirect && left.exit.target != 0) {
                return Ok(Verdict::UnknownTarget);
            }
            if step.kind == Kind::SystemCall {
                return Err(before.unwrap_or("the exit is of the wrong kind".into()));
            }

            let straight = step.instruction.flow_control() == FlowControl::Next;
            let next = (fast && straight).then_some(step.instruction.next_ip());
            let fault = self.advance(program, &mut state, next);
            if at_unknown {
                let right = fault.is_some() || state.regs.ip == left.exit.target;
                return right
                    .then_some(Verdict::UnknownTarget)
                    .ok_or(format!("the target was {:x}", state.regs.ip));
            }
            match (fault, before) {
                (Some(stop), None) => return Ok(classify(left, stop)),
                // A string, or an arithmetic exception, leaves its mark before it faults.
                (Some(stop), Some(_)) => {
                    let after = self.difference(program, left, &state);
                    return after.map_or(Ok(classify(left, stop)), Err);
                }
                (None, None) => return Ok(Verdict::Cautious),
                (None, Some(difference)) => differences.push(difference),
            }
        }
        Err(format!("the visits there had {differences:?}"))
    }

    /// Runs the original to the address `until`, or else for one step. Returns its fault, if any.
    fn advance(
        &mut self,
        program: &Program,
        state: &mut State,
        until: Option<u64>,
    ) -> Option<Stop> {
        let Some(until) = until else {
            // SAFETY: as for the trace, and the instruction is no system call.
            let stop = unsafe { self.cpu.step(state) };
            return (stop.signal != Signal::SIGTRAP).then_some(stop);
        };
        let call = program.code.len() - SYSCALL_SIZE as usize;
        let code = self.memory(program).code.bytes_mut();
        let breakpoints = [(until - program.base) as usize, call].map(|at| (at, code[at]));
        breakpoints.iter().for_each(|&(at, _)| code[at] = INT3);
        // SAFETY: as for the trace, and the program's one system call is covered.
        let stop = unsafe { self.cpu.run(state) }.unwrap();
        let code = self.memory(program).code.bytes_mut();
        breakpoints.iter().for_each(|&(at, byte)| code[at] = byte);
        if stop.signal != Signal::SIGTRAP {
            return Some(stop);
        }
        state.regs.ip -= 1;
        None
    }

    fn difference(&mut self, program: &Program, left: &Left, native: &State) -> Option<String> {
        let mut native = native.clone();
        for &register in &program.unpredictable {
            *native.regs.general_mut()[register] = left.state.regs.general()[register];
        }
        // AMD CPUs forget the last x87 instruction when they save a state with nothing pending,
        // which a breakpoint or the scheduler can make them do in either run.
        let last = [&left.state, &native].map(|state| state.fpu.get(Fpu::LAST_IP));
        if last[0] == 0 || (last[1] == 0 && program.step(last[0]).kind == Kind::Plain) {
            let record = Fpu::OPCODE.start..Fpu::LAST_OPERAND.end;
            native.fpu.0[record.clone()].copy_from_slice(&left.state.fpu.0[record]);
        }
        let operands = [&left.state, &native].map(|state| state.fpu.get(Fpu::LAST_OPERAND));
        if operands.contains(&0) {
            native.fpu.set(Fpu::LAST_OPERAND, operands[0]);
        }
        let data = self.memory(program).data.bytes();
        left.state.difference(&native).or_else(|| {
            (left.data != data).then(|| {
                let same = left.data.iter().zip(data).take_while(|(a, b)| a == b);
                format!("the data differs at {:#x}", same.count())
            })
        })
    }
}

fn classify(left: &Left, native: Stop) -> Verdict {
    match [left.exit.fault, Some(native)].map(|stop| stop.map(|stop| stop.signal)) {
        [Some(Signal::SIGILL), Some(Signal::SIGILL)] => Verdict::Undefined,
        _ => Verdict::Fault,
    }
}

impl fmt::Display for Rig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} cases: {:?}", self.cases(), self.counts)
    }
}
