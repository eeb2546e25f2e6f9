//! One translation: a site's own trace, or one that goes on where another has left.

use std::sync::atomic::{AtomicU32, Ordering};

use borsh::{BorshDeserialize, BorshSerialize};
use underpass_abi::sys::*;
use underpass_translate::{Options, Place, Profile, Trace, Weight, draft_within, translate_within};

use super::{Book, Mismatch};
use crate::listing::{Names, listing};
use crate::program::Program;
use crate::report::Line;

/// Where a fragment starts, as the module looks it up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Key {
    pub ip: u64,
    pub target: u64,
    link: u32,
}

impl Key {
    /// That of the site's own trace.
    pub const ROOT: Self = Self {
        ip: 0,
        target: 0,
        link: 0,
    };

    /// With a target, the fragment is for only that outcome of the indirect branch at `place`.
    pub fn new(place: Place, target: Option<u64>) -> Self {
        Self {
            ip: place.ip,
            target: target.unwrap_or(0),
            link: (place.context() + 1) | target.map_or(0, |_| UP_LINK_TARGET),
        }
    }

    pub fn context(self) -> u32 {
        (self.link & !UP_LINK_TARGET).saturating_sub(1)
    }

    pub fn indirect_target(self) -> Option<u64> {
        (self.link & UP_LINK_TARGET != 0).then_some(self.target)
    }
}

impl From<Key> for up_key {
    fn from(Key { ip, target, link }: Key) -> Self {
        Self {
            ip,
            target,
            link,
            reserved: 0,
        }
    }
}

#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Point {
    pub ip: u64,
    offset: u32,
    sp_delta: i32,
    landing: u32,
    pub link: u32,
    pub kind: u16,
    x87_opcode: u16,
}

impl Point {
    /// The fragment that would go on from here.
    pub fn key(&self, target: u64) -> Option<Key> {
        let target = if self.link & UP_LINK_TARGET != 0 {
            target
        } else {
            0
        };
        (self.link != 0).then_some(Key {
            ip: self.ip,
            target,
            link: self.link,
        })
    }

    pub fn for_module(&self, ask_at: u32) -> up_point {
        up_point {
            ip: self.ip,
            offset: self.offset,
            sp_delta: self.sp_delta,
            ask_at,
            kind: self.kind,
            x87_opcode: self.x87_opcode,
            landing: self.landing,
            reserved: 0,
        }
    }
}

/// Names one fragment among all that this process has held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Id(pub u32);

