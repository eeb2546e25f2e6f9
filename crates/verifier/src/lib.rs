//! The verifier of `kernel/verifier`, the same source built for user space.
//!
//! The translator asks it what is on the allow list, and the ring-3 harness runs its images.

mod ring3;

use std::ffi::CStr;

use underpass_abi::sys::{UP_MAX_CODE, up_point};

pub use ring3::{Image, link};

/// The verifier's C headers.
#[allow(non_camel_case_types, clippy::undocumented_unsafe_blocks)]
pub mod sys {
    include!(concat!(env!("OUT_DIR"), "/verifier.rs"));
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}, at offset {offset}", rule_text(*.rule))]
pub struct Refusal {
    rule: sys::up_rule,
    pub offset: u32,
}

impl Refusal {
    pub fn rule(&self) -> sys::up_rule {
        self.rule
    }
}

fn rule_text(rule: sys::up_rule) -> &'static str {
    // SAFETY: the rule came from up_verify, and each has a static text.
    let text = unsafe { CStr::from_ptr(sys::up_rule_text(rule)) };
    text.to_str().unwrap_or_default()
}

/// The first instruction of `code`, if it is on the allow list.
pub fn decode(code: &[u8]) -> Option<sys::up_insn> {
    let mut insn = sys::up_insn::default();
    let size = code.len().try_into().unwrap_or(u32::MAX);
    // SAFETY: the decoder reads at most `size` bytes.
    unsafe { sys::up_insn_decode(&mut insn, code.as_ptr(), size) }.then_some(insn)
}

impl sys::up_bounds {
    /// Turns what the verifier knows before `insn` into what it knows after it.
    pub fn apply(&mut self, insn: &sys::up_insn) {
        // SAFETY: the function only follows these two pointers.
        unsafe { sys::up_bounds_apply(self, insn) }
    }
}

/// Code that has passed, with its probes linked.
#[derive(Debug)]
pub struct Verified {
    code: Vec<u8>,
    verdict: sys::up_verdict,
}

/// Checks `code`, with the landings of its `points`, and links it to a probe at the address `probe`.
pub fn verify(
    code: &[u8],
    epilogue: u32,
    points: &[up_point],
    probe: i32,
) -> Result<Verified, Refusal> {
    let mut code = code[..code.len().min(UP_MAX_CODE as usize + 1)].to_vec();
    let mut cells = vec![sys::up_cell::default(); code.len() + 1];
    let subject = sys::up_subject {
        code: code.as_mut_ptr(),
        cells: cells.as_mut_ptr(),
        size: code.len() as u32,
        epilogue,
        points: points.as_ptr().cast(),
        point_count: points.len() as u32,
        probe,
    };
    let mut verdict = sys::up_verdict::default();
    // SAFETY: the code and the cells have the sizes that up_subject asks for.
    match unsafe { sys::up_verify(&subject, &mut verdict) } {
        sys::UP_RULE_NONE => Ok(Verified { code, verdict }),
        rule => Err(Refusal {
            rule,
            offset: verdict.offset,
        }),
    }
}

impl Verified {
    pub fn code(&self) -> &[u8] {
        &self.code
    }

    pub fn verdict(&self) -> &sys::up_verdict {
        &self.verdict
    }

    pub fn link(&self) -> Image {
        link(&self.code, &self.verdict)
    }
}
