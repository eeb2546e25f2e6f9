//! The daemon's life: start, the main thread's loop, reload and stop.
//!
//! The main thread touches no disk, no target's file and no other program. It leaves those to
//! isolated threads, and waits for one only within the bounds of [`wait_for`].

use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, io};

use sd_notify::NotifyState;
use underpass_abi::is_marked_off;

use crate::attachments::Attachments;
use crate::background::Background;
use crate::config::{self, CONFIG_PATH, Config, Rule};
use crate::error::{Error, cannot};
use crate::event::{Event, Events, Reply};
use crate::isolated::{Thread, wait_for};
use crate::listen::{control, http};
use crate::protocol::{Request, Response, SOCKET_PATH};
use crate::publication::Publication;
use crate::published::Published;
use crate::status::{self, Module, SCHEMA, Status};
use crate::systemd::Systemd;
use crate::{Target, log, patterns, process, switch};

/// Users other than root get a status up to this old, so that their requests cannot keep the daemon
/// busy.
const STATUS_AGE: Duration = Duration::from_millis(250);
/// A worker that is blocked from one check to the next has stalled.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// How often the cgroups are searched for a rule's pattern.
const MATCH_INTERVAL: Duration = Duration::from_secs(1);
/// A start, a reload or `underpass on` is called done after this, even if a rule is still pending.
const SETTLING_TIME: Duration = Duration::from_secs(25);

/// What is announced once the rules have been carried out.
enum Pending {
    Start,
    Reload,
    Resume(Reply),
}

struct Service {
    /// None for the usual file, which need not exist.
    config_path: Option<PathBuf>,
    config_error: Option<String>,
    /// Numbers the readings of the file. The result of any but the latest is ignored.
    reading: u64,
    is_listening: bool,
    attachments: Attachments,
    publisher: Background<Published, Vec<status::Published>>,
    config: Config,
    /// How many lists of rules the publisher has yet to carry out.
    unpublished: usize,
    /// Reports whether the file of `underpass off` exists.
    off_file: Background<(), bool>,
    events: Events,
    systemd: Systemd,
    metrics: Option<http::Server>,
    latest_status: Option<(Instant, Status)>,
    check_at: Instant,
    /// The file's rules with their patterns expanded, and when that is next done if they have any.
    rules: Vec<Rule>,
    match_at: Option<Instant>,
    pending: Vec<(Instant, Pending)>,
}

/// Runs until SIGTERM or SIGINT. Without a `config` it reads the usual file, if there is one.
pub fn serve(config: Option<&Path>) -> Result<(), Error> {
    let (events, queue) = mpsc::channel();
    process::catch_signals(events.clone()).map_err(cannot("catch signals"))?;
    let _lock = process::lock()?;
    process::raise_file_limit();
    let mut service = Service::new(config, events).map_err(cannot("start a thread"))?;
    let result = service.run(&queue);
    service.systemd.notify(NotifyState::Stopping);
    let _ = fs::remove_file(SOCKET_PATH);
    service.attachments.stop();
    if result.is_ok() {
        log::info("stopping; every target goes on natively");
    }
    log::flush();
    result
}

/// Unloads what a daemon has loaded. None may be running.
pub fn unpublish() -> Result<(), Error> {
    let _lock = process::lock()?;
    let done = Published::recall().configure(&[]);
    done.map_err(|error| cannot("unpublish everything")(io::Error::other(error)))
}

impl Service {
    fn new(config_path: Option<&Path>, events: Events) -> io::Result<Self> {
        log::start_thread()?;
        Ok(Self {
            config_path: config_path.map(Path::to_owned),
            config_error: None,
            reading: 0,
            is_listening: false,
            attachments: Attachments::recall(events.clone()),
            publisher: Background::start("publisher", Published::recall(), Published::status)?,
            config: Config::default(),
            unpublished: 0,
            off_file: Background::start("off-file", (), |()| is_marked_off())?,
            events,
            systemd: Systemd::new()?,
            metrics: None,
            latest_status: None,
            check_at: Instant::now(),
            rules: Vec::new(),
            match_at: None,
            pending: Vec::new(),
        })
    }

