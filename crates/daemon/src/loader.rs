//! Loads safe libraries for a daemon that lacks CAP_SYS_MODULE.
//!
//! systemd starts a loader for each connection to its socket. The daemon sends one line of JSON
//! that names a rule, and gets one back. The loader believes none of it: it reads root's
//! configuration itself, and loads only what a rule there says, with that rule's name and grants.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use underpass_abi::GrantError;
use underpass_abi::sys::up_grants;
use underpass_safecall::{self as safecall, Library};

use crate::config::{self, Config};
use crate::protocol::{Envelope, VERSION};
use crate::publication::{Code, Publication};

const SOCKET_PATH: &str = "/run/underpass-loader";
/// Longer than its unit lets a loader run.
const PATIENCE: Duration = Duration::from_secs(90);
const MAX_LINE: u64 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the daemon lacks CAP_SYS_MODULE, and cannot reach its loader at {SOCKET_PATH}: {0}; \
         run `systemctl start underpass-loader.socket`, and reload the daemon"
    )]
    Unreachable(io::Error),
    #[error("the exchange between the daemon and its loader failed: {0}")]
    Exchange(#[from] io::Error),
    #[error("the loader is of another version; restart the daemon")]
    Version,
    #[error("the loader's configuration file has no such rule; it must be the daemon's file")]
    NoRule,
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Grants(#[from] GrantError),
    #[error(transparent)]
    Safecall(#[from] safecall::Error),
    #[error("{0}")]
    Refused(String),
}

#[derive(Serialize, Deserialize)]
struct Request {
    file: PathBuf,
    name: Option<String>,
    users: Vec<String>,
    groups: Vec<String>,
    replace: bool,
    /// A loader that does not know this finds the name taken, and so loses no data.
    #[serde(default)]
    upgrade: bool,
}

/// What is to become of a library that has the rule's name.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// There is none.
    Load,
    /// It goes, with its data.
    Replace,
    /// It gets the new code, and keeps its data and its grants.
    Upgrade,
}

type Response = Result<(), String>;

fn send(mut output: impl Write, message: &impl Serialize) -> io::Result<()> {
    output.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
    output.flush()
}

fn receive<T: DeserializeOwned>(input: impl Read) -> io::Result<T> {
    let mut line = String::new();
    match BufReader::new(input.take(MAX_LINE)).read_line(&mut line)? {
        0 => Err(io::Error::other("the other side hung up")),
        _ => Ok(serde_json::from_str(&line)?),
    }
}

fn load_here(
    library: &Library,
    rule: &Publication,
    grants: &up_grants,
    mode: Mode,
) -> Result<(), safecall::Error> {
    let name = rule.name.as_deref().unwrap_or(library.name());
    match mode {
        Mode::Load => safecall::load(library, name, grants),
        Mode::Replace => safecall::replace(library, name, grants),
        Mode::Upgrade => safecall::upgrade(library, name),
    }
}

/// Loads the `library` from the `file` of `rule`, through the loader if this process may not.
pub(crate) fn load(
    library: &Library,
    file: &Path,
    rule: &Publication,
    grants: &up_grants,
    mode: Mode,
) -> Result<(), Error> {
    match load_here(library, rule, grants, mode) {
        Err(safecall::Error::NoCapability) => {}
        done => return Ok(done?),
    }
    let stream = UnixStream::connect(SOCKET_PATH).map_err(Error::Unreachable)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let request = Request {
        file: file.into(),
        name: rule.name.clone(),
        users: rule.users.clone(),
        groups: rule.groups.clone(),
        replace: mode == Mode::Replace,
        upgrade: mode == Mode::Upgrade,
    };
    let version = VERSION;
    send(&stream, &Envelope { version, request })?;
    receive::<Response>(&stream)?.map_err(Error::Refused)
}

fn carry_out(config: Option<&Path>) -> Result<(), Error> {
    let Envelope::<Request> { version, request } = receive(io::stdin())?;
    if version != VERSION {
        return Err(Error::Version);
    }
    let rule = Publication {
        code: Code::Library(request.file.clone()),
        name: request.name,
        users: request.users,
        groups: request.groups,
        shared_state: false,
    };
    if !Config::find(config)?.publications.contains(&rule) {
        return Err(Error::NoRule);
    }
    let grants = up_grants::for_names(&rule.users, &rule.groups)?;
    let library = Library::read(&request.file)?;
    let mode = match (request.upgrade, request.replace) {
        (true, _) => Mode::Upgrade,
        (false, true) => Mode::Replace,
        (false, false) => Mode::Load,
    };
    Ok(load_here(&library, &rule, &grants, mode)?)
}

/// Answers the one request on standard input. A refusal is an answer, and no failure.
pub fn serve(config: Option<&Path>) -> Result<(), Error> {
    let response: Response = carry_out(config).map_err(|error| error.to_string());
    Ok(send(io::stdout(), &response)?)
}
