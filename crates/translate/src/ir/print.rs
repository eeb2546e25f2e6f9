//! The IR as text, with one operation on each line.

use iced_x86::{Code, Formatter, Instruction, IntelFormatter, MemoryOperand, Register};
use underpass_abi::sys::*;

use super::address::{Address, Holder};
use super::body::{Body, Input};
use super::op::{ALWAYS, Charge, Op, Target};
use crate::context::Place;
use crate::recipe::Recipe;
use crate::registers::members;
use crate::relocation::Absolute;

fn instruction(instruction: &Instruction) -> String {
    let (mut formatter, mut text) = (IntelFormatter::new(), String::new());
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_space_after_operand_separator(true);
    formatter.format(instruction, &mut text);
    text
}

fn register(register: Register) -> String {
    format!("{register:?}").to_lowercase()
}

fn condition(code: Code) -> String {
    match code {
        ALWAYS => String::new(),
        _ => format!(
            "if {}: ",
            &format!("{:?}", code.mnemonic()).to_lowercase()[1..]
        ),
    }
}

fn place(place: Place) -> String {
    match place.context() {
        0 => format!("{:#x}", place.ip),
        context => format!("{:#x} in context {context}", place.ip),
    }
}

fn absolute(Absolute { address, object }: Absolute) -> String {
    match object {
        Some(object) => format!("{address:#x} of object {object}"),
        None if (address as i64) < 0 => format!("-{:#x}", address.wrapping_neg()),
        None => format!("{address:#x}"),
    }
}

fn address(address: &Address) -> String {
    let holder = |holder| match holder {
        Holder::NONE => None,
        Holder::Register(real) => Some(register(real)),
        Holder::Slot(offset) => Some(format!("slot {offset}")),
    };
    let terms = [
        address.in_fs.then(|| "fs".into()),
        holder(address.base),
        holder(address.index).map(|index| format!("{index}*{}", address.scale)),
        Some(absolute(address.displacement)),
    ];
    format!(
        "[{}]",
        Vec::from_iter(terms.into_iter().flatten()).join(" + ")
    )
}

fn memory(memory: MemoryOperand) -> String {
    address(&Address {
        index: Holder::Register(memory.index),
        scale: memory.scale,
        displacement: Absolute::fixed(memory.displacement as u64),
        ..Address::at(memory.base)
    })
}

fn target(target: Target) -> String {
    match target {
        Target::Pending => "the target".into(),
        Target::Top => "the return address".into(),
        Target::Register(real) => register(real),
        Target::Memory(operand) => memory(operand),
    }
}

fn recipe(recipe: &Recipe) -> String {
    match recipe {
        Recipe::Entry => "entry".into(),
        Recipe::Saved => "saved".into(),
        Recipe::Equal => "equal".into(),
        Recipe::Repeat(operation) => instruction(operation),
        Recipe::Redo { operation, input } => format!(
            "{} on {}{:+}{}",
            instruction(operation),
            input.holder.map_or("saved".into(), register),
            input.displacement,
            input.inverse.map_or("", |_| " undone"),
        ),
    }
}

fn exit_name(kind: u32) -> &'static str {
    match kind {
        UP_POINT_CALL => "call",
        UP_EXIT_UNKNOWN_TARGET => "unknown",
        UP_EXIT_UNSUPPORTED => "unsupported",
        UP_EXIT_BUDGET => "budget",
        _ => "fault",
    }
}

fn operation(op: &Op, body: &Body, input: &Input<'_>) -> String {
    let original = |number| instruction(&input.node(number).step.instruction);
    let flags = |number: u32| recipe(&body.recipes[number as usize]);
    match *op {
        Op::Label(label) => format!("L{label}:"),
        Op::Head(label, masks) => {
            let kept = String::from_iter(members(masks).map(|it| format!(" {}", register(it))));
            format!("L{label}: loop{kept}")
        }
        Op::Jump(code, label) => format!("{}goto L{label}", condition(code)),
        Op::Exit(code, kind, report) => {
            let report = report.map_or(String::new(), |it| format!(", report {}", target(it)));
            format!("{}exit {}{report}", condition(code), exit_name(kind))
        }
        Op::Original(number) => original(number),
        Op::Transfer(number) => format!("carry out {}", original(number)),
        Op::At(at) => format!("at {}", place(at)),
        Op::Origin(number) => format!("# {}", original(number)),
        Op::Snapshot(snapshot) => {
            let flags = snapshot.recipe.map(|it| format!(", flags {}", flags(it)));
            let (at, delta) = (place(snapshot.place), snapshot.sp_delta);
            let sunk = body.sunk(snapshot.sunk).iter();
            let sunk =
                String::from_iter(sunk.map(|it| format!(", {}", instruction(&it.instruction))));
            format!(
                "snapshot {at}, sp{delta:+}{sunk}{}",
                flags.unwrap_or_default()
            )
        }
        Op::Machine(machine) => {
            let moves = machine
                .object()
                .map(|object| format!(" of object {object}"));
            let text = instruction(&machine.instruction) + &moves.unwrap_or_default();
            if machine.bundled {
                format!("+ {text}")
            } else {
                text
            }
        }
        Op::Spend(Charge::Round(_), amount) => format!("spend {amount}"),
        Op::Spend(Charge::Repeats, _) => "spend rcx".into(),
        Op::Address(it) => format!("address {}", address(&it)),
        Op::Check(real) => format!("check {}", register(real)),
        Op::Match(it) => format!(
            "unless {} is {}: {}",
            target(it.target),
            absolute(it.expected),
            it.otherwise
                .map_or("exit".into(), |label| format!("goto L{label}")),
        ),
        Op::Expect(it) => format!(
            "unless the {} bytes at {} are {:#x}: exit",
            it.size,
            it.memory.map_or(format!("{:#x}", it.address), memory),
            it.bytes,
        ),
        Op::Confirm(it) => format!(
            "unless {} is {}: exit",
            memory(it.memory),
            register(it.register)
        ),
        Op::Defer(number) => format!("flags {}", flags(number)),
    }
}

pub(crate) fn print(body: &Body, input: &Input<'_>) -> String {
    let lines = body.ops.iter().map(|op| {
        let is_label = matches!(op, Op::Label(_) | Op::Head(..));
        let indent = if is_label { "" } else { "    " };
        format!("{indent}{}\n", operation(op, body, input))
    });
    lines.collect()
}
