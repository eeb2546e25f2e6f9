//! A process's code and data, read through the module.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};
use underpass_abi::sys::*;
use underpass_abi::{Device, MAX_INSTRUCTION_SIZE, PAGE_SIZE, Page};
use underpass_translate::{Step, scout};

/// Bounds the supervisor's memory for one process. Past it, the code is read again.
const MAX_CACHED_STEPS: usize = 100_000;
/// Room that is not touched costs nothing, and growing copies.
const FIRST_STEPS: usize = 3_500;
const MAX_CACHED_PAGES: usize = 2_048;

/// The code that has been read in one generation, unless it is generated.
#[derive(Default)]
pub struct CodeCache {
    steps: Vec<Step>,
    /// By address, the position of its step.
    positions: FxHashMap<u64, u32>,
    pages: FxHashMap<u64, Box<Page>>,
}

/// The process during one question.
pub struct Program<'a> {
    device: &'a Device,
    process: u32,
    code: &'a mut CodeCache,
    /// The pages that can change with no notice, as this question first found them.
    generated: FxHashMap<u64, Box<Page>>,
    /// Why code was last refused.
    pub refusal: &'static str,
    /// That was because there is none.
    pub is_no_code: bool,
}

fn explain(status: up_page) -> &'static str {
    match status {
        UP_PAGE_NOT_EXECUTABLE => "the path leads to memory that is not executable",
        UP_PAGE_TOO_MANY => "the code is spread over too many mappings or pages",
        _ => "the code cannot be read",
    }
}

impl<'a> Program<'a> {
    pub fn new(device: &'a Device, process: u32, code: &'a mut CodeCache) -> Self {
        if code.steps.len() > MAX_CACHED_STEPS || code.pages.len() > MAX_CACHED_PAGES {
            *code = CodeCache::default();
        }
        Self {
            device,
            process,
            code,
            generated: FxHashMap::default(),
            refusal: explain(UP_PAGE_ABSENT),
            is_no_code: false,
        }
    }

    fn read_page(&mut self, start: u64) -> Option<()> {
        let mut page = underpass_abi::zeroed_page();
        let mut read = |flags| {
            let status = (self.device).read(self.process, start, flags, &mut page);
            status.unwrap_or(UP_PAGE_ABSENT)
        };
        let (status, pages) = match read(UP_READ_CODE) {
            UP_PAGE_WRITABLE | UP_PAGE_ANONYMOUS | UP_PAGE_MODIFIED | UP_PAGE_FILE_WRITABLE => {
                (read(UP_READ_CODE | UP_READ_GENERATED), &mut self.generated)
            }
            status => (status, &mut self.code.pages),
        };
        if status != UP_PAGE_OK {
            self.refusal = explain(status);
            self.is_no_code = status == UP_PAGE_NOT_EXECUTABLE;
            return None;
        }
        pages.insert(start, page);
        Some(())
    }

    /// The code from `ip` to the end of its page.
    fn code_from(&mut self, ip: u64) -> Option<&[u8]> {
        let start = ip - ip % PAGE_SIZE;
        if !self.code.pages.contains_key(&start) && !self.is_generated(ip) {
            self.read_page(start)?;
        }
        let page = (self.code.pages.get(&start)).or_else(|| self.generated.get(&start))?;
        Some(&page[(ip - start) as usize..])
    }

    /// Whether this question has read generated code at `ip`.
    pub fn is_generated(&self, ip: u64) -> bool {
        !self.generated.is_empty() && self.generated.contains_key(&(ip - ip % PAGE_SIZE))
    }

    /// The pages of generated code that this question has read within `ranges`, in order.
    pub fn generated_pages(&self, ranges: &[(u64, u32)]) -> Vec<u64> {
        let mut pages = Vec::from_iter(self.generated.keys().copied().filter(|&page| {
            let overlaps = |&(start, length): &(u64, u32)| {
                start < page + PAGE_SIZE && page < start + u64::from(length)
            };
            ranges.iter().any(overlaps)
        }));
        pages.sort_unstable();
        pages
    }

    /// A hash of the code in `ranges`, as far as each lies in its first page.
    pub fn digest(&mut self, ranges: &[(u64, u32)]) -> u64 {
        let mut hasher = FxHasher::default();
        for &(start, length) in ranges {
            let code = self.code_from(start).unwrap_or_default();
            hasher.write(&code[..code.len().min(length as usize)]);
        }
        hasher.finish()
    }

    /// Whether these bytes are at `ip`. `None` if the code there must stay native.
    pub fn has_code(&mut self, mut ip: u64, mut bytes: &[u8]) -> Option<bool> {
        while !bytes.is_empty() {
            let code = self.code_from(ip)?;
            let (here, rest) = bytes.split_at(bytes.len().min(code.len()));
            if !code.starts_with(here) {
                return Some(false);
            }
            (ip, bytes) = (ip + here.len() as u64, rest);
        }
        Some(true)
    }
}

impl scout::Program for Program<'_> {
    fn step(&mut self, ip: u64) -> Option<Step> {
        if let Some(&position) = self.code.positions.get(&ip) {
            return Some(self.code.steps[position as usize]);
        }
        let first = self.code_from(ip)?;
        let (mut bytes, known) = (
            [0; MAX_INSTRUCTION_SIZE],
            first.len().min(MAX_INSTRUCTION_SIZE),
        );
        bytes[..known].copy_from_slice(&first[..known]);
        let mut step = Step::decode(&bytes, ip);
        // The next page is touched only for an instruction that does not end in this one.
        if known < bytes.len() && (step.instruction.is_invalid() || step.bytes().len() > known) {
            let rest = self.code_from(ip + known as u64)?;
            bytes[known..].copy_from_slice(&rest[..MAX_INSTRUCTION_SIZE - known]);
            step = Step::decode(&bytes, ip);
        }
        let last = ip + step.bytes().len().saturating_sub(1) as u64;
        if self.is_generated(ip) || self.is_generated(last) {
            step.is_generated = true;
            return Some(step);
        }
        let CodeCache {
            steps, positions, ..
        } = self.code;
        if steps.is_empty() {
            steps.reserve(FIRST_STEPS);
            positions.reserve(FIRST_STEPS / 4);
        }
        positions.insert(ip, steps.len() as u32);
        steps.push(step);
        Some(step)
    }

    fn data(&mut self, address: u64, page: &mut Page) -> bool {
        matches!(
            self.device.read(self.process, address, 0, page),
            Ok(UP_PAGE_OK)
        )
    }
}
