//! Returns and indirect branches, which compare their target with each that was learned. A miss
//! leaves before the instruction, so nothing has been pushed or popped.

use iced_x86::{Code, Instruction, MemoryOperand, OpKind, Register};
use underpass_abi::sys::UP_EXIT_UNKNOWN_TARGET;

use crate::assembler::{Chore, Emitted, at, bit};
use crate::control::Translator;
use crate::flags::Recipe;
use crate::profile::{Node, Place};
use crate::step::Kind;

fn is_low(place: &Place) -> bool {
    i32::try_from(place.ip).is_ok()
}

impl Translator<'_> {
    pub fn indirect(&mut self, node: &Node) -> Emitted {
        let known = self.profile.successors(node);
        let target = match self.target_in_memory(node)? {
            Some(memory) => {
                if let [only] = known[..]
                    && self.compare_memory(memory, only)
                {
                    let chore = Some(Chore::ReportFrom(memory));
                    self.asm
                        .exit_later(Code::Jne_rel32_64, UP_EXIT_UNKNOWN_TARGET, chore);
                    return self.hit(node, only, true);
                }
                self.asm.load(self.asm.own.address, memory);
                self.asm.own.address
            }
            None => self.target_in_register(node.step.instruction.op0_register()),
        };

        let spare = self.asm.own.value;
        if !known.iter().all(is_low) {
            self.asm.release(bit(spare));
        }
        let compares = self.asm.state.flags.recipe.is_some();
        let mut chore = Some(Chore::Report(target));
        if !compares {
            self.asm.copy(spare, Register::RCX);
            chore = Some(Chore::ReportWithRcx(target));
        }
        if known.is_empty() {
            self.asm
                .exit_later(Code::Jmp_rel32_64, UP_EXIT_UNKNOWN_TARGET, chore);
        }

        let mut earlier = None;
        for (position, &place) in known.iter().enumerate() {
            let if_other = match compares {
                true => self.compare(target, place),
                false => self.subtract(target, earlier.replace(place.ip), place.ip),
            };
            self.asm.place = node.place;
            let last = position + 1 == known.len();
            let mut other = None;
            if last {
                self.asm.exit_later(if_other, UP_EXIT_UNKNOWN_TARGET, chore);
            } else {
                other = Some((self.asm.jump(if_other), self.asm.state.clone()));
            }

            if !compares {
                self.asm.copy(Register::RCX, spare);
            }
            self.hit(node, place, last)?;
            if let Some((jump, state)) = other {
                self.asm.aim(jump, self.asm.offset());
                self.asm.state = state;
            }
        }
        Ok(())
    }

    /// Carries the branch out, once its target has turned out to be `place`.
    fn hit(&mut self, node: &Node, place: Place, last: bool) -> Emitted {
        let flags = &mut self.asm.state.flags;
        // A comparison that succeeds makes these very flags.
        flags.stale &= flags.recipe != Some(Recipe::Equal);
        if node.step.kind == Kind::IndirectCall {
            self.asm.push_constant(node.step.instruction.next_ip())?;
        } else if node.step.kind == Kind::Return {
            self.asm.move_stack_pointer(8);
        }
        self.go(place, last);
        Ok(())
    }

    fn target_in_memory(&mut self, node: &Node) -> Emitted<Option<MemoryOperand>> {
        let instruction = &node.step.instruction;
        if node.step.kind == Kind::Return {
            return Ok(Some(self.asm.stack_address(0)));
        }
        if instruction.op0_kind() != OpKind::Memory {
            return Ok(None);
        }
        self.asm.guarded_address(instruction).map(Some)
    }

    /// The result is neither %rcx nor `Borrowed::value`.
    fn target_in_register(&mut self, register: Register) -> Register {
        let address = self.asm.own.address;
        if register == Register::RCX {
            self.asm.copy(address, register);
            return address;
        }
        self.asm.read(register, address)
    }

    /// Compares without loading, if the flags can be made again afterwards. Returns whether it did.
    fn compare_memory(&mut self, memory: MemoryOperand, place: Place) -> bool {
        let own = self.asm.own;
        let Some(recipe) = self.asm.state.flags.recipe else {
            return false;
        };
        if is_low(&place) {
            let low = place.ip as i32;
            self.asm
                .put_over_flags(Instruction::with2(Code::Cmp_rm64_imm32, memory, low));
            return true;
        }
        // Left in `address`, a place in the code is a base for that code's data.
        let free = |&spare: &Register| spare != memory.base && recipe.needs(own) & bit(spare) == 0;
        let Some(expected) = [own.address, own.value].into_iter().find(free) else {
            return false;
        };
        self.asm.load_constant(expected, place.ip);
        self.asm
            .put_over_flags(Instruction::with2(Code::Cmp_rm64_r64, memory, expected));
        true
    }

    /// Changes the flags. Returns the jump that is taken if `target` is not at `place`.
    fn compare(&mut self, target: Register, place: Place) -> Code {
        let comparison = if is_low(&place) {
            Instruction::with2(Code::Cmp_rm64_imm32, target, place.ip as i32)
        } else {
            let expected = self.asm.own.value;
            self.asm.load_constant(expected, place.ip);
            Instruction::with2(Code::Cmp_rm64_r64, target, expected)
        };
        self.asm.put_over_flags(comparison);
        Code::Jne_rel32_64
    }

    /// The same with `jrcxz`, the one branch that needs no flags. Sets %rcx to `target` less `ip`,
    /// given that it holds `target` less `earlier`.
    fn subtract(&mut self, target: Register, earlier: Option<u64>, ip: u64) -> Code {
        let (from, difference) = match earlier {
            Some(earlier) => (Register::RCX, earlier.wrapping_sub(ip)),
            None => (target, ip.wrapping_neg()),
        };
        if let Ok(near) = i32::try_from(difference as i64) {
            self.asm.lea(Register::RCX, at(from, near.into()));
        } else {
            self.asm.load_constant(Register::RCX, ip.wrapping_neg());
            let sum = MemoryOperand::with_base_index(Register::RCX, target);
            self.asm.lea(Register::RCX, sum);
        }
        self.asm.skip_jump_if_rcx_is_zero();
        Code::Jmp_rel32_64
    }
}
