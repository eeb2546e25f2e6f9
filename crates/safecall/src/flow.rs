//! Follows the code from each entry point, to bound its stack and to see that it leaves `%r15` alone.
//!
//! On most ways in, a library runs on the kernel's stack. It has no indirect branches, so without
//! recursion its need is known.

use std::collections::HashMap;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    OpKind, Register,
};
use underpass_abi::{PAGE_SIZE, sys};

const RUNTIME: u64 = PAGE_SIZE.wrapping_neg();
const RETURN_ADDRESS: i64 = 8;
const LIMIT: i64 = sys::UP_SAFE_MAX_STACK as i64;

pub struct Fault {
    pub at: u64,
    pub reason: String,
}

fn fault<T>(at: u64, reason: impl Into<String>) -> Result<T, Fault> {
    let reason = reason.into();
    Err(Fault { at, reason })
}

fn too_deep<T>(at: u64) -> Result<T, Fault> {
    fault(
        at,
        format!("a call needs more than {LIMIT} bytes of stack; make large variables static"),
    )
}

#[derive(Clone, Copy, Default)]
struct Function {
    stack: i64,
    returns: bool,
}

struct Walker<'a> {
    text: &'a [u8],
    /// None while the function is being walked.
    functions: HashMap<u64, Option<Function>>,
    info: InstructionInfoFactory,
}

pub fn check(text: &[u8], entries: impl IntoIterator<Item = u64>) -> Result<(), Fault> {
    // The runtime's own stack is the module's business.
    let runtime = Function {
        stack: 0,
        returns: true,
    };
    let mut walker = Walker {
        text,
        functions: HashMap::from([(RUNTIME, Some(runtime))]),
        info: InstructionInfoFactory::new(),
    };
    entries
        .into_iter()
        .try_for_each(|entry| walker.function(entry, entry, 0).map(drop))
}

impl Walker<'_> {
    /// `used` is the stack of the callers, which also bounds our own recursion.
    fn function(&mut self, start: u64, from: u64, used: i64) -> Result<Function, Fault> {
        let function = match self.functions.get(&start) {
            Some(Some(known)) => *known,
            Some(None) => return fault(from, "safe code cannot be recursive"),
            None => {
                self.functions.insert(start, None);
                let function = self.walk(start, from, used)?;
                self.functions.insert(start, Some(function));
                function
            }
        };
        match used + function.stack > LIMIT {
            true => too_deep(from),
            false => Ok(function),
        }
    }

    fn walk(&mut self, start: u64, caller: u64, used: i64) -> Result<Function, Fault> {
        let mut function = Function::default();
        let mut seen = HashMap::new();
        let mut paths = vec![(start, caller, 0)];
        while let Some((at, from, mut depth)) = paths.pop() {
            match seen.insert(at, depth) {
                Some(before) if before == depth => continue,
                Some(_) => return fault(from, "two paths meet with different stack pointers"),
                None if at == RUNTIME => {
                    function.returns = true;
                    continue;
                }
                None => {}
            }
            let instruction = self.decode(at, from)?;
            let (next, target) = (instruction.next_ip(), instruction.near_branch_target());
            let direct = instruction.op0_kind() == OpKind::NearBranch64;
            match instruction.flow_control() {
                FlowControl::Call if direct => {
                    let below = depth + RETURN_ADDRESS;
                    let callee = self.function(target, at, used + below)?;
                    function.stack = function.stack.max(below + callee.stack);
                    paths.extend(callee.returns.then_some((next, at, depth)));
                }
                FlowControl::Next => {
                    depth += self.growth(&instruction)?;
                    function.stack = function.stack.max(depth);
                    paths.push((next, at, depth));
                }
                FlowControl::ConditionalBranch => {
                    paths.extend([(next, at, depth), (target, at, depth)]);
                }
                FlowControl::UnconditionalBranch => paths.push((target, at, depth)),
                FlowControl::Return if depth == 0 => function.returns = true,
                FlowControl::Return => return fault(at, "it returns with its stack in use"),
                FlowControl::Exception => {}
                FlowControl::IndirectBranch | FlowControl::IndirectCall => {
                    return fault(at, "safe code cannot make an indirect jump or call");
                }
                _ => return fault(at, "safe code makes system calls through safe_syscall()"),
            }
            if depth < 0 {
                return fault(at, "it pops more than it has pushed");
            }
            if used + depth > LIMIT {
                return too_deep(at);
            }
        }
        Ok(function)
    }

    fn decode(&self, at: u64, from: u64) -> Result<Instruction, Fault> {
        let Some(code) = self.text.get(at as usize..).filter(|code| !code.is_empty()) else {
            return fault(from, "a branch leads out of the library");
        };
        let instruction = Decoder::with_ip(64, code, at, DecoderOptions::NONE).decode();
        match instruction.is_invalid() {
            true => fault(at, "its code holds something that is no instruction"),
            false => Ok(instruction),
        }
    }

    fn writes(&mut self, instruction: &Instruction, register: Register) -> bool {
        let used = self.info.info(instruction).used_registers();
        used.iter().any(|used| {
            used.register().full_register() == register
                && !matches!(
                    used.access(),
                    OpAccess::Read | OpAccess::CondRead | OpAccess::None
                )
        })
    }

    /// How many bytes the instruction adds to the stack.
    fn growth(&mut self, instruction: &Instruction) -> Result<i64, Fault> {
        let at = instruction.ip();
        if self.writes(instruction, Register::R15) {
            return fault(at, "safe code must leave %r15 alone");
        }
        let below = instruction.memory_base() == Register::RSP
            && instruction.memory_index() == Register::None
            && (instruction.memory_displacement64() as i64) < 0;
        if below && instruction.mnemonic() != Mnemonic::Lea {
            return fault(
                at,
                "it uses the red zone, which an interrupt would overwrite",
            );
        }
        if !self.writes(instruction, Register::RSP) {
            return Ok(0);
        }
        let named = instruction.op0_register() == Register::RSP;
        let constant = instruction.try_immediate(1).map(|value| value as i64);
        let plain_offset = instruction.memory_base() == Register::RSP
            && instruction.memory_index() == Register::None;
        match (instruction.mnemonic(), named, constant) {
            (Mnemonic::Push, ..) | (Mnemonic::Pop, false, _) => {
                Ok(-i64::from(instruction.stack_pointer_increment()))
            }
            (Mnemonic::Sub, true, Ok(bytes)) => Ok(bytes),
            (Mnemonic::Add, true, Ok(bytes)) => Ok(-bytes),
            (Mnemonic::Lea, true, _) if plain_offset => {
                Ok(-(instruction.memory_displacement64() as i64))
            }
            _ => fault(
                at,
                "its need of stack is unknown: use no alloca, variable-length array, \
                 over-aligned variable or frame pointer",
            ),
        }
    }
}
