//! A generated program, and profiles of it.

use std::collections::BTreeMap;
use std::fmt;

use fastrand::Rng;
use underpass_harness::State;
use underpass_translate::{Kind, Profile, Step};

pub struct Program {
    pub base: u64,
    pub code: Vec<u8>,
    pub data: Vec<u8>,
    pub start: State,
    /// By the address of an indirect branch, where it might go.
    pub targets: BTreeMap<u64, Vec<u64>>,
    /// How many of its accesses can be made to fault.
    pub accesses: usize,
    /// General registers whose last value cannot be predicted.
    pub unpredictable: Vec<usize>,
}

impl Program {
    fn bytes(&self, ip: u64) -> &[u8] {
        let rest = self.code.get(ip.wrapping_sub(self.base) as usize..);
        rest.unwrap_or_default()
    }

    pub fn step(&self, ip: u64) -> Step {
        Step::decode(self.bytes(ip), ip)
    }

    /// Made from random walks, so it both misses parts of the real path and has others.
    /// `moved` says where the profile is to see the instruction that has a given address here.
    /// The code from the offset `generated_from` on counts as generated.
    pub fn profile(
        &self,
        rng: &mut Rng,
        moved: impl Fn(u64) -> u64,
        generated_from: u64,
    ) -> Profile {
        let mut steps = BTreeMap::new();
        let mut profile = Profile::new(moved(self.start.regs.ip));
        // Only a loop that seems busy is unrolled.
        let stays = [4, 7][rng.usize(..2)];
        for _ in 0..[1, 2, 4, 8][rng.usize(..4)] {
            let mut path = Vec::new();
            let mut returns = Vec::new();
            let mut next = Some(self.start.regs.ip);
            while let Some(ip) = next.filter(|_| path.len() < 300) {
                let decode = || (self.step(ip), Step::decode(self.bytes(ip), moved(ip)));
                let (step, mut seen) = *steps.entry(ip).or_insert_with(decode);
                let offset = ip.wrapping_sub(self.base);
                seen.is_generated = (generated_from..self.code.len() as u64).contains(&offset);
                path.push(seen);
                let instruction = step.instruction;
                if matches!(step.kind, Kind::Call | Kind::IndirectCall) {
                    returns.push(instruction.next_ip());
                }
                next = match (step.kind, self.targets.get(&ip)) {
                    (_, Some(targets)) => rng.choice(targets).copied(),
                    (Kind::SystemCall | Kind::Unsupported, _) => None,
                    (Kind::Jump | Kind::Call, _) => Some(instruction.near_branch_target()),
                    (Kind::Branch, _) => {
                        let target = instruction.near_branch_target();
                        let taken = rng.u8(..8) < if target < ip { stays } else { 4 };
                        Some(if taken { target } else { instruction.next_ip() })
                    }
                    (Kind::Return, _) => returns.pop(),
                    _ => Some(instruction.next_ip()),
                };
            }
            profile.record(profile.entry(), &path).unwrap();
            if path.iter().all(|step| step.kind != Kind::Branch) && self.targets.is_empty() {
                break;
            }
        }
        profile
    }
}

pub struct Listing<'a>(pub &'a [u8], pub u64);

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        iced_x86::Decoder::with_ip(64, self.0, self.1, 0)
            .into_iter()
            .try_for_each(|instruction| writeln!(f, "{:x}  {instruction}", instruction.ip()))
    }
}
