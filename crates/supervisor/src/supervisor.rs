//! One session: takes the module's questions to their processes, and gathers the counts.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::FxHashMap;
use underpass_abi::sys::*;
use underpass_abi::{Device, Error};
use underpass_model::{Costs, Work};

use crate::context::Context;
use crate::ledger::{Ledger, cpu_ns};
use crate::native::{Natives, unhooked_calls};
use crate::policy::{Choice, Policy};
use crate::process::{Notice, Process};
use crate::rate::Rate;
use crate::report::{self, Balance, Report, Sites};
use crate::tally::Tally;
use crate::warm::{SharedStore, Store};

/// Questions answered before the caller gets to look at its signals again.
const BATCH: usize = 16;
const CACHED_PROCESSES: usize = 8;

/// Why a supervisor cannot go on. Dropping it leaves its processes running natively.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Module(#[from] Error),
    #[error("the supervisor failed")]
    Panic,
}

pub struct Supervisor {
    context: Context,
    rate: Rate,
    processes: FxHashMap<u32, Process>,
    recent: VecDeque<u32>,
    ledger: Ledger,
    /// The CPU time of its thread before it was made.
    made_at_ns: f64,
    notices: Vec<Notice>,
    /// Those of processes that have ended, unless nobody will ask for them.
    ended: Sites,
    ended_native: Natives,
    ended_saved_ns: f64,
    keeps_ended: bool,
}

impl Supervisor {
    /// With a `store`, it starts each program warm.
    /// With `listings`, the report shows each site's code.
    pub fn new(
        device: Device,
        choice: Choice,
        store: Option<SharedStore>,
        listings: bool,
    ) -> Result<Self, Error> {
        let made_at_ns = cpu_ns();
        let measured = Costs::measure();
        let policy = Policy::new(choice, measured);
        let costs = policy.costs().unwrap_or(measured);
        let mut config = policy.config();
        // The model hears of a process only once that is hot, which most never are.
        if store.is_some() && policy.costs().is_none() {
            config.flags |= UP_CONFIG_ANNOUNCE;
        }
        device.pace(policy.pace(&measured))?;
        device.configure(config)?;
        Ok(Self {
            context: Context {
                device,
                policy,
                costs,
                listings,
                names_withdrawn: true,
                store: store.unwrap_or_else(|| Rc::new(RefCell::new(Store::in_memory()))),
                images: RefCell::default(),
                places: RefCell::default(),
                has_scouted: Cell::new(false),
            },
            rate: Rate::new(Instant::now()),
            processes: FxHashMap::default(),
            recent: VecDeque::new(),
            made_at_ns,
            ledger: Ledger::new(costs, measured),
            notices: Vec::new(),
            ended: Sites::default(),
            ended_native: Natives::default(),
            ended_saved_ns: 0.0,
            keeps_ended: true,
        })
    }

    /// For a caller that has no use for notices, nor for the sites in its report unless `names_sites`.
    pub(crate) fn spare_names(&mut self, names_sites: bool) {
        (self.context.names_withdrawn, self.keeps_ended) = (false, names_sites);
    }

    /// For a thread that does nothing but supervise: charges all its time that is not charged yet.
    pub(crate) fn charge_thread(&mut self) {
        let ledger = &mut self.ledger;
        let all_ns = cpu_ns() - self.made_at_ns + ledger.costs.work_ns(Work::Launch);
        ledger.start_up_ns = ledger.start_up_ns.max(all_ns - ledger.spent_ns);
    }

    pub fn device(&self) -> &Device {
        &self.context.device
    }

    /// The CPU time that answering has taken so far.
    pub fn spent_ns(&self) -> f64 {
        self.ledger.spent_ns
    }

    /// One of the processes that have asked anything.
    pub fn any_pid(&self) -> Option<u32> {
        self.processes.values().map(|process| process.pid).next()
    }

    /// Answers the questions that are waiting.
    pub fn serve(&mut self) -> Result<Vec<Notice>, Failure> {
        catch_unwind(AssertUnwindSafe(|| self.serve_batch())).map_err(|_| Failure::Panic)??;
        Ok(std::mem::take(&mut self.notices))
    }

