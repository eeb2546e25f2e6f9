//! The anycall programs and safe libraries that the file names. They live in the module, so they
//! serve without the daemon; it loads what is missing, and unloads what has lost its rule.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use underpass_abi::GrantError;
use underpass_abi::sys::up_grants;
use underpass_anycall::{self as anycall, Object};
use underpass_safecall::{self as safecall, Library};

use crate::{log, memory, status};

const MEMORY: &str = "published";

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Anycall(#[from] anycall::Error),
    #[error(transparent)]
    Safecall(#[from] safecall::Error),
    #[error(transparent)]
    Grants(#[from] GrantError),
    #[error("there is no such built-in program")]
    NoBuiltin,
    #[error("another rule has the name {0}")]
    Twice(String),
    #[error("{0} was loaded by hand, with other grants; unload it, and reload the daemon")]
    ByHand(String),
    #[error("it has been unloaded; reload the daemon")]
    Unloaded,
    #[error("a call faulted while it held a lock; unload it, and reload the daemon")]
    Broken,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Builtin(String),
    Program(PathBuf),
    Library(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Publication {
    pub code: Code,
    /// By default a library's own, or that of a program's file.
    pub name: Option<String>,
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub shared_state: bool,
}

/// Something that a daemon has loaded.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Owned {
    code: Code,
    name: String,
}

pub struct Published {
    owned: Vec<Owned>,
    /// For each rule, its name in the module, or why it is not there.
    outcomes: Vec<(Code, Result<String, String>)>,
}

impl Code {
    fn kind(&self) -> &'static str {
        match self {
            Self::Library(_) => "safecall",
            _ => "anycall",
        }
    }

    fn origin(&self) -> String {
        match self {
            Self::Builtin(name) => name.clone(),
            Self::Program(path) | Self::Library(path) => path.display().to_string(),
        }
    }
}

impl Display for Code {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind(), self.origin())
    }
}

impl Owned {
    fn clashes(&self, other: &Self) -> bool {
        (self.code.kind(), &self.name) == (other.code.kind(), &other.name)
    }

    fn unload(&self) -> Result<(), Error> {
        let unloaded = match self.code {
            Code::Library(_) => safecall::unload(&self.name).map_err(Error::from),
            _ => anycall::unload(&self.name).map_err(Error::from),
        };
        match unloaded {
            Err(Error::Safecall(safecall::Error::Unknown(_) | safecall::Error::NoModule)) => Ok(()),
            Err(Error::Anycall(anycall::Error::NotLoaded(_) | anycall::Error::NoModule)) => Ok(()),
            other => other,
        }
    }
}

/// The order of the names does not matter.
fn grants_are(grants: &up_grants, users: &[String], groups: &[String]) -> bool {
    let same = |one: &[String], other: &[String]| {
        one.iter().all(|name| other.contains(name)) && other.iter().all(|name| one.contains(name))
    };
    same(&grants.user_names(), users) && same(&grants.group_names(), groups)
}

/// Replacing a program makes its open handles stale, so one that is as it should be is left alone.
fn load_program(
    name: &str,
    object: &Object,
    grants: up_grants,
    shared_state: bool,
) -> Result<bool, Error> {
    let is_current = anycall::list()?.iter().any(|loaded| {
        (&*loaded.name, loaded.fingerprint, loaded.shared_state)
            == (name, object.fingerprint(), shared_state)
            && grants_are(&grants, &loaded.users, &loaded.groups)
    });
    let options = anycall::Options {
        grants,
        shared_state,
        replace: true,
    };
    if !is_current {
        anycall::load(name, object, &options)?;
    }
    Ok(!is_current)
}

impl Published {
    pub fn recall() -> Self {
        Self {
            owned: memory::recall(MEMORY),
            outcomes: Vec::new(),
        }
    }

