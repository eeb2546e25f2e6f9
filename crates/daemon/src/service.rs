//! The daemon's life: start, the loop that supervises, reload and stop.

use std::cell::RefCell;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::fcntl::{Flock, FlockArg};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::geteuid;
use sd_notify::NotifyState;
use underpass_abi::Device;
use underpass_supervisor::{PROFILES_PATH, SharedStore, Store, answer_promptly};

use crate::attachments::Attachments;
use crate::config::{self, CONFIG_PATH, Config};
use crate::listen::{Inbox, control, http};
use crate::protocol::{Request, Response, SOCKET_PATH};
use crate::published::Published;
use crate::status::{Module, SCHEMA, Status};
use crate::{RUNTIME_PATH, log, switch};

/// What has been learned is written this long after, so that a burst of learning is one write.
const SAVE_DELAY: Duration = Duration::from_secs(2);
/// Others than root get a status up to this old, so that they cannot keep us counting.
const STATUS_AGE: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("only root can run the daemon")]
    NotRoot,
    #[error("another daemon is running")]
    Running,
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error("cannot {0}: {1}")]
    System(String, io::Error),
}

fn cannot<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Error {
    |error| Error::System(action.into(), error.into())
}

/// Without systemd there is nobody to tell.
fn notify(state: NotifyState<'_>) {
    let _ = sd_notify::notify(false, &[state]);
}

fn lock() -> Result<Flock<File>, Error> {
    if !geteuid().is_root() {
        return Err(Error::NotRoot);
    }
    let open = || {
        fs::create_dir_all(RUNTIME_PATH)?;
        fs::set_permissions(RUNTIME_PATH, Permissions::from_mode(0o755))?;
        let mut options = File::options();
        options.create(true).append(true).mode(0o600);
        options.open(Path::new(RUNTIME_PATH).join("lock"))
    };
    let file = open().map_err(cannot(format!("use {RUNTIME_PATH}")))?;
    Flock::lock(file, FlockArg::LockExclusiveNonblock).map_err(|_| Error::Running)
}

/// Threads inherit the mask, so this comes before the first of them.
fn catch_signals() -> nix::Result<SignalFd> {
    let signals = SigSet::from_iter([Signal::SIGHUP, Signal::SIGINT, Signal::SIGTERM]);
    signals.thread_block()?;
    SignalFd::with_flags(&signals, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)
}

struct Service {
    config_path: PathBuf,
    config_error: Option<String>,
    attachments: Attachments,
    published: Published,
    store: SharedStore,
    inbox: Inbox,
    signals: SignalFd,
    metrics: Option<http::Server>,
    latest_status: Option<(Instant, Status)>,
    save_at: Option<Instant>,
    /// How often systemd wants a sign of life, and when the next is due.
    watchdog: Option<(Duration, Instant)>,
}

/// Runs until SIGTERM or SIGINT. Without a `config` it reads the usual file, if there is one.
pub fn serve(config: Option<&Path>) -> Result<(), Error> {
    let signals = catch_signals().map_err(cannot("catch signals"))?;
    let _lock = lock()?;
    let config_path = config.unwrap_or(Path::new(CONFIG_PATH));
    let config = match config.is_some() || config_path.exists() {
        true => Config::read(config_path)?,
        false => Config::default(),
    };
    let store = Store::open(Path::new(PROFILES_PATH));
    let store = Rc::new(RefCell::new(
        store.map_err(cannot(format!("use {PROFILES_PATH}")))?,
    ));
    let mut micros = 0;
    let watchdog = sd_notify::watchdog_enabled(false, &mut micros);
    let mut service = Service {
        config_path: config_path.into(),
        config_error: None,
        attachments: Attachments::recall(Rc::clone(&store)),
        published: Published::recall(),
        store,
        inbox: Inbox::new().map_err(cannot("make an event descriptor"))?,
        signals,
        metrics: None,
        latest_status: None,
        save_at: None,
        watchdog: watchdog.then(|| (Duration::from_micros(micros / 2), Instant::now())),
    };
    answer_promptly();
    service.apply(&config);
    control::start(service.inbox.courier.clone())
        .map_err(cannot(format!("listen on {SOCKET_PATH}")))?;
    log::info(format_args!(
        "version {} is ready",
        env!("CARGO_PKG_VERSION")
    ));
    notify(NotifyState::Ready);

    let result = service.run();
    notify(NotifyState::Stopping);
    let _ = fs::remove_file(SOCKET_PATH);
    service.save();
    log::info("stopping; every target goes on natively");
    result
}

/// Unloads what a daemon has loaded. None may be running.
pub fn unpublish() -> Result<(), Error> {
    let _lock = lock()?;
    Published::recall().configure(&[], || ());
    Ok(())
}