    fn run(&mut self, queue: &mpsc::Receiver<Event>) -> Result<(), Error> {
        self.read_config()?;
        loop {
            let event = match self.keep_time() {
                Some(due) => (queue.recv_timeout(due - Instant::now())).ok(),
                None => queue.recv().ok(),
            };
            if !matches!(
                event,
                None | Some(Event::Request {
                    from_root: false,
                    ..
                })
            ) {
                self.latest_status = None;
            }
            match event {
                None | Some(Event::Worker) => {}
                Some(Event::Stop) => return Ok(()),
                Some(Event::Reload) => self.read_config()?,
                Some(Event::Config(reading, _)) if reading != self.reading => {}
                Some(Event::Config(_, config)) => self.take_config(config)?,
                Some(Event::Published) => self.unpublished -= 1,
                Some(Event::Request { request, reply, .. }) => self.answer(request, reply),
                Some(Event::UnitFound {
                    unit,
                    cgroup,
                    reply,
                }) => reply.finish(self.attachments.detach(&unit, cgroup.as_deref())),
            }
        }
    }

    /// Does what is due, and returns when more is.
    fn keep_time(&mut self) -> Option<Instant> {
        let now = Instant::now();
        if self.check_at <= now {
            self.attachments.check_for_stalls();
            self.check_at = now + CHECK_INTERVAL;
        }
        if self.match_at.is_some_and(|due| due <= now) {
            self.match_at = Some(now + MATCH_INTERVAL);
            let rules = patterns::expand(&self.config.rules);
            if rules != self.rules {
                self.apply_rules(rules);
            }
        }
        self.attachments.update();
        self.announce(now);
        let check = self.attachments.needs_checks().then_some(self.check_at);
        let deadlines = self.pending.iter().map(|(deadline, _)| *deadline);
        (deadlines.chain(check).chain(self.match_at))
            .chain(self.systemd.feed_watchdog(now))
            .min()
    }

    fn announce_later(&mut self, pending: Pending) {
        self.pending.push((Instant::now() + SETTLING_TIME, pending));
    }

    fn announce(&mut self, now: Instant) {
        let (are_attached, are_published) = (self.attachments.are_settled(), self.unpublished == 0);
        let is_due = |(deadline, pending): &mut (Instant, Pending)| {
            *deadline <= now
                || (are_attached && (are_published || matches!(pending, Pending::Resume(_))))
        };
        for (_, pending) in self.pending.extract_if(.., is_due) {
            let path = (self.config_path.as_deref()).unwrap_or(Path::new(CONFIG_PATH));
            match pending {
                Pending::Start => {
                    log::info(concat!("version ", env!("CARGO_PKG_VERSION"), " is ready"))
                }
                Pending::Reload => log::info(format_args!("reloaded {path:?}")),
                Pending::Resume(reply) => {
                    reply.send(Response::Done("Resumed.".into()));
                    continue;
                }
            }
            self.systemd.notify(NotifyState::Ready);
        }
    }

    /// Each reading has a thread, so one that is blocked does not hold up the next.
    fn read_config(&mut self) -> Result<(), Error> {
        if self.is_listening {
            self.systemd.notify(NotifyState::Reloading);
        }
        self.reading += 1;
        let (reading, path, events) = (self.reading, self.config_path.clone(), self.events.clone());
        let running = self.config.clone();
        let read =
            move || drop(events.send(Event::Config(reading, running.reload(path.as_deref()))));
        match Thread::spawn("config", read) {
            Ok(_) => Ok(()),
            Err(error) => {
                let path = self.config_path.clone().unwrap_or(CONFIG_PATH.into());
                self.take_config(Err(config::Error::Read(path, error)))
            }
        }
    }

