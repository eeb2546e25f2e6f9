//! Carries out a plan on the machine that it runs on, be that a host or a guest.

mod capture;
mod census;
mod client;
mod counts;
mod error;
mod fixture;
mod library;
mod postgres;
mod running;
mod server;
mod steady;

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;
use underpass_harness::Figures;

use self::census::Census;
pub use self::client::CONNECTIONS;
use self::counts::Counts;
pub use self::error::Error;
use self::error::cannot;
use crate::plan::{Answer, Fixture, Plan, Run, Sample, Storage, Work};

const TMPFS: &str = "/dev/shm";
const COMPLAINT_LINES: usize = 3;

pub struct Runner {
    underpass: PathBuf,
    counting: bool,
    memory: TempDir,
    disk: Option<TempDir>,
}

impl Runner {
    pub fn new(underpass: &Path, plan: &Plan) -> Result<Self, Error> {
        Ok(Self {
            underpass: underpass.to_owned(),
            counting: plan.counting,
            memory: scratch(Path::new(TMPFS))?,
            disk: plan.disk.as_deref().map(scratch).transpose()?,
        })
    }

    pub fn answer(&self, run: &Run) -> Answer {
        let log = self.memory.path().join("log");
        self.sample(run, &log).map_err(|error| {
            let log = fs::read(&log).unwrap_or_default();
            let log = String::from_utf8_lossy(&log);
            let mut lines: Vec<_> = log.lines().rev().take(COMPLAINT_LINES).collect();
            let error = error.to_string();
            lines.push(&error);
            lines.reverse();
            lines.join(": ")
        })
    }

    /// Times the paths of `work`, which must not end by itself, in the ring-3 harness.
    pub fn capture(&self, work: &Work, fixtures: &[Fixture]) -> Result<Figures, Error> {
        make_all(self.memory.path(), fixtures)?;
        capture::figures(work, self.memory.path())
    }

    fn sample(&self, run: &Run, log: &Path) -> Result<Sample, Error> {
        if run.accelerate.is_some() {
            let _ = fs::remove_dir_all(self.profiles());
        }
        // A command's first run may do more, such as setting access times. That is no gain of ours.
        let earlier_runs = match run.work {
            Work::Whole { .. } if self.counting && run.accelerate.is_none() => 1,
            _ => run.earlier_runs,
        };
        for _ in 0..earlier_runs {
            self.start(run, log, None)?;
        }
        let mut sample = self.start(run, log, None)?;
        if run.accelerate.is_none() || sample.native_cpu_ns.is_some() {
            return Ok(sample);
        }
        let counts = self.take_counts()?;
        sample.calls = counts.syscalls + counts.unhooked_calls;
        sample.bypassed = counts.bypassed;
        (sample.supervisor_ns, sample.net_saved_ns) =
            (counts.supervisor_ns as u64, counts.net_saved_ns as i64);
        // A footprint needs its supervisor.
        if self.counting && counts.unhooked_calls > 0 && !matches!(run.work, Work::Footprint(_)) {
            let native = Run {
                accelerate: None,
                ..run.clone()
            };
            let mut census = None;
            self.start(&native, log, Some(&mut census))?;
            let calls = census.map(Census::calls).transpose();
            let calls = calls.map_err(cannot("count the calls"))?;
            sample.calls = calls.unwrap_or(sample.calls).max(sample.bypassed);
        }
        Ok(sample)
    }

    /// Removes the report, so that no later run can be credited with it.
    fn take_counts(&self) -> Result<Counts, Error> {
        let take = || {
            let text = fs::read(self.report())?;
            fs::remove_file(self.report())?;
            io::Result::Ok(serde_json::from_slice(&text)?)
        };
        take().map_err(cannot("read the report of the run"))
    }

    fn report(&self) -> PathBuf {
        self.memory.path().join("report.json")
    }

    fn profiles(&self) -> PathBuf {
        self.memory.path().join("profiles")
    }

