//! The accounts of one supervisor: one for all that it follows, and one for each program.

use nix::time::{ClockId, clock_gettime};
use rustc_hash::FxHashMap;
use underpass_abi::sys::up_times;
use underpass_model::{Account, Costs, Work};

/// Further programs share one account.
const MAX_PROGRAMS: usize = 4096;

/// The CPU time of the calling thread, since it started.
pub fn cpu_ns() -> f64 {
    let time = clock_gettime(ClockId::CLOCK_THREAD_CPUTIME_ID);
    time.map_or(0.0, |time| {
        std::time::Duration::from(time).as_nanos() as f64
    })
}

pub struct Ledger {
    pub costs: Costs,
    /// What a transition costs beyond what the CPU's clock shows, if the user has given its cost.
    unseen_transition_ns: f64,
    /// What all traces have saved, as of each process's latest census.
    pub saved_ns: f64,
    pub spent_ns: f64,
    pub start_up_ns: f64,
    programs: FxHashMap<String, Account>,
}

impl Ledger {
    pub fn new(costs: Costs, measured: Costs) -> Self {
        Self {
            costs,
            unseen_transition_ns: (costs.transition_ns - measured.transition_ns).max(0.0),
            saved_ns: 0.0,
            spent_ns: 0.0,
            start_up_ns: 0.0,
            programs: FxHashMap::default(),
        }
    }

    pub fn time_ns(&self, cpu_ns: u64, calls_from_user: u64) -> f64 {
        cpu_ns as f64 + calls_from_user as f64 * self.unseen_transition_ns
    }

    /// The share of the account's time that the clock shows.
    pub fn clock_share(&self, account: &Account) -> f64 {
        let beyond_entry_ns = (self.costs.transition_ns - self.costs.entry_ns()).max(1.0);
        let unseen_ns = account.transitions_ns / beyond_entry_ns * self.unseen_transition_ns;
        (1.0 - unseen_ns / account.time_ns.max(1.0)).clamp(0.0, 1.0)
    }

    /// That of all that the supervisor follows, given what its traces have saved.
    pub fn target(&self, times: &up_times, saved_ns: f64) -> Account {
        let costs = &self.costs;
        let calls = times.entered + times.unhooked_calls;
        let following_ns = times.entered as f64 * costs.hook_ns()
            + times.sampled as f64 * costs.work_ns(Work::Sample)
            + times.starts as f64 * costs.work_ns(Work::Start)
            + times.wakes as f64 * costs.work_ns(Work::Wake);
        Account {
            time_ns: self.time_ns(times.cpu_ns, calls),
            transitions_ns: calls as f64 * (costs.transition_ns - costs.entry_ns()).max(0.0),
            saved_ns: saved_ns - following_ns,
            spent_ns: self.spent_ns,
            start_up_ns: self.start_up_ns,
        }
    }

    /// Of the program's account and the target's, the one with the lesser funds.
    pub fn tighter(&mut self, program_id: &str, times: &up_times) -> Account {
        let (target, own) = (self.target(times, self.saved_ns), *self.program(program_id));
        // The module knows the unhooked calls only of the target, so each program gets its share.
        let share = (own.time_ns / self.time_ns(times.cpu_ns, times.entered).max(1.0)).min(1.0);
        let own = Account {
            time_ns: share * target.time_ns,
            transitions_ns: share * target.transitions_ns,
            start_up_ns: target.start_up_ns,
            ..own
        };
        match own.funds_ns(&self.costs) < target.funds_ns(&self.costs) {
            true => own,
            false => target,
        }
    }

    pub fn program(&mut self, id: &str) -> &mut Account {
        let has_room = self.programs.len() < MAX_PROGRAMS || self.programs.contains_key(id);
        let id = if has_room { id } else { "" };
        self.programs.entry(id.into()).or_default()
    }
}