    /// A bad file is an error at the daemon's start. At a reload it is only logged.
    fn take_config(&mut self, config: Result<Config, config::Error>) -> Result<(), Error> {
        if !self.is_listening {
            self.apply(config?);
            control::start(self.events.clone())
                .map_err(cannot(format!("listen on {SOCKET_PATH}")))?;
            self.is_listening = true;
            self.announce_later(Pending::Start);
            return Ok(());
        }
        self.config_error = config.as_ref().err().map(ToString::to_string);
        match config {
            Ok(config) => {
                self.apply(config);
                self.announce_later(Pending::Reload);
            }
            Err(error) => {
                log::warn(format_args!("{error}; the running rules stay in force"));
                self.systemd.notify(NotifyState::Ready);
            }
        }
        Ok(())
    }

    fn apply_rules(&mut self, rules: Vec<Rule>) {
        self.attachments.configure(&rules);
        self.attachments.resume();
        (self.rules, self.latest_status) = (rules, None);
    }

    fn apply(&mut self, config: Config) {
        self.off_file
            .run(|()| switch::restore().unwrap_or_else(log::warn));
        self.attachments.set_guard(config.guard);
        self.apply_rules(patterns::expand(&config.rules));
        self.match_at = patterns::has_any(&config.rules).then(|| Instant::now() + MATCH_INTERVAL);

        self.config = config.clone();
        self.unpublished += 1;
        let events = self.events.clone();
        self.publisher.run(move |published| {
            // Each failure has been logged.
            let _ = published.configure(&config.publications);
            let _ = events.send(Event::Published);
        });

        if self.metrics.as_ref().map(|server| server.address) != config.metrics {
            self.metrics = None;
            self.metrics = config.metrics.and_then(|address| {
                let server = http::Server::start(address, self.events.clone());
                let warn =
                    |error| log::warn(format_args!("cannot serve metrics on {address}: {error}"));
                server.map_err(warn).ok()
            });
        }
    }

    fn answer(&mut self, request: Request, reply: Reply) {
        match request {
            Request::Status => reply.send(Response::Status(self.status().into())),
            Request::Attach { target, tuning } => self.attachments.attach(&target, tuning, reply),
            Request::Detach { target } => self.detach(target, reply),
            Request::Resume => {
                self.attachments.resume();
                self.announce_later(Pending::Resume(reply));
            }
        }
    }

    fn detach(&mut self, target: Target, reply: Reply) {
        match &target {
            // Its cgroup may be attached under another name, and only systemd knows which that is.
            Target::Unit(_) if !self.attachments.has_name_of(&target) => {
                let events = self.events.clone();
                let find = move || {
                    let _ = events.send(Event::UnitFound {
                        cgroup: target.find_cgroup().ok().flatten(),
                        unit: target,
                        reply,
                    });
                };
                if let Err(error) = Thread::spawn("detach", find) {
                    log::warn(format_args!(
                        "cannot start a thread to detach a unit: {error}"
                    ));
                }
            }
            Target::Cgroup(path) => reply.finish(self.attachments.detach(&target, Some(path))),
            Target::Container(container) => {
                reply.finish(self.attachments.detach(&target, Some(&container.cgroup)));
            }
            _ => reply.finish(self.attachments.detach(&target, None)),
        }
    }

    fn status(&mut self) -> Status {
        let latest = self.latest_status.take();
        let (made, status) = match latest.filter(|(made, _)| made.elapsed() <= STATUS_AGE) {
            Some(latest) => latest,
            None => {
                let status = self.gather_status();
                (Instant::now(), status)
            }
        };
        self.latest_status.insert((made, status)).1.clone()
    }

    fn gather_status(&mut self) -> Status {
        let own = [self.publisher.refresh(), self.off_file.refresh()];
        wait_for(self.attachments.refresh().chain(own));
        self.attachments.update();
        let (targets, past_pids) = self.attachments.status();
        let published = match self.unpublished > 0 && !self.publisher.report.is_fresh() {
            true => (self.config.publications.iter().map(Publication::pending)).collect(),
            false => self.publisher.report.get(),
        };
        Status {
            schema: SCHEMA,
            version: env!("CARGO_PKG_VERSION").into(),
            module: Module::now(self.off_file.report.get()),
            config_error: self.config_error.clone(),
            targets,
            published,
            past_pids,
        }
    }
}
