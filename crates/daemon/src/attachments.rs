//! Every target: those of the file, and those of `underpass attach`, which outlast the daemon.

use nix::poll::PollFd;
use underpass_supervisor::SharedStore;

use crate::attachment::Attachment;
use crate::config::{MAX_TARGETS, Rule};
use crate::status::{self, Source, Totals};
use crate::{Target, Tuning, log, memory, target};

const MEMORY: &str = "attached";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Target(#[from] target::Error),
    #[error("at most {MAX_TARGETS} targets can be attached; attach a cgroup that holds several")]
    TooMany,
    #[error("the configuration file gives {0} another policy; change it there")]
    Configured(Target),
    #[error("{0} is not attached")]
    NotAttached(Target),
    #[error("{0} is followed as part of {1}; detach that")]
    PartOf(Target, Target),
}

pub struct Attachments {
    all: Vec<Attachment>,
    store: SharedStore,
    /// The metrics add all pid targets up, and a counter must not fall when one goes.
    past_pids: Totals,
}

impl Attachments {
    /// Those of the daemon before this one wait for [`Self::resume`].
    pub fn recall(store: SharedStore) -> Self {
        let recalled = memory::recall(MEMORY).into_iter();
        let all = recalled.map(|(target, tuning)| Attachment::new(target, tuning, Source::Command));
        Self {
            all: all.collect(),
            store,
            past_pids: Totals::default(),
        }
    }

    fn remember(&self) {
        let own = self.all.iter().filter(|one| one.source == Source::Command);
        memory::keep(
            MEMORY,
            &Vec::from_iter(own.map(|one| (&one.target, one.tuning))),
        );
    }

    fn count_past(&mut self, index: usize, totals: Option<Totals>) {
        if let (Target::Process { .. }, Some(totals)) = (&self.all[index].target, totals) {
            self.past_pids += &Totals {
                threads: 0,
                ..totals
            };
        }
    }

    fn remove_where(&mut self, why: &str, unwanted: impl Fn(&Attachment) -> bool) {
        while let Some(index) = self.all.iter().position(&unwanted) {
            self.count_past(index, self.all[index].status().totals);
            let target = self.all.remove(index).target;
            log::info(format_args!("detached {target}: {why}"));
            self.remember();
        }
    }

    pub fn remove_ended(&mut self) {
        self.remove_where("its processes have ended", Attachment::has_ended);
    }

    /// A target whose rule is as before keeps its session. New ones wait for [`Self::resume`].
    pub fn configure(&mut self, rules: &[Rule]) {
        let rule_of = |one: &Attachment| rules.iter().find(|rule| rule.target == one.target);
        self.remove_where("its rule has changed", |one| match rule_of(one) {
            Some(rule) => rule.tuning != one.tuning,
            None => one.source == Source::Config,
        });
        for Rule { target, tuning } in rules {
            match self.all.iter_mut().find(|one| one.target == *target) {
                Some(one) => one.source = Source::Config,
                None => self
                    .all
                    .push(Attachment::new(target.clone(), *tuning, Source::Config)),
            }
        }
        self.remember();
    }

    /// Starts the targets that wait, and calls `progress` after each.
    pub fn resume(&mut self, progress: impl Fn()) {
        // A session may have been stopped without our having noticed.
        (0..self.all.len()).for_each(|index| self.serve(index));
        // A process must be claimed before a cgroup around it takes it, and before its parent does.
        self.all.sort_by_key(|one| match one.target {
            Target::Process { started, .. } => (false, std::cmp::Reverse(started)),
            _ => (true, std::cmp::Reverse(0)),
        });
        self.all.retain_mut(|one| {
            let started = if one.is_active() {
                Ok(())
            } else {
                one.start(&self.store)
            };
            progress();
            match started {
                Ok(()) => {}
                Err(error @ (target::Error::NoProcess(_) | target::Error::Reused(_))) => {
                    log::info(format_args!("detached {}: {error}", one.target));
                    return false;
                }
                Err(error) => log::warn(format_args!("{} waits: {error}", one.target)),
            }
            true
        });
        self.remember();
    }

    /// Returns what to tell the operator.
    pub fn attach(&mut self, target: Target, tuning: Tuning) -> Result<String, Error> {
        target.check_exists()?;
        let known = self.all.iter().position(|one| one.target == target);
        let Some(index) = known else {
            if self.all.len() >= MAX_TARGETS {
                return Err(Error::TooMany);
            }
            let mut attachment = Attachment::new(target.clone(), tuning, Source::Command);
            attachment.start(&self.store)?;
            self.all.push(attachment);
            self.remember();
            return Ok(format!("Attached {target}."));
        };
        self.serve(index);
        let old = &self.all[index];
        if old.tuning != tuning && old.source == Source::Config {
            return Err(Error::Configured(target));
        } else if old.tuning == tuning && old.is_active() {
            return Ok(format!("Attached already: {target}."));
        }
        self.count_past(index, old.status().totals);
        self.all[index].tuning = tuning;
        self.remember();
        self.all[index].start(&self.store)?;
        Ok(format!("Attached {target}."))
    }

    /// By its name, or else by another name of its cgroup.
    fn find(&self, wanted: &Target) -> Result<&Attachment, Error> {
        let by_name = self.all.iter().find(|one| one.target.has_name_of(wanted));
        let by_cgroup = || {
            let cgroup = wanted.find_cgroup().ok()??;
            self.all.iter().find(|one| one.cgroup() == Some(&cgroup))
        };
        by_name.or_else(by_cgroup).ok_or_else(|| {
            let holds = |one: &&Attachment| {
                let processes = one.status().processes;
                processes
                    .iter()
                    .any(|process| Target::pid(process.pid) == *wanted)
            };
            match self.all.iter().find(holds) {
                Some(holder) => Error::PartOf(wanted.clone(), holder.target.clone()),
                None => Error::NotAttached(wanted.clone()),
            }
        })
    }

    /// Returns what to tell the operator.
    pub fn detach(&mut self, wanted: &Target) -> Result<String, Error> {
        let found = self.find(wanted)?;
        let (target, source) = (found.target.clone(), found.source);
        self.remove_where("on request", |one| one.target == target);
        Ok(match source {
            Source::Command => format!("Detached {target}."),
            Source::Config => {
                format!("Detached {target}, until the daemon next reads its rule in the file.")
            }
        })
    }

    /// The sessions to poll, each with its index for [`Self::serve`].
    pub fn poll_fds(&self) -> impl Iterator<Item = (usize, PollFd<'_>)> {
        let numbered = self.all.iter().enumerate();
        numbered.filter_map(|(index, one)| Some((index, one.poll_fd()?)))
    }

    pub fn serve(&mut self, index: usize) {
        let last = self.all[index].serve();
        self.count_past(index, last);
    }

    pub fn status(&self) -> (Vec<status::Target>, Totals) {
        let targets = self.all.iter().map(Attachment::status);
        (targets.collect(), self.past_pids.clone())
    }
}
