//! Times a recording's paths, as they are and translated.
//!
//! Each round replays all paths in their order, once for each variant, so that noise hits the
//! variants alike, and the return predictor holds what the real thread's would. A path runs between
//! two `lfence`s. An empty path is timed beside it in the same way, and subtracted.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use serde::Serialize;
use underpass_abi::sys::{UP_BORROW_OPCODE, UP_BORROW_SIZE, UP_POINT_CALL};
use underpass_translate::{Masks, Options, Profile, translate};
use underpass_verifier::{Refusal, link, verify};

use crate::boundary::{self, Boundary};
use crate::cpu::Cpu;
use crate::loaded::{Loaded, Probe};
use crate::mapping::MapError;
use crate::mirror::Patch;
use crate::record::{Path, Recording};

const LFENCE: [u8; 3] = [0x0f, 0xae, 0xe8];
/// The code of a trace that does nothing but exit at its first point.
const EMPTY_TRACE: [u8; 9] = [0xc7, 0x04, 0x24, 1, 0, 0, 0, 0xeb, 0];
/// The counter may tick only every few dozen cycles, so a sample is the mean of this many runs.
const RUNS: usize = 24;
/// Runs before each sample, which train the predictors for its variant.
const WARM_UP: usize = 4;
const SAMPLES: usize = 200;