    fn serve_batch(&mut self) -> Result<(), Error> {
        let mut question = up_question::default();
        let mut charged_ns = cpu_ns();
        for _ in 0..BATCH {
            if !self.device().question(&mut question)? {
                break;
            }
            let id = question.event.process;
            let answered = match question.event.kind {
                UP_EVENT_GONE => {
                    self.retire(id);
                    self.device().forget(id)
                }
                _ => self.answer(&question),
            };
            let before_ns = std::mem::replace(&mut charged_ns, cpu_ns());
            let spent_ns = charged_ns - before_ns + self.ledger.costs.work_ns(Work::Question);
            self.ledger.spent_ns += spent_ns;
            if let Some(process) = self.processes.get(&id) {
                self.ledger.program(&process.program_id).spent_ns += spent_ns;
            }
            match answered {
                Ok(()) | Err(Error::Gone) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn answer(&mut self, question: &up_question) -> Result<(), Error> {
        let (event, start) = (&question.event, Instant::now());
        let decision = if self.puts_off(event.process)? {
            up_decide::default()
        // A held thread cannot ask faster than it is answered.
        } else if self.context.policy.is_eager() || self.rate.allows(start) {
            self.keep_cache_of(event.process);
            let process = self.processes.entry(event.process);
            let process = process.or_insert_with(|| Process::new(event));
            let (ledger, notices) = (&mut self.ledger, &mut self.notices);
            let decision = process.consider(question, &self.context, ledger, notices);
            self.rate.charge(start, Instant::now());
            decision?
        } else {
            let is_new = event.kind == UP_EVENT_NEW;
            up_decide {
                flags: if is_new { UP_DECIDE_KNOWN } else { 0 },
                skip_calls: if is_new { 0 } else { UP_MAX_ASK_GAP },
                review_samples: self.context.policy.latest_review(),
                ..Default::default()
            }
        };
        self.device().decide(up_decide {
            process: event.process,
            site: event.site,
            ..decision
        })
    }

    /// Silences a process that has not asked before, if the funds cannot pay for looking at it.
    fn puts_off(&self, id: u32) -> Result<bool, Error> {
        if self.processes.contains_key(&id) {
            return Ok(false);
        }
        let Context { policy, costs, .. } = &self.context;
        let account = (self.ledger).target(&self.device().times()?, self.ledger.saved_ns);
        let lacking_ns = 2.0 * costs.work_ns(Work::ReadMaps) - policy.funds_ns(&account);
        let steer = Tally::default().steer(
            id,
            &self.context,
            &account,
            lacking_ns,
            self.ledger.clock_share(&account),
        );
        match steer.filter(|_| lacking_ns > 0.0) {
            Some(steer) => self.device().steer(steer).map(|()| true),
            None => Ok(false),
        }
    }

    /// Only the processes that asked last keep the code that they have decoded.
    fn keep_cache_of(&mut self, id: u32) {
        self.recent.retain(|&other| other != id);
        self.recent.push_front(id);
        for other in self
            .recent
            .split_off(self.recent.len().min(CACHED_PROCESSES))
        {
            if let Some(process) = self.processes.get_mut(&other) {
                process.forget_code();
            }
        }
    }

    /// Moves a process's sites into the report.
    fn retire(&mut self, id: u32) {
        let Some(mut process) = self.processes.remove(&id) else {
            return;
        };
        process.close(&self.context, &mut self.ledger);
        if self.keeps_ended {
            let statement = process.statement(&self.context, None);
            self.ended_saved_ns += statement.saved_ns;
            statement
                .sites
                .into_iter()
                .for_each(|site| self.ended.add(site));
            statement
                .native
                .into_iter()
                .for_each(|row| self.ended_native.add(row));
        }
    }

    /// The pid and the sites of each running process that has asked anything.
    pub fn processes(&self) -> impl Iterator<Item = (u32, Vec<report::Site>)> {
        let processes = self.processes.values();
        processes.map(|process| (process.pid, process.statement(&self.context, None).sites))
    }

    /// The modelled time saved by the processes that have ended.
    pub fn saved_by_ended_ns(&self) -> f64 {
        self.ended.saved_ns
    }

    /// What acceleration has come to so far.
    pub fn balance(&self) -> Result<Balance, Error> {
        let (mut saved_ns, mut native) = (self.ended_saved_ns, self.ended_native.clone());
        for process in self.processes.values() {
            let statement = process.statement(&self.context, None);
            saved_ns += statement.saved_ns;
            statement.native.into_iter().for_each(|row| native.add(row));
        }
        let (totals, times) = (self.device().totals()?, self.device().times()?);
        let account = self.ledger.target(&times, saved_ns);
        Ok(Balance {
            net_saved_ns: Some(account.net_ns()),
            supervisor_ns: Some(account.spent_ns + account.start_up_ns),
            cpu_ns: Some(times.cpu_ns as f64),
            unhooked_calls: unhooked_calls(&totals, &times),
            native: native.complete(&totals, &times),
        })
    }

    pub(crate) fn retire_all(&mut self) {
        for id in Vec::from_iter(self.processes.keys().copied()) {
            self.retire(id);
        }
    }

    pub fn finish(mut self) -> Result<Report, Error> {
        self.retire_all();
        let (totals, balance) = (self.device().totals()?, self.balance()?);
        let costs = self.context.policy.costs();
        Ok(Report::accelerated(&totals, costs, self.ended, balance))
    }
}

impl AsFd for Supervisor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device().as_fd()
    }
}
