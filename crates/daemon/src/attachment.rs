//! One target, and the session that follows it.

use std::os::fd::AsFd;
use std::rc::Rc;

use nix::poll::{PollFd, PollFlags};
use underpass_abi::Device;
use underpass_supervisor::report::sum_known;
use underpass_supervisor::{Failure, Notice, SharedStore, Supervisor};

use crate::status::{self, Source, Totals};
use crate::target::Error;
use crate::{Policy, Target, Tuning, log, switch};

struct Session {
    supervisor: Supervisor,
    cgroup: Option<String>,
    withdrawals: u64,
    warm_sites: u64,
}

pub struct Attachment {
    pub target: Target,
    pub tuning: Tuning,
    pub source: Source,
    /// Or why there is none.
    session: Result<Session, String>,
}

impl Attachment {
    pub fn new(target: Target, tuning: Tuning, source: Source) -> Self {
        Self {
            target,
            tuning,
            source,
            session: Err(String::new()),
        }
    }

    fn open(&self, store: &SharedStore) -> Result<Session, Error> {
        let device = Device::open()?;
        switch::restore(&device)?;
        let store = Some(Rc::clone(store));
        let supervisor = Supervisor::new(device, self.tuning.choice(), store, false)?;
        Ok(Session {
            cgroup: self.target.follow(supervisor.device())?,
            supervisor,
            withdrawals: 0,
            warm_sites: 0,
        })
    }

    /// After a failure it waits to be started again.
    pub fn start(&mut self, store: &SharedStore) -> Result<(), Error> {
        // The old session must let go of the threads first.
        self.session = Err(String::new());
        let session = self.open(store);
        self.session = Ok(session.inspect_err(|error| self.session = Err(error.to_string()))?);
        log::info(format_args!("attached {}", self.target));
        Ok(())
    }

    pub fn is_active(&self) -> bool {
        self.session.is_ok()
    }

    pub fn cgroup(&self) -> Option<&str> {
        self.session.as_ref().ok()?.cgroup.as_deref()
    }

    /// A cgroup may fill again, but a process's family cannot.
    fn can_end(&self) -> bool {
        matches!(self.target, Target::Process { .. })
    }

    /// Ready when there are questions, or when it has ended.
    pub fn poll_fd(&self) -> Option<PollFd<'_>> {
        let mut events = PollFlags::POLLIN;
        events.set(PollFlags::POLLPRI, self.can_end());
        Some(PollFd::new(
            self.session.as_ref().ok()?.supervisor.as_fd(),
            events,
        ))
    }

    pub fn has_ended(&self) -> bool {
        let is_empty = |session: &Session| session.supervisor.device().is_empty();
        self.can_end() && self.session.as_ref().is_ok_and(is_empty)
    }

    /// Answers the questions that are waiting. If the session fails, returns its last totals.
    pub fn serve(&mut self) -> Option<Totals> {
        let session = self.session.as_mut().ok()?;
        match session.supervisor.serve() {
            Ok(notices) => {
                notices
                    .into_iter()
                    .for_each(|notice| session.note(&self.target, notice));
                None
            }
            Err(failure) => {
                let totals = self.status().totals;
                let message = format!("{} runs natively: {failure}", self.target);
                match failure {
                    Failure::Module(underpass_abi::Error::Off) => log::info(message),
                    _ => log::warn(message),
                }
                self.session = Err(failure.to_string());
                totals
            }
        }
    }

    pub fn status(&self) -> status::Target {
        let session = self.session.as_ref().ok();
        let processes = session
            .into_iter()
            .flat_map(|session| session.supervisor.processes());
        let mut processes =
            Vec::from_iter(processes.map(|(pid, sites)| status::Process::new(pid, sites)));
        processes.sort_by_key(|process| (std::cmp::Reverse(process.bypassed), process.pid));
        let totals = session.and_then(|session| {
            let ended = Some(session.supervisor.saved_by_ended_ns());
            let saved = processes
                .iter()
                .map(|process| process.saved_ns)
                .chain([ended]);
            Some(Totals {
                withdrawals: session.withdrawals,
                warm_sites: session.warm_sites,
                saved_ns: sum_known(saved).filter(|_| self.tuning.policy == Policy::Model),
                balance: session.supervisor.balance().ok()?,
                ..session.supervisor.device().totals().ok()?.into()
            })
        });
        status::Target {
            kind: self.target.kind().into(),
            name: self.target.name(),
            policy: self.tuning.policy,
            source: self.source,
            waiting: self.session.as_ref().err().cloned(),
            totals,
            processes,
        }
    }
}

impl Session {
    fn note(&mut self, target: &Target, notice: Notice) {
        match notice {
            Notice::Warmed { sites } => self.warm_sites += sites as u64,
            Notice::Withdrawn { pid, site } => {
                self.withdrawals += 1;
                log::info(format_args!(
                    "{target}: withdrew the trace after {} at {} in {}, in process {pid}: {}",
                    site.syscall,
                    site.symbol,
                    site.object,
                    site.reason.unwrap_or_default()
                ));
            }
        }
    }
}
