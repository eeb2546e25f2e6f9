//! The host's programs and files, with errors that name them.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Searched after `$PATH`, which for ordinary users lacks daemons such as nginx.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{program} is not installed; install the Debian package {package}")]
    Missing {
        program: &'static str,
        package: &'static str,
    },
    #[error("{program} failed:\n{output}")]
    Failed { program: String, output: String },
    #[error("cannot {action} {}: {source}", path.display())]
    Io {
        action: &'static str,
        path: PathBuf,
        source: io::Error,
    },
}

/// Adds to an I/O error what was being done, and to which file.
pub trait Context<T> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, action: &'static str, path: impl AsRef<Path>) -> Result<T, Error> {
        self.map_err(|source| Error::Io {
            action,
            path: path.as_ref().to_owned(),
            source: source.into(),
        })
    }
}

pub fn is_program(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
}

pub fn find(program: impl AsRef<OsStr>) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(env::split_paths(SYSTEM_PATH))
        .map(|dir| dir.join(program.as_ref()))
        .find(|path| is_program(path))
}

pub fn require(program: &'static str, package: &'static str) -> Result<PathBuf, Error> {
    find(program).ok_or(Error::Missing { program, package })
}

/// Runs `command` to its end and returns its standard output. A failure carries all it printed.
pub fn run(command: &mut Command) -> Result<String, Error> {
    let output = command.env("LC_ALL", "C").stdin(Stdio::null()).output();
    let output = output.cannot("run", command.get_program())?;
    let stdout = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        return Ok(stdout.into_owned());
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(Error::Failed {
        program: command.get_program().to_string_lossy().into_owned(),
        output: format!("{stdout}{stderr}").trim_end().to_owned(),
    })
}

/// Shows `message` until the result is dropped, if standard error is a terminal.
pub fn progress(message: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} ({elapsed})")
        .expect("the template is well formed");
    let bar = ProgressBar::new_spinner()
        .with_style(style)
        .with_message(message)
        .with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(100));
    bar
}
