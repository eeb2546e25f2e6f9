//! Builds `underpass.ko` for a guest kernel, and keeps the result under a hash of its sources.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;
use std::{env, io, thread};

use crate::cache::{self, Cache};
use crate::host::{self, Context};
use crate::{kernel, source_tree};

const EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sources.rs"));

/// How many builds to keep for each kernel.
const KEPT: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "the module's sources have no Kbuild; point UNDERPASS_MODULE_SOURCE at a kernel/ folder"
    )]
    NoKbuild,
    #[error("the module does not build for {release}: {source}")]
    Build {
        release: String,
        source: host::Error,
    },
    #[error(transparent)]
    Host(#[from] host::Error),
}

type Sources = BTreeMap<PathBuf, Cow<'static, [u8]>>;

/// Returns the path of the module for `kernel`, building it first if need be.
pub fn build(cache: &Cache, kernel: &kernel::Files, with_jmps: bool) -> Result<PathBuf, Error> {
    let sources = sources()?;
    let parts = sources.iter();
    let key = cache::key(parts.flat_map(|(name, text)| [name.as_os_str().as_bytes(), text]));
    let dir = cache.path("modules").join(&kernel.id);
    let variant = if with_jmps { "-jmps" } else { "" };
    let module = dir.join(format!("underpass{variant}-{key}.ko"));
    if mark_used(&module) {
        return Ok(module);
    }

    let _progress = host::progress(format!("Building the module for {}", kernel.release));
    let _lock = cache::lock(&dir)?;
    if module.exists() {
        return Ok(module);
    }
    // As in /lib/modules, `build` leads from a module to its kernel's headers.
    link(&dir.join("build"), &kernel.build)?;
    if let Some(tools) = &kernel.tools {
        link(&dir.join("tools"), tools)?;
    }
    let work = dir.join(format!("work{variant}"));
    mirror(&sources, &work)?;
    make(kernel, &work, with_jmps)?;
    let built = work.join("underpass.ko");
    fs::rename(&built, &module).cannot("find", &built)?;
    prune(&dir)?;
    Ok(module)
}

fn link(name: &Path, target: &Path) -> Result<(), host::Error> {
    let _ = fs::remove_file(name);
    symlink(target, name).cannot("create", name)
}

fn sources() -> Result<Sources, Error> {
    let mut sources = Sources::new();
    match env::var_os("UNDERPASS_MODULE_SOURCE").filter(|dir| !dir.is_empty()) {
        Some(dir) => {
            let dir = Path::new(&dir);
            for name in source_tree::list(dir).cannot("read", dir)? {
                let path = dir.join(&name);
                sources.insert(name, fs::read(&path).cannot("read", &path)?.into());
            }
        }
        None => sources.extend(
            EMBEDDED
                .iter()
                .map(|&(name, text)| (name.into(), text.into())),
        ),
    }
    if !sources.contains_key(Path::new("Kbuild")) {
        return Err(Error::NoKbuild);
    }
    Ok(sources)
}

/// Makes `work` hold exactly `sources`. Unchanged files keep their times, so make skips them.
fn mirror(sources: &Sources, work: &Path) -> Result<(), host::Error> {
    fs::create_dir_all(work).cannot("create", work)?;
    for name in source_tree::list(work).cannot("read", work)? {
        if !sources.contains_key(&name) {
            let path = work.join(name);
            fs::remove_file(&path).cannot("remove", &path)?;
        }
    }
    for (name, text) in sources {
        let path = work.join(name);
        if !fs::read(&path).is_ok_and(|old| old == **text) {
            let parent = path.parent().unwrap_or(work);
            fs::create_dir_all(parent).cannot("create", parent)?;
            fs::write(&path, text).cannot("write", &path)?;
        }
    }
    Ok(())
}

fn make(kernel: &kernel::Files, work: &Path, with_jmps: bool) -> Result<(), Error> {
    if kernel.tools.is_none() && kernel.build.join("vmlinux").exists() {
        host::require("pahole", "pahole")?;
    }
    let jobs = thread::available_parallelism().map_or(1, usize::from);
    let mut make = Command::new(host::require("make", "make")?);
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(
        kernel
            .tools
            .clone()
            .into_iter()
            .chain(env::split_paths(&path)),
    );
    // Kbuild heeds variables such as CC, V and MAKEFLAGS, and the key covers none of them.
    make.env_clear()
        .env("PATH", path.map_err(io::Error::other).cannot("use", work)?)
        .args(["--silent", "--keep-going", &format!("--jobs={jobs}"), "-C"])
        .arg(&kernel.build)
        .arg(format!("M={}", work.display()))
        .args(with_jmps.then_some("UNDERPASS_JMPS=y"))
        .arg("modules");
    host::run(&mut make)
        .map(drop)
        .map_err(|source| Error::Build {
            release: kernel.release.clone(),
            source,
        })
}

/// Moves `module` to the back of the queue for pruning. False if it does not exist.
fn mark_used(module: &Path) -> bool {
    // A read-only cache is never pruned, so a failure to set the time is harmless.
    File::open(module).is_ok_and(|file| {
        let _ = file.set_modified(SystemTime::now());
        true
    })
}

fn prune(dir: &Path) -> Result<(), host::Error> {
    let mut modules: Vec<_> = fs::read_dir(dir)
        .cannot("read", dir)?
        .filter_map(|entry| Some(entry.ok()?.path()))
        .filter(|path| path.extension().is_some_and(|extension| extension == "ko"))
        .collect();
    modules.sort_by_cached_key(|path| path.metadata().and_then(|meta| meta.modified()).ok());
    for path in modules.iter().rev().skip(KEPT) {
        fs::remove_file(path).cannot("remove", path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn set_age(path: &Path, seconds: u64) -> SystemTime {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        File::open(path).unwrap().set_modified(time).unwrap();
        time
    }

    #[test]
    fn mirror_touches_only_what_changed() {
        let work = tempfile::tempdir().unwrap();
        let path = |name| work.path().join(name);
        let sources = |files: &[(&str, &'static str)]| -> Sources {
            let files = files.iter();
            files
                .map(|(name, text)| (name.into(), text.as_bytes().into()))
                .collect()
        };
        let before = sources(&[("a/same.c", "1"), ("edited.c", "1"), ("gone.h", "1")]);
        mirror(&before, work.path()).unwrap();
        fs::write(path("a/same.o"), "object").unwrap();
        let time = set_age(&path("a/same.c"), 1);

        mirror(
            &sources(&[("a/same.c", "1"), ("edited.c", "2")]),
            work.path(),
        )
        .unwrap();
        assert_eq!(
            path("a/same.c").metadata().unwrap().modified().unwrap(),
            time
        );
        assert_eq!(fs::read(path("edited.c")).unwrap(), b"2");
        assert!(path("a/same.o").exists());
        assert!(!path("gone.h").exists());
    }

    #[test]
    fn prune_drops_the_least_recently_used() {
        let dir = tempfile::tempdir().unwrap();
        let module = |n| dir.path().join(format!("{n}.ko"));
        for n in 0..=KEPT {
            fs::write(module(n), "").unwrap();
            set_age(&module(n), n as u64);
        }
        assert!(mark_used(&module(0)));
        prune(dir.path()).unwrap();
        let gone: Vec<_> = (0..=KEPT).filter(|&n| !module(n).exists()).collect();
        assert_eq!(gone, [1]);
    }
}