impl Default for Id {
    fn default() -> Self {
        static LAST: AtomicU32 = AtomicU32::new(1);
        Self(LAST.fetch_add(1, Ordering::Relaxed))
    }
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct Fragment {
    #[borsh(skip)]
    pub id: Id,
    pub key: Key,
    /// Its paths, as positions among the book's walks.
    pub walks: Vec<u32>,
    /// Its original instructions, each counted once for each context.
    pub size: u32,
    /// The instructions that its paths ran, and those that it would run for them.
    pub weight: (u64, u64),
    pub code: Vec<u8>,
    pub epilogue: u32,
    pub points: Vec<Point>,
    /// The offset and the object of each. `None` if it cannot move.
    pub relocations: Option<Vec<(u32, u16)>>,
    /// The address and the length of each run of original code, in order, and all their bytes.
    pub ranges: Vec<(u64, u32)>,
    pub bytes: Vec<u8>,
    /// The pages in which that code is generated, so that the fragment compares it as it runs.
    pub pages: Vec<u64>,
    #[borsh(skip)]
    pub listing: Vec<Line>,
}

/// The process whose code is translated.
pub struct Source<'a, 'b> {
    pub program: &'a mut Program<'b>,
    /// It has little to spend yet, and may end before better code would have paid.
    pub is_young: bool,
    /// Its pid, and the names of its functions, if a listing is wanted.
    pub names: Option<(u32, &'a mut Names)>,
}

fn points(trace: &Trace, profile: &Profile) -> Vec<Point> {
    let point = |(point, &place): (&up_point, &Place)| Point {
        ip: point.ip,
        offset: point.offset,
        sp_delta: point.sp_delta,
        landing: point.landing,
        link: match u32::from(point.kind) {
            UP_EXIT_UNKNOWN_TARGET => Key::new(place, profile.is_indirect(place).then_some(0)).link,
            _ => 0,
        },
        kind: point.kind,
        x87_opcode: point.x87_opcode,
    };
    trace.points.iter().zip(&trace.places).map(point).collect()
}

fn original_code(profile: &Profile) -> (Vec<(u64, u32)>, Vec<u8>) {
    let (mut ranges, mut bytes) = (Vec::<(u64, u32)>::new(), Vec::new());
    for step in profile.steps() {
        let length = step.bytes().len() as u32;
        match ranges.last_mut() {
            Some((start, size)) if *start + u64::from(*size) == step.ip() => *size += length,
            _ => ranges.push((step.ip(), length)),
        }
        bytes.extend_from_slice(step.bytes());
    }
    (ranges, bytes)
}

impl Fragment {
    /// Translates some of the book's walks, of which the first starts at `key`.
    pub fn translate(
        book: &mut Book,
        key: Key,
        walks: Vec<u32>,
        source: Source<'_, '_>,
    ) -> Result<Self, Mismatch> {
        let chosen = || walks.iter().filter_map(|&it| book.walks.get(it as usize));
        let start = chosen().next().and_then(|walk| walk.start());
        let room = chosen().map(|walk| walk.steps()).sum::<usize>().min(2048);
        let mut profile = Profile::starting_at(start.ok_or(Mismatch::Wrong)?, room);
        for walk in chosen() {
            walk.replay(&mut profile, &mut book.contexts, source.program)?;
        }
        let objects = Vec::from_iter(book.objects.iter().map(|it| it.addresses()));
        // A merger has shown that it is busy.
        let translation = match source.is_young && walks.len() == 1 {
            true => draft_within(&profile, &objects),
            false => translate_within(&profile, Options::default(), &objects),
        };
        let translation = translation.map_err(|_| Mismatch::TooLarge)?;
        let (
            trace,
            Weight {
                original,
                translated,
            },
        ) = (translation.trace, translation.weight);
        let (ranges, bytes) = original_code(&profile);
        let relocations = translation.relocations;
        Ok(Self {
            id: Id::default(),
            key,
            walks,
            size: profile.len() as u32,
            weight: (original, translated),
            epilogue: trace.epilogue,
            points: points(&trace, &profile),
            relocations: relocations
                .map(|all| all.iter().map(|it| (it.offset, it.object)).collect()),
            pages: source.program.generated_pages(&ranges),
            ranges,
            bytes,
            listing: (source.names).map_or(Vec::new(), |(pid, names)| {
                listing(&profile, &trace, pid, names)
            }),
            code: trace.code,
        })
    }

    pub fn reaches_call(&self) -> bool {
        (self.points.iter()).any(|point| u32::from(point.kind) == UP_POINT_CALL)
    }

    pub fn covers(&self, ip: u64) -> bool {
        let holds = |&(start, length): &(u64, u32)| ip.wrapping_sub(start) < length.into();
        self.ranges.iter().any(holds)
    }

    /// Whether its generated code is no longer what it was translated from.
    pub fn has_changed(&self, program: &mut Program<'_>) -> bool {
        !self.pages.is_empty() && self.compare(program).is_err()
    }

    /// Compares every original byte with the process's own. From then on the module watches them.
    pub fn compare(&self, program: &mut Program<'_>) -> Result<(), Mismatch> {
        let mut rest = &self.bytes[..];
        for &(start, length) in &self.ranges {
            let expected = rest.split_off(..length as usize).ok_or(Mismatch::Wrong)?;
            if !program.has_code(start, expected).ok_or(Mismatch::Native)? {
                return Err(Mismatch::Wrong);
            }
        }
        let is_alike = program.generated_pages(&self.ranges) == self.pages;
        is_alike.then_some(()).ok_or(Mismatch::Wrong)
    }
}
