//! Compiles a library with the SDK, which the executable carries.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::error::Error;
use crate::library::Library;
use crate::stubs;

macro_rules! sdk {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../sdk/safecall/", $name)))),*]
    };
}

const SDK: &[(&str, &str)] = sdk![
    "include/underpass/safe.h",
    "include/underpass/safecall.h",
    "include/underpass/underpass_safecall.h",
    "library.ld",
    "support.c"
];

const COMPILE: &[&str] = &[
    "-O2",
    "-Wall",
    "-Wextra",
    // The types of the variables are part of the layout that an upgrade compares.
    "-g",
    "-ffreestanding",
    "-fPIE",
    "-fvisibility=hidden",
    "-ffunction-sections",
    "-fomit-frame-pointer",
    // As for kernel code: interrupts use the stack, and the vector registers are the caller's.
    "-mno-red-zone",
    "-mgeneral-regs-only",
    "-mpreferred-stack-boundary=3",
    "-fcf-protection=branch",
    "-fno-strict-aliasing",
    "-fno-delete-null-pointer-checks",
    // The module's register.
    "-ffixed-r15",
    // These would bring in an indirect jump, TLS, a loop on the stack pointer and unwinding.
    "-fno-jump-tables",
    "-fno-stack-protector",
    "-fno-stack-clash-protection",
    "-fno-asynchronous-unwind-tables",
];

/// Not libgcc, whose functions may use the red zone and the vector registers.
const LINK: &[&str] = &[
    "-nostdlib",
    "-static-pie",
    "-Wl,--gc-sections,--build-id=none,--entry=0,-z,text,-z,noexecstack,-z,norelro",
];

/// Writes the SDK into `folder`. Its `include` is what a client's compiler needs.
pub fn unpack_sdk(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder.join("include/underpass"))?;
    SDK.iter()
        .try_for_each(|(name, text)| fs::write(folder.join(name), text))
}

#[derive(Debug, Default)]
pub struct Build {
    pub sources: Vec<PathBuf>,
    pub output: PathBuf,
    /// Where to write the client's stubs.
    pub header: Option<PathBuf>,
    /// For gcc, after our own.
    pub flags: Vec<OsString>,
}

impl Build {
    /// Returns the compiler's warnings. A library that fails its checks leaves no file.
    pub fn run(&self) -> Result<String, Error> {
        self.check_outputs()?;
        let sdk = TempDir::with_prefix("underpass-safecall.")
            .and_then(|folder| unpack_sdk(folder.path()).map(|()| folder))
            .map_err(Error::io("unpack the SDK in", std::env::temp_dir()))?;
        let built = sdk.path().join("library");
        let warnings = self.compile(sdk.path(), &built)?;

        let bytes = fs::read(&built).map_err(Error::io("read", &built))?;
        let library = Library::parse(&bytes).map_err(|reason| Error::Malformed {
            path: self.output.clone(),
            reason,
        })?;
        if let Some(header) = &self.header {
            replace(header, stubs::header(&library).as_bytes())?;
        }
        replace(&self.output, &bytes)?;
        Ok(warnings)
    }

    fn check_outputs(&self) -> Result<(), Error> {
        let resolve = |path: &PathBuf| path.canonicalize().or_else(|_| path::absolute(path)).ok();
        let mut taken: Vec<_> = self.sources.iter().map(resolve).collect();
        for output in self.header.iter().chain([&self.output]) {
            if taken.contains(&resolve(output)) {
                return Err(Error::Overwrite(output.clone()));
            }
            taken.push(resolve(output));
        }
        Ok(())
    }

    fn compile(&self, sdk: &Path, output: &Path) -> Result<String, Error> {
        let mut gcc = Command::new("gcc");
        gcc.args(COMPILE).arg("-I").arg(sdk.join("include"));
        // So that the same sources give the same file, wherever they are built.
        let here = std::env::current_dir().ok();
        for (folder, name) in [(here.as_deref(), "=."), (Some(sdk), "=sdk")] {
            gcc.args(folder.map(|folder| {
                OsString::from_iter([
                    "-fdebug-prefix-map=".as_ref(),
                    folder.as_os_str(),
                    name.as_ref(),
                ])
            }));
        }
        gcc.args(&self.flags).arg(sdk.join("support.c"));
        // So that no name can pass for an option, or for a file of them.
        gcc.args(self.sources.iter().map(|source| {
            match source.as_os_str().as_encoded_bytes().first() {
                Some(b'-' | b'@') => Path::new(".").join(source),
                _ => source.clone(),
            }
        }));
        gcc.args(LINK).arg("-T").arg(sdk.join("library.ld"));
        let ended = gcc.arg("-o").arg(output).stdin(Stdio::null()).output();
        let ended = ended.map_err(Error::NoCompiler)?;
        let said = String::from_utf8_lossy(&ended.stderr).trim_end().to_owned();
        match ended.status.success() {
            true => Ok(said),
            false => Err(Error::Compile(said)),
        }
    }
}

/// Leaves the old file whole if the new one cannot be written.
fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let write = || {
        // Such as /dev/stdout, which must not be renamed over.
        if path.symlink_metadata().is_ok_and(|meta| !meta.is_file()) {
            return fs::write(path, bytes);
        }
        let mut file = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o644))
            .tempfile_in(path.parent().unwrap_or(path))?;
        file.write_all(bytes)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().map_err(Error::io("write", path))
}
