//! A trace that is ready to run, and what the module does when one ends.

use underpass_abi::PAGE_SIZE;
use underpass_abi::sys::{UP_MAX_CODE, UP_PROBE_HOLE};
use underpass_translate::Trace;
use underpass_verifier::sys::{UP_IMAGE_CODE, UP_IMAGE_EXTRA};
use underpass_verifier::{Image, Refusal, verify};

use crate::cpu::{Cpu, Stop};
use crate::mapping::{MapError, Mapping};
use crate::points::Points;
use crate::state::{Fpu, State};

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("the verifier refused a trace: {0}")]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Map(#[from] MapError),
}

/// One readable byte, followed by a hole.
pub struct Probe(Mapping);

impl Probe {
    pub fn new() -> Result<Self, MapError> {
        let page = PAGE_SIZE as usize;
        Mapping::low(page + UP_PROBE_HOLE as usize, page).map(Self)
    }

    pub fn address(&self) -> i32 {
        (self.0.address() + PAGE_SIZE - 1) as i32
    }
}

/// How a trace ended.
#[derive(Clone, Copy, Debug)]
pub struct Exit {
    /// An index into the trace's points.
    pub point: usize,
    /// That point's kind.
    pub kind: u32,
    pub target: u64,
    pub fault: Option<Stop>,
}

/// Executable memory with one trace at a time in it.
pub struct Loaded {
    memory: Mapping,
    entry: u64,
    points: Points,
}

impl Loaded {
    /// Verifies and links `trace`, which may run for as long as `probe` lives.
    pub fn new(trace: &Trace, probe: &Probe) -> Result<Self, LoadError> {
        let mut loaded = Self::empty()?;
        loaded.replace(trace, probe)?;
        Ok(loaded)
    }

    pub fn empty() -> Result<Self, MapError> {
        let size = 2 * (UP_MAX_CODE + UP_IMAGE_EXTRA) as usize;
        Ok(Self {
            memory: Mapping::anywhere(size, Mapping::CODE)?,
            entry: 0,
            points: Points::default(),
        })
    }

    pub fn replace(&mut self, trace: &Trace, probe: &Probe) -> Result<(), Refusal> {
        let verified = verify(&trace.code, trace.epilogue, &trace.points, probe.address())?;
        self.place(&verified.link(), 0, trace);
        Ok(())
    }

    /// `lead` bytes of the image's code come before those of the trace.
    pub(crate) fn place(&mut self, image: &Image, lead: usize, trace: &Trace) {
        self.memory.bytes_mut()[..image.bytes.len()].copy_from_slice(&image.bytes);
        self.entry = self.memory.address() + image.entry as u64;
        let start = self.memory.address() + u64::from(UP_IMAGE_CODE) + lead as u64;
        self.points.body = start..start + u64::from(trace.epilogue);
        self.points.all.clone_from(&trace.points);
    }

    /// Leaves `state` as the module would leave the thread.
    ///
    /// # Safety
    /// The trace must write to no memory that Rust is using: in ring 3 its masks protect nothing.
    #[inline(always)]
    pub unsafe fn run(&self, cpu: &mut Cpu, state: &mut State) -> Exit {
        assert!(self.entry != 0, "no trace is loaded");
        // SAFETY: the image is linked, and the caller vouches for its stores.
        let returned = unsafe { cpu.call(state, self.entry, &self.points) };
        let number = match returned.fault {
            Some((address, _)) => self.points.index_at(address),
            None => (returned.outcome.exit as usize)
                .checked_sub(1)
                .expect("a translation names each of its exits"),
        };
        let point = self.points.all[number];
        state.regs.ip = point.ip;
        state.regs.sp = state.regs.sp.wrapping_add_signed(point.sp_delta.into());
        self.hide_x87_address(&mut state.fpu);
        Exit {
            point: number,
            kind: point.kind.into(),
            target: returned.outcome.target,
            fault: returned.fault.map(|(_, stop)| stop),
        }
    }

    fn hide_x87_address(&self, fpu: &mut Fpu) {
        let address = fpu.get(Fpu::LAST_IP);
        if self.points.body.contains(&address) {
            let point = self.points.all[self.points.index_at(address)];
            // SAFETY: this lies in the trace's code, which its epilogue and its tail follow.
            let bytes = unsafe { *(fpu.get(Fpu::LAST_IP) as *const [u8; 4]) };
            let pair = bytes.windows(2).find(|pair| pair[0] & 0xf8 == 0xd8);
            let opcode = pair.map(|pair| u16::from_be_bytes([pair[0] & 7, pair[1]]).into());
            fpu.set(Fpu::LAST_IP, point.ip);
            // Some CPUs record the opcode only for an unmasked exception, and else keep an older one.
            if Some(fpu.get(Fpu::OPCODE)) == opcode {
                fpu.set(Fpu::OPCODE, point.x87_opcode.into());
            }
        }
    }
}
