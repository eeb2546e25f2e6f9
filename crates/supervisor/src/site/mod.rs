//! What the supervisor knows of one site in one process, and how it answers the site's questions.

mod carry_over;
mod churn;
mod growth;
mod merger;
mod priority;
mod purchase;
mod reuse;
mod verdict;

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use underpass_abi::sys::*;
use underpass_abi::{Error, SYSCALL_SIZE};
use underpass_symbols::syscall_name;

use crate::book::{Fragment, Key, SharedBook};
use crate::report::{Line, State};
use crate::turn::{Image, Turn};

use churn::Churn;
use growth::Refusal;
use merger::Baseline;
use purchase::Deferral;
pub use verdict::{exits, short_chains_ns};

const MAX_STOPS: usize = 8;
/// About how many paths of one site are learned side by side.
const FRONTIERS: u64 = 16;

#[derive(Clone, Copy)]
pub enum Answer {
    Keep,
    /// Leave the site native for this many calls.
    Drop(u32),
}

/// What its latest path is waiting for.
#[derive(Clone, Copy, PartialEq)]
enum Wait {
    Nothing,
    /// To be taken more often.
    Exits,
    Funds(f64),
}

struct Installed {
    fragment: Rc<Fragment>,
    /// Keeps the verified code there for other processes.
    _image: Image,
    baseline: Baseline,
}

pub struct Site {
    pub ip: u64,
    pub nr: u32,
    pub state: State,
    pub reason: Option<String>,
    /// What ended its paths.
    pub stops: BTreeSet<String>,
    pub gain_ns: Option<f64>,
    pub warm: bool,
    pub review_samples: u32,
    /// The module's counts, as of the process's latest question.
    pub census: up_site_census,
    path_ns: Option<f64>,
    book: Option<SharedBook>,
    /// It has not been hot yet.
    is_new: bool,
    /// It has its book from the store, and has yet to install it.
    has_found_book: bool,
    installed: FxHashMap<Key, Installed>,
    keys: FxHashMap<u32, Key>,
    /// Its busy fragments have not been found too large for that.
    can_be_merged: bool,
    /// How many of the book's entries it has been offered.
    caught_up: usize,
    /// That of all fragments that it has had.
    weight: (u64, u64),
    deferrals: FxHashMap<Key, Deferral>,
    churn: FxHashMap<Key, Churn>,
    /// The near samples of all the times that it was hot.
    near_calls: u32,
    drops: u32,
    /// How often it has left funds that would have sufficed to another site.
    passes: u32,
    /// Its native calls and those of the process's busiest site, when it was last hot.
    natives_when_hot: (u64, u64),
    /// What it takes to merge the fragments that are due for that, if the funds were lacking.
    pub merger_ns: Option<f64>,
    /// What has to be left of the funds once its traces, which were set aside, are installed again.
    reserve_ns: f64,
    at_install: up_site_census,
    /// Its exits for lack of a path that have justified learning one.
    misses_used: u64,
    /// The predictions of a dead end that it has declined to believe.
    doubts: u32,
    wait: Wait,
    /// The busiest exit whose path has lacked the funds, and its hits then.
    starved: Option<(Key, u32)>,
    /// The counts from which the next verdict starts.
    judged: up_site_census,
    /// Its latest verdict was a loss.
    has_lost: bool,
}

impl Site {
    pub fn new(ip: u64, nr: u32) -> Self {
        Self {
            ip,
            nr,
            state: State::Declined,
            reason: None,
            stops: BTreeSet::new(),
            gain_ns: None,
            warm: false,
            review_samples: 0,
            census: up_site_census::default(),
            path_ns: None,
            book: None,
            is_new: true,
            has_found_book: false,
            installed: FxHashMap::default(),
            keys: FxHashMap::default(),
            can_be_merged: true,
            caught_up: 0,
            weight: (0, 0),
            deferrals: FxHashMap::default(),
            churn: FxHashMap::default(),
            near_calls: 0,
            drops: 0,
            passes: 0,
            natives_when_hot: (0, 0),
            merger_ns: None,
            reserve_ns: 0.0,
            at_install: up_site_census::default(),
            misses_used: 0,
            doubts: 0,
            wait: Wait::Nothing,
            starved: None,
            judged: up_site_census::default(),
            has_lost: false,
        }
    }

    /// For when the module has no trace for the site, or is about to drop it.
    fn forget_traces(&mut self) {
        self.installed.clear();
        self.keys.clear();
        self.merger_ns = None;
        self.starved = None;
        self.caught_up = 0;
    }

    /// For when the module no longer has this fragment.
    fn forget_fragment(&mut self, key: Key) {
        if let Some(old) = self.installed.remove(&key) {
            self.keys.remove(&old.fragment.id.0);
        }
    }

    /// For when the code has changed.
    pub fn forget_code(&mut self) {
        self.forget_traces();
        self.book = None;
        self.deferrals.clear();
    }

