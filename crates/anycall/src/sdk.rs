//! The SDK's files, which are embedded, and the compiler's command for a program.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

use tempfile::TempDir;

const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {0:?}: {1}")]
    Source(PathBuf, io::Error),
    #[error("the output would overwrite the source; name another with -o")]
    SameFile,
    #[error("cannot unpack the headers: {0}")]
    Unpack(io::Error),
    #[error("cannot run {0:?}: {1}; install clang, or name it in $CLANG")]
    NoCompiler(OsString, io::Error),
    #[error("the program does not compile")]
    Compile,
    #[error(transparent)]
    Object(#[from] crate::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// An object to load.
    Bpf,
    /// An executable to debug, for a program that takes words.
    Native,
}

/// Writes the SDK under `folder`, and returns the folder that has its Makefile.
pub fn unpack(folder: &Path) -> io::Result<PathBuf> {
    for (name, text) in FILES {
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, text)?;
    }
    Ok(folder.join("sdk/anycall"))
}

/// Keeps a name from being taken for an option, or for a file of options.
fn operand(path: &Path) -> PathBuf {
    match path.as_os_str().as_encoded_bytes() {
        [b'-' | b'@', ..] => Path::new(".").join(path),
        _ => path.to_owned(),
    }
}

/// Compiles `source`. The compiler's messages go to standard error.
pub fn build(
    source: &Path,
    output: &Path,
    target: Target,
    flags: &[OsString],
) -> Result<(), Error> {
    let identity = |path| fs::metadata(path).map(|it| (it.dev(), it.ino()));
    let original = identity(source).map_err(|error| Error::Source(source.into(), error))?;
    if identity(output).is_ok_and(|other| other == original) {
        return Err(Error::SameFile);
    }
    let folder = TempDir::with_prefix("underpass-anycall.").map_err(Error::Unpack)?;
    let sdk = unpack(folder.path()).map_err(Error::Unpack)?;

    let compiler = env::var_os("CLANG").unwrap_or_else(|| "clang".into());
    let mut command = Command::new(&compiler);
    match target {
        Target::Bpf => {
            let flags = include_str!("../../../sdk/anycall/bpf-flags.txt");
            command.args(flags.split_whitespace()).arg("-c")
        }
        Target::Native => {
            command.args(["-g", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-DANYCALL_MAIN"])
        }
    };
    // Without this, no two builds of one source would have the same fingerprint.
    let mut mapping = OsString::from("-fdebug-prefix-map=");
    mapping.extend([sdk.as_os_str(), "=/usr".as_ref()]);
    command.arg(mapping).arg("-I").arg(sdk.join("include"));
    command.args(["-x", "c"]).arg(operand(source));
    command.args(["-x", "none", "-o"]).arg(operand(output));
    let status = command.args(flags).status();
    if !status
        .map_err(|it| Error::NoCompiler(compiler, it))?
        .success()
    {
        return Err(Error::Compile);
    }
    if target == Target::Bpf && output.is_file() {
        crate::Object::read(output)?;
    }
    Ok(())
}
