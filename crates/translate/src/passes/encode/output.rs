//! The bytes, points and relocations of a trace, as they are written.

use iced_x86::Code;
use underpass_abi::sys::up_point;

use crate::codec;
use crate::ir::{ALWAYS, Machine, Snapshot, Source};
use crate::profile::Profile;
use crate::relocation::Relocation;
use crate::trace::{Trace, Weight};

/// A jump that is still to be aimed.
#[derive(Clone, Copy)]
pub(super) struct Jump {
    end: u32,
    is_short: bool,
}

/// What has to run before the trace can end at a snapshot.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Repair {
    pub sunk: (u32, u32),
    pub recipe: Option<u32>,
}

impl Repair {
    pub fn of(&Snapshot { sunk, recipe, .. }: &Snapshot) -> Self {
        Self { sunk, recipe }
    }
}

pub(super) struct Output<'a> {
    profile: &'a Profile,
    /// Until the epilogue, a point's `landing` is one more than the number of its repair.
    trace: Trace,
    repairs: Vec<Repair>,
    relocations: Vec<Relocation>,
    /// The node that is being written.
    pub node: usize,
    /// What is being written seldom runs.
    pub is_cold: bool,
    /// By node: how many copies of it the body has, and their instructions.
    sizes: Vec<(u32, u32)>,
}

impl<'a> Output<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let size = profile.len() + 4;
        Self {
            profile,
            trace: Trace {
                code: Vec::with_capacity(32 * size),
                epilogue: 0,
                points: Vec::with_capacity(2 * size),
                places: Vec::with_capacity(2 * size),
                origins: Vec::with_capacity(size),
            },
            repairs: Vec::new(),
            relocations: Vec::new(),
            node: 0,
            is_cold: false,
            sizes: vec![(0, 0); size],
        }
    }

    pub fn offset(&self) -> u32 {
        self.trace.code.len() as u32
    }

    pub fn bytes(&mut self, bytes: &[u8]) {
        self.trace.code.extend_from_slice(bytes);
    }

    pub fn origin(&mut self, number: u32) {
        self.node = number as usize;
        self.sizes[self.node].0 += 1;
        let ip = self.profile.nodes[self.node].place.ip;
        self.trace.origins.push((ip, self.offset()));
    }

    /// That of the code so far, with each node counted as often as the profile's paths ran it.
    pub fn weight(&self) -> Weight {
        let mut weight = Weight::default();
        for (node, &(copies, instructions)) in self.profile.nodes.iter().zip(&self.sizes) {
            let (visits, copies) = (u64::from(node.visits), u64::from(copies));
            let mut all = visits * u64::from(instructions);
            // A run takes one of the targets, after about half of the comparisons.
            if let targets @ 2.. = node.targets.len() as u64 {
                all = all * (targets + 3) / (4 * targets);
            }
            weight.original += visits * copies.min(1);
            weight.translated += if copies > 1 { all / copies } else { all };
        }
        // The module moves each register in and out.
        let named = self.profile.steps().fold(0, |set, step| set | step.named);
        weight.translated += 2 * u64::from(named.count_ones());
        weight
    }

    /// Returns `None` if the instruction has no encoding.
    pub fn instruction(&mut self, machine: &Machine) -> Option<()> {
        self.sizes[self.node].1 += u32::from(!self.is_cold);
        if let Source::Copied(number) = machine.source {
            let step = &self.profile.nodes[usize::from(number)].step;
            step.append_to(&mut self.trace.code);
            return Some(());
        }
        codec::encode(&machine.instruction, &mut self.trace.code)?;
        if let Some(object) = machine.object() {
            let offset = self.offset() - 8;
            self.relocations.push(Relocation { offset, object });
        }
        Some(())
    }

    pub fn own(&mut self, machine: Machine) {
        let written = self.instruction(&machine);
        written.expect("the passes' own instructions have encodings");
    }

    pub fn jump(&mut self, condition: Code) -> Jump {
        self.sizes[self.node].1 += u32::from(!self.is_cold);
        match condition {
            Code::Jrcxz_rel8_64 => self.bytes(&[0xe3, 0]),
            ALWAYS => self.bytes(&[0xe9, 0, 0, 0, 0]),
            // iced-x86 numbers the conditions as the opcodes do, but from 1.
            _ => self.bytes(&[0x0f, 0x7f + condition.condition_code() as u8, 0, 0, 0, 0]),
        }
        Jump {
            end: self.offset(),
            is_short: condition == Code::Jrcxz_rel8_64,
        }
    }

    pub fn aim(&mut self, jump: Jump, target: u32) {
        let (end, distance) = (jump.end as usize, target.wrapping_sub(jump.end));
        match jump.is_short {
            true => self.trace.code[end - 1] = distance as u8,
            false => self.trace.code[end - 4..end].copy_from_slice(&distance.to_le_bytes()),
        }
    }

    /// From here on, the trace ends at `snapshot`. Returns the value that names this point.
    pub fn point(&mut self, snapshot: &Snapshot, kind: u32) -> u32 {
        let repair = Some(Repair::of(snapshot)).filter(|it| *it != Repair::default());
        if repair != self.repairs.last().copied() {
            self.repairs.extend(repair);
        }
        let point = up_point {
            ip: snapshot.place.ip,
            offset: self.offset(),
            sp_delta: snapshot.sp_delta,
            ask_at: 0,
            landing: repair.map_or(0, |_| self.repairs.len() as u32),
            reserved: 0,
            kind: kind as u16,
            x87_opcode: snapshot.x87_opcode,
        };
        let Trace { points, places, .. } = &mut self.trace;
        let last = points.last().map(|last| up_point {
            offset: point.offset,
            ..*last
        });
        if last != Some(point) || places.last() != Some(&snapshot.place) {
            points.push(point);
            places.push(snapshot.place);
        }
        points.len() as u32
    }

    /// Those that a fault may have to make, by their numbers.
    pub fn take_repairs(&mut self) -> Vec<Repair> {
        std::mem::take(&mut self.repairs)
    }

    /// `landings` has the offset of each repair's landing. Returns that of the epilogue.
    pub fn start_epilogue(&mut self, landings: &[u32]) -> u32 {
        let epilogue = self.offset();
        for point in &mut self.trace.points {
            if let Some(number) = point.landing.checked_sub(1) {
                point.landing = epilogue - landings[number as usize];
            }
        }
        self.trace.epilogue = epilogue;
        epilogue
    }

    pub fn finish(self) -> (Trace, Vec<Relocation>) {
        (self.trace, self.relocations)
    }
}
