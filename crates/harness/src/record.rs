//! Captures consecutive paths of a running thread, so that they can be replayed in this process.
//!
//! The thread is only stopped at its calls. Each path is single-stepped here, on a copy of the
//! thread's registers and of the pages that the path turns out to touch.

use std::time::Duration;

use iced_x86::{FlowControl, Mnemonic};
use nix::sys::signal::Signal;
use nix::unistd::Pid;
use procfs::process::MMapPath;
use underpass_abi::MAX_INSTRUCTION_SIZE;
use underpass_translate::{Kind, Step};

use crate::cpu::{Cpu, CpuError};
use crate::mirror::{Mirror, Patch, Snapshot};
use crate::state::State;
use crate::tracee::{Tracee, TraceeError, regions};

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// How many consecutive paths to follow.
    pub paths: usize,
    /// A path with more instructions than this is left out.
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
    /// The path's instructions, of which the last is the system call.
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
        Tracee::at_returns(thread, limits.paths, limits.patience, |tracee, start| {
            check_apart(tracee).map(|()| recording.add(tracee, start, limits.instructions))
        })?;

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

/// Fails if a region of the process overlaps one of ours.
///
/// Our anonymous regions are left out: they are the mirror's pages, or lie beside a named region.
fn check_apart(tracee: &Tracee) -> Result<(), CaptureError> {
    let theirs = tracee.regions().map_err(TraceeError::from)?;
    let ours = regions(Pid::this()).map_err(TraceeError::from)?;
    let named = ours
        .iter()
        .filter(|ours| !matches!(ours.pathname, MMapPath::Anonymous | MMapPath::Vsyscall));
    for (start, end) in named.map(|region| region.address) {
        if (theirs.iter()).any(|theirs| theirs.address.0 < end && start < theirs.address.1) {
            return Err(CaptureError::Overlap(start));
        }
    }
    Ok(())
}
