//! What a target's thread does: it opens a session, and supervises until that ends.
//!
//! It reads the target's files and the profiles, so it may block for ever at any point.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Read;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use underpass_abi::{self as abi, Device};
use underpass_supervisor::report::{self, sum_known};
use underpass_supervisor::{
    Failure, Notice, PROFILES_PATH, SharedStore, Store, Supervisor, answer_promptly,
};
use underpass_target as target;
use underpass_trial::Gain;

use crate::event::{Event, Events};
use crate::guard::Guard;
use crate::latest::Latest;
use crate::status::{Process, Totals};
use crate::{Policy, Target, Tuning, log};

/// What has been learned is written this long after, so that a burst of learning is one write.
const SAVE_DELAY: Duration = Duration::from_secs(2);
/// How often it looks whether threads are kept native for a new reason.
const DECLINE_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Default)]
pub struct Counts {
    pub totals: Option<Totals>,
    pub processes: Vec<Process>,
}

pub enum End {
    NotStarted(target::Error),
    Failed(Failure),
    /// The last process of a pid target has ended.
    Empty,
    /// The main thread asked the session to stop.
    Stopped,
    /// The guard has measured this loss.
    Lost(Gain),
}

/// What the thread shares with the main thread.
#[derive(Default)]
pub struct Progress {
    /// Set once it follows its target, with the cgroup that it watches.
    pub following: OnceLock<Option<String>>,
    /// Set once it follows its target, has failed to, or is no longer wanted.
    pub settled: OnceLock<()>,
    pub end: OnceLock<End>,
    pub counts: Latest<Counts>,
    /// Counts the starts and the ends of the thread's intended waits, and so is odd during one.
    pub waits: AtomicU64,
}

pub struct Assignment {
    pub target: Target,
    pub tuning: Tuning,
    pub uses_profiles: bool,
    /// `None` for a target that the guard leaves alone.
    pub guard_interval: Option<Duration>,
}

pub struct Task {
    pub assignment: Assignment,
    /// The thread of another target, which has to claim its processes before this one does.
    pub after: Option<Arc<Progress>>,
    /// A byte asks for the counts, and the end of the stream for a stop.
    pub requests: UnixStream,
    pub progress: Arc<Progress>,
    pub events: Events,
}

struct Session<'a> {
    task: &'a Task,
    supervisor: Supervisor,
    store: Option<&'a SharedStore>,
    save_at: Option<Instant>,
    guard: Option<Guard>,
    look_at: Instant,
    /// The reasons to keep a thread native that are in the log.
    logged: BTreeSet<String>,
    withdrawals: u64,
    warm_sites: u64,
}

fn log_warnings(store: &mut Store) {
    store.take_warnings().into_iter().for_each(log::warn);
}

fn save(store: Option<&SharedStore>) {
    if let Some(mut store) = store.map(|store| store.borrow_mut()) {
        store.save();
        log_warnings(&mut store);
    }
}

impl Task {
    pub fn run(self, device: Device) {
        answer_promptly();
        let end = catch_unwind(AssertUnwindSafe(|| {
            let store = self
                .assignment
                .uses_profiles
                .then(|| self.open_store())
                .flatten();
            let end = self.supervise(device, store.as_ref());
            save(store.as_ref());
            end
        }));
        let _ = (self.progress.end).set(end.unwrap_or(End::Failed(Failure::Panic)));
        self.announce();
    }

    fn announce(&self) {
        let _ = self.progress.settled.set(());
        let _ = self.events.send(Event::Worker);
    }

    /// Runs `wait`, and marks it as intended, so that it is not taken for a stall however long it
    /// lasts.
    fn waiting<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.progress.waits.fetch_add(1, Ordering::Relaxed);
        let result = wait();
        self.progress.waits.fetch_add(1, Ordering::Relaxed);
        result
    }

    fn open_store(&self) -> Option<SharedStore> {
        let cold = |error| {
            let target = &self.assignment.target;
            log::warn(format_args!(
                "{target} starts cold: cannot use {PROFILES_PATH}: {error}"
            ));
        };
        let store = Store::open(Path::new(PROFILES_PATH)).map_err(cold).ok()?;
        Some(Rc::new(RefCell::new(store)))
    }

    /// Returns `None` if the main thread has dropped the worker meanwhile.
    fn start(
        &self,
        device: Device,
        store: Option<&SharedStore>,
    ) -> Result<Option<Supervisor>, target::Error> {
        let supervisor = Supervisor::new(
            device,
            self.assignment.tuning.choice(),
            store.cloned(),
            false,
        )?;
        let cgroup = self.waiting(|| {
            self.after.as_ref().map(|other| other.settled.wait());
            self.assignment.target.find_cgroup()
        })?;
        if self.progress.settled.get().is_some() {
            return Ok(None);
        }
        self.assignment
            .target
            .follow(supervisor.device(), cgroup.as_deref())?;
        let _ = self.progress.following.set(cgroup);
        self.announce();
        Ok(Some(supervisor))
    }

    fn supervise(&self, device: Device, store: Option<&SharedStore>) -> End {
        let mut session = match self.start(device, store) {
            Ok(Some(supervisor)) => Session {
                task: self,
                supervisor,
                store,
                save_at: None,
                guard: self.assignment.guard_interval.map(Guard::new),
                look_at: Instant::now() + DECLINE_INTERVAL,
                logged: BTreeSet::new(),
                withdrawals: 0,
                warm_sites: 0,
            },
            Ok(None) => return End::Stopped,
            Err(error) => return End::NotStarted(error),
        };
        let end = session.serve().unwrap_or_else(End::Failed);
        // The metrics keep what a pid target has counted.
        if self.assignment.target.is_process() {
            self.progress.counts.answer(session.counts());
        }
        end
    }
}

