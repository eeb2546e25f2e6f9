//! Finds what compiles but can never load, so that a build can report it with no root and no module.

use std::collections::HashMap;
use std::fmt;

use object::{
    Object as _, ObjectSection, ObjectSymbol, RelocationTarget, SectionIndex, SectionKind,
    SymbolKind,
};

use crate::lines::{self, SourceLine};
use crate::object::Elf;
use crate::user_access;

const INSTRUCTION_SIZE: usize = 8;
const CALL: u8 = 0x85;
const CALL_REGISTER: u8 = 0x8d;
const LOAD_ADDRESS: u8 = 0x18;
const MOVE_REGISTER: u8 = 0xbf;
const ADD_CONSTANT: u8 = 0x07;
/// The classes of instructions, in the low three bits of the opcode.
const LOAD: u8 = 1;
const STORES: [u8; 2] = [2, 3];
const FRAME_POINTER: u8 = 10;
/// In a call's source register, says that it is of a function and not of a helper.
const PSEUDO_CALL: u8 = 1;

/// For all the frames of a chain of calls together.
const STACK_BYTES: u32 = 512;
/// No verifier rounds a frame to less.
const FRAME_ALIGNMENT: u32 = 16;
/// How the functions of the module and of the kernel start.
const KFUNC_PREFIXES: [&str; 2] = ["up_anycall_", "bpf_"];
/// What `<anycall/address.h>` calls where it cannot tell a buffer's size.
const UNKNOWN_SIZE: &str = "anycall_known_size_";

#[derive(Debug, thiserror::Error)]
enum Cause {
    #[error("{0} is defined nowhere; a program is one file, and has only the SDK's functions")]
    Undefined(String),
    #[error("the size of this buffer is unknown here; use snprintf(), or a __user buffer")]
    UnknownSize,
    #[error(
        "a __user pointer cannot be followed, or cast to the other kind; \
         use anycall_peek(), memcpy() or anycall_map()"
    )]
    UserAccess,
    #[error("a program cannot call through a pointer")]
    IndirectCall,
    #[error("a program cannot recurse; use anycall_loop(), or anycall_walk() for a tree")]
    Recursion,
    #[error(
        "with this call the stack needs {0} bytes, and a program has {STACK_BYTES}; \
         move a buffer to the arguments or to anycall_scratch()"
    )]
    Stack(u32),
    #[error("this global holds a pointer, which the loader cannot fill in; use an array of arrays")]
    PointerInGlobal,
}

#[derive(Debug)]
pub struct Obstacle {
    cause: Cause,
    source_line: Option<SourceLine>,
}

impl std::error::Error for Obstacle {}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.source_line {
            Some(SourceLine { file, line, text }) => {
                write!(f, "{file}:{line}: {}\n    {text}", self.cause)
            }
            None => self.cause.fmt(f),
        }
    }
}

/// A section, and an offset into it.
type Address = (SectionIndex, u64);
type Failure = (Address, Cause);

struct Instruction {
    opcode: u8,
    destination: u8,
    source: u8,
    offset: i16,
    constant: i32,
}

impl Instruction {
    fn decode(bytes: &[u8]) -> Self {
        Self {
            opcode: bytes[0],
            destination: bytes[1] & 0xf,
            source: bytes[1] >> 4,
            offset: i16::from_le_bytes([bytes[2], bytes[3]]),
            constant: i32::from_le_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]),
        }
    }

    /// The offset from the frame pointer that it uses, alone or with the `next` instruction.
    fn frame_offset(&self, next: Option<&Self>) -> Option<i32> {
        let class = self.opcode & 7;
        if (class == LOAD && self.source == FRAME_POINTER)
            || (STORES.contains(&class) && self.destination == FRAME_POINTER)
        {
            return Some(self.offset.into());
        }
        let next = next.filter(|it| it.opcode == ADD_CONSTANT)?;
        let copies_frame = self.opcode == MOVE_REGISTER && self.source == FRAME_POINTER;
        (copies_frame && next.destination == self.destination).then_some(next.constant)
    }
}

#[derive(Default)]
struct Function {
    frame_bytes: u32,
    /// The place of each call, and its target. Passing a step to a loop counts as calling it.
    calls: Vec<(Address, Address)>,
}

/// What the symbol that is relocated into an instruction is.
enum Referent {
    Undefined(String),
    Code(Address),
    Data(Address),
}

fn referents(elf: &Elf) -> HashMap<Address, Referent> {
    let referent = |target| {
        let RelocationTarget::Symbol(index) = target else {
            return None;
        };
        let symbol = elf.symbol_by_index(index).ok()?;
        let Some(section) = symbol.section_index() else {
            return Some(Referent::Undefined(symbol.name().ok()?.into()));
        };
        Some(match elf.section_by_index(section).ok()?.kind() {
            SectionKind::Text => Referent::Code((section, symbol.address())),
            _ => Referent::Data((section, symbol.address())),
        })
    };
    let mut all = HashMap::new();
    for section in elf.sections() {
        for (offset, relocation) in section.relocations() {
            all.extend(referent(relocation.target()).map(|it| ((section.index(), offset), it)));
        }
    }
    all
}

