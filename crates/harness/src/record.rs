//! Captures consecutive paths of a running thread, so that they can be replayed in this process.
//!
//! The thread is only stopped at its calls. Each path is single-stepped here, on a copy of the
//! thread's registers and of the pages that the path turns out to touch.

use std::time::Duration;

use iced_x86::{FlowControl, Mnemonic};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use underpass_translate::{Kind, Step};

use crate::cpu::{Cpu, CpuError};
use crate::mirror::{Mirror, Patch, Snapshot};
use crate::state::State;
use crate::tracee::{Tracee, TraceeError, regions};

const MAX_INSTRUCTION_SIZE: usize = 15;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many consecutive paths to follow.
    pub paths: usize,
    /// A path with more is left out.
    pub instructions: usize,
    /// How long the whole capture may take.
    pub patience: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            paths: 48,
            instructions: 20_000,
            patience: Duration::from_secs(60),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error(transparent)]
    Cpu(#[from] CpuError),
    #[error(transparent)]
    Tracee(#[from] TraceeError),
    #[error("the process uses the same addresses as this one, at {0:#x}; is ASLR off?")]
    Overlap(u64),
}

pub(crate) struct Path {
    /// Turns the memory after the path before this one into that at this one's start.
    pub patch: Patch,
    pub start: State,
    /// The last is the system call.
    pub steps: Vec<Step>,
    /// The state before the system call, and the memory then.
    pub end: State,
    pub memory: Snapshot,
}

/// Paths that can be replayed in order, again and again.
pub struct Recording {
    pub(crate) paths: Vec<Path>,
    pub(crate) left_out: usize,
    pub(crate) mirror: Mirror,
    pub(crate) cpu: Cpu,
}

impl Recording {
    /// Follows `thread` through its next calls, while the process's other threads stand still.
    pub fn capture(thread: Pid, limits: &Limits) -> Result<Self, CaptureError> {
        let mut recording = Self {
            paths: Vec::new(),
            left_out: 0,
            mirror: Mirror::default(),
            cpu: Cpu::take()?,
        };
        let mut tracee = Tracee::seize(thread, limits.patience)?;
        for _ in 0..limits.paths {
            let start = tracee.next_return()?;
            check_apart(&tracee)?;
            recording.add(&tracee, start, limits.instructions);
        }

        // The first path follows the last, and has to put back every page that was ever fetched.
        if let Some(last) = recording.paths.last() {
            let mut after = recording.mirror.first.clone();
            after.extend(last.memory.clone());
            recording.paths[0].patch = Patch::between(&after, &recording.mirror.first);
            // SAFETY: both snapshots are of this mirror.
            unsafe { Patch::between(&recording.mirror.snapshot(), &after).apply() };
        }
        Ok(recording)
    }

    fn add(&mut self, tracee: &Tracee, start: State, limit: usize) {
        self.mirror.refresh(tracee);
        let before = self.mirror.snapshot();
        let mut after_previous = self.mirror.first.clone();
        after_previous.extend(
            self.paths
                .last()
                .map(|path| path.memory.clone())
                .unwrap_or_default(),
        );

        let mut end = start.clone();
        match self.step_to_call(tracee, &mut end, limit) {
            Some(steps) => self.paths.push(Path {
                patch: Patch::between(&after_previous, &before),
                start,
                steps,
                end,
                memory: self.mirror.snapshot(),
            }),
            None => {
                self.left_out += 1;
                if self.paths.is_empty() {
                    self.mirror = Mirror::default();
                }
            }
        }
    }

    fn step_to_call(
        &mut self,
        tracee: &Tracee,
        state: &mut State,
        limit: usize,
    ) -> Option<Vec<Step>> {
        let mut steps = Vec::<Step>::new();
        while steps.len() < limit {
            let step = self.decode(tracee, state.regs.ip)?;
            if step.kind == Kind::SystemCall {
                steps.push(step);
                return Some(steps);
            }
            // Any other way into the kernel would act on this process.
            let enters = matches!(
                step.instruction.mnemonic(),
                Mnemonic::Syscall | Mnemonic::Sysenter
            );
            if enters || step.instruction.flow_control() == FlowControl::Interrupt {
                return None;
            }
            loop {
                // SAFETY: it is no call, and the process's addresses are none of ours.
                let stop = unsafe { self.cpu.step(state) };
                match stop.signal {
                    Signal::SIGSEGV => self.mirror.fetch(tracee, stop.address)?,
                    Signal::SIGTRAP if step.kind == Kind::String && state.regs.ip == step.ip() => {}
                    Signal::SIGTRAP => break,
                    _ => return None,
                }
            }
            steps.push(step);
        }
        None
    }

    fn decode(&mut self, tracee: &Tracee, ip: u64) -> Option<Step> {
        loop {
            let bytes = self.mirror.code(ip, MAX_INSTRUCTION_SIZE);
            let step = Step::decode(&bytes, ip);
            match step.instruction.mnemonic() {
                Mnemonic::INVALID => self.mirror.fetch(tracee, ip + bytes.len() as u64)?,
                // A replay has to repeat itself, so the counter stands still: xor %edx, %edx, and
                // xor %eax, %eax with cltd. The vDSO then gives the time of the last tick.
                Mnemonic::Rdtsc => self.mirror.write_code(ip, &[0x31, 0xd2]),
                Mnemonic::Rdtscp => self.mirror.write_code(ip, &[0x31, 0xc0, 0x99]),
                _ => return Some(step),
            }
        }
    }
}

/// Named regions are enough: the mirror's pages have no name, and the others lie beside them.
fn check_apart(tracee: &Tracee) -> Result<(), CaptureError> {
    let theirs = tracee.regions().map_err(TraceeError::from)?;
    let ours = regions("self").map_err(TraceeError::from)?;
    let named = ours
        .iter()
        .filter(|ours| !["", "[vsyscall]"].contains(&&*ours.name));
    for ours in named.map(|region| &region.range) {
        let mut theirs = theirs.iter().map(|region| &region.range);
        if theirs.any(|theirs| theirs.start < ours.end && ours.start < theirs.end) {
            return Err(CaptureError::Overlap(ours.start));
        }
    }
    Ok(())
}
