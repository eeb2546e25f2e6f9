//! What the supervisor knows of one site, and how it answers the site's questions.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use underpass_abi::sys::*;
use underpass_symbols::{Location, syscall_name};
use underpass_translate::scout::{End, Path, Snapshot, scout};
use underpass_translate::{Options, Place, Profile, Trace, translate};

use crate::policy::{Objection, Policy};
use crate::program::Program;
use crate::report::{Line, State};
use crate::warm::Paths;

/// A path that never reaches a call is still translated eagerly if it is this small: it is a loop.
const MAX_LOOP: usize = 400;
const MAX_STOPS: usize = 8;
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

pub enum Answer {
    Install(Trace),
    Keep,
    /// Leave the site native for this many calls.
    Drop(u32),
}

pub struct Site {
    pub location: Location,
    pub nr: u32,
    pub state: State,
    pub reason: Option<String>,
    /// What ended its paths.
    pub stops: BTreeSet<String>,
    pub gain_ns: Option<f64>,
    pub path_ns: Option<f64>,
    pub warm: bool,
    /// What made the profile.
    pub paths: Paths,
    /// The latest trace, if listings are wanted.
    pub code: Vec<Line>,
    pub review_samples: u32,
    profile: Profile,
    /// No more paths fit.
    full: bool,
    /// The installed trace's points.
    points: Vec<(Place, u32)>,
    /// Exits that taught nothing, with how often they must be taken before they ask again.
    patience: FxHashMap<Place, u32>,
    translations: u32,
    drops: u32,
    /// The runs that reached a call, and all runs, at the last verdict.
    judged: (u64, u64),
    reviewed: Instant,
    /// All runs at the last question, and when that came.
    asked: (u64, Instant),
}

fn runs(counts: &up_counts) -> (u64, u64) {
    let exits = counts.exits.iter().sum::<u64>() - counts.exits[UP_EXIT_SIGNAL as usize];
    (counts.bypassed, counts.bypassed + exits)
}

impl Site {
    pub fn new(ip: u64, nr: u32, location: Location) -> Self {
        Self {
            location,
            nr,
            state: State::Declined,
            reason: None,
            stops: BTreeSet::new(),
            gain_ns: None,
            path_ns: None,
            warm: false,
            paths: Paths::default(),
            code: Vec::new(),
            review_samples: 0,
            profile: Profile::new(ip),
            full: false,
            points: Vec::new(),
            patience: FxHashMap::default(),
            translations: 0,
            drops: 0,
            judged: (0, 0),
            reviewed: Instant::now(),
            asked: (0, Instant::now()),
        }
    }

    pub fn ip(&self) -> u64 {
        self.profile.entry().ip
    }

    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// For when the code has changed, or the trace is gone.
    pub fn forget_paths(&mut self) {
        self.profile = Profile::new(self.ip());
        self.paths = Paths::default();
        self.full = false;
        self.points = Vec::new();
        self.patience.clear();
    }

    pub fn answer(
        &mut self,
        event: &up_event,
        policy: &Policy,
        program: &mut Program<'_>,
    ) -> Answer {
        let now = (runs(&event.counts).1, Instant::now());
        let before = std::mem::replace(&mut self.asked, now);
        if event.kind == UP_EVENT_REVIEW {
            let pace = REVIEW_INTERVAL.div_duration_f64(self.reviewed.elapsed());
            let samples = (f64::from(event.samples.count) * pace) as u32;
            self.review_samples = samples.clamp(policy.first_review(), 1 << 20);
            self.reviewed = now.1;
        }
        match event.kind {
            UP_EVENT_HOT => self.hot(event, policy, program),
            // The trace stays as it is, ready for when the load comes back.
            _ if policy.is_idle(now.0.saturating_sub(before.0), now.1 - before.1) => {
                self.judged = runs(&event.counts);
                Answer::Keep
            }
            UP_EVENT_EXIT => self.exit(event, policy, program),
            _ => self.judge(event, policy),
        }
    }

    /// Takes the profile that stored `paths` made, and translates it.
    pub fn restore(
        &mut self,
        profile: Profile,
        paths: Paths,
        policy: &Policy,
    ) -> Result<Trace, String> {
        (self.profile, self.paths, self.warm) = (profile, paths, true);
        self.review_samples = policy.first_review();
        self.translate(policy)
    }

    pub fn installed(&mut self, counts: &up_counts, trace: &Trace) {
        self.judged = runs(counts);
        let kinds = trace.points.iter().map(|point| point.kind.into());
        self.points = trace.places.iter().copied().zip(kinds).collect();
        self.translations += 1;
        self.state = State::Translated;
        self.reason = None;
    }

    /// The module would not take the new trace. The old one, if any, is still there.
    pub fn refused(&mut self, event: &up_event, reason: String) -> Answer {
        if event.kind == UP_EVENT_HOT {
            return self.drop(reason);
        }
        self.note(reason);
        Answer::Keep
    }

    fn drop(&mut self, reason: String) -> Answer {
        // The next call may come from another caller, and a full trace may hold only old paths.
        // A trace that was tried and did not pay waits longer.
        let calls = if self.translations == 0 || self.full {
            64
        } else {
            4_096
        };
        self.forget_paths();
        self.state = if self.translations == 0 {
            State::Declined
        } else {
            State::Withdrawn
        };
        self.reason = Some(reason);
        self.drops += 1;
        Answer::Drop(calls << (2 * (self.drops - 1).min(7)))
    }

