//! Lets code that was translated for one process serve another, whose files lie elsewhere.
//!
//! An *object* is a mapped ELF file, which moves as a whole. An address that comes from an
//! instruction's own address is kept as a 64-bit field that names its object.

use std::ops::Range;

/// A 64-bit field of a trace's code that holds an address in an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Relocation {
    pub offset: u32,
    /// An index into the objects that the translator was given.
    pub object: u16,
}

/// Whether an object's addresses get relocations. Those of a low object are short constants, so
/// its translations serve only where it has not moved.
pub fn can_move(object: &Range<u64>) -> bool {
    object.end > 1 << 32
}

/// Patches `code` for a process in which each object lies `displacements[object]` bytes higher.
/// Returns `None` if a relocation lies outside `code`, or its object has no displacement.
pub fn relocate(code: &mut [u8], relocations: &[Relocation], displacements: &[i64]) -> Option<()> {
    for relocation in relocations {
        let field = code.get_mut(relocation.offset as usize..)?;
        let field = field.first_chunk_mut()?;
        let distance = displacements.get(usize::from(relocation.object))?;
        *field = distance
            .wrapping_add(i64::from_le_bytes(*field))
            .to_le_bytes();
    }
    Some(())
}

/// The address ranges of a process's objects.
#[derive(Clone, Copy)]
pub(crate) struct Objects<'a>(pub &'a [Range<u64>]);

impl Objects<'_> {
    /// The number of the object that holds `address`.
    pub fn holding(self, address: u64) -> Option<u16> {
        let position = self.0.iter().position(|range| range.contains(&address))?;
        position.try_into().ok()
    }

    /// `address`, which moves with the object that holds `anchor`.
    pub fn absolute(self, address: u64, anchor: u64) -> Absolute {
        let holder = self.holding(anchor);
        Absolute {
            address,
            object: holder.filter(|&object| can_move(&self.0[usize::from(object)])),
        }
    }
}

/// A number, and the object that it moves with if it is an address in one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Absolute {
    pub address: u64,
    pub object: Option<u16>,
}

impl Absolute {
    pub fn fixed(address: u64) -> Self {
        Self {
            address,
            object: None,
        }
    }

    /// The immediate that gives this number when it is sign-extended, in every process.
    pub fn as_immediate(self) -> Option<i32> {
        let fits = i32::try_from(self.address as i64).ok();
        fits.filter(|_| self.object.is_none())
    }
}
