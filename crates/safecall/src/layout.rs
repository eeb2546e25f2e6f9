//! A library's data layout: each variable's name, place and type. The module lets one build take
//! over another's data only if their layouts are the same.
//!
//! The symbol table says which variables there are, and the debugging information what they hold.
//! A type is hashed by its structure: its members' names, offsets and types, through pointers too.

use std::collections::HashMap;
use std::iter::successors;
use std::ops::Range;

use gimli::constants::*;
use object::{Object, ObjectSection, ObjectSymbol};
use underpass_abi::encode_name;
use underpass_abi::sys::{UP_SAFE_MAX_VARIABLES, UP_SAFE_NAME_SIZE, up_safe_variable};
use xxhash_rust::xxh3::Xxh3;

use crate::dwarf::{self, Id, Node};

/// These bound the work on a damaged file, whose entries may refer to each other in circles.
const MAX_DEPTH: usize = 256;
const MAX_STEPS: usize = 4 << 20;
const POINTER_SIZE: u64 = 8;

struct Types<'a> {
    nodes: &'a HashMap<Id, Node>,
    steps: usize,
}

/// What the debugging information says of a variable.
struct Described {
    /// A function's own static variable is `function.variable`.
    name: String,
    file: String,
    ty: Id,
}

impl<'a> Types<'a> {
    fn visit(&mut self, id: Id, depth: usize) -> Option<&'a Node> {
        self.steps += 1;
        let within_bounds = depth < MAX_DEPTH && self.steps < MAX_STEPS;
        self.nodes.get(&id).filter(|_| within_bounds)
    }

    /// `seen` numbers the structures in the order in which they were met.
    fn hash(&mut self, id: Id, depth: usize, seen: &mut Vec<Id>, hash: &mut Xxh3) -> Option<()> {
        let node = self.visit(id, depth)?;
        let only_qualifies = [
            DW_TAG_typedef,
            DW_TAG_const_type,
            DW_TAG_volatile_type,
            DW_TAG_restrict_type,
            DW_TAG_atomic_type,
        ];
        if only_qualifies.contains(&node.tag) {
            return node
                .ty
                .map_or(Some(()), |ty| self.hash(ty, depth + 1, seen, hash));
        }
        if [DW_TAG_structure_type, DW_TAG_union_type].contains(&node.tag) {
            if let Some(earlier) = seen.iter().position(|&other| other == id) {
                hash.update(format!("#{earlier};").as_bytes());
                return Some(());
            }
            seen.push(id);
        }
        let is_part = [DW_TAG_member, DW_TAG_enumerator].contains(&node.tag);
        let name = node.name.as_deref().filter(|_| is_part).unwrap_or_default();
        hash.update(format!("({} {name}", node.tag.0).as_bytes());
        for (attribute, value) in &node.numbers {
            hash.update(format!(" {}={value}", attribute.0).as_bytes());
        }
        for &part in node.ty.iter().chain(&node.children) {
            self.hash(part, depth + 1, seen, hash)?;
        }
        hash.update(b")");
        Some(())
    }

    /// As `up_safe_variable` has it: 0, the size of a pointer, or 1 if some are not aligned.
    fn pointer_step(&mut self, id: Id, depth: usize) -> Option<u32> {
        let node = self.visit(id, depth)?;
        if node.tag == DW_TAG_pointer_type {
            return Some(POINTER_SIZE as u32);
        }
        let mut steps = Vec::new();
        for &part in node.ty.iter().chain(&node.children) {
            steps.push(self.pointer_step(part, depth + 1)?);
        }
        let is_packed = [DW_AT_byte_size, DW_AT_data_member_location]
            .iter()
            .any(|&name| node.number(name).is_some_and(|it| it % POINTER_SIZE != 0));
        let least = steps.into_iter().filter(|&step| step > 0).min();
        Some(least.map_or(0, |step| if is_packed { 1 } else { step }))
    }

    /// The type's hash, which is never 0, and the step of its pointers.
    fn summarise(&mut self, ty: Id, salt: &str) -> Option<(u64, u32)> {
        let mut hash = Xxh3::new();
        hash.update(salt.as_bytes());
        self.hash(ty, 0, &mut Vec::new(), &mut hash)?;
        Some((hash.digest().max(1), self.pointer_step(ty, 0)?))
    }
}

fn describe<'a>(nodes: &'a HashMap<Id, Node>, variable: &'a Node) -> Option<Described> {
    let follow = |from: &'a Node, next: fn(&Node) -> Option<Id>| {
        successors(Some(from), move |node| nodes.get(&next(node)?)).take(MAX_DEPTH)
    };
    let name_of = |node| follow(node, |it| it.origin).find_map(|it| it.name.as_deref());
    let declaration = follow(variable, |it| it.origin).last()?;
    let scope = |tag| name_of(follow(declaration, |it| it.parent).find(|it| it.tag == tag)?);
    let name = name_of(variable)?;
    let file = scope(DW_TAG_compile_unit).and_then(|path| path.rsplit('/').next());
    Some(Described {
        name: scope(DW_TAG_subprogram).map_or(name.into(), |it| format!("{it}.{name}")),
        file: file.unwrap_or_default().into(),
        ty: follow(variable, |it| it.origin).find_map(|it| it.ty)?,
    })
}

/// The variables in `data`, the addresses of the library's data. There are none if they cannot be
/// told, as in a stripped file. Such a library loads, but cannot be upgraded.
pub fn read<'a>(elf: &impl Object<'a>, data: Range<u64>) -> Vec<up_safe_variable> {
    let symbols = elf.symbols();
    let mut symbols = Vec::from_iter(symbols.filter(|it| it.size() > 0));
    symbols.retain(|symbol| data.contains(&symbol.address()));
    symbols.sort_by_key(|symbol| symbol.address());
    let limits = symbols.iter().skip(1).map(|next| next.address());
    let overlap = (symbols.iter().zip(limits.chain([data.end])))
        .any(|(symbol, limit)| symbol.size() > limit - symbol.address());
    if overlap || symbols.len() > UP_SAFE_MAX_VARIABLES as usize {
        return Vec::new();
    }

    let section = |name: &str| elf.section_by_name(name)?.data().ok();
    let nodes = dwarf::read(|name| section(name).unwrap_or_default()).unwrap_or_default();
    let variables = nodes.values().filter(|node| node.tag == DW_TAG_variable);
    let described: HashMap<_, _> = variables
        .filter(|node| node.address.is_some_and(|it| data.contains(&it)))
        .filter_map(|node| Some((node.address?, describe(&nodes, node)?)))
        .collect();
    let mut types = Types {
        nodes: &nodes,
        steps: 0,
    };
    let variables = symbols.iter().map(|symbol| {
        let known = described.get(&symbol.address());
        let name = known.map_or(symbol.name().unwrap_or_default(), |it| &it.name);
        let summary = known.and_then(|it| {
            // Static variables of one name are told apart by their files.
            let namesakes = described.values().filter(|other| other.name == it.name);
            let file = if namesakes.count() > 1 { &*it.file } else { "" };
            types.summarise(it.ty, &format!("{file}:{name}"))
        });
        let (type_, pointer_step) = summary.unwrap_or_default();
        let shown = name.chars().take(UP_SAFE_NAME_SIZE as usize - 1);
        let name = encode_name(&String::from_iter(shown)).or_else(|| encode_name("unnamed"))?;
        Some(up_safe_variable {
            name,
            offset: (symbol.address() - data.start) as u32,
            size: symbol.size() as u32,
            type_,
            pointer_step,
            reserved: 0,
        })
    });
    variables.collect::<Option<_>>().unwrap_or_default()
}