    fn note(&mut self, stop: String) {
        if self.stops.len() < MAX_STOPS {
            self.stops.insert(stop);
        }
    }

    fn hot(&mut self, event: &up_event, policy: &Policy, program: &mut Program<'_>) -> Answer {
        self.gain_ns = policy.expected_gain_ns(&event.samples);
        self.path_ns = policy.path_ns(&event.samples);
        if let Some(objection) = policy.judge_gaps(&event.samples) {
            return self.drop(objection);
        }
        self.forget_paths();
        self.review_samples = policy.first_review();
        self.reviewed = Instant::now();
        let learned = self.learn(event, self.profile.entry(), None, policy, program);
        match learned.and_then(|_| self.translate(policy)) {
            Ok(trace) => Answer::Install(trace),
            Err(reason) => self.drop(reason),
        }
    }

    fn exit(&mut self, event: &up_event, policy: &Policy, program: &mut Program<'_>) -> Answer {
        // Another thread may have asked about the trace before this one.
        match self.points.get(event.point as usize).copied() {
            Some((place, UP_EXIT_UNKNOWN_TARGET)) if place.ip == event.regs.ip => {
                if let Some(answer) = self.extend(event, place, policy, program) {
                    return answer;
                }
                let patience = self.patience.entry(place).or_insert(2);
                *patience = (*patience * 4).min(UP_MAX_ASK_GAP);
            }
            Some((place, UP_POINT_CALL)) if place.ip == event.regs.ip + 2 => {
                self.note(format!(
                    "a call of {} is not chained",
                    syscall_name(event.regs.ax as u32)
                ));
            }
            _ => {}
        }
        self.judge(event, policy)
    }

    /// Adds the path that starts at an exit.
    fn extend(
        &mut self,
        event: &up_event,
        place: Place,
        policy: &Policy,
        program: &mut Program<'_>,
    ) -> Option<Answer> {
        let target = self.profile.is_indirect(place).then_some(event.target);
        if !self.full {
            if !self.learn(event, place, target, policy, program).ok()? {
                return None;
            }
            match self.translate(policy) {
                Ok(trace) => return Some(Answer::Install(trace)),
                Err(_) => self.full = true,
            }
        }
        self.note("the trace is as large as it can be".into());
        // Paths of an earlier phase must not keep out the ones that are hot now.
        let complete = self.complete_share(event)?;
        (complete < 0.5).then(|| self.drop("its paths were too large for one trace".into()))
    }

    /// Scouts from the event's registers. Returns whether the profile grew, or why it must not.
    fn learn(
        &mut self,
        event: &up_event,
        from: Place,
        target: Option<u64>,
        policy: &Policy,
        program: &mut Program<'_>,
    ) -> Result<bool, String> {
        let snapshot = Snapshot {
            regs: event.regs,
            fs_base: event.fs_base,
            stack: &event.stack[..event.stack.len().min(event.stack_size as usize)],
            target,
        };
        let mut path = scout(program, &snapshot, &self.profile, policy.max_path());
        if let Some(stop) = dead_end(&path, program) {
            self.note(stop.clone());
            if path.end == End::TooLong && !is_loop(&path) {
                // Its start is kept, so that the site's other callers can be learned.
                path.steps.truncate(usize::from(self.profile.is_empty()));
            }
            if !policy.is_eager() || path.steps.is_empty() {
                return Err(stop);
            }
        }
        let grew = self.profile.record(from, &path.steps);
        self.full = grew.is_err();
        let grew = grew.unwrap_or(true);
        if grew {
            self.paths.add(from, &path.steps);
        }
        Ok(grew)
    }

    fn translate(&self, policy: &Policy) -> Result<Trace, String> {
        let mut trace =
            translate(&self.profile, Options::default()).map_err(|error| error.to_string())?;
        let soonest = policy.ask_at(self.translations);
        for (point, place) in trace.points.iter_mut().zip(&trace.places) {
            point.ask_at = match u32::from(point.kind) {
                UP_EXIT_UNKNOWN_TARGET => self
                    .patience
                    .get(place)
                    .map_or(soonest, |&n| n.max(soonest)),
                _ => 64,
            };
        }
        Ok(trace)
    }

    /// The share of runs since the last verdict that reached a call, if there were enough.
    fn complete_share(&self, event: &up_event) -> Option<f64> {
        let (complete, all) = runs(&event.counts);
        let all = all.saturating_sub(self.judged.1);
        Policy::can_judge(all).then(|| complete.saturating_sub(self.judged.0) as f64 / all as f64)
    }

    fn judge(&mut self, event: &up_event, policy: &Policy) -> Answer {
        let objection: Objection = self.complete_share(event).and_then(|complete| {
            self.judged = runs(&event.counts);
            policy.judge_runs(complete, &event.samples)
        });
        objection.map_or(Answer::Keep, |reason| self.drop(reason))
    }
}

/// Why the path can never reach a call within a trace.
fn dead_end(path: &Path, program: &Program<'_>) -> Option<String> {
    match path.end {
        End::SystemCall | End::Unknown => None,
        End::Unsupported => Some(path.steps.last()?.obstacle()),
        End::Native(_) => Some(program.refusal.into()),
        End::TooLong => Some(format!(
            "the path is longer than {} instructions",
            path.steps.len()
        )),
    }
}

fn is_loop(path: &Path) -> bool {
    let distinct: BTreeSet<u64> = path.steps.iter().map(|step| step.ip()).collect();
    distinct.len() <= MAX_LOOP
}
