//! Copies of the pages that another process's paths touch, at the same addresses in this one.

use std::collections::BTreeMap;
use std::ptr;

use nix::unistd::Pid;
use procfs::process::{MMPermissions, MMapPath, MemoryMap};
use underpass_abi::PAGE_SIZE;

use crate::mapping::Mapping;
use crate::tracee::{Tracee, regions};

const LINE: usize = 64;

/// The contents of the data pages at one moment.
pub(crate) type Snapshot = BTreeMap<u64, Vec<u8>>;

/// The cache lines to write to get from one snapshot to another.
pub(crate) struct Patch(Vec<(u64, [u8; LINE])>);

impl Patch {
    /// Pages that only `to` has were fetched with those contents.
    pub fn between(from: &Snapshot, to: &Snapshot) -> Self {
        let mut lines = Vec::new();
        for (page, new) in to {
            let old = from.get(page).unwrap_or(new);
            let pairs = old.as_chunks::<LINE>().0.iter().zip(new.as_chunks().0);
            let changed = (*page..)
                .step_by(LINE)
                .zip(pairs)
                .filter(|(_, (old, new))| old != new);
            lines.extend(changed.map(|(address, (_, new))| (address, *new)));
        }
        Self(lines)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// # Safety
    /// The mirror that the snapshots came from must still exist.
    pub unsafe fn apply(&self) {
        for &(address, line) in &self.0 {
            // SAFETY: the line is within one of the mirror's pages.
            unsafe { ptr::write(address as *mut [u8; LINE], line) };
        }
    }
}

#[derive(Default)]
pub(crate) struct Mirror {
    code: BTreeMap<u64, Mapping>,
    data: BTreeMap<u64, Mapping>,
    /// Each data page as it was when it was fetched.
    pub first: Snapshot,
}

impl Mirror {
    /// Copies the page around `address`. Returns `None` if that cannot help an access to it.
    pub fn fetch(&mut self, tracee: &Tracee, address: u64) -> Option<()> {
        let page = address & !(PAGE_SIZE - 1);
        let theirs = tracee.regions().ok()?;
        let region = theirs
            .iter()
            .find(|it| (it.address.0..it.address.1).contains(&page))?;
        let is_code = region.perms.contains(MMPermissions::EXECUTE);
        let access = if is_code {
            Mapping::CODE
        } else {
            Mapping::DATA
        };
        let mut copy = Mapping::at(page, PAGE_SIZE as usize, access).ok()?;
        if is_clock(region) {
            copy_clock(region, page, copy.bytes_mut())?;
        } else {
            tracee.read(page, copy.bytes_mut()).ok()?;
        }
        if is_code {
            self.code.insert(page, copy);
        } else {
            self.first.insert(page, copy.bytes().to_vec());
            self.data.insert(page, copy);
        }
        Some(())
    }

    /// Catches up with the process. A page that cannot be read, as the clock's, stays as it is.
    pub fn refresh(&mut self, tracee: &Tracee) {
        for (&page, copy) in &mut self.data {
            let _ = tracee.read(page, copy.bytes_mut());
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let copies = self.data.iter();
        copies
            .map(|(&page, copy)| (page, copy.bytes().to_vec()))
            .collect()
    }

    /// Up to `size` bytes of code, as far as they have been fetched.
    pub fn code(&self, address: u64, size: usize) -> Vec<u8> {
        let byte = |address: u64| {
            let page = self.code.get(&(address & !(PAGE_SIZE - 1)))?;
            Some(page.bytes()[(address % PAGE_SIZE) as usize])
        };
        (address..).take(size).map_while(byte).collect()
    }

    /// Panics unless that code has been fetched.
    pub fn write_code(&mut self, address: u64, bytes: &[u8]) {
        for (address, &byte) in (address..).zip(bytes) {
            let page = self.code.get_mut(&(address & !(PAGE_SIZE - 1)));
            page.expect("the code is mirrored").bytes_mut()[(address % PAGE_SIZE) as usize] = byte;
        }
    }
}

/// Whether it holds the vDSO's data, which newer kernels split into `[vvar]` and `[vvar_vclock]`.
fn is_clock(region: &MemoryMap) -> bool {
    match &region.pathname {
        MMapPath::Other(name) => name.starts_with("vvar"),
        name => *name == MMapPath::Vvar,
    }
}

/// A tracer cannot read the vDSO's data, but every process has the same.
fn copy_clock(theirs: &MemoryMap, page: u64, copy: &mut [u8]) -> Option<()> {
    let mut regions = regions(Pid::this()).ok()?.into_iter();
    let ours = regions.find(|region| region.pathname == theirs.pathname)?;
    let source = (ours.address.0 + (page - theirs.address.0)) as *const [u8; PAGE_SIZE as usize];
    // SAFETY: the vDSO has just tried to read this page, so the kernel provides it.
    copy.copy_from_slice(&unsafe { source.read_volatile() });
    Some(())
}
