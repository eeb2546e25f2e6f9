//! The paths that made a site's profile, in a form that can make it again in another process.

use underpass_symbols::Layout;
use underpass_translate::scout::Program;
use underpass_translate::{Kind, Place, Profile, Step};

use super::format::{StoredPath, StoredSite};

/// A site that took more instructions than this to learn is not stored.
const MAX_STEPS: usize = 200_000;

struct Path {
    context: u32,
    /// The address and the number of instructions that follow one another.
    stretches: Vec<(u64, u32)>,
}

#[derive(Default)]
pub struct Paths {
    paths: Vec<Path>,
    steps: usize,
}

/// Why stored paths cannot be used in a process.
#[derive(Debug, PartialEq, Eq)]
pub enum Mismatch {
    /// Their code must stay native here.
    Native,
    /// The code does not go where they say.
    Wrong,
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

impl Paths {
    pub fn add(&mut self, from: Place, steps: &[Step]) {
        self.steps += steps.len();
        if self.steps > MAX_STEPS {
            return self.paths.clear();
        }
        let stretches = steps.chunk_by(|step, next| step.instruction.next_ip() == next.ip());
        self.paths.push(Path {
            context: from.context(),
            stretches: Vec::from_iter(stretches.map(|steps| (steps[0].ip(), steps.len() as u32))),
        });
    }

    /// None if there are no paths, or some of their code has no build id.
    pub fn store(&self, layout: &Layout, nr: u32, path_ns: Option<f64>) -> Option<StoredSite> {
        let mut objects: Vec<String> = Vec::new();
        let mut paths = Vec::new();
        for path in &self.paths {
            let stretches = path.stretches.iter().map(|&(address, count)| {
                let (id, offset) = layout.place(address)?;
                let object = objects.iter().position(|known| known == id);
                let object = object.unwrap_or_else(|| {
                    objects.push(id.into());
                    objects.len() - 1
                });
                Some((object, offset, count))
            });
            paths.push(StoredPath {
                context: path.context,
                stretches: stretches.collect::<Option<_>>()?,
            });
        }
        Some(StoredSite {
            offset: paths.first()?.stretches.first()?.1,
            objects,
            nr,
            path_ns,
            paths,
        })
    }

    /// None while some of the site's files are not mapped.
    pub fn load(site: &StoredSite, layout: &Layout) -> Option<Self> {
        let mut loaded = Self::default();
        for path in &site.paths {
            let stretches = path.stretches.iter().map(|&(object, offset, count)| {
                loaded.steps += count as usize;
                Some((layout.address(site.objects.get(object)?, offset)?, count))
            });
            let stretches = stretches.collect::<Option<_>>()?;
            loaded.paths.push(Path {
                context: path.context,
                stretches,
            });
        }
        Some(loaded)
    }

    /// Walks the paths through the program's real code, and returns the profile of `site`.
    pub fn replay(&self, site: u64, program: &mut dyn Program) -> Result<Profile, Mismatch> {
        if self.steps > MAX_STEPS || self.paths.is_empty() {
            return Err(Mismatch::Wrong);
        }
        let mut profile = Profile::new(site);
        for path in &self.paths {
            let mut steps: Vec<Step> = Vec::new();
            for &(mut ip, count) in &path.stretches {
                for _ in 0..count {
                    if steps.last().is_some_and(|last| !can_lead_to(last, ip)) {
                        return Err(Mismatch::Wrong);
                    }
                    let step = program.step(ip).ok_or(Mismatch::Native)?;
                    ip = step.instruction.next_ip();
                    steps.push(step);
                }
            }
            let from = steps.first().map(Step::ip);
            let from = from.and_then(|ip| profile.reachable(ip, path.context));
            if profile
                .record(from.ok_or(Mismatch::Wrong)?, &steps)
                .is_err()
            {
                break;
            }
        }
        Ok(profile)
    }
}

#[cfg(test)]
mod tests {
    use underpass_abi::Page;

    use super::*;

    const START: u64 = 0x1000;
    /// 0: call 9; 5: jz 0; 7: syscall; 9: nop; 10: ret
    const CODE: [u8; 11] = [0xe8, 4, 0, 0, 0, 0x74, 0xf9, 0x0f, 0x05, 0x90, 0xc3];

    struct Code;

    impl Program for Code {
        fn step(&mut self, ip: u64) -> Option<Step> {
            Some(Step::decode(CODE.get((ip - START) as usize..)?, ip))
        }

        fn data(&mut self, _: u64, _: &mut Page) -> bool {
            false
        }
    }

    fn replay(paths: &[(u32, &[(u64, u32)])]) -> Result<Vec<u64>, Mismatch> {
        let paths = paths.iter().map(|&(context, stretches)| Path {
            context,
            stretches: Vec::from_iter(stretches.iter().map(|&(at, count)| (START + at, count))),
        });
        let paths = Paths {
            paths: paths.collect(),
            steps: 0,
        };
        let profile = paths.replay(START, &mut Code)?;
        Ok(profile.steps().map(|step| step.ip() - START).collect())
    }

    #[test]
    fn recorded_paths_make_the_same_profile_again() {
        let offsets = [0, 9, 10, 5, 7];
        let steps = offsets.map(|at| Code.step(START + at).unwrap());
        let mut paths = Paths::default();
        paths.add(Profile::new(START).entry(), &steps);
        assert_eq!(paths.paths[0].stretches.len(), 3);
        let profile = paths.replay(START, &mut Code).unwrap();
        assert!(profile.steps().map(|step| step.ip() - START).eq(offsets));
    }

    #[test]
    fn a_later_path_starts_where_an_earlier_one_left_off() {
        let first = (0, &[(0, 1), (9, 1)][..]);
        let whole = replay(&[first, (1, &[(10, 1), (5, 2)])]);
        assert_eq!(whole, Ok(vec![0, 9, 10, 5, 7]));
        for context in [0, 2, u32::MAX] {
            let astray = replay(&[first, (context, &[(10, 1)])]);
            assert_eq!(astray, Err(Mismatch::Wrong));
        }
    }

    #[test]
    fn a_path_that_the_code_cannot_take_is_refused() {
        let paths: [&[_]; 6] = [
            &[(0, 1), (10, 1)],
            &[(0, 2)],
            &[(0, 1), (9, 1), (5, 1)],
            &[(0, 1), (9, 2), (5, 3)],
            &[(5, 1)],
            &[],
        ];
        for path in paths {
            assert_eq!(replay(&[(0, path)]), Err(Mismatch::Wrong), "{path:?}");
        }
        let unreadable = replay(&[(0, &[(0, 1), (9, 2), (99, 1)])]);
        assert_eq!(unreadable, Err(Mismatch::Native));
    }
}
