//! Every target: those of the file, and those of `underpass attach`, which outlast the daemon.

use std::sync::Arc;

use crate::attachment::Attachment;
use crate::config::{MAX_TARGETS, Rule};
use crate::event::{Events, Reply};
use crate::isolated::{Wait, wait_for};
use crate::state_file::{self, StateFile};
use crate::status::{self, Source, Totals};
use crate::worker::Worker;
use crate::{Target, Tuning, guard, log};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Target(#[from] underpass_target::Error),
    #[error("at most {MAX_TARGETS} targets can be attached; attach a cgroup that holds several")]
    TooMany,
    #[error("the configuration file gives {0} another policy; change it there")]
    Configured(Target),
    #[error("{0} is not attached")]
    NotAttached(Target),
    #[error("{0} is followed as part of {1}; detach that")]
    PartOf(Target, Target),
    #[error("{0} is {1} now, but a restart of the daemon would undo that: {2}")]
    Unsaved(Target, &'static str, state_file::Error),
}

pub struct Attachments {
    all: Vec<Attachment>,
    state_file: StateFile<(Target, Tuning)>,
    events: Events,
    guard: guard::Settings,
    /// The metrics add all pid targets up, and a counter must not fall when one goes.
    past_pids: Totals,
}

impl Attachments {
    /// Reads the previous daemon's targets from the state file. [`Self::resume`] starts them.
    pub fn recall(events: Events) -> Self {
        let (state_file, recalled) = StateFile::read("attached");
        let guard = guard::Settings::default();
        let attachment =
            |(target, tuning)| Attachment::new(target, tuning, Source::Command, guard, &events);
        Self {
            all: recalled.into_iter().map(attachment).collect(),
            state_file,
            events,
            guard,
            past_pids: Totals::default(),
        }
    }

    fn save(&mut self) -> Result<(), state_file::Error> {
        let lasts = |one: &&Attachment| one.source == Source::Command && !one.is_provisional;
        let own = self.all.iter().filter(lasts);
        (self.state_file).write(own.map(|one| (one.target.clone(), one.tuning)).collect())
    }

    /// Saves the state file. A command fails if that does, since a restart would undo its effect.
    fn confirm(
        &mut self,
        target: &Target,
        source: Source,
        state: &'static str,
    ) -> Result<(), Error> {
        match self.save() {
            Err(error) if source == Source::Command => {
                Err(Error::Unsaved(target.clone(), state, error))
            }
            _ => Ok(()),
        }
    }

    fn workers(&self) -> impl Iterator<Item = &Worker> {
        self.all.iter().filter_map(Attachment::worker)
    }

    fn remove_where(&mut self, why: &str, unwanted: impl Fn(&Attachment) -> bool) {
        let mut removed = Vec::from_iter(self.all.extract_if(.., |one| unwanted(one)));
        let workers = removed.iter().filter_map(Attachment::worker);
        wait_for(workers.map(Worker::stop));
        for one in &mut removed {
            one.release();
            self.past_pids += &one.past;
            let message = format!(
                "detached {}: {}",
                one.target,
                one.gone.as_deref().unwrap_or(why)
            );
            (one.clients.drain(..)).for_each(|client| client.finish(Err(&message)));
            if !one.is_provisional {
                log::info(message);
            }
        }
    }

    /// Takes note of what the workers have done, and answers the clients that waited for that.
    pub fn update(&mut self) {
        for index in 0..self.all.len() {
            let one = &mut self.all[index];
            one.update();
            if one.is_starting() {
                continue;
            }
            let (target, source) = (one.target.clone(), one.source);
            let waiting = one.waiting().map(str::to_owned);
            for client in std::mem::take(&mut one.clients) {
                match &waiting {
                    Some(reason) => client.finish(Err(reason)),
                    None => {
                        let saved = self.confirm(&target, source, "attached");
                        client.finish(saved.map(|()| format!("Attached {target}.")));
                    }
                }
            }
        }
        self.remove_where("it could not start", |one| {
            one.gone.is_some() || (one.is_provisional && !one.is_starting())
        });
        // A failure has been logged, and the next update tries again.
        let _ = self.save();
    }

    /// Whether [`Self::check_for_stalls`] and [`Self::update`] are due from time to time.
    pub fn needs_checks(&self) -> bool {
        self.all
            .iter()
            .any(|one| one.worker().is_some() || one.retry_at.is_some())
            || self.state_file.is_behind()
    }

    pub fn check_for_stalls(&mut self) {
        self.all.iter_mut().for_each(Attachment::check_for_stall);
    }

    pub fn are_settled(&self) -> bool {
        !self.all.iter().any(Attachment::is_starting)
    }

    /// Asks every worker for its counts.
    pub fn refresh(&self) -> impl Iterator<Item = Wait<'_>> {
        self.workers().map(Worker::refresh)
    }

    /// A session may have ended, or been switched off, without its worker having said so yet.
    fn catch_up(&mut self, matters: impl Fn(&Attachment) -> bool) {
        let following = self
            .all
            .iter()
            .filter(|one| !one.is_starting() && matters(one));
        wait_for(following.filter_map(|one| Some(one.worker()?.refresh())));
        self.update();
    }

    /// A change of the settings stops every worker, until [`Self::resume`] starts them again.
    pub fn set_guard(&mut self, guard: guard::Settings) {
        if std::mem::replace(&mut self.guard, guard) != guard {
            wait_for(self.workers().map(Worker::stop));
            for one in &mut self.all {
                one.release();
                (one.guard, one.retry_at) = (guard, None);
            }
        }
    }

    /// A target whose rule is as before keeps its session. New ones wait for [`Self::resume`].
    pub fn configure(&mut self, rules: &[Rule]) {
        let rule_of = |one: &Attachment| rules.iter().find(|rule| rule.target == one.target);
        self.remove_where(
            "its rule has changed, or no longer matches",
            |one| match rule_of(one) {
                Some(rule) => rule.tuning != one.tuning,
                None => one.source == Source::Config,
            },
        );
        for Rule { target, tuning } in rules {
            match self.all.iter_mut().find(|one| one.target == *target) {
                Some(one) => (one.source, one.is_provisional) = (Source::Config, false),
                None => self.all.push(Attachment::new(
                    target.clone(),
                    *tuning,
                    Source::Config,
                    self.guard,
                    &self.events,
                )),
            }
        }
    }

    /// Starts the targets that wait.
    pub fn resume(&mut self) {
        self.catch_up(|_| true);
        // A process must be claimed before a cgroup around it takes it, and before its parent does.
        self.all.sort_by_key(|one| match one.target {
            Target::Process { started, .. } => (false, std::cmp::Reverse(started)),
            _ => (true, std::cmp::Reverse(0)),
        });
        let mut after = None;
        for one in &mut self.all {
            one.may_retry = one.is_starting();
            if one.worker().is_none() && one.retry_at.is_none() {
                one.start(after.clone());
            }
            if one.target.is_process() && one.is_starting() {
                after = one.worker().map(|worker| Arc::clone(&worker.progress));
            }
        }
    }

    /// Returns the attachment that is starting, or None if the target is attached as it is asked.
    fn begin_attach(
        &mut self,
        target: &Target,
        tuning: Tuning,
    ) -> Result<Option<&mut Attachment>, Error> {
        target.check_exists()?;
        // A container that is made anew under its name has another cgroup.
        self.remove_where("it has been replaced", |one| {
            let is_container = matches!(target, Target::Container(_));
            is_container && one.target.has_name_of(target) && one.target != *target
        });
        self.catch_up(|one| one.target == *target);
        let known = self.all.iter().position(|one| one.target == *target);
        if known.is_none() {
            if self.all.len() >= MAX_TARGETS {
                return Err(Error::TooMany);
            }
            let mut new = Attachment::new(
                target.clone(),
                tuning,
                Source::Command,
                self.guard,
                &self.events,
            );
            new.is_provisional = true;
            self.all.push(new);
        }
        let index = known.unwrap_or(self.all.len() - 1);
        let one = &self.all[index];
        if one.tuning != tuning && one.source == Source::Config {
            return Err(Error::Configured(target.clone()));
        } else if one.tuning == tuning && one.waiting().is_none() {
            return self.confirm(target, one.source, "attached").map(|()| None);
        }
        let one = &mut self.all[index];
        if one.tuning != tuning || !one.is_starting() {
            wait_for(one.worker().map(Worker::stop));
            one.tuning = tuning;
            one.start(None);
        }
        Ok(Some(one))
    }

    /// The client is answered here, or by the [`Self::update`] that finds the target settled.
    pub fn attach(&mut self, target: &Target, tuning: Tuning, client: Reply) {
        match self.begin_attach(target, tuning) {
            Ok(Some(starting)) => starting.clients.push(client),
            done => client.finish(done.map(|_| format!("Attached already: {target}."))),
        }
    }

    pub fn has_name_of(&self, wanted: &Target) -> bool {
        self.all.iter().any(|one| one.target.has_name_of(wanted))
    }

    fn why_not_attached(&self, wanted: &Target) -> Error {
        if wanted.is_process() {
            wait_for(self.refresh());
        }
        let holds = |one: &&Attachment| {
            let mut processes = one.status().processes.into_iter();
            processes.any(|process| Target::pid(process.pid) == *wanted)
        };
        match self.all.iter().find(holds) {
            Some(holder) => Error::PartOf(wanted.clone(), holder.target.clone()),
            None => Error::NotAttached(wanted.clone()),
        }
    }

    /// Finds the target by its name, or else by its `cgroup`. Returns what to tell the operator.
    pub fn detach(&mut self, wanted: &Target, cgroup: Option<&str>) -> Result<String, Error> {
        let by_name = self.all.iter().find(|one| one.target.has_name_of(wanted));
        let by_cgroup = || cgroup.and_then(|_| self.all.iter().find(|one| one.cgroup() == cgroup));
        let found = by_name.or_else(by_cgroup);
        let found = found.ok_or_else(|| self.why_not_attached(wanted))?;
        let (target, source) = (found.target.clone(), found.source);
        self.remove_where("on request", |one| one.target == target);
        self.confirm(&target, source, "detached")?;
        Ok(match source {
            Source::Command => format!("Detached {target}."),
            Source::Config => {
                format!("Detached {target}, until the daemon next reads its rule in the file.")
            }
        })
    }

    /// The counts are those of the latest [`Self::refresh`].
    pub fn status(&self) -> (Vec<status::Target>, Totals) {
        let mut past_pids = self.past_pids.clone();
        self.all.iter().for_each(|one| past_pids += &one.past);
        (self.all.iter().map(Attachment::status).collect(), past_pids)
    }

    /// Gives the workers a moment to save their profiles. The targets stay in the state file.
    pub fn stop(mut self) {
        wait_for(self.workers().map(Worker::stop));
        let _ = self.save();
    }
}
