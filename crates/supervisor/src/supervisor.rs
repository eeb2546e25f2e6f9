//! One session: takes the module's questions to their sites, and gathers the counts.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use rustc_hash::FxHashMap;
use underpass_abi::sys::*;
use underpass_abi::{Device, Error, Install};
use underpass_symbols::{locate, syscall_name};

use crate::listing::{Names, listing};
use crate::policy::Policy;
use crate::program::{CodeCache, Program};
use crate::rate::Rate;
use crate::report::{self, Report, Sites};
use crate::site::{Answer, Site};

/// Questions answered before the caller gets to look at its signals again.
const BATCH: usize = 16;
const CACHED_PROCESSES: usize = 8;

#[derive(Default)]
struct Process {
    generation: u64,
    code: CodeCache,
    names: Names,
    sites: FxHashMap<u64, Site>,
}

pub struct Supervisor {
    device: Device,
    policy: Policy,
    rate: Rate,
    listings: bool,
    processes: FxHashMap<u32, Process>,
    recent: VecDeque<u32>,
    /// The sites of processes that have ended.
    ended: Sites,
}

impl Supervisor {
    /// With `listings`, the report shows each site's code.
    pub fn new(device: Device, policy: Policy, listings: bool) -> Result<Self, Error> {
        device.configure(policy.config())?;
        Ok(Self {
            device,
            policy,
            rate: Rate::new(Instant::now()),
            listings,
            processes: FxHashMap::default(),
            recent: VecDeque::new(),
            ended: Sites::default(),
        })
    }

    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Answers the questions that are waiting.
    pub fn serve(&mut self) -> Result<(), Error> {
        for _ in 0..BATCH {
            let Some(event) = self.device.event()? else {
                break;
            };
            let answered = match event.kind {
                UP_EVENT_GONE => {
                    self.retire(event.process);
                    self.device.forget(event.process)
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
        let decision = if self.policy.is_eager() || self.rate.allows(start) {
            self.keep_cache_of(event.process);
            let decision = self.consider(event);
            self.rate.charge(start, Instant::now());
            decision
        } else {
            Some(up_decide {
                skip_calls: UP_MAX_ASK_GAP,
                review_samples: UP_MAX_ASK_GAP,
                ..Default::default()
            })
        };
        decision.map_or(Ok(()), |decision| {
            self.device.decide(up_decide {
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
                process.code = CodeCache::default();
            }
        }
    }

    /// Installs a trace, which answers the question, or returns another answer.
    fn consider(&mut self, event: &up_event) -> Option<up_decide> {
        let process = self.processes.entry(event.process).or_default();
        if event.generation > process.generation {
            process.generation = event.generation;
            process.code = CodeCache::default();
            process.names = Names::default();
            process.sites.values_mut().for_each(Site::forget_paths);
        }
        let site = process.sites.entry(event.site).or_insert_with(|| {
            // The site is named after its instruction, which is two bytes long.
            Site::new(event, locate(event.pid, event.site - 2))
        });

        let mut answer = Answer::Keep;
        if event.generation == process.generation {
            let mut program = Program::new(&self.device, event.process, &mut process.code);
            answer = site.answer(event, &self.policy, &mut program);
        }
        if let Answer::Install(trace) = &answer {
            let installed = self.device.install(&Install {
                process: event.process,
                generation: event.generation,
                site: event.site,
                review_samples: site.review_samples,
                code: &trace.code,
                epilogue: trace.epilogue,
                points: &trace.points,
            });
            match installed {
                Ok(()) => {
                    site.installed(event, trace);
                    if self.listings {
                        site.code = listing(site.profile(), trace, event.pid, &mut process.names);
                    }
                }
                Err(Error::Stale | Error::Gone) => answer = Answer::Keep,
                Err(refusal) => answer = site.refused(event, refusal.to_string()),
            }
        }

        let (flags, skip_calls) = match answer {
            Answer::Install(_) => return None,
            Answer::Keep => (0, 0),
            Answer::Drop(calls) => (UP_DECIDE_DROP, calls),
        };
        Some(up_decide {
            flags,
            skip_calls,
            review_samples: site.review_samples,
            ..Default::default()
        })
    }

    /// Moves a process's sites into the report.
    fn retire(&mut self, id: u32) {
        for (ip, site) in self.processes.remove(&id).unwrap_or_default().sites {
            let counts = self.device.site_counts(id, ip).unwrap_or_default();
            self.ended.add(report::Site {
                code: site.code,
                gain_ns: site.gain_ns,
                object: site.location.object,
                symbol: site.location.symbol,
                syscall: syscall_name(site.nr),
                state: site.state,
                reason: site.reason,
                bypassed: counts.bypassed,
                exits: counts.into(),
                stops: site.stops,
            });
        }
    }

    pub fn finish(mut self) -> Result<Report, Error> {
        for id in Vec::from_iter(self.processes.keys().copied()) {
            self.retire(id);
        }
        Ok(Report::accelerated(
            &self.device.totals()?,
            self.policy.costs(),
            self.ended,
        ))
    }
}

impl AsFd for Supervisor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}
