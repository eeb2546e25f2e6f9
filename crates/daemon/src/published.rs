//! The anycall programs and safe libraries that the file names. They live in the module, so they
//! serve without the daemon; it loads what is missing, and unloads what has lost its rule.

use std::path::Path;

use serde::{Deserialize, Serialize};
use underpass_abi::sys::up_grants;
use underpass_abi::{self as abi, GrantError, Regrant, RegrantError};
use underpass_anycall::{self as anycall, Object};
use underpass_safecall::{self as safecall, Library};

use crate::loader::Mode;
use crate::publication::{Code, Publication};
use crate::state_file::StateFile;
use crate::{builtin, loader, log, status};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Anycall(#[from] anycall::Error),
    #[error(transparent)]
    Safecall(#[from] safecall::Error),
    #[error(transparent)]
    Grants(#[from] GrantError),
    #[error(transparent)]
    Regrant(#[from] RegrantError),
    #[error("{0}; the loaded build serves on. To start anew, unload it and reload the daemon")]
    NotUpgraded(loader::Error),
    #[error(transparent)]
    Loader(#[from] loader::Error),
    #[error("there is no such built-in program")]
    NoBuiltin,
    #[error("another rule has the name {0}")]
    Twice(String),
    #[error(
        "{0} was loaded by hand, and is not as the rule says; unload it, and reload the daemon"
    )]
    ByHand(String),
    #[error("it has been unloaded; reload the daemon")]
    Unloaded,
    #[error("a call faulted while it held a lock; unload it, and reload the daemon")]
    Broken,
}

/// Something that a daemon has loaded.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Owned {
    code: Code,
    name: String,
    /// Tells it from what was loaded by hand under its name since: the module's id of a library,
    /// or a program's fingerprint. An older daemon or module gave none.
    #[serde(default)]
    identity: Option<u64>,
    /// The fingerprint of the build that a library last got from its rule. An older daemon kept none.
    #[serde(default)]
    build: Option<u64>,
}

pub struct Published {
    owned: Vec<Owned>,
    state_file: StateFile<Owned>,
    /// For each rule, its name in the module, or why it is not there.
    outcomes: Vec<(Code, Result<String, String>)>,
}

impl Owned {
    /// The identity of what has its name in the module now, or None if nothing has.
    fn current_identity(&self) -> Result<Option<Option<u64>>, Error> {
        if let Code::Library(_) = self.code {
            return match safecall::instance(&self.name) {
                Err(safecall::Error::Unknown(_) | safecall::Error::NoModule) => Ok(None),
                id => Ok(Some(id?)),
            };
        }
        let programs = match anycall::list() {
            Err(anycall::Error::NoModule) => Vec::new(),
            programs => programs?,
        };
        let program = programs.into_iter().find(|one| one.name == self.name);
        Ok(program.map(|one| Some(one.fingerprint)))
    }

    /// Returns false if it has been unloaded, or something else has taken its name.
    fn confirm(&mut self) -> bool {
        match self.current_identity() {
            Ok(Some(now)) => {
                self.identity = self.identity.or(now);
                self.identity == now
            }
            Ok(None) => false,
            // What cannot be listed cannot be unloaded either.
            Err(_) => true,
        }
    }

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

/// Returns false if the module is too old for this, so that only a replacement can change them.
fn set_grants(kind: abi::Published, wanted: &Owned, grants: &up_grants) -> Result<bool, Error> {
    match abi::regrant(kind, &wanted.name, Regrant::Set, grants) {
        Err(RegrantError::OldModule) => return Ok(false),
        done => done?,
    }
    log::info(format_args!("changed the grants of {}", wanted.name));
    Ok(true)
}

/// What it takes to carry out a rule.
#[derive(PartialEq)]
enum Step {
    Keep,
    Load,
    Replace,
}

impl Published {
    pub fn recall() -> Self {
        let (state_file, owned) = StateFile::read("published");
        Self {
            owned,
            state_file,
            outcomes: Vec::new(),
        }
    }

    fn owner_of(&self, wanted: &Owned) -> Option<&Owned> {
        self.owned.iter().find(|old| old.clashes(wanted))
    }

    /// `fits` says whether what is loaded under the name is as the rule says, if anything is.
    /// What was loaded by hand may serve for a rule, but is never replaced.
    fn step(&self, wanted: &Owned, fits: Option<bool>) -> Result<Step, Error> {
        match (fits, self.owner_of(wanted)) {
            (None, _) => Ok(Step::Load),
            (Some(true), _) => Ok(Step::Keep),
            (Some(false), Some(_)) => Ok(Step::Replace),
            (Some(false), None) => Err(Error::ByHand(wanted.name.clone())),
        }
    }

    /// Replacing a program makes its open handles stale, so only another build does that.
    fn load_program(
        &self,
        wanted: &Owned,
        object: &Object,
        grants: up_grants,
        shared_state: bool,
    ) -> Result<Step, Error> {
        let loaded = (anycall::list()?.into_iter()).find(|loaded| loaded.name == wanted.name);
        let is_same_build = loaded.as_ref().is_some_and(|loaded| {
            (loaded.fingerprint, loaded.shared_state) == (object.fingerprint(), shared_state)
        });
        let fits = loaded.map(|it| is_same_build && grants_are(&grants, &it.users, &it.groups));
        let step = self.step(wanted, fits)?;
        if step == Step::Replace
            && is_same_build
            && set_grants(abi::Published::Program, wanted, &grants)?
        {
            return Ok(Step::Keep);
        }
        let options = anycall::Options {
            grants,
            shared_state,
            replace: step == Step::Replace,
        };
        if step != Step::Keep {
            anycall::load(&wanted.name, object, &options)?;
        }
        Ok(step)
    }

    /// A library of ours keeps its data through any change of its rule or its file.
    fn load_library(
        &mut self,
        wanted: &Owned,
        (library, file): (&Library, &Path),
        grants: up_grants,
        rule: &Publication,
    ) -> Result<Step, Error> {
        let loaded = (safecall::list()?.into_iter()).find(|loaded| loaded.name == wanted.name);
        let is_granted = loaded.map(|it| grants_are(&grants, &it.users, &it.groups));
        let owner = self.owner_of(wanted);
        let is_same_file = owner.is_none_or(|old| old.code == wanted.code);
        let old_build = owner.and_then(|old| old.build);
        let is_same_build = is_same_file && old_build.is_none_or(|old| Some(old) == wanted.build);
        let step = self.step(wanted, is_granted.map(|it| it && is_same_build))?;
        let load = |mode| loader::load(library, file, rule, &grants, mode);
        let upgrade = || load(Mode::Upgrade).map_err(Error::NotUpgraded);
        let regrant = || match is_granted {
            Some(true) => Ok(true),
            _ => set_grants(abi::Published::Library, wanted, &grants),
        };
        let mode = match step {
            Step::Keep => return Ok(step),
            Step::Load => Mode::Load,
            // A build that is refused must not stand in the way of a revocation.
            Step::Replace if is_same_file => match (regrant()?, is_same_build) {
                (true, true) => return Ok(Step::Keep),
                (true, false) => return upgrade().map(|()| step),
                (false, _) => Mode::Replace,
            },
            // The rule's grants are meant for its new file, and so wait for that.
            Step::Replace => return upgrade().and_then(|()| regrant()).map(|_| step),
        };
        // The loader finishes even if we stop, and the next daemon must know whose the library is.
        let mut expected = self.owned.clone();
        match expected.iter_mut().find(|old| old.clashes(wanted)) {
            Some(old) => old.identity = None,
            None => expected.push(wanted.clone()),
        }
        let _ = self.state_file.write(expected);
        load(mode)?;
        Ok(step)
    }

    /// Nothing that is loaded is touched until the file has been read and the users are known.
    fn publish(&mut self, rule: &Publication, taken: &[Owned]) -> Result<Owned, Error> {
        let grants = up_grants::for_names(&rule.users, &rule.groups)?;
        let claim = |default: &str| {
            let wanted = Owned {
                code: rule.code.clone(),
                name: rule.name.as_deref().unwrap_or(default).into(),
                identity: None,
                build: None,
            };
            match taken.iter().any(|other| other.clashes(&wanted)) {
                true => Err(Error::Twice(wanted.name)),
                false => Ok(wanted),
            }
        };
        let program = |wanted: Owned, object: Object| {
            let step = self.load_program(&wanted, &object, grants, rule.shared_state);
            step.map(|step| (step, wanted))
        };
        let (step, mut wanted) = match &rule.code {
            Code::Builtin(name) => {
                let object = builtin::object(name).ok_or(Error::NoBuiltin)?;
                program(claim(name)?, object)?
            }
            Code::Program(path) => {
                let stem = path.file_stem().unwrap_or_default().to_string_lossy();
                program(claim(&stem)?, Object::read(path)?)?
            }
            Code::Library(path) => {
                let library = Library::read(path)?;
                let wanted = Owned {
                    build: Some(library.fingerprint()),
                    ..claim(library.name())?
                };
                (
                    self.load_library(&wanted, (&library, path), grants, rule)?,
                    wanted,
                )
            }
        };
        if step != Step::Keep {
            log::info(format_args!("loaded {} as {}", wanted.code, wanted.name));
            wanted.confirm();
            self.owned.retain(|old| !old.clashes(&wanted));
            self.owned.push(wanted.clone());
            // The next rule may block for ever. A failure is logged, and tried again after it.
            let _ = self.state_file.write(self.owned.clone());
        }
        Ok(wanted)
    }

    /// Fails if something without a rule stays loaded, or if the state file cannot be written.
    pub fn configure(&mut self, rules: &[Publication]) -> Result<(), String> {
        let (mut in_force, mut failed) = (Vec::new(), Vec::new());
        self.outcomes.clear();
        for rule in rules {
            self.owned.retain_mut(Owned::confirm);
            let outcome = (self.publish(rule, &in_force)).map_err(|error| error.to_string());
            match &outcome {
                Ok(wanted) => in_force.push(wanted.clone()),
                Err(error) => {
                    log::warn(format_args!("cannot load {}: {error}", rule.code));
                    failed.push(rule.code.kind());
                }
            }
            self.outcomes
                .push((rule.code.clone(), outcome.map(|wanted| wanted.name)));
        }
        let mut result = Ok(());
        self.owned.retain_mut(|old| {
            if !old.confirm() {
                return false;
            }
            // A rule that has failed may be this one's, mistyped.
            if failed.contains(&old.code.kind()) || in_force.iter().any(|new| new.clashes(old)) {
                return true;
            }
            let Err(error) = old.unload() else {
                log::info(format_args!("unloaded {}, which has no rule", old.code));
                return false;
            };
            log::warn(format_args!("cannot unload {}: {error}", old.code));
            result = Err(format!("{} stays loaded", old.code));
            true
        });
        let saved = self.state_file.write(self.owned.clone());
        result.and(saved.map_err(|error| error.to_string()))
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