impl Service {
    fn apply(&mut self, config: &Config) {
        if let Err(error) = Device::open().and_then(|device| switch::restore(&device)) {
            log::warn(error);
        }
        self.attachments.configure(&config.rules);
        self.resume();
        self.published
            .configure(&config.publications, || notify(NotifyState::Watchdog));
        if self.metrics.as_ref().map(|server| server.address) != config.metrics {
            self.metrics = None;
            self.metrics = config.metrics.and_then(|address| {
                let server = http::Server::start(address, self.inbox.courier.clone());
                let warn =
                    |error| log::warn(format_args!("cannot serve metrics on {address}: {error}"));
                server.map_err(warn).ok()
            });
        }
    }

    fn resume(&mut self) {
        self.attachments.resume(|| notify(NotifyState::Watchdog));
    }

    fn reload(&mut self) {
        notify(NotifyState::Reloading);
        let config = Config::read(&self.config_path);
        self.config_error = config.as_ref().err().map(ToString::to_string);
        match config {
            Ok(config) => {
                self.apply(&config);
                log::info(format_args!("reloaded {:?}", self.config_path));
            }
            Err(error) => log::warn(format_args!("{error}; the running rules stay in force")),
        }
        self.latest_status = None;
        notify(NotifyState::Ready);
    }

    fn save(&mut self) {
        self.store.borrow_mut().save();
        self.save_at = None;
        self.log_store();
    }

    fn log_store(&self) {
        self.store
            .borrow_mut()
            .take_warnings()
            .into_iter()
            .for_each(log::warn);
    }

    /// Does what is due, and returns how long until more is.
    fn keep_time(&mut self) -> PollTimeout {
        let now = Instant::now();
        if let Some((interval, due)) = self.watchdog.as_mut().filter(|(_, due)| *due <= now) {
            notify(NotifyState::Watchdog);
            *due = now + *interval;
        }
        if self.save_at.is_some_and(|due| due <= now) {
            self.save();
        } else if self.store.borrow().has_unsaved() {
            self.save_at.get_or_insert(now + SAVE_DELAY);
        }
        let next = self
            .watchdog
            .map(|(_, due)| due)
            .into_iter()
            .chain(self.save_at)
            .min();
        next.map_or(PollTimeout::NONE, |due| {
            // poll() rounds down to milliseconds.
            let wait = due - now + Duration::from_millis(1);
            wait.try_into().unwrap_or(PollTimeout::MAX)
        })
    }

    /// Returns whether there are signals, whether there are letters, and the sessions that ask.
    fn wait(&self, timeout: PollTimeout) -> Result<(bool, bool, Vec<usize>), Error> {
        let (indices, sessions): (Vec<_>, Vec<_>) = self.attachments.poll_fds().unzip();
        let own = [self.signals.as_fd(), self.inbox.as_fd()];
        let own = own.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        let mut sources = Vec::from_iter(own.into_iter().chain(sessions));
        match poll(&mut sources, timeout) {
            Ok(_) | Err(Errno::EINTR) => {}
            Err(errno) => return Err(cannot("wait for events")(errno)),
        }
        let ready = Vec::from_iter(sources.iter().map(|source| source.any() == Some(true)));
        let asking = indices
            .into_iter()
            .zip(&ready[2..])
            .filter(|(_, ready)| **ready);
        Ok((ready[0], ready[1], asking.map(|(index, _)| index).collect()))
    }

    fn run(&mut self) -> Result<(), Error> {
        loop {
            let timeout = self.keep_time();
            let (signals, letters, asking) = self.wait(timeout)?;
            asking
                .into_iter()
                .for_each(|index| self.attachments.serve(index));
            self.attachments.remove_ended();
            self.log_store();
            while let Some(Ok(Some(signal))) = signals.then(|| self.signals.read_signal()) {
                match signal.ssi_signo as i32 {
                    libc::SIGHUP => self.reload(),
                    _ => return Ok(()),
                }
            }
            for letter in letters.then(|| self.inbox.take()).into_iter().flatten() {
                if letter.from_root {
                    self.latest_status = None;
                }
                // The client's thread may have given up.
                let _ = letter.reply.send(self.answer(letter.request));
            }
        }
    }

    fn answer(&mut self, request: Request) -> Response {
        let done = match request {
            Request::Status => return Response::Status(self.status().into()),
            Request::Attach { target, tuning } => self.attachments.attach(target, tuning),
            Request::Detach { target } => self.attachments.detach(&target),
            Request::Resume => {
                self.resume();
                Ok("Resumed.".into())
            }
        };
        done.map_or_else(|error| Response::Refused(error.to_string()), Response::Done)
    }

    fn status(&mut self) -> Status {
        self.latest_status
            .take_if(|(made, _)| made.elapsed() > STATUS_AGE);
        let (_, status) = self.latest_status.get_or_insert_with(|| {
            let (targets, past_pids) = self.attachments.status();
            let status = Status {
                schema: SCHEMA,
                version: env!("CARGO_PKG_VERSION").into(),
                module: Module::now(),
                config_error: self.config_error.clone(),
                targets,
                published: self.published.status(),
                past_pids,
            };
            (Instant::now(), status)
        });
        status.clone()
    }
}
