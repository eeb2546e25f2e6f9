//! One session: takes the module's questions to their processes, and gathers the counts.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Instant;

use rustc_hash::FxHashMap;
use underpass_abi::sys::*;
use underpass_abi::{Device, Error};

use crate::policy::{Choice, Policy};
use crate::process::{Context, Notice, Process};
use crate::rate::Rate;
use crate::report::{self, Report, Sites};
use crate::warm::SharedStore;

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
    /// The sites of processes that have ended.
    ended: Sites,
}

impl Supervisor {
    /// With a `store`, it hears of each process at its first call, and starts it warm.
    /// With `listings`, the report shows each site's code.
    pub fn new(
        device: Device,
        choice: Choice,
        store: Option<SharedStore>,
        listings: bool,
    ) -> Result<Self, Error> {
        let policy = Policy::new(choice);
        let mut config = policy.config();
        config.flags |= store.as_ref().map_or(0, |_| UP_CONFIG_GREET);
        device.configure(config)?;
        Ok(Self {
            context: Context {
                device,
                policy,
                listings,
                store,
                notices: Vec::new(),
            },
            rate: Rate::new(Instant::now()),
            processes: FxHashMap::default(),
            recent: VecDeque::new(),
            ended: Sites::default(),
        })
    }

    pub fn device(&self) -> &Device {
        &self.context.device
    }

    /// Answers the questions that are waiting.
    pub fn serve(&mut self) -> Result<Vec<Notice>, Failure> {
        catch_unwind(AssertUnwindSafe(|| self.serve_batch())).map_err(|_| Failure::Panic)??;
        Ok(std::mem::take(&mut self.context.notices))
    }

    fn serve_batch(&mut self) -> Result<(), Error> {
        for _ in 0..BATCH {
            let Some(event) = self.device().event()? else {
                break;
            };
            let answered = match event.kind {
                UP_EVENT_GONE => {
                    self.retire(event.process);
                    self.device().forget(event.process)
                }
                _ => self.answer(&event),
            };
            match answered {
                Ok(()) | Err(Error::Gone) => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn answer(&mut self, event: &up_event) -> Result<(), Error> {
        let start = Instant::now();
        // A held thread cannot ask faster than it is answered.
        let decision = if self.context.policy.is_eager() || self.rate.allows(start) {
            self.keep_cache_of(event.process);
            let process = self.processes.entry(event.process);
            let process = process.or_insert_with(|| Process::new(event, &self.context));
            let decision = process.consider(event, &mut self.context);
            self.rate.charge(start, Instant::now());
            decision
        } else {
            let greeting = event.kind == UP_EVENT_NEW;
            Some(up_decide {
                flags: if greeting { UP_DECIDE_KNOWN } else { 0 },
                skip_calls: if greeting { 0 } else { UP_MAX_ASK_GAP },
                review_samples: UP_MAX_ASK_GAP,
                ..Default::default()
            })
        };
        decision.map_or(Ok(()), |decision| {
            self.device().decide(up_decide {
                process: event.process,
                site: event.site,
                ..decision
            })
        })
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
        if let Some(process) = self.processes.remove(&id) {
            let sites = process.sites(&self.context);
            sites.for_each(|site| self.ended.add(site));
        }
    }

    /// The pid and the sites of each running process that has asked anything.
    pub fn processes(&self) -> impl Iterator<Item = (u32, Vec<report::Site>)> {
        let processes = self.processes.values();
        processes.map(|process| (process.pid, process.sites(&self.context).collect()))
    }

    /// The modelled time saved by the processes that have ended.
    pub fn saved_by_ended_ns(&self) -> f64 {
        self.ended.saved_ns
    }

    pub fn finish(mut self) -> Result<Report, Error> {
        for id in Vec::from_iter(self.processes.keys().copied()) {
            self.retire(id);
        }
        Ok(Report::accelerated(
            &self.device().totals()?,
            self.context.policy.costs(),
            self.ended,
        ))
    }
}

impl AsFd for Supervisor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device().as_fd()
    }
}
