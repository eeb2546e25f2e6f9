//! Unpacks Debian packages and all that they need into the cache, without installing them and
//! without root. Their programs are made to run from there, whatever system the host has.

use std::fs;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::cache;
use crate::host::{self, Context};

const LIBRARIES: &str = "usr/lib/x86_64-linux-gnu";
/// The folders whose programs only the tools run.
const HELPERS: [&str; 3] = ["usr/lib/gcc", "usr/libexec/gcc", "usr/lib/linux-kbuild"];

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot fetch {what}: {source}\ncheck the network; the cache is as it was")]
    Download { what: String, source: host::Error },
    #[error(transparent)]
    Host(#[from] host::Error),
}

pub struct Packages<'a> {
    /// What the packages are called in messages.
    pub what: String,
    pub suite: &'a str,
    pub has_backports: bool,
    pub names: Vec<String>,
    /// A program in /usr/bin is put into [`tools`] if its name starts with one of these.
    pub tools: &'a [&'a str],
}

/// The folder of a root's programs that run on the host.
pub fn tools(root: &Path) -> PathBuf {
    root.join("tools")
}

/// Returns the root in `dir`, and fetches it if need be. `finish` can change a new one before it is
/// published.
pub fn fetch(
    dir: &Path,
    packages: &Packages,
    finish: impl FnOnce(&Path) -> Result<(), host::Error>,
) -> Result<PathBuf, Error> {
    let root = dir.join("root");
    if root.exists() {
        return Ok(root);
    }
    let _progress = host::progress(format!("Fetching {}", packages.what));
    let _lock = cache::lock(dir)?;
    if !root.exists() {
        // The rename publishes a whole tree or none, so readers need no lock.
        let staging = dir.join("staging");
        if staging.exists() {
            fs::remove_dir_all(&staging).cannot("remove", &staging)?;
        }
        let made = unpack(packages, &staging).and_then(|()| {
            relocate(packages, &staging, &root)?;
            finish(&staging)?;
            Ok(fs::rename(&staging, &root).cannot("create", &root)?)
        });
        made.inspect_err(|_| drop(fs::remove_dir_all(&staging)))?;
    }
    Ok(root)
}

/// mmdebstrap knows Debian's mirror, so the host's own sources do not matter.
fn unpack(packages: &Packages, root: &Path) -> Result<(), Error> {
    let suite = packages.suite;
    let mut command = Command::new(host::require("mmdebstrap", "mmdebstrap")?);
    // Extracting runs no package's scripts, which is what the check is there for.
    command.args(["--quiet", "--variant=extract", "--mode=chrootless"]);
    command.arg("--skip=check/chrootless");
    command.arg(format!("--include={}", packages.names.join(",")));
    if packages.has_backports {
        command.arg(format!(
            "--aptopt=APT::Default-Release \"{suite}-backports\""
        ));
        command.arg(format!(
            "--setup-hook=cd \"$1/etc/apt\" && \
             sed -n 's/ {suite} main/ {suite}-backports main/p' sources.list >sources.list.d/backports.list"
        ));
    }
    let what = packages.what.clone();
    host::run(command.arg(suite).arg(root))
        .map(drop)
        .map_err(|source| Error::Download { what, source })
}

fn entries(dir: &Path) -> Result<Vec<PathBuf>, host::Error> {
    let entries = fs::read_dir(dir).and_then(|all| all.map(|it| Ok(it?.path())).collect());
    entries.cannot("read", dir)
}

/// The entry of `dir` whose name begins with `start` and ends with `end`.
pub fn find(dir: &Path, start: &str, end: &str) -> Result<PathBuf, host::Error> {
    let is_it = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with(start) && name.ends_with(end)
    };
    let found = entries(dir)?.into_iter().find(is_it);
    found
        .ok_or(io::ErrorKind::NotFound)
        .cannot("find", dir.join(format!("{start}*{end}")))
}

fn is_elf_program(path: &Path) -> bool {
    let mut magic = [0; 4];
    let read = fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic));
    let is_library = path.to_string_lossy().ends_with(".so");
    host::is_program(path) && !is_library && read.is_ok() && magic == *b"\x7fELF"
}

/// Puts a script in the place of each tool in `staging`, which starts it with the loader and the
/// libraries that will be in `root`.
fn relocate(packages: &Packages, staging: &Path, root: &Path) -> Result<(), host::Error> {
    let tools = tools(staging);
    fs::create_dir(&tools).cannot("create", &tools)?;
    let mut programs = Vec::new();
    for entry in walkdir::WalkDir::new(staging.join("usr")) {
        let entry = entry.cannot("read", staging)?;
        let path = entry.path().strip_prefix(staging).unwrap_or(entry.path());
        let name = entry.file_name().to_string_lossy();
        let is_tool = path.parent() == Some(Path::new("usr/bin"))
            && packages.tools.iter().any(|start| name.starts_with(start));
        if is_tool {
            let link = tools.join(entry.file_name());
            symlink(Path::new("..").join(path), &link).cannot("create", &link)?;
        }
        let is_helper = HELPERS
            .iter()
            .any(|it| path.to_string_lossy().starts_with(it));
        if (is_tool || is_helper) && entry.file_type().is_file() && is_elf_program(entry.path()) {
            programs.push(path.to_owned());
        }
    }
    // Before Debian 13, the C library is in /lib.
    let old_libraries = LIBRARIES.trim_start_matches("usr/");
    let [new, old] = [LIBRARIES, old_libraries].map(|dir| root.join(dir));
    let is_old = staging.join(old_libraries).exists();
    let loader = if is_old { &old } else { &new }.join("ld-linux-x86-64.so.2");
    let libraries = std::env::join_paths([new, old]).map_err(io::Error::other);
    let libraries = PathBuf::from(libraries.cannot("use", root)?);
    for program in programs {
        let mut real = program.clone().into_os_string();
        real.push(".real");
        let wrap = || {
            let [loader, libraries, target] =
                [&loader, &libraries, &root.join(&real)].map(|it| quoted(it));
            let script = [
                &b"#!/bin/sh\nexec "[..],
                &loader?,
                b" --argv0 \"$0\" --library-path ",
                &libraries?,
                b" ",
                &target?,
                b" \"$@\"\n",
            ];
            fs::rename(staging.join(&program), staging.join(&real))?;
            fs::write(staging.join(&program), script.concat())?;
            fs::set_permissions(staging.join(&program), fs::Permissions::from_mode(0o755))
        };
        wrap().cannot("wrap", &program)?;
    }
    Ok(())
}

fn quoted(path: &Path) -> io::Result<Vec<u8>> {
    let word = shlex::bytes::try_quote(path.as_os_str().as_bytes());
    Ok(word.map_err(io::Error::other)?.into_owned())
}
