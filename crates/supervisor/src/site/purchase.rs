//! Decides when a new path is worth its cost, scouts it, and pays for it.

use underpass_model::{Costs, Work};

use super::state::{Deferral, Refusal, Site};
use crate::book::{Book, Exploration, Key, Reach, explore};
use crate::turn::Turn;

/// Bounds the paths that wait at one site, and their steps.
const MAX_DEFERRALS: usize = 4_096;
const MAX_DEFERRED_STEPS: usize = 200_000;
/// A site doubts this many dead ends, and one more for each so many of its fragments.
const MAX_DOUBTS: u32 = 4;
/// A path is taken to be this long before it has been scouted.
const TYPICAL_PATH: usize = 100;
/// A long path is scouted once there are funds to scout this many steps. The rest can be earned later.
const LONG_PATH: usize = 800;
/// Each step of a path costs about one part in this many of a new instruction, to scout and to learn.
const SCOUT_SHARE: usize = 8;
pub(super) const REPLAY_SHARE: usize = 20;

impl Deferral {
    fn cost_ns(&self, costs: &Costs) -> Option<f64> {
        let path = self.path.as_ref().filter(|_| self.hits < u32::MAX)?;
        Some(learning_ns(path, costs))
    }
}

fn learning_ns(path: &Exploration, costs: &Costs) -> f64 {
    costs.work_ns(Work::Learn(path.size() + path.steps() / REPLAY_SHARE))
}

impl Site {
    pub(super) fn is_dead_end(&self, key: Key) -> bool {
        self.deferrals.get(&key).is_some_and(|it| it.path.is_none())
    }

    /// What the cheapest of the paths that it has scouted costs.
    fn scouted_ns(&self, costs: &Costs) -> Option<f64> {
        let scouted = self.deferrals.values().filter_map(|it| it.cost_ns(costs));
        scouted.reduce(f64::min)
    }

    /// The same, if it lacks funds. That leaves out what it would keep back for other sites' paths.
    pub fn awaited_ns(&self, costs: &Costs) -> Option<f64> {
        self.wanted_ns().and(self.scouted_ns(costs))
    }

    /// What it takes to add a path at one of its exits, and no less than another site waits for.
    pub(super) fn next_path_ns(&self, turn: &Turn<'_>) -> f64 {
        let unknown_ns =
            || turn.scouting_ns(TYPICAL_PATH) + turn.cost_ns(Work::Learn(TYPICAL_PATH));
        let own_ns = (self.scouted_ns(&turn.context.costs)).unwrap_or_else(unknown_ns);
        own_ns.max(turn.awaited_ns.unwrap_or(0.0))
    }

    fn defer(&mut self, key: Key, hits: u32, path: Option<Exploration>) {
        let paths = self.deferrals.values().flat_map(|it| &it.path);
        if self.deferrals.len() >= MAX_DEFERRALS
            || (path.is_some() && paths.map(Exploration::steps).sum::<usize>() > MAX_DEFERRED_STEPS)
        {
            self.deferrals.clear();
        }
        self.deferrals.insert(key, Deferral { hits, path });
    }

    /// Whether the policy wants a path that cannot reach a call. It may then be cut short.
    fn takes_dead_end(&mut self, key: Key, path: &mut Exploration, turn: &Turn<'_>) -> bool {
        let policy = &turn.context.policy;
        // The thread runs on while its memory is read, so a prediction may be of a path it never takes.
        if !policy.is_eager()
            && !path.is_too_long()
            && self.doubts < MAX_DOUBTS + self.installed.len() as u32 / MAX_DOUBTS
            && path.cut_at_doubt()
        {
            self.doubts += 1;
            return true;
        }
        if !path.is_too_long() || (policy.is_eager() && path.is_loop()) {
            return policy.is_eager() && path.steps() > 0;
        }
        let gaps = &turn.question.event.samples;
        let has_other_paths = policy.is_eager() || gaps.near < gaps.count - gaps.count / 8;
        path.cut_at_return();
        key == Key::ROOT && has_other_paths
    }

