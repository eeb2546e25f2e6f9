//! `underpass run`: one command, from its start to its report.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::rc::Rc;

use underpass_abi::Device;

use crate::launch::{self, Command};
use crate::policy::Choice;
use crate::report::Report;
use crate::supervisor::Supervisor;
use crate::warm::{SharedStore, Store};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Launch(#[from] launch::Error),
    #[error("cannot accelerate: {0}")]
    Required(String),
    #[error("cannot write the report {path:?}: {source}")]
    Report { path: PathBuf, source: io::Error },
}

pub struct Run {
    pub command: Command,
    pub policy: Choice,
    /// Fail rather than run natively.
    pub require: bool,
    pub report: Option<PathBuf>,
    /// The folder of stored profiles, to start warm from and to add to.
    pub profiles: Option<PathBuf>,
    /// Put each site's code into the report.
    pub listings: bool,
}

/// Opened before the command starts, so that a bad path costs no run, but emptied only when there
/// is something to put in it.
struct ReportFile(Option<(PathBuf, File)>);

impl ReportFile {
    fn open(path: Option<&Path>) -> Result<Self, Error> {
        let opened = path.map(|path| {
            let file = File::options().append(true).create(true).open(path);
            Ok((
                path.to_owned(),
                file.map_err(|source| Error::Report {
                    path: path.into(),
                    source,
                })?,
            ))
        });
        opened.transpose().map(Self)
    }

    fn write(self, report: &Report) -> Result<(), Error> {
        let Some((path, mut file)) = self.0 else {
            return Ok(());
        };
        let mut write = || {
            if file.metadata()?.is_file() {
                file.set_len(0)?;
            }
            file.write_all((serde_json::to_string_pretty(report)? + "\n").as_bytes())
        };
        write().map_err(|source| Error::Report { path, source })
    }
}

/// To fault a page in again costs as much as translating an instruction.
fn keep_freed_memory() {
    for setting in [libc::M_TRIM_THRESHOLD, libc::M_MMAP_THRESHOLD] {
        // SAFETY: it changes only when malloc returns memory to the kernel.
        unsafe { libc::mallopt(setting, 16 << 20) };
    }
}

impl Run {
    /// Runs the command to its end. If it has to run natively, this tells `warn` why and then
    /// becomes the command, so it does not return.
    pub fn run(self, warn: impl Fn(&str)) -> Result<(ExitStatus, Report), Error> {
        self.supervise(warn, true)
    }

    /// The same for a caller that wants no report, which saves looking up the sites' names.
    pub fn run_for_status(self, warn: impl Fn(&str)) -> Result<ExitStatus, Error> {
        let names_sites = self.report.is_some();
        Ok(self.supervise(warn, names_sites)?.0)
    }

    fn supervise(
        self,
        warn: impl Fn(&str),
        names_sites: bool,
    ) -> Result<(ExitStatus, Report), Error> {
        let program = self.command.resolve()?;
        let file = ReportFile::open(self.report.as_deref())?;
        let (mut supervisor, store) = match self.supervisor(&program, &warn) {
            Ok(both) => both,
            Err(reason) => return Err(self.run_natively(reason, file, warn)),
        };
        let mut child = match self.command.spawn(supervisor.device()) {
            Ok(child) => child,
            Err(refusal @ (launch::Error::Enrolled | launch::Error::NotEnrolled(_))) => {
                drop(supervisor);
                return Err(self.run_natively(refusal.to_string(), file, warn));
            }
            Err(error) => return Err(error.into()),
        };

        launch::answer_promptly();
        keep_freed_memory();
        supervisor.spare_names(names_sites);
        supervisor.charge_thread();
        let mut supervisor = Ok(supervisor);
        let status = loop {
            let questions = supervisor.as_ref().ok().map(AsFd::as_fd);
            if let Some(status) = child.wait_or(questions)? {
                break status;
            }
            // Whatever goes wrong here, dropping the supervisor leaves the program running natively.
            supervisor = supervisor.and_then(|mut supervisor| {
                let Err(failure) = supervisor.serve() else {
                    return Ok(supervisor);
                };
                warn(&format!("{failure}; the program goes on natively"));
                Err(failure.to_string())
            });
        };
        // A process that is retired may add to the store.
        supervisor.iter_mut().for_each(Supervisor::retire_all);
        if let Some(mut store) = store.as_ref().map(|store| store.borrow_mut()) {
            store.save();
            store.take_warnings().iter().for_each(|text| warn(text));
        }
        let report = supervisor.and_then(|mut supervisor| {
            supervisor.charge_thread();
            supervisor.finish().map_err(|error| error.to_string())
        });
        let report = report.unwrap_or_else(Report::native);
        file.write(&report)?;
        match report.reason {
            Some(reason) if self.require => Err(Error::Required(reason)),
            _ => Ok((status, report)),
        }
    }

    fn supervisor(
        &self,
        program: &Path,
        warn: impl Fn(&str),
    ) -> Result<(Supervisor, Option<SharedStore>), String> {
        if launch::is_32_bit(program) {
            return Err(format!("{program:?} is a 32-bit program"));
        }
        let device = Device::open().map_err(|error| match crate::doctor::kernel_objection() {
            Some(objection) => objection,
            None => error.to_string(),
        })?;
        let store = self.profiles.as_ref().and_then(|folder| {
            let cold = |error| warn(&format!("starting cold: cannot use {folder:?}: {error}"));
            Some(Rc::new(RefCell::new(
                Store::open(folder).map_err(cold).ok()?,
            )))
        });
        let supervisor = Supervisor::new(device, self.policy, store.clone(), self.listings);
        Ok((supervisor.map_err(|error| error.to_string())?, store))
    }

    fn run_natively(&self, reason: String, file: ReportFile, warn: impl Fn(&str)) -> Error {
        if let Err(error) = file.write(&Report::native(reason.clone())) {
            return error;
        }
        if self.require {
            return Error::Required(reason);
        }
        warn(&format!("running natively: {reason}"));
        self.command.exec().into()
    }
}
