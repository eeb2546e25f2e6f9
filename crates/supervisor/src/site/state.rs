//! What the supervisor knows of one site in one process.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use underpass_abi::sys::up_site_census;

use super::pulse::Pulse;
use crate::book::{Exploration, Fragment, Key, SharedBook};
use crate::report::{Line, State};
use crate::turn::Image;

const MAX_STOPS: usize = 8;

pub(super) const NO_FUNDS: &str = "the program has not yet saved enough to pay for its translation";

#[derive(Clone, Copy)]
pub enum Answer {
    Keep,
    /// Leave the site native for this many calls.
    Drop(u32),
}

/// Why a path was not learned.
pub(super) enum Refusal {
    /// It may be, once it has been taken this often.
    TooEarly(u32),
    /// It needs this much.
    NoFunds(f64),
    /// The code has changed meanwhile, or is not what a known fragment was made of.
    Stale,
    Never(String),
}

/// What its latest path is waiting for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    Nothing,
    /// To be taken more often.
    Exits,
    Funds(f64),
}

pub(super) struct Installed {
    pub fragment: Rc<Fragment>,
    /// Keeps the verified code there for other processes.
    pub _image: Image,
    pub baseline: Baseline,
}

/// A fragment's runs and its site's, from which it is counted anew: at its install or its latest merger.
#[derive(Clone, Copy)]
pub(super) struct Baseline {
    pub hits: u32,
    pub site_runs: u64,
}

/// A path that is not learned before it has been taken `hits` times.
pub(super) struct Deferral {
    pub hits: u32,
    /// Where it went, if that has been scouted and leads on.
    pub path: Option<Exploration>,
}

/// How the code at one key has fared.
#[derive(Clone, Copy, Default)]
pub(super) struct Churn {
    /// The changes in a row that came before the fragment had paid.
    pub strikes: u32,
    /// It is not learned before the site has made this many runs.
    pub barred_until: u64,
    /// What was in place of the fragment's code at its latest look, if that differed.
    pub seen: Option<u64>,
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
    pub(super) path_ns: Option<f64>,
    pub(super) book: Option<SharedBook>,
    /// It has not been hot yet.
    pub(super) is_new: bool,
    /// It has its book from the store, and has yet to install it.
    pub(super) has_found_book: bool,
    pub(super) installed: FxHashMap<Key, Installed>,
    pub(super) keys: FxHashMap<u32, Key>,
    /// Its busy fragments have not been found too large for that, or unfit.
    pub(super) can_be_merged: bool,
    /// How many of the book's entries it has been offered.
    pub(super) caught_up: usize,
    /// That of all fragments that it has had, since any were last merged into its own trace.
    pub(super) weight: (u64, u64),
    pub(super) deferrals: FxHashMap<Key, Deferral>,
    pub(super) churn: FxHashMap<Key, Churn>,
    /// The near samples of all the times that it was hot.
    pub(super) near_calls: u32,
    pub(super) drops: u32,
    /// How often it has left funds that would have sufficed to another site.
    pub(super) passes: u32,
    /// Its native calls and those of the process's busiest site, when it was last hot.
    pub(super) natives_when_hot: (u64, u64),
    /// What it takes to merge the fragments that are due for that, if the funds were lacking.
    pub merger_ns: Option<f64>,
    /// It was set aside for lack of those, and so its links need not be counted up again.
    pub(super) is_merger_overdue: bool,
    /// What has to be left of the funds once its traces, which were set aside, are installed again.
    pub(super) reserve_ns: f64,
    pub(super) at_install: up_site_census,
    /// Its exits for lack of a path that have justified learning one.
    pub(super) misses_used: u64,
    /// The predictions of a dead end that it has declined to believe.
    pub(super) doubts: u32,
    pub(super) wait: Wait,
    /// The busiest exit whose path has lacked the funds, and its hits then.
    pub(super) starved: Option<(Key, u32)>,
    /// The counts from which the next verdict starts.
    pub(super) judged: up_site_census,
    /// Its latest verdict was a loss.
    pub(super) has_lost: bool,
    pub(super) pulse: Pulse,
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
            is_merger_overdue: false,
            reserve_ns: 0.0,
            at_install: up_site_census::default(),
            misses_used: 0,
            doubts: 0,
            wait: Wait::Nothing,
            starved: None,
            judged: up_site_census::default(),
            has_lost: false,
            pulse: Pulse::new(Instant::now()),
        }
    }

    pub fn wanted_ns(&self) -> Option<f64> {
        match self.wait {
            Wait::Funds(ns) => Some(ns),
            _ => None,
        }
    }

    pub(super) fn note(&mut self, stop: String) {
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