    /// Replacing a library loses its data, so only a change of its rule does that.
    fn load_library(
        &self,
        wanted: &Owned,
        library: &Library,
        grants: up_grants,
    ) -> Result<bool, Error> {
        let mut loaded = safecall::list()?.into_iter();
        if let Some(loaded) = loaded.find(|loaded| loaded.name == wanted.name) {
            let old = self.owned.iter().find(|old| old.clashes(wanted));
            let same_grants = grants_are(&grants, &loaded.users, &loaded.groups);
            if same_grants && old.is_none_or(|old| old == wanted) {
                return Ok(false);
            }
            old.ok_or(Error::ByHand(loaded.name))?.unload()?;
        }
        safecall::load(library, &wanted.name, &grants)?;
        Ok(true)
    }

    /// Nothing that is loaded is touched until the file has been read and the users are known.
    fn publish(&self, rule: &Publication, taken: &[Owned]) -> Result<Owned, Error> {
        let grants = up_grants::for_names(&rule.users, &rule.groups)?;
        let claim = |default: &str| {
            let wanted = Owned {
                code: rule.code.clone(),
                name: rule.name.as_deref().unwrap_or(default).into(),
            };
            match taken.iter().any(|other| other.clashes(&wanted)) {
                true => Err(Error::Twice(wanted.name)),
                false => Ok(wanted),
            }
        };
        let program = |wanted: Owned, object: Object| {
            let loaded = load_program(&wanted.name, &object, grants, rule.shared_state);
            loaded.map(|loaded| (loaded, wanted))
        };
        let (loaded, wanted) = match &rule.code {
            Code::Builtin(name) => {
                let object = underpass_anycall_tools::builtin(name).ok_or(Error::NoBuiltin)?;
                program(claim(name)?, object)?
            }
            Code::Program(path) => {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                program(claim(&stem)?, Object::read(path)?)?
            }
            Code::Library(path) => {
                let library = Library::read(path)?;
                let wanted = claim(library.name())?;
                (self.load_library(&wanted, &library, grants)?, wanted)
            }
        };
        if loaded {
            log::info(format_args!("loaded {} as {}", wanted.code, wanted.name));
        }
        Ok(wanted)
    }

    /// Calls `progress` after each rule.
    pub fn configure(&mut self, rules: &[Publication], progress: impl Fn()) {
        let (mut kept, mut failed) = (Vec::new(), Vec::new());
        self.outcomes.clear();
        for rule in rules {
            let outcome = self.publish(rule, &kept).map_err(|error| error.to_string());
            match &outcome {
                Ok(owned) => kept.push(owned.clone()),
                Err(error) => {
                    log::warn(format_args!("cannot load {}: {error}", rule.code));
                    failed.push(rule);
                }
            }
            self.outcomes
                .push((rule.code.clone(), outcome.map(|owned| owned.name)));
            progress();
        }
        for old in std::mem::take(&mut self.owned) {
            // A rule that has failed may be this one's, mistyped.
            let in_doubt = failed
                .iter()
                .any(|rule| rule.code.kind() == old.code.kind());
            if kept.iter().any(|new| new.clashes(&old)) {
                continue;
            } else if in_doubt {
                kept.push(old);
            } else if let Err(error) = old.unload() {
                log::warn(format_args!("cannot unload {}: {error}", old.code));
                kept.push(old);
            } else {
                log::info(format_args!("unloaded {}, which has no rule", old.code));
            }
        }
        self.owned = kept;
        memory::keep(MEMORY, &self.owned);
    }

    pub fn status(&self) -> Vec<status::Published> {
        if self.outcomes.is_empty() {
            return Vec::new();
        }
        let programs = anycall::list().unwrap_or_default();
        let libraries = safecall::list().unwrap_or_default();
        let trouble = |code: &Code, name: &String| match code {
            Code::Library(_) => match libraries.iter().find(|one| one.name == *name) {
                Some(library) => library.broken.then_some(Error::Broken),
                None => Some(Error::Unloaded),
            },
            _ => (!programs.iter().any(|one| one.name == *name)).then_some(Error::Unloaded),
        };
        let describe = |(code, outcome): &(Code, Result<String, String>)| status::Published {
            kind: code.kind().into(),
            origin: code.origin(),
            name: outcome.clone().ok(),
            error: match outcome {
                Ok(name) => trouble(code, name).map(|error| error.to_string()),
                Err(error) => Some(error.clone()),
            },
        };
        self.outcomes.iter().map(describe).collect()
    }
}