    /// Follows the asking thread, whose path has about `steps`, no further than the funds reach.
    fn scout(
        &mut self,
        book: &mut Book,
        key: Key,
        hits: u32,
        steps: usize,
        turn: &mut Turn<'_>,
    ) -> Result<Exploration, Refusal> {
        let context = turn.context;
        let whole_ns = turn.scouting_ns(steps) + turn.cost_ns(Work::Learn(steps));
        // The funds are kept for a path that has been scouted already.
        let wanted_ns = turn.awaited_ns.unwrap_or(0.0) + whole_ns.min(turn.scouting_ns(LONG_PATH));
        if turn.funds_ns < wanted_ns {
            return Err(Refusal::NoFunds(wanted_ns));
        }
        let is_timed = key == Key::ROOT && self.path_ns.is_some();
        let reach = Reach {
            steps: context.policy.max_path(),
            // A rare long path must not use up the funds before the usual one has been seen.
            usual_steps: is_timed.then(|| steps.saturating_mul(2).saturating_add(TYPICAL_PATH)),
            work: (turn.affordable(|size| turn.scouting_ns(size))).saturating_mul(SCOUT_SHARE),
            work_if_new: SCOUT_SHARE - 1,
        };
        let mut path = explore(book, key, &turn.question.event, reach, &mut turn.program);
        let repeats = (path.steps() - path.size()) / SCOUT_SHARE;
        turn.funds_ns -= turn.scouting_ns(path.size() + repeats);
        context.has_scouted.set(true);
        // The site's other callers then keep their traces when this one's code changes again.
        if key == Key::ROOT && self.has_churned(key) && !turn.program.is_generated(self.ip) {
            path.cut_at_return();
        }
        if let Some(stop) = path.dead_end.clone() {
            self.note(stop.clone());
            if !self.takes_dead_end(key, &mut path, turn) {
                if key != Key::ROOT {
                    self.defer(key, hits.saturating_mul(4), None);
                }
                return Err(Refusal::Never(stop));
            }
        }
        Ok(path)
    }

    /// Returns the path to learn at `key`, once that is due and has been paid for.
    pub(super) fn buy(
        &mut self,
        book: &mut Book,
        key: Key,
        hits: u32,
        turn: &mut Turn<'_>,
    ) -> Result<Exploration, Refusal> {
        let policy = &turn.context.policy;
        // Each exit of a trace that does not pay yet is a loss, so that cannot wait as long.
        let pays = key == Key::ROOT || self.saved_ns(&self.census, &turn.context.costs) > 0.0;
        let profits = turn.profits && pays;
        let timed = self.path_ns.filter(|_| key == Key::ROOT);
        let steps = timed.map_or(TYPICAL_PATH, |ns| {
            (ns / turn.context.costs.instruction_ns) as usize
        });
        let guess_ns = turn.cost_ns(Work::Learn(steps.min(10 * TYPICAL_PATH)));
        let due = self.deferrals.get(&key).map(|it| it.hits);
        let (own_hits, hits) = (
            hits,
            if self.is_dead_end(key) || key == Key::ROOT || !policy.takes_long_paths() {
                hits
            } else {
                self.evidence(hits)
            },
        );
        let due = due.unwrap_or_else(|| policy.hits_to_learn(guess_ns, 0, profits));
        let due = due.max(timed.map_or(0, |_| policy.hits_to_risk(steps)));
        if hits < due {
            return Err(Refusal::TooEarly(due));
        }
        let path = match self.deferrals.get_mut(&key).and_then(|it| it.path.take()) {
            Some(path) => path,
            None => self.scout(book, key, own_hits, steps, turn)?,
        };
        let cost_ns = learning_ns(&path, &turn.context.costs);
        let needed = policy.hits_to_learn_scouted(cost_ns, path.steps(), profits, hits);
        if hits >= needed && turn.pay(cost_ns) {
            self.deferrals.remove(&key);
            self.misses_used += u64::from(needed);
            return Ok(path);
        }
        self.defer(key, needed, Some(path));
        Err(if hits < needed {
            Refusal::TooEarly(needed)
        } else {
            Refusal::NoFunds(cost_ns)
        })
    }
}
