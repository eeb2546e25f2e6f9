//! Reads the variables and types out of a library's debugging information.

use std::collections::HashMap;

use gimli::{AttributeValue, DwAt, DwTag, EndianSlice, LittleEndian, Operation, constants::*};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The attributes that say how many bytes or bits something has, where, and what they mean.
const NUMBERS: [DwAt; 9] = [
    DW_AT_byte_size,
    DW_AT_encoding,
    DW_AT_data_member_location,
    DW_AT_data_bit_offset,
    DW_AT_bit_offset,
    DW_AT_bit_size,
    DW_AT_upper_bound,
    DW_AT_count,
    DW_AT_const_value,
];

/// An entry's offset in `.debug_info`.
pub type Id = usize;

/// As much of one entry as a layout needs.
pub struct Node {
    pub tag: DwTag,
    pub name: Option<String>,
    pub ty: Option<Id>,
    /// The entry that has what this one leaves out, as for a variable of an inlined function.
    pub origin: Option<Id>,
    /// Of a variable with static storage.
    pub address: Option<u64>,
    pub numbers: Vec<(DwAt, u64)>,
    pub parent: Option<Id>,
    pub children: Vec<Id>,
}

impl Node {
    pub fn number(&self, wanted: DwAt) -> Option<u64> {
        let found = self.numbers.iter().find(|(name, _)| *name == wanted);
        found.map(|&(_, value)| value)
    }
}

/// `section` gives a section's bytes by its name, and none for one that is missing.
pub fn read<'a>(section: impl Fn(&str) -> &'a [u8]) -> gimli::Result<HashMap<Id, Node>> {
    let dwarf = gimli::Dwarf::load(|id| {
        Ok::<_, gimli::Error>(Bytes::new(section(id.name()), LittleEndian))
    })?;
    let mut nodes = HashMap::<Id, Node>::new();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        let mut entries = unit.entries();
        let (mut depth, mut ancestors) = (0, Vec::new());
        while let Some((step, entry)) = entries.next_dfs()? {
            depth += step;
            ancestors.truncate(depth.max(0) as usize);
            let Some(id) = entry.offset().to_debug_info_offset(&unit.header) else {
                continue;
            };
            let parent = ancestors.last().copied();
            if let Some(parent) = parent.and_then(|parent| nodes.get_mut(&parent)) {
                parent.children.push(id.0);
            }
            nodes.insert(id.0, node(unit.unit_ref(&dwarf), entry, parent)?);
            ancestors.push(id.0);
        }
    }
    Ok(nodes)
}

fn node<'a>(
    unit: gimli::UnitRef<Bytes<'a>>,
    entry: &gimli::DebuggingInformationEntry<Bytes<'a>>,
    parent: Option<Id>,
) -> gimli::Result<Node> {
    let reference = |name| match entry.attr_value(name)? {
        None => Ok(None),
        Some(AttributeValue::DebugInfoRef(offset)) => Ok(Some(offset.0)),
        Some(AttributeValue::UnitRef(offset)) => {
            Ok(offset.to_debug_info_offset(&unit.header).map(|it| it.0))
        }
        Some(_) => Err(gimli::Error::UnsupportedAttributeForm),
    };
    let name = entry.attr_value(DW_AT_name)?;
    let name = name.map(|name| unit.attr_string(name)).transpose()?;
    let location = entry.attr_value(DW_AT_location)?;
    let location = location.and_then(|location| location.exprloc_value());
    let address = location.and_then(|location| {
        let mut operations = location.operations(unit.encoding());
        match (operations.next(), operations.next()) {
            (Ok(Some(Operation::Address { address })), Ok(None)) => Some(address),
            _ => None,
        }
    });
    let mut numbers = Vec::new();
    for name in NUMBERS {
        let value = entry.attr_value_raw(name)?;
        let signed = || Some(value?.sdata_value()? as u64);
        let number = value.and_then(|it| it.udata_value()).or_else(signed);
        numbers.extend(number.map(|number| (name, number)));
    }
    Ok(Node {
        tag: entry.tag(),
        name: name.map(|name| name.to_string_lossy().into_owned()),
        ty: reference(DW_AT_type)?,
        origin: reference(DW_AT_abstract_origin)?.or(reference(DW_AT_specification)?),
        address,
        numbers,
        parent,
        children: Vec::new(),
    })
}
