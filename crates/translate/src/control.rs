//! Translates a profile's control flow: the order of its code, its jumps and its exits.

use iced_x86::{Code, Instruction, MemoryOperand, OpKind, Register};
use underpass_abi::sys::*;

use crate::Trace;
use crate::assembler::{Assembler, Borrowed, Emitted, State, at, slot};
use crate::layout::{layout, least_used};
use crate::profile::{Node, Place, Profile};
use crate::step::Kind;

/// More than the translation of any one instruction, with its exit and the epilogue.
const DEPTH_RESERVE: u32 = 400;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub masks: Masks,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Masks {
    /// One mask serves as many accesses as it can.
    #[default]
    Shared,
    /// Mask every access anew and defer nothing: the baseline that benchmarks compare with.
    Naive,
    /// No masks and no probes, to measure their cost in ring 3. The verifier refuses the result.
    None,
}

#[derive(Debug, thiserror::Error)]
#[error("the trace would have more than {UP_MAX_CODE} bytes or {UP_MAX_POINTS} points")]
pub struct TooLarge;

#[derive(Clone, Default)]
enum Label {
    #[default]
    Unreached,
    /// These jumps, which arrive in this state, wait for the node's code.
    Awaited(State, Vec<u32>),
    /// A loop's head.
    Placed(State, u32),
}

/// An exit that is seldom taken, and so is written after all else.
struct ColdExit {
    jump: u32,
    place: Place,
    state: State,
    /// The register with an indirect branch's target. %rcx is still in `Borrowed::value`.
    target: Option<Register>,
}

struct Translator<'a> {
    profile: &'a Profile,
    asm: Assembler,
    /// The borrowed registers, with whether the paths use them too.
    borrowed: [(Register, bool); 3],
    labels: Vec<Label>,
    /// The node whose code comes after the current one's.
    next: Option<usize>,
    cold_exits: Vec<ColdExit>,
    jumps_to_epilogue: Vec<u32>,
}

/// Whatever cannot be translated becomes an exit, so the only failure is a trace too large.
pub fn translate(profile: &Profile, options: Options) -> Result<Trace, TooLarge> {
    let layout = layout(profile);
    let borrowed = least_used(profile);
    let [stack, address, value] = borrowed.map(|(register, _)| register);
    let mut translator = Translator {
        profile,
        asm: Assembler::new(
            Borrowed {
                stack,
                address,
                value,
            },
            profile.entry(),
            options.masks,
        ),
        borrowed,
        labels: vec![Label::Unreached; profile.len()],
        next: layout.order.first().copied(),
        cold_exits: Vec::new(),
        jumps_to_epilogue: Vec::new(),
    };
    translator.prologue();
    for (position, &number) in layout.order.iter().enumerate() {
        translator.next = layout.order.get(position + 1).copied();
        translator.node(number, layout.loop_heads[number], options);
    }
    let trace = translator.finish();
    if trace.code.len() > UP_MAX_CODE as usize || trace.points.len() > UP_MAX_POINTS as usize {
        return Err(TooLarge);
    }
    Ok(trace)
}