impl Session<'_> {
    fn log_declines(&mut self) -> Result<(), abi::Error> {
        for (reason, calls) in report::declined(&self.supervisor.device().totals()?) {
            if calls > 0 && self.logged.insert(reason.clone()) {
                let (target, cause) =
                    (&self.task.assignment.target, report::decline_cause(&reason));
                log::info(format_args!(
                    "{target}: threads are kept native ({reason}): {cause}"
                ));
            }
        }
        Ok(())
    }

    /// Does what is due, and returns how long until more is.
    fn keep_time(&mut self) -> Result<PollTimeout, abi::Error> {
        let now = Instant::now();
        let has_unsaved = self.store.is_some_and(|store| store.borrow().has_unsaved());
        self.save_at = has_unsaved.then(|| self.save_at.unwrap_or(now + SAVE_DELAY));
        if self.save_at.take_if(|due| *due <= now).is_some() {
            save(self.store);
        }
        if self.look_at <= now {
            self.look_at = now + DECLINE_INTERVAL;
            self.log_declines()?;
        }
        if let Some(guard) = self.guard.as_mut().filter(|guard| guard.due <= now) {
            guard.step(&self.supervisor)?;
        }
        let others = self
            .save_at
            .into_iter()
            .chain(self.guard.as_ref().map(|it| it.due));
        // poll() rounds down to milliseconds.
        let wait = others.fold(self.look_at, Instant::min) - now + Duration::from_millis(1);
        Ok(wait.try_into().unwrap_or(PollTimeout::MAX))
    }

    /// Returns whether the session is ready, and whether the main thread asks something.
    fn wait(&mut self) -> Result<[bool; 2], abi::Error> {
        let timeout = self.keep_time()?;
        // POLLPRI says that no process is left. That ends a pid target, while a cgroup may fill again.
        let mut events = PollFlags::POLLIN;
        events.set(PollFlags::POLLPRI, self.task.assignment.target.is_process());
        let mut sources = [
            PollFd::new(self.supervisor.as_fd(), events),
            PollFd::new(self.task.requests.as_fd(), PollFlags::POLLIN),
        ];
        match self.task.waiting(|| poll(&mut sources, timeout)) {
            Ok(_) | Err(Errno::EINTR) => Ok(sources.map(|source| source.any() == Some(true))),
            Err(errno) => Err(abi::Error::Request {
                action: "wait for events",
                errno,
            }),
        }
    }

    fn serve(&mut self) -> Result<End, Failure> {
        loop {
            let [is_ready, is_asked] = self.wait()?;
            if let Some(loss) = self.guard.as_ref().and_then(Guard::loss) {
                return Ok(End::Lost(loss));
            }
            if is_ready {
                for notice in self.supervisor.serve()? {
                    self.note(notice);
                }
                if let Some(store) = self.store {
                    log_warnings(&mut store.borrow_mut());
                }
                if self.task.assignment.target.is_process() && self.supervisor.device().is_empty() {
                    return Ok(End::Empty);
                }
            }
            if is_asked {
                match (&self.task.requests).read(&mut [0]) {
                    Ok(1) => self.task.progress.counts.answer(self.counts()),
                    _ => return Ok(End::Stopped),
                }
            }
        }
    }

    fn note(&mut self, notice: Notice) {
        match notice {
            Notice::Warmed { sites } => self.warm_sites += sites as u64,
            Notice::Withdrawn { pid, site } => {
                self.withdrawals += 1;
                log::info(format_args!(
                    "{}: withdrew the trace after {} at {} in {}, in process {pid}: {}",
                    self.task.assignment.target,
                    site.syscall,
                    site.symbol,
                    site.object,
                    site.reason.unwrap_or_default()
                ));
            }
        }
    }

    fn counts(&self) -> Counts {
        let processes = self.supervisor.processes();
        let mut processes = Vec::from_iter(processes.map(|(pid, sites)| Process::new(pid, sites)));
        processes.sort_by_key(|process| (std::cmp::Reverse(process.bypassed), process.pid));
        Counts {
            totals: self.totals(&processes).ok(),
            processes,
        }
    }

    fn totals(&self, processes: &[Process]) -> Result<Totals, abi::Error> {
        let ended = Some(self.supervisor.saved_by_ended_ns());
        let saved = processes.iter().map(|process| process.saved_ns);
        let is_modelled = self.task.assignment.tuning.policy == Policy::Model;
        let balance = self.supervisor.balance()?;
        Ok(Totals {
            withdrawals: self.withdrawals,
            warm_sites: self.warm_sites,
            saved_ns: sum_known(saved.chain([ended])).filter(|_| is_modelled),
            modelled_gain_percent: balance.gain_percent().filter(|_| is_modelled),
            measured_gain: self.guard.as_ref().and_then(|guard| guard.gain),
            balance,
            ..self.supervisor.device().totals()?.into()
        })
    }
}
