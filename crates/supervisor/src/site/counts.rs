//! What the module's counts say of a site: its runs, its misses, and what its traces have saved.

use underpass_abi::sys::*;
use underpass_model::{Costs, Runs, Work};

use super::state::Site;

/// About how many paths of one site are learned side by side.
const FRONTIERS: u64 = 16;
/// A site is settled after this many runs that reach a call, with at least this many for each miss.
const SETTLING_RUNS: u64 = 256;
const RUNS_PER_MISS: u64 = 8;

/// The runs that did not reach a call. An exit for a signal is mostly taken before any run.
pub fn exits(counts: &up_counts) -> u64 {
    counts.exits.iter().sum::<u64>() - counts.exits[UP_EXIT_SIGNAL as usize]
}

/// What it has cost a process that its chains ended at sites with no trace. The module does not count
/// those chains, so this is the most that there can have been.
pub fn short_chains_ns(census: &[up_site_census], costs: &Costs) -> f64 {
    let native: u64 = census.iter().map(|row| row.native).sum();
    let bypassed = census.iter().map(|row| row.counts.bypassed).sum();
    native.min(bypassed) as f64 * costs.work_ns(Work::Chain)
}

impl Site {
    pub(super) fn site_runs(&self) -> u64 {
        self.census.counts.bypassed + exits(&self.census.counts)
    }

    pub(super) fn misses(&self) -> u64 {
        self.census.counts.exits[UP_EXIT_UNKNOWN_TARGET as usize]
    }

    fn recent_misses(&self) -> u64 {
        let earlier = self.at_install.counts.exits[UP_EXIT_UNKNOWN_TARGET as usize];
        self.misses().saturating_sub(earlier)
    }

    /// The exits that speak for learning one that has been taken `hits` times. A long path is learned
    /// piece by piece, so an exit that takes much of the site's misses stands for the earlier ones too.
    pub(super) fn evidence(&self, hits: u32) -> u32 {
        let is_frontier = u64::from(hits) * FRONTIERS >= self.recent_misses();
        let unused = self.misses().saturating_sub(self.misses_used);
        hits.max(u32::from(is_frontier) * unused.min(u32::MAX as u64 - 1) as u32)
    }

    /// Whether most of its runs since the latest install, and enough to tell, have reached a call.
    pub fn is_settled(&self) -> bool {
        let counts = [self.census, self.at_install].map(|it| it.counts.bypassed);
        let bypassed = counts[0].saturating_sub(counts[1]);
        bypassed >= SETTLING_RUNS && bypassed >= RUNS_PER_MISS * self.recent_misses()
    }

    /// What happened between two censuses.
    pub(super) fn runs(&self, from: &up_site_census, to: &up_site_census) -> Runs {
        let timed = to.timed_runs.saturating_sub(from.timed_runs);
        let timed_ns = to.timed_ns.saturating_sub(from.timed_ns);
        Runs {
            bypassed: to.counts.bypassed.saturating_sub(from.counts.bypassed),
            exits: exits(&to.counts).saturating_sub(exits(&from.counts)),
            links: to.links.saturating_sub(from.links),
            mean_ns: match timed {
                0 => self.path_ns.unwrap_or(0.0),
                _ => timed_ns as f64 / timed as f64,
            },
            expansion: self.weight.1 as f64 / self.weight.0.max(1) as f64,
        }
    }

    /// Takes the module's latest counts. Returns what mergeable links have cost since the last.
    pub fn update(&mut self, census: &up_site_census, costs: &Costs) -> f64 {
        let earlier = std::mem::replace(&mut self.census, *census);
        self.mergeable_ns(census.links.saturating_sub(earlier.links), costs)
    }

    /// What `links` have cost, if merging can do away with them.
    pub(super) fn mergeable_ns(&self, links: u64, costs: &Costs) -> f64 {
        f64::from(self.can_be_merged) * links as f64 * costs.link_ns()
    }

    /// Up to `census`, and before the cost of the hook.
    pub fn saved_ns(&self, census: &up_site_census, costs: &Costs) -> f64 {
        costs.saved_ns(&self.runs(&up_site_census::default(), census))
    }
}
