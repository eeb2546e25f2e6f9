//! Translates a profile's control flow: the order of its code, its jumps and its exits.

use iced_x86::{Code, Instruction, MemoryOperand, Register};
use underpass_abi::sys::*;
use underpass_verifier::sys::up_bounds;

use crate::Trace;
use crate::assembler::{Assembler, Borrowed, Emitted, State, bit, slot};
use crate::flags::Flags;
use crate::layout::{layout, least_used};
use crate::loops::{Loop, loops, short_loop};
use crate::outlook::{Prospect, outlooks};
use crate::profile::{Node, Place, Profile};
use crate::step::Kind;

/// More than the translation of any one instruction, with its exit and the epilogue.
const DEPTH_RESERVE: u32 = 600;
/// The rounds of a short loop that share one spend.
const UNROLLED_ROUNDS: u32 = 4;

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
    Awaited(Box<State>, Vec<u32>),
    Placed(Head),
}

/// Where a loop starts, and the state that a jump back there has to bring.
#[derive(Clone, Copy)]
struct Head {
    offset: u32,
    masked: u16,
    depth: u32,
    sp_delta: i32,
}

pub(crate) struct Translator<'a> {
    pub profile: &'a Profile,
    pub asm: Assembler,
    /// The borrowed registers, with whether the paths use them too.
    borrowed: Vec<(Register, bool)>,
    labels: Vec<Label>,
    /// The node whose code comes after the current one's.
    next: Option<usize>,
    /// By node number, the loop that starts there.
    loops: Vec<Option<Loop>>,
    outlooks: Vec<Prospect>,
    joins: Vec<bool>,
    jumps_to_epilogue: Vec<u32>,
}