/// Whether the global at `place` has an address among its initial bytes.
fn holds_pointer(elf: &Elf, (section, offset): Address) -> bool {
    let globals = elf
        .symbols()
        .filter(|it| it.section_index() == Some(section));
    let mut extents = globals.map(|it| it.address()..it.address() + it.size());
    let extent = extents.find(|it| it.contains(&offset)).unwrap_or(0..0);
    let section = elf.section_by_index(section);
    section.is_ok_and(|it| it.relocations().any(|(at, _)| extent.contains(&at)))
}

fn scan(
    elf: &Elf,
    referents: &HashMap<Address, Referent>,
    (section, start): Address,
    code: &[u8],
) -> Result<Function, Failure> {
    let instructions = Vec::from_iter(code.chunks_exact(INSTRUCTION_SIZE).map(Instruction::decode));
    let mut function = Function::default();
    for (index, instruction) in instructions.iter().enumerate() {
        let place = (section, start + (index * INSTRUCTION_SIZE) as u64);
        let constant = i64::from(instruction.constant);
        let shifted = |(section, offset): Address, by| (section, offset.wrapping_add_signed(by));
        let call_distance = (constant + 1) * INSTRUCTION_SIZE as i64;
        let target = match (instruction.opcode, referents.get(&place)) {
            (CALL_REGISTER, _) => return Err((place, Cause::IndirectCall)),
            (_, Some(Referent::Undefined(name))) if name == UNKNOWN_SIZE => {
                return Err((place, Cause::UnknownSize));
            }
            (_, Some(Referent::Undefined(name))) if name == user_access::MARKER => {
                return Err((place, Cause::UserAccess));
            }
            (_, Some(Referent::Undefined(name))) => {
                if !KFUNC_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                    return Err((place, Cause::Undefined(name.clone())));
                }
                None
            }
            (_, Some(&Referent::Data(base))) if holds_pointer(elf, shifted(base, constant)) => {
                return Err((place, Cause::PointerInGlobal));
            }
            (LOAD_ADDRESS, Some(&Referent::Code(base))) => Some(shifted(base, constant)),
            (CALL, Some(&Referent::Code(base))) => Some(shifted(base, call_distance)),
            (CALL, None) if instruction.source == PSEUDO_CALL => {
                Some(shifted(place, call_distance))
            }
            _ => None,
        };
        function.calls.extend(target.map(|target| (place, target)));
        if let Some(offset @ ..0) = instruction.frame_offset(instructions.get(index + 1)) {
            let bytes = offset.unsigned_abs().next_multiple_of(FRAME_ALIGNMENT);
            function.frame_bytes = function.frame_bytes.max(bytes);
        }
    }
    Ok(function)
}

/// Gives the stack that the function at `start` needs, with all that it calls. `known` has that for
/// each function that is done, and none for those that are in the chain of calls.
fn stack_bytes(
    functions: &HashMap<Address, Function>,
    start: Address,
    known: &mut HashMap<Address, Option<u32>>,
) -> Result<u32, Failure> {
    let Some(function) = functions.get(&start) else {
        return Ok(0);
    };
    known.insert(start, None);
    let mut most = function.frame_bytes;
    for &(place, target) in &function.calls {
        let inner = match known.get(&target) {
            Some(&bytes) => bytes.ok_or((place, Cause::Recursion))?,
            None => stack_bytes(functions, target, known)?,
        };
        most = most.max(function.frame_bytes + inner);
        if most > STACK_BYTES {
            return Err((place, Cause::Stack(most)));
        }
    }
    known.insert(start, Some(most));
    Ok(most)
}

fn examine(elf: &Elf) -> Result<(), Failure> {
    let referents = referents(elf);
    let (mut functions, mut entry) = (HashMap::new(), None);
    for symbol in elf.symbols().filter(|it| it.kind() == SymbolKind::Text) {
        let section = symbol.section_index().map(|it| elf.section_by_index(it));
        let Some(Ok(section)) = section else {
            continue;
        };
        let start = (section.index(), symbol.address());
        if let Ok(Some(code)) = section.data_range(symbol.address(), symbol.size()) {
            functions.insert(start, scan(elf, &referents, start, code)?);
        }
        entry = entry.or((section.name() == Ok("syscall")).then_some(start));
    }
    let stack = entry.map(|entry| stack_bytes(&functions, entry, &mut HashMap::new()));
    stack.transpose().map(drop)
}

/// `bytes` are an object that the compiler has just written.
pub fn check(bytes: &[u8]) -> Result<(), Obstacle> {
    let Ok(elf) = Elf::parse(bytes) else {
        return Ok(());
    };
    examine(&elf).map_err(|((section, offset), cause)| {
        let section = elf.section_by_index(section).and_then(|it| it.name());
        Obstacle {
            cause,
            source_line: lines::of_instruction(&elf, section.unwrap_or_default(), offset as usize),
        }
    })
}
