//! A process's code and data, read through the module.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use underpass_abi::sys::*;
use underpass_abi::{Device, PAGE_SIZE, Page};
use underpass_translate::{Step, scout};

const MAX_INSTRUCTION_SIZE: usize = 15;
/// Bounds the supervisor's memory for one process. Past it, the code is read again.
const MAX_CACHED_STEPS: usize = 100_000;
/// Room that is not touched costs nothing, and growing copies.
const FIRST_STEPS: usize = 3_500;
const MAX_CACHED_PAGES: usize = 2_048;

/// The code that has been read in one generation.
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
    /// Why code was last refused.
    pub refusal: &'static str,
    /// That was because there is none.
    pub is_no_code: bool,
}

fn explain(status: up_page) -> &'static str {
    match status {
        UP_PAGE_NOT_EXECUTABLE => "the path leads to memory that is not executable",
        UP_PAGE_WRITABLE => "the code is in writable memory",
        UP_PAGE_ANONYMOUS => "the code is in anonymous memory",
        UP_PAGE_MODIFIED => "the code was modified in memory",
        UP_PAGE_FILE_WRITABLE => "the code's file is open for writing",
        UP_PAGE_TOO_MANY => "the code is spread over too many mappings",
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
            refusal: explain(UP_PAGE_ABSENT),
            is_no_code: false,
        }
    }

    /// The code from `ip` to the end of its page.
    fn code_from(&mut self, ip: u64) -> Option<&[u8]> {
        let start = ip - ip % PAGE_SIZE;
        let page = match self.code.pages.entry(start) {
            Entry::Occupied(page) => page.into_mut(),
            Entry::Vacant(room) => {
                let mut page = underpass_abi::zeroed_page();
                let status = (self.device).read(self.process, start, UP_READ_CODE, &mut page);
                let status = status.unwrap_or(UP_PAGE_ABSENT);
                if status != UP_PAGE_OK {
                    self.refusal = explain(status);
                    self.is_no_code = status == UP_PAGE_NOT_EXECUTABLE;
                    return None;
                }
                room.insert(page)
            }
        };
        Some(&page[(ip - start) as usize..])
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