/// Whatever cannot be translated becomes an exit, so the only failure is a trace too large.
pub fn translate(profile: &Profile, options: Options) -> Result<Trace, TooLarge> {
    let layout = layout(profile);
    let mut borrowed = least_used(profile);
    if options.masks != Masks::Shared {
        borrowed.truncate(3);
    }
    let [stack, address, value, limit] =
        std::array::from_fn(|rank| borrowed.get(rank).map_or(Register::None, |own| own.0));
    let loops = loops(profile, &layout);
    let mut translator = Translator {
        profile,
        asm: Assembler::new(
            Borrowed {
                stack,
                address,
                value,
                limit,
            },
            profile.entry(),
            options.masks,
        ),
        borrowed,
        labels: vec![Label::Unreached; profile.len()],
        next: layout.order.first().copied(),
        outlooks: outlooks(profile, &layout, &loops),
        loops,
        joins: layout.joins,
        jumps_to_epilogue: Vec::new(),
    };
    translator.prologue();
    for (position, &number) in layout.order.iter().enumerate() {
        translator.next = layout.order.get(position + 1).copied();
        translator.node(number);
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
        let used = self.borrowed.clone().into_iter().filter(|&(_, used)| used);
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
        if self.asm.own.limit != Register::None {
            self.asm.load(self.asm.own.limit, slot(UP_SLOT_LOW));
        }
        self.go(self.profile.entry(), true);
    }

    fn finish(mut self) -> Trace {
        self.asm.state.flags = Flags::default();
        for exit in std::mem::take(&mut self.asm.cold_exits) {
            self.asm.aim(exit.jump, self.asm.offset());
            self.asm.state.sp_delta = exit.sp_delta;
            self.asm.place = exit.place;
            self.asm.tidy_up(&exit);
            self.exit(exit.place, exit.kind);
        }
        self.landings();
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

    /// Writes the code that makes the flags after a fault, which ends where the epilogue starts.
    fn landings(&mut self) {
        let mut recipes = Vec::from_iter(std::mem::take(&mut self.asm.landings));
        recipes.sort_by_key(|&(_, number)| number);
        let mut starts = Vec::with_capacity(recipes.len());
        for (recipe, _) in recipes {
            starts.push(self.asm.offset());
            self.asm.make_flags(recipe);
            let jump = self.asm.jump(Code::Jmp_rel32_64);
            self.jumps_to_epilogue.push(jump);
        }
        let epilogue = self.asm.offset();
        let points = self.asm.trace.points.iter_mut();
        for point in points.filter(|point| point.landing != 0) {
            point.landing = epilogue - starts[point.landing as usize - 1];
        }
    }

    fn node(&mut self, number: usize) {
        // A node is unreached when the trace had to end before it on every path.
        let Label::Awaited(state, jumps) = std::mem::take(&mut self.labels[number]) else {
            return;
        };
        let node = &self.profile.nodes[number];
        for jump in jumps {
            self.asm.aim(jump, self.asm.offset());
        }
        self.asm.state = *state;
        self.begin(number);
        let deep = self.asm.state.depth > UP_MAX_DEPTH - DEPTH_RESERVE;
        if deep && !self.asm.state.flags.are_lost() {
            return self.exit(node.place, UP_EXIT_BUDGET);
        }
        if let Some(body) = self.loops[number] {
            self.open_loop(number, body);
        }
        if self.asm.masks == Masks::Naive {
            self.asm.set_sp_delta(0);
            self.asm.state.bounds = up_bounds::default();
        }

        if node.step.kind != Kind::Branch || self.unroll(number) {
            self.attempt(node, |this| this.instruction(node));
        }
    }

    fn begin(&mut self, number: usize) {
        let (asm, node) = (&mut self.asm, &self.profile.nodes[number]);
        asm.trace.origins.push((node.place.ip, asm.offset()));
        asm.place = node.place;
        asm.x87_opcode = node.step.x87_opcode;
        asm.prospect = self.outlooks[number];
    }

    /// If `write` fails, the trace ends before the node instead. Returns whether it goes on.
    fn attempt(&mut self, node: &Node, write: impl FnOnce(&mut Self) -> Emitted) -> bool {
        let checkpoint = self.asm.checkpoint();
        let failed = write(self).is_err();
        if failed {
            self.asm.roll_back(checkpoint);
            self.exit(node.place, UP_EXIT_UNSUPPORTED);
        }
        !failed
    }

    /// Repeats the short loop that this branch closes, if any. Returns whether the trace goes on.
    fn unroll(&mut self, number: usize) -> bool {
        let profile = self.profile;
        let branch = &profile.nodes[number];
        let instruction = &branch.step.instruction;
        let after = branch.place.at(instruction.next_ip());
        let end = profile.number(after);
        let possible = self.asm.masks != Masks::Naive
            && self.asm.state.depth < UP_MAX_DEPTH - (UNROLLED_ROUNDS + 1) * DEPTH_RESERVE
            && end.is_none_or(|end| !matches!(self.labels[end], Label::Placed(_)));
        let Some(body) = possible.then(|| short_loop(profile, branch)).flatten() else {
            return true;
        };
        if let Some(end) = end {
            self.joins[end] = true;
        }
        let leaves = instruction.code().as_near_branch().negate_condition_code();
        for _ in 1..UNROLLED_ROUNDS {
            self.branch_off(leaves, after);
            for &member in &body {
                self.begin(member);
                let node = &profile.nodes[member];
                let plain = node.step.kind == Kind::Plain;
                if plain && !self.attempt(node, |this| this.asm.plain(&node.step)) {
                    return false;
                }
            }
            self.begin(number);
        }
        true
    }

    fn open_loop(&mut self, number: usize, body: Loop) {
        let asm = &mut self.asm;
        let own = asm.own.set() & !bit(asm.own.address) & !bit(asm.own.value);
        let user = match asm.masks {
            Masks::Naive => 0,
            _ => !(asm.own.set() | bit(Register::RSP)),
        };
        asm.mask_all(own | (body.first_bases & !body.scrambled & user));
        let masked = asm.state.bounds.masked & (own | (!body.scrambled & user));
        asm.open_loop(masked);
        self.labels[number] = Label::Placed(Head {
            offset: asm.offset(),
            masked,
            depth: asm.state.depth,
            sp_delta: asm.state.sp_delta,
        });
    }

    /// Fails only before it has written a jump to another node.
    fn instruction(&mut self, node: &Node) -> Emitted {
        let instruction = &node.step.instruction;
        let next = node.place.at(instruction.next_ip());
        match node.step.kind {
            Kind::Hint => {}
            Kind::Plain => self.asm.plain(&node.step)?,
            Kind::String => self.asm.string(instruction)?,
            Kind::Push => self.asm.push(instruction)?,
            Kind::Pop => self.asm.pop(instruction.op0_register())?,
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
    pub fn go(&mut self, place: Place, last: bool) {
        self.asm.place = place;
        match self.profile.number(place) {
            Some(number) if last && self.next == Some(number) => self.edge(number, None),
            Some(number) => self.edge(number, Some(Code::Jmp_rel32_64)),
            None => self.exit(place, UP_EXIT_UNKNOWN_TARGET),
        }
    }

    /// Brings the state into line with the node's, then jumps to it or falls into it. A conditional
    /// jump tests the user's flags, which must be settled.
    fn edge(&mut self, number: usize, jump: Option<Code>) {
        let asm = &mut self.asm;
        if self.joins[number] && self.outlooks[number].before.unseen && asm.state.flags.stale {
            asm.state.flags.recipe = None;
        } else if self.joins[number] {
            asm.settle_flags();
        }
        match &mut self.labels[number] {
            Label::Placed(head) => {
                asm.set_sp_delta(head.sp_delta);
                asm.mask_all(head.masked);
                asm.settle_flags();
                asm.release(bit(asm.own.value));
                let depth_at_jump = asm.state.depth + Assembler::SPEND_LENGTH + 1;
                asm.spend(depth_at_jump.saturating_sub(head.depth), Register::None);
                let end = asm.jump(jump.unwrap_or(Code::Jmp_rel32_64));
                asm.aim(end, head.offset);
            }
            Label::Awaited(state, jumps) => {
                asm.set_sp_delta(state.sp_delta);
                jumps.extend(jump.map(|code| asm.jump(code)));
                asm.merge_into(state);
            }
            label @ Label::Unreached => {
                let jumps = Vec::from_iter(jump.map(|code| asm.jump(code)));
                *label = Label::Awaited(Box::new(asm.state.clone()), jumps);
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
        self.branch_off(code, taken);
        self.go(fallen, true);
    }

    fn branch_off(&mut self, code: Code, taken: Place) {
        self.asm.settle_flags();
        match self.profile.number(taken) {
            Some(number) => self.edge(number, Some(code)),
            None => {
                self.asm.place = taken;
                self.asm.exit_later(code, UP_EXIT_UNKNOWN_TARGET, None);
            }
        }
        if code == Code::Jne_rel32_64 {
            self.asm.state.flags.assume_zero();
        }
    }
}