    pub fn answer(&mut self, turn: &mut Turn<'_>) -> Answer {
        let answer = match turn.question.event.kind {
            UP_EVENT_HOT => Some(self.hot(turn)),
            UP_EVENT_EXIT => self.exit(turn),
            UP_QUESTION_LINK => self.merge(turn),
            _ => {
                self.review_samples = turn.context.policy.next_review(self.review_samples);
                None
            }
        };
        answer.unwrap_or_else(|| self.judge(turn))
    }

    pub fn wanted_ns(&self) -> Option<f64> {
        match self.wait {
            Wait::Funds(ns) => Some(ns),
            _ => None,
        }
    }

    fn site_runs(&self) -> u64 {
        self.census.counts.bypassed + exits(&self.census.counts)
    }

    fn recent_misses(&self) -> u64 {
        let earlier = self.at_install.counts.exits[UP_EXIT_UNKNOWN_TARGET as usize];
        self.misses().saturating_sub(earlier)
    }

    fn misses(&self) -> u64 {
        self.census.counts.exits[UP_EXIT_UNKNOWN_TARGET as usize]
    }

    /// The exits that speak for learning one that has been taken `hits` times. A long path is learned
    /// piece by piece, so an exit that takes much of the site's misses stands for the earlier ones too.
    fn evidence(&self, hits: u32) -> u32 {
        let is_frontier = u64::from(hits) * FRONTIERS >= self.recent_misses();
        let unused = self.misses().saturating_sub(self.misses_used);
        hits.max(u32::from(is_frontier) * unused.min(u32::MAX as u64 - 1) as u32)
    }

    fn fragment(&self, id: u32) -> Option<Rc<Fragment>> {
        Some(Rc::clone(
            &self.installed.get(self.keys.get(&id)?)?.fragment,
        ))
    }

    /// Returns an answer if that needs no verdict.
    fn exit(&mut self, turn: &mut Turn<'_>) -> Option<Answer> {
        let event = &turn.question.event;
        // Another thread may have asked about a fragment that has since been replaced.
        let fragment = self.fragment(turn.question.fragment)?;
        let point = *fragment.points.get(event.point as usize)?;
        if let Some(key) = point.key(event.target) {
            // The module drops a fragment of generated code by itself, if its mapping changes.
            if (self.installed.get(&key)).is_some_and(|it| !it.fragment.pages.is_empty()) {
                self.forget_fragment(key);
            }
            if !self.installed.contains_key(&key) && !self.is_barred(key) {
                self.extend(key, turn);
                self.catch_up(turn);
            }
        } else if u32::from(point.kind) == UP_POINT_CALL && point.ip == event.regs.ip + SYSCALL_SIZE
        {
            let name = syscall_name(event.regs.ax as u32);
            self.note(format!("a call of {name} is not chained"));
        } else {
            return self.discard_if_replaced(&fragment, turn);
        }
        None
    }

    fn install(&mut self, fragment: &Rc<Fragment>, turn: &Turn<'_>) -> Result<(), Refusal> {
        if fragment.key == Key::ROOT {
            self.review_samples = turn.context.policy.first_review();
        }
        let image = match turn.install(self.ip, fragment, self.review_samples) {
            Ok(image) => image,
            Err(Error::Stale | Error::Gone) => return Err(Refusal::Stale),
            Err(error) => {
                self.note(error.to_string());
                return Err(Refusal::Never(error.to_string()));
            }
        };
        let installed = Installed {
            fragment: Rc::clone(fragment),
            _image: image,
            baseline: Baseline {
                hits: 0,
                site_runs: self.site_runs(),
            },
        };
        self.forget_fragment(fragment.key);
        self.installed.insert(fragment.key, installed);
        self.keys.insert(fragment.id.0, fragment.key);
        self.weight.0 += fragment.weight.0;
        self.weight.1 += fragment.weight.1;
        (self.judged, self.at_install) = (self.census, self.census);
        if fragment.key == Key::ROOT {
            (self.state, self.reason) = (State::Translated, None);
        }
        Ok(())
    }

    /// Leaves the site native for a while, and for longer each time.
    fn drop(&mut self, reason: String) -> Answer {
        // The next call may come from another caller. A trace that did not pay waits longer.
        let calls = if self.installed.is_empty() { 64 } else { 4_096 };
        self.drops += 1;
        self.stay_native(reason, calls << (2 * (self.drops - 1).min(7)))
    }

    fn stay_native(&mut self, reason: String, calls: u32) -> Answer {
        self.forget_traces();
        self.state = self.state.min(State::Withdrawn);
        self.reason = Some(reason);
        Answer::Drop(calls)
    }

    fn note(&mut self, stop: String) {
        if self.stops.len() < MAX_STOPS {
            self.stops.insert(stop);
        }
    }

    /// The listings of its fragments, in the order in which they were learned.
    pub fn code(&self) -> Vec<Line> {
        let Some(book) = self.book.as_ref().map(|book| book.borrow()) else {
            return Vec::new();
        };
        let needed = book.entries().iter().filter(|entry| !entry.is_absorbed);
        needed
            .flat_map(|entry| entry.fragment.listing.clone())
            .collect()
    }
}
