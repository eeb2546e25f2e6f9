//! Where a path went, without its instructions. Those are read from the process when needed.

use borsh::{BorshDeserialize, BorshSerialize};
use underpass_translate::scout::Program;
use underpass_translate::{Contexts, Kind, Place, Profile, Step};

#[derive(Clone, Debug, PartialEq, BorshSerialize, BorshDeserialize)]
pub struct Walk {
    /// The calling context in which it starts.
    pub context: u32,
    /// The address and the number of instructions that follow one another.
    pub stretches: Vec<(u64, u32)>,
    /// Where its last instruction led, if the path went on.
    pub next: Option<u64>,
}

/// Why walks cannot be translated for a process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// Their code must stay native here.
    Native,
    /// The code does not go where they say.
    Wrong,
    TooLarge,
}

/// The translator takes a path's word for where a direct branch goes, so this must hold.
fn can_lead_to(step: &Step, ip: u64) -> bool {
    let falls_through = ip == step.instruction.next_ip();
    let branches = ip == step.instruction.near_branch_target();
    match step.kind {
        Kind::SystemCall | Kind::Unsupported => false,
        Kind::IndirectJump | Kind::IndirectCall | Kind::Return => true,
        Kind::Jump | Kind::Call => branches,
        Kind::Branch => branches || falls_through,
        _ => falls_through,
    }
}

impl Walk {
    pub fn new(context: u32, steps: &[Step], next: Option<u64>) -> Self {
        let stretches = steps.chunk_by(|step, next| step.instruction.next_ip() == next.ip());
        Self {
            context,
            stretches: Vec::from_iter(stretches.map(|steps| (steps[0].ip(), steps.len() as u32))),
            next,
        }
    }

    pub fn start(&self) -> Option<Place> {
        Some(Place::new(self.stretches.first()?.0, self.context))
    }

    pub fn steps(&self) -> usize {
        self.stretches.iter().map(|it| it.1 as usize).sum()
    }

    /// Follows the walk through the program's real code, and adds it to `profile`. A full profile
    /// keeps the start.
    pub fn replay(
        &self,
        profile: &mut Profile,
        contexts: &mut Contexts,
        program: &mut dyn Program,
    ) -> Result<(), Mismatch> {
        let start = self.start().ok_or(Mismatch::Wrong)?;
        let mut place = profile.resume(start);
        for (position, &(_, count)) in self.stretches.iter().enumerate() {
            let after = self
                .stretches
                .get(position + 1)
                .map(|it| it.0)
                .or(self.next);
            if count == 0 {
                return Err(Mismatch::Wrong);
            }
            for left in (0..count).rev() {
                let step = program.step(place.ip).ok_or(Mismatch::Native)?;
                let ip = (left > 0).then(|| step.instruction.next_ip()).or(after);
                if ip.is_some_and(|ip| !can_lead_to(&step, ip)) {
                    return Err(Mismatch::Wrong);
                }
                let next = ip.map(|ip| contexts.follow(place, &step, ip));
                let is_start = position == 0 && left + 1 == count;
                let next = next.map(|next| profile.lead(place, &step, next, is_start));
                let _ = profile.add(place, &step, next);
                place = next.unwrap_or(place);
            }
        }
        profile.mark_start(start);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use underpass_abi::Page;

    use super::*;

    /// nop; je to the syscall; nop; syscall
    struct Code;

    impl Program for Code {
        fn step(&mut self, ip: u64) -> Option<Step> {
            let bytes = [0x90, 0x74, 0x01, 0x90, 0x0f, 0x05];
            let rest = bytes.get(ip.checked_sub(0x1000)? as usize..)?;
            Some(Step::decode(rest, ip))
        }

        fn data(&mut self, _: u64, _: &mut Page) -> bool {
            false
        }
    }

    fn replayed(stretches: &[(u64, u32)], next: Option<u64>) -> Result<usize, Mismatch> {
        let walk = Walk {
            context: 0,
            stretches: stretches.into(),
            next,
        };
        let mut profile = Profile::new(0x1000);
        walk.replay(&mut profile, &mut Contexts::default(), &mut Code)?;
        Ok(profile.len())
    }

    #[test]
    fn a_walk_must_go_where_the_code_goes() {
        assert_eq!(replayed(&[(0x1000, 4)], None), Ok(4));
        assert_eq!(replayed(&[(0x1000, 2), (0x1004, 1)], None), Ok(3));
        assert_eq!(replayed(&[(0x1000, 2)], Some(0x1004)), Ok(2));
        for (stretches, next) in [
            (&[(0x1000, 1), (0x1004, 1)][..], None),
            (&[(0x1000, 5)], None),
            (&[(0x1000, 2)], Some(0x1005)),
            (&[(0x1000, 0)], None),
            (&[], None),
        ] {
            assert_eq!(replayed(stretches, next), Err(Mismatch::Wrong));
        }
        assert_eq!(replayed(&[(0x500, 1)], None), Err(Mismatch::Native));
    }
}