impl Translator<'_> {
    fn spills(&self) -> impl Iterator<Item = (Register, MemoryOperand)> + use<> {
        let own = self.asm.own;
        let used = self.borrowed.into_iter().filter(|&(_, used)| used);
        used.filter_map(move |(register, _)| Some((register, own.spill_slot(register)?)))
    }

    /// Whether the stack pointer comes and goes through its slot, not straight in its register.
    fn stack_is_spilled(&self) -> bool {
        self.borrowed[0].1
    }

    fn prologue(&mut self) {
        self.asm.point(UP_EXIT_FAULT);
        if !self.stack_is_spilled() {
            let free = self.borrowed.iter().filter(|(_, used)| !used);
            self.asm.declare_free(free.map(|&(register, _)| register));
        }
        for (register, slot) in self.spills() {
            self.asm.store(slot, register);
        }
        if self.stack_is_spilled() {
            self.asm.load(self.asm.own.stack, slot(UP_SLOT_SP));
        }
        self.go(self.profile.entry(), true);
    }

    fn finish(mut self) -> Trace {
        for exit in std::mem::take(&mut self.cold_exits) {
            self.asm.aim(exit.jump, self.asm.offset());
            self.asm.state = exit.state;
            if let Some(target) = exit.target {
                self.asm.copy(Register::RCX, self.asm.own.value);
                self.asm.store(slot(UP_SLOT_TARGET), target);
            }
            self.exit(exit.place, UP_EXIT_UNKNOWN_TARGET);
        }
        self.asm.trace.epilogue = self.asm.offset();
        for &jump in &self.jumps_to_epilogue {
            self.asm.aim(jump, self.asm.trace.epilogue);
        }
        if self.stack_is_spilled() {
            self.asm.store(slot(UP_SLOT_SP), self.asm.own.stack);
        }
        for (register, slot) in self.spills() {
            self.asm.load(register, slot);
        }
        self.asm.trace
    }

    fn node(&mut self, number: usize, loop_head: bool, options: Options) {
        // A node is unreached when the trace had to end before it on every path.
        let Label::Awaited(state, jumps) = std::mem::take(&mut self.labels[number]) else {
            return;
        };
        let node = &self.profile.nodes[number];
        for jump in jumps {
            self.asm.aim(jump, self.asm.offset());
        }
        self.asm
            .trace
            .origins
            .push((node.place.ip, self.asm.offset()));
        self.asm.state = state;
        self.asm.place = node.place;
        self.asm.x87_opcode = node.step.x87_opcode;
        if state.depth > UP_MAX_DEPTH - DEPTH_RESERVE {
            return self.exit(node.place, UP_EXIT_BUDGET);
        }
        if loop_head {
            self.asm.mask(self.asm.own.stack);
            self.labels[number] = Label::Placed(self.asm.state, self.asm.offset());
            self.asm.open_loop();
        }
        if options.masks == Masks::Naive {
            self.asm.set_sp_delta(0);
            self.asm.state.masked = 0;
        }

        let checkpoint = self.asm.checkpoint();
        if self.instruction(node).is_err() {
            self.asm.roll_back(checkpoint);
            self.exit(node.place, UP_EXIT_UNSUPPORTED);
        }
    }

    /// Fails only before it has written a jump.
    fn instruction(&mut self, node: &Node) -> Emitted {
        let instruction = &node.step.instruction;
        let next = node.place.at(instruction.next_ip());
        match node.step.kind {
            Kind::Hint => {}
            Kind::Plain => self.asm.plain(instruction)?,
            Kind::String => self.asm.string(instruction)?,
            Kind::Push => self.asm.push(instruction)?,
            Kind::Pop => self.asm.pop(instruction.op0_register()),
            Kind::Leave => self.asm.leave(),
            _ => return self.transfer(node, next),
        }
        self.go(next, true);
        Ok(())
    }

    fn transfer(&mut self, node: &Node, next: Place) -> Emitted {
        let instruction = &node.step.instruction;
        let target = node.place.at(instruction.near_branch_target());
        match (node.step.kind, node.targets.first()) {
            (Kind::SystemCall, _) => {
                self.asm.set_sp_delta(0);
                self.exit(next, UP_POINT_CALL);
            }
            (Kind::Unsupported, _) => self.exit(node.place, UP_EXIT_UNSUPPORTED),
            (Kind::Jump, _) => self.go(target, true),
            (Kind::Branch, _) => self.branch(instruction, target, next),
            (Kind::Call, None) => self.exit(node.place, UP_EXIT_UNKNOWN_TARGET),
            (Kind::Call, Some(&callee)) => {
                self.asm.push_constant(next.ip)?;
                self.go(callee, true);
            }
            _ => self.indirect(node)?,
        }
        Ok(())
    }

    fn exit(&mut self, place: Place, kind: u32) {
        self.asm.place = place;
        self.asm.name_exit(kind);
        let jump = self.asm.jump(Code::Jmp_rel32_64);
        self.jumps_to_epilogue.push(jump);
    }

    /// Goes to `place` for certain. `last` says that nothing more of this node follows.
    fn go(&mut self, place: Place, last: bool) {
        self.asm.place = place;
        match self.profile.number(place) {
            Some(number) if last && self.next == Some(number) => self.edge(number, None),
            Some(number) => self.edge(number, Some(Code::Jmp_rel32_64)),
            None => self.exit(place, UP_EXIT_UNKNOWN_TARGET),
        }
    }

    /// Brings the state into line with the node's, then jumps to it or falls into it. None of that
    /// changes a flag, so it can stand before a conditional jump.
    fn edge(&mut self, number: usize, jump: Option<Code>) {
        let asm = &mut self.asm;
        match &mut self.labels[number] {
            Label::Placed(head, offset) => {
                asm.set_sp_delta(head.sp_delta);
                asm.mask(asm.own.stack);
                let depth_at_jump = asm.state.depth + Assembler::SPEND_LENGTH + 1;
                asm.spend(depth_at_jump.saturating_sub(head.depth), Register::None);
                let end = asm.jump(jump.unwrap_or(Code::Jmp_rel32_64));
                asm.aim(end, *offset);
            }
            Label::Awaited(state, jumps) => {
                asm.set_sp_delta(state.sp_delta);
                jumps.extend(jump.map(|code| asm.jump(code)));
                *state = state.merge(asm.state);
            }
            label @ Label::Unreached => {
                let jumps = Vec::from_iter(jump.map(|code| asm.jump(code)));
                *label = Label::Awaited(asm.state, jumps);
            }
        }
    }

    fn branch(&mut self, instruction: &Instruction, mut taken: Place, mut fallen: Place) {
        let mut code = instruction.code().as_near_branch();
        let target = self.profile.number(taken);
        if target.is_some() && (target == self.next || self.profile.number(fallen).is_none()) {
            code = code.negate_condition_code();
            std::mem::swap(&mut taken, &mut fallen);
        }
        match self.profile.number(taken) {
            Some(number) => self.edge(number, Some(code)),
            None => self.cold_exit(code, taken, None),
        }
        self.go(fallen, true);
    }

    fn cold_exit(&mut self, code: Code, place: Place, target: Option<Register>) {
        let jump = self.asm.jump(code);
        self.cold_exits.push(ColdExit {
            jump,
            place,
            state: self.asm.state,
            target,
        });
    }

    /// Compares the target with each that was learned. `jrcxz` is the one branch that needs no
    /// flags. A miss leaves before the instruction, so nothing has been pushed or popped.
    fn indirect(&mut self, node: &Node) -> Emitted {
        let instruction = &node.step.instruction;
        let Borrowed {
            address,
            value: saved_rcx,
            ..
        } = self.asm.own;
        let mut target = address;
        if node.step.kind == Kind::Return {
            let top = self.asm.stack_address(0);
            self.asm.load(address, top);
        } else if instruction.op0_kind() == OpKind::Memory {
            self.asm.load_operand(address, instruction)?;
        } else if instruction.op0_register() == Register::RCX {
            self.asm.copy(address, Register::RCX);
        } else {
            target = self.asm.read(instruction.op0_register(), address);
        }
        self.asm.copy(saved_rcx, Register::RCX);

        let known = self.profile.successors(node);
        if known.is_empty() {
            self.cold_exit(Code::Jmp_rel32_64, node.place, Some(target));
        }
        // %rcx holds the target less `subtracted`.
        let mut subtracted = None;
        for (position, &place) in known.iter().enumerate() {
            self.subtract(target, subtracted, place.ip);
            subtracted = Some(place.ip);
            self.asm.skip_jump_if_rcx_is_zero();
            let hit = self.asm.state;
            let last = position + 1 == known.len();
            let mut miss = None;
            if last {
                self.cold_exit(Code::Jmp_rel32_64, node.place, Some(target));
            } else {
                miss = Some((self.asm.jump(Code::Jmp_rel32_64), self.asm.state));
            }

            self.asm.state = hit;
            self.asm.place = node.place;
            self.asm.copy(Register::RCX, saved_rcx);
            match node.step.kind {
                Kind::Return => self.asm.move_stack_pointer(8),
                Kind::IndirectCall => self.asm.push_constant(instruction.next_ip())?,
                _ => {}
            }
            self.go(place, last);
            if let Some((jump, state)) = miss {
                self.asm.aim(jump, self.asm.offset());
                self.asm.state = state;
            }
        }
        Ok(())
    }

    /// Sets %rcx to `target` less `ip`.
    fn subtract(&mut self, target: Register, subtracted: Option<u64>, ip: u64) {
        let (from, difference) = match subtracted {
            Some(earlier) => (Register::RCX, earlier.wrapping_sub(ip)),
            None => (target, ip.wrapping_neg()),
        };
        if let Ok(near) = i32::try_from(difference as i64) {
            self.asm.lea(Register::RCX, at(from, near.into()));
        } else {
            self.asm.load_constant(Register::RCX, ip.wrapping_neg());
            self.asm.lea(
                Register::RCX,
                MemoryOperand::with_base_index(Register::RCX, target),
            );
        }
    }
}