    /// With `census`, it leaves there what has counted the program's calls.
    fn start(
        &self,
        run: &Run,
        log: &Path,
        census: Option<&mut Option<Census>>,
    ) -> Result<Sample, Error> {
        let log = File::create(log).map_err(cannot("create a log"))?;
        let folder = match (run.place, &self.disk) {
            (Storage::Current, _) => Path::new("."),
            (Storage::Disk, Some(disk)) => disk.path(),
            _ => self.memory.path(),
        };
        make_all(folder, &run.fixtures)?;
        let _libraries = library::load_all(&run.fixtures)?;
        if let Some(census) = census {
            *census = Some(Census::start().map_err(cannot("count the calls"))?);
        }
        let is_attached = self.counting && matches!(run.work, Work::Serve { .. });
        let launcher = self.launcher(run).into_iter().filter(|_| !is_attached);
        let launcher = Vec::from_iter(launcher);
        let command = |before: &[OsString], program: &[OsString]| {
            let words = [before, &launcher, program].concat();
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).current_dir(folder);
            command.stdin(Stdio::null()).stderr(log);
            command
        };

        let mut sample = Sample::default();
        match &run.work {
            Work::Timed(program) => {
                [sample.elapsed_ns, sample.cpu_ns] = numbers(command(&[], program))?;
            }
            Work::Whole { timer, command: c } => {
                [sample.elapsed_ns, sample.cpu_ns] = numbers(command(&[timer.into()], c))?;
            }
            Work::Footprint(program) => [sample.resident_bytes] = numbers(command(&[], program))?,
            Work::Serve {
                server,
                warm_up,
                warm_up_ns,
                requests,
            } => {
                let load = server::Load {
                    warm_up: *warm_up,
                    warm_up_ns: *warm_up_ns,
                    requests: *requests,
                };
                let command = |words: &[OsString]| command(&[], words);
                sample = match run.accelerate.as_ref().filter(|_| is_attached) {
                    Some(options) => {
                        steady::count(&self.underpass, options, server, folder, &load, command)?
                    }
                    None => server::measure(server, folder, &load, command)?,
                };
            }
        }
        Ok(sample)
    }

    /// The words that go before the program's own.
    fn launcher(&self, run: &Run) -> Vec<OsString> {
        let Some(options) = &run.accelerate else {
            return Vec::new();
        };
        let mut words = vec![self.underpass.clone().into()];
        words.extend(["run", "--require"].map(OsString::from));
        match run.earlier_runs {
            0 => words.push("--cold".into()),
            _ => words.extend(["--profiles".into(), self.profiles().into()]),
        }
        words.extend(options.iter().map(OsString::from));
        words.extend(["--report".into(), self.report().into(), "--".into()]);
        words
    }
}

fn make_all(folder: &Path, fixtures: &[Fixture]) -> Result<(), Error> {
    fixtures.iter().try_for_each(|wanted| {
        fixture::make(folder, wanted).map_err(cannot(format!("create {}", wanted.name)))
    })
}

fn scratch(parent: &Path) -> Result<TempDir, Error> {
    // nginx's workers give up root, and must still read their files.
    let open_up =
        |dir: TempDir| fs::set_permissions(&dir, Permissions::from_mode(0o755)).map(|()| dir);
    TempDir::with_prefix_in("underpass-bench.", parent)
        .and_then(open_up)
        .map_err(cannot(format!("create a folder in {}", parent.display())))
}

/// Runs `command`, and returns the numbers on the last line of its output.
fn numbers<const N: usize>(mut command: Command) -> Result<[u64; N], Error> {
    let output = command.output();
    let output = output.map_err(cannot(format!("run {}", command.get_program().display())))?;
    if !output.status.success() {
        return Err(Error::Failed(output.status));
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let words = text.lines().last().unwrap_or_default().split(' ');
    let numbers: Option<Vec<u64>> = words.map(|word| word.parse().ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or(Error::NoResult)
}