#[derive(Debug, thiserror::Error)]
pub enum MeasureError {
    #[error("none of the captured paths can be translated to its end")]
    NoPath,
    #[error("the replay of the path from {site:#x} went wrong: {difference}")]
    Mismatch { site: u64, difference: String },
    #[error("the code around the call at {0:#x} has no room for the harness's jump")]
    Crowded(u64),
    #[error("the verifier refused a trace: {0}")]
    Refused(#[from] Refusal),
    #[error(transparent)]
    Map(#[from] MapError),
}

/// Time-stamp cycles for one path.
#[derive(Clone, Debug, Serialize)]
pub struct PathFigures {
    pub site: u64,
    pub instructions: usize,
    pub original: f64,
    pub translated: f64,
    /// The translation that masks every access anew.
    pub naive: f64,
    /// The translation with no masks, which the verifier would refuse.
    pub unmasked: f64,
    /// What entering and leaving the trace adds to `translated`.
    pub boundary: Boundary,
}

#[derive(Clone, Debug, Serialize)]
pub struct Figures {
    pub paths: Vec<PathFigures>,
    /// Paths that were too long to capture, or that a trace does not follow to their end.
    pub left_out: usize,
    /// The time to profile, translate, verify and link a path, for each 1,000 instructions.
    pub translate_ns_per_1000: f64,
}

impl Figures {
    /// The geometric mean over the paths of a variant's cycles, divided by the original's.
    pub fn slowdown(&self, variant: impl Fn(&PathFigures) -> f64) -> f64 {
        let logarithms = self
            .paths
            .iter()
            .map(|path| (variant(path) / path.original).ln());
        (logarithms.sum::<f64>() / self.paths.len() as f64).exp()
    }

    /// The mean over the paths.
    pub fn boundary(&self) -> Boundary {
        let mean = |of: fn(&PathFigures) -> f64| {
            self.paths.iter().map(of).sum::<f64>() / self.paths.len() as f64
        };
        Boundary {
            plain: mean(|path| path.boundary.plain),
            with_retpoline: mean(|path| path.boundary.with_retpoline),
        }
    }
}

/// A site's trace, and an empty one with the same head and tail.
struct Images {
    full: Loaded,
    empty: Loaded,
    boundary: Boundary,
}

/// For each path, the images that run in its place, or `None` if it runs natively.
type Variant<'a> = Vec<Option<&'a Images>>;

impl Recording {
    /// Checks that each variant of each path does what the original did, and then times them.
    pub fn measure(&mut self) -> Result<Figures, MeasureError> {
        let probe = Probe::new()?;
        self.divert_calls()?;
        let profiles = self.profiles();
        let mut images = Vec::new();
        for masks in [Masks::Shared, Masks::Naive, Masks::None] {
            let mut by_site = BTreeMap::new();
            for (&site, profile) in &profiles {
                by_site.extend(load(profile, masks, &probe)?.map(|images| (site, images)));
            }
            images.push(by_site);
        }

        let mut variants = vec![vec![None; self.paths.len()]];
        for by_site in &images {
            let of_path = |path: &Path| by_site.get(&path.start.regs.ip);
            variants.push(self.paths.iter().map(of_path).collect());
        }
        for variant in &mut variants {
            self.check(variant)?;
        }

        let cycles = self.time(&variants);
        // The first paths are left out, since the return predictor does not yet know their callers.
        let settled = self.paths.len() / 4;
        let timed = (settled..self.paths.len())
            .filter(|&path| variants[1..].iter().all(|variant| variant[path].is_some()));
        let paths = Vec::from_iter(timed.map(|path| PathFigures {
            site: self.paths[path].start.regs.ip,
            instructions: self.paths[path].steps.len(),
            original: cycles[0][path],
            translated: cycles[1][path],
            naive: cycles[2][path],
            unmasked: cycles[3][path],
            boundary: variants[1][path].map(|it| it.boundary).unwrap_or_default(),
        }));
        if paths.is_empty() {
            return Err(MeasureError::NoPath);
        }
        Ok(Figures {
            left_out: self.left_out + self.paths.len() - settled - paths.len(),
            paths,
            translate_ns_per_1000: self.time_translation(&probe),
        })
    }

    /// One profile for each site, made from all the paths that start there.
    pub fn profiles(&self) -> BTreeMap<u64, Profile> {
        let mut profiles = BTreeMap::new();
        for path in &self.paths {
            let site = path.start.regs.ip;
            let profile = profiles.entry(site).or_insert_with(|| Profile::new(site));
            // A full profile gives a trace that leaves early, and such paths are left out.
            let _ = profile.record(profile.entry(), &path.steps);
        }
        profiles
    }

    /// Replaces each call with a short jump to bytes that no path runs, and a long one from there.
    fn divert_calls(&mut self) -> Result<(), MeasureError> {
        let way_out = [&[0xff, 0x25, 0, 0, 0, 0], &Cpu::way_out().to_le_bytes()[..]].concat();
        let steps = self.paths.iter().flat_map(|path| &path.steps);
        let mut used =
            BTreeSet::from_iter(steps.flat_map(|step| step.ip()..step.instruction.next_ip()));
        for call in BTreeSet::from_iter(self.paths.iter().map(|path| path.end.regs.ip)) {
            let room = |distance: i8| {
                let start = (call + 2).wrapping_add_signed(distance.into());
                start..start + way_out.len() as u64
            };
            let free = |&distance: &i8| {
                self.mirror.code(room(distance).start, way_out.len()).len() == way_out.len()
                    && used.range(room(distance)).next().is_none()
            };
            let distance = (i8::MIN..=i8::MAX)
                .rev()
                .find(free)
                .ok_or(MeasureError::Crowded(call))?;
            self.mirror.write_code(room(distance).start, &way_out);
            self.mirror.write_code(call, &[0xeb, distance as u8]);
            used.extend(room(distance));
        }
        Ok(())
    }

    /// Replays one variant, and takes out of it the paths at which a trace leaves early.
    fn check(&mut self, variant: &mut Variant<'_>) -> Result<(), MeasureError> {
        for (path, images) in self.paths.iter().zip(variant) {
            let mismatch = |difference| MeasureError::Mismatch {
                site: path.start.regs.ip,
                difference,
            };
            let mut state = path.start.clone();
            // SAFETY: the path was stepped from this state, and touched only the mirror.
            unsafe {
                path.patch.apply();
                if images.is_some_and(|images| {
                    images.full.run(&mut self.cpu, &mut state).kind != UP_POINT_CALL
                }) {
                    *images = None;
                }
                if images.is_none()
                    && let Some(stop) = self.cpu.run(&mut state)
                {
                    return Err(mismatch(format!("{} at {:#x}", stop.signal, state.regs.ip)));
                }
            }
            let call = path.end.regs.ip;
            if images.is_some() && state.regs.ip != call + 2 {
                return Err(mismatch(format!("it ended at {:#x}", state.regs.ip)));
            }
            state.regs.ip = call;
            if let Some(difference) = state.difference(&path.end) {
                return Err(mismatch(difference));
            }
            if !Patch::between(&self.mirror.snapshot(), &path.memory).is_empty() {
                return Err(mismatch("the memory differs".into()));
            }
        }
        Ok(())
    }

    /// By variant and path, the cycles beyond those of an empty path.
    fn time(&mut self, variants: &[Variant<'_>]) -> Vec<Vec<f64>> {
        let mut samples = vec![vec![[Vec::new(), Vec::new()]; self.paths.len()]; variants.len()];
        for _ in 0..SAMPLES {
            for (variant, samples) in variants.iter().zip(&mut samples) {
                for empty in [false, true] {
                    for (sum, samples) in self.replay(variant, empty).into_iter().zip(&mut *samples)
                    {
                        samples[usize::from(empty)].push(sum);
                    }
                }
            }
        }
        // Noise only adds time, but the very lowest samples are the luck of a coarse counter.
        let low = |mut sums: Vec<u64>| *sums.select_nth_unstable(SAMPLES / 20).1 as f64;
        let net = |[full, empty]: [Vec<u64>; 2]| ((low(full) - low(empty)) / RUNS as f64).max(1.0);
        let by_path = |samples: Vec<_>| samples.into_iter().map(net).collect();
        samples.into_iter().map(by_path).collect()
    }

    /// The cycles of `RUNS` runs of each path. Nothing in the loops returns from an earlier call.
    fn replay(&mut self, variant: &Variant<'_>, empty: bool) -> Vec<u64> {
        let mut sums = vec![0; self.paths.len()];
        for run in 0..WARM_UP + RUNS {
            for ((path, images), sum) in self.paths.iter().zip(variant).zip(&mut sums) {
                let mut state = path.start.clone();
                // SAFETY: `check` has run the same code from the same state.
                unsafe {
                    if empty {
                        state.regs.ip = path.end.regs.ip;
                    } else {
                        path.patch.apply();
                    }
                    match images {
                        Some(images) if empty => drop(images.empty.run(&mut self.cpu, &mut state)),
                        Some(images) => drop(images.full.run(&mut self.cpu, &mut state)),
                        None => drop(self.cpu.run(&mut state)),
                    }
                }
                if run >= WARM_UP {
                    *sum += u64::from(self.cpu.cycles());
                }
            }
        }
        sums
    }

    /// For the path with the most distinct instructions, the best of several tries.
    fn time_translation(&self, probe: &Probe) -> f64 {
        let profile = |path: &Path| {
            let mut profile = Profile::new(path.start.regs.ip);
            let _ = profile.record(profile.entry(), &path.steps);
            profile
        };
        let Some(largest) = self.paths.iter().max_by_key(|path| profile(path).len()) else {
            return 0.0;
        };
        let once = || {
            let start = Instant::now();
            let trace = translate(&profile(largest), Options::default()).ok()?;
            verify(&trace.code, trace.epilogue, &trace.points, probe.address())
                .ok()?
                .link();
            Some(start.elapsed())
        };
        let best = (0..15)
            .filter_map(|_| once())
            .min()
            .unwrap_or(Duration::ZERO);
        best.as_nanos() as f64 * 1000.0 / profile(largest).len() as f64
    }
}

/// `None` if the trace is too large.
fn load(profile: &Profile, masks: Masks, probe: &Probe) -> Result<Option<Images>, MeasureError> {
    let safe = match masks {
        Masks::None => Masks::Shared,
        safe => safe,
    };
    let [Ok(trace), Ok(safe)] = [masks, safe].map(|masks| translate(profile, Options { masks }))
    else {
        return Ok(None);
    };
    let verified = verify(&safe.code, safe.epilogue, &safe.points, probe.address())?;
    let code = match masks {
        Masks::None => &trace.code,
        _ => verified.code(),
    };

    // The list of borrowed registers has to stay in front.
    let borrows = code.starts_with(&UP_BORROW_OPCODE.to_le_bytes());
    let (opening, body) = code.split_at(if borrows { UP_BORROW_SIZE as usize } else { 0 });
    let place = |body: &[u8]| -> Result<_, MapError> {
        let image = link(
            &[opening, &LFENCE, body, &LFENCE].concat(),
            verified.verdict(),
        );
        let mut loaded = Loaded::empty()?;
        loaded.place(&image, LFENCE.len(), &trace);
        Ok(loaded)
    };
    Ok(Some(Images {
        full: place(body)?,
        empty: place(&EMPTY_TRACE)?,
        boundary: match masks {
            Masks::Shared => boundary::time(opening, verified.verdict())?,
            _ => Boundary::default(),
        },
    }))
}
