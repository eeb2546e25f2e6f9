//! Builds the embedded workloads, and finds the installed programs that experiments use.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use tempfile::TempDir;
use underpass_anycall::sdk::{self, Target};
use underpass_safecall::Build;

macro_rules! sources {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../bench/", $name)))),*]
    };
}

const SOURCES: &[(&str, &str)] = sources![
    "Read.java",
    "batch.c",
    "cache.c",
    "calls.c",
    "contained.c",
    "event_loop.c",
    "generated.c",
    "getpids.c",
    "getpids.h",
    "packets.c",
    "parts.c",
    "processes.c",
    "read.c",
    "read.go",
    "read.js",
    "read.py",
    "safe_calls.c",
    "safe_empty.c",
    "serve.go",
    "spaced.c",
    "threads.c",
    "timed.c",
    "uring.c",
    "uring_files.c",
    "workload.h",
    "xdp.h"
];

const CACHE_SOURCES: &[(&str, &str)] = &[
    ("kv.h", include_str!("../../../sdk/safecall/kv/kv.h")),
    ("audit.h", include_str!("../../../sdk/safecall/kv/audit.h")),
    (
        "memory.h",
        include_str!("../../../sdk/safecall/kv/memory.h"),
    ),
    ("store.h", include_str!("../../../sdk/safecall/kv/store.h")),
    ("kv.c", include_str!("../../../sdk/safecall/kv/library.c")),
];

const C_FLAGS: [&str; 6] = [
    "-O2",
    "-Wall",
    "-Wextra",
    "-Werror",
    "-D_GNU_SOURCE",
    "-pthread",
];

/// Searched before `$PATH`, where a version manager's script may stand in for a program.
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin";

/// What Python reads while it starts, and so needs in a guest.
const PYTHON_FILES: &str =
    "import encodings, os, sys; print(sys.executable, os.__file__, *encodings.__path__, sep='\\n')";

/// Why a case cannot run here.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("{program} is not installed (Debian package {package})")]
    NotInstalled {
        program: &'static str,
        package: &'static str,
    },
    #[error("{program} failed: {output}")]
    Failed { program: String, output: String },
    #[error("{0}")]
    Needs(&'static str),
}

pub type Found<T = PathBuf> = Result<T, Unavailable>;

pub struct Workloads {
    folder: TempDir,
    built: RefCell<BTreeMap<&'static str, Found>>,
    used: RefCell<BTreeSet<PathBuf>>,
}

impl Workloads {
    pub fn unpack() -> io::Result<Self> {
        let folder = TempDir::with_prefix("underpass-bench.")?;
        for (name, text) in SOURCES.iter().chain(CACHE_SOURCES) {
            fs::write(folder.path().join(name), text)?;
        }
        underpass_safecall::unpack_sdk(folder.path())?;
        Ok(Self {
            folder,
            built: RefCell::default(),
            used: RefCell::default(),
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    /// All that has been asked for, and so must be copied into a guest.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = vec![self.folder().to_owned()];
        files.extend(self.used.borrow().iter().cloned());
        files
    }

    pub fn installed(&self, program: &'static str, package: &'static str) -> Found {
        let path = find(program, package)?;
        self.used.borrow_mut().insert(path.clone());
        Ok(path)
    }

    pub fn c(&self, source: &'static str) -> Found {
        self.c_with(source, &[])
    }

    pub fn with_liburing(&self, source: &'static str) -> Found {
        match self.c_with(source, &["-luring"]) {
            Err(Unavailable::Failed { output, .. }) if output.contains("liburing.h") => {
                Err(Unavailable::NotInstalled {
                    program: "liburing",
                    package: "liburing-dev",
                })
            }
            other => other,
        }
    }

    /// Also writes its stubs: those of `name.c` to `name_stubs.h`.
    pub fn safe_library(&self, source: &'static str) -> Found {
        let file = |suffix| self.folder().join(source.replace(".c", suffix));
        let build = Build {
            sources: vec![file(".c")],
            output: file(".safe"),
            header: Some(file("_stubs.h")),
            flags: vec!["-Werror".into(), "-DKV_MEMORY_MIB=4".into()],
        };
        let run = || {
            find("gcc", "gcc")?;
            build.run().map_err(|error| Unavailable::Failed {
                program: "gcc".into(),
                output: error.to_string(),
            })?;
            Ok(build.output.clone())
        };
        let mut built = self.built.borrow_mut();
        built.entry(source).or_insert_with(run).clone()
    }

    /// For after the libraries whose stubs it includes.
    pub fn safe_client(&self, source: &'static str) -> Found {
        self.c_with(source, &["-Iinclude"])
    }

    pub fn with_libanycall(&self, source: &'static str) -> Found {
        self.with_libanycall_and(source, &[])
    }

    pub fn with_libanycall_and(&self, source: &'static str, others: &[&str]) -> Found {
        let library = self.build("libanycall", |output| {
            find("clang", "clang")?;
            let sdk = sdk::unpack(self.folder()).map_err(failed("unpacking the SDK"))?;
            let mut make = Command::new(find("make", "make")?);
            make.env_remove("MAKEFLAGS").arg("-C").arg(sdk);
            make.arg(format!("BUILD={}", output.display()));
            Ok(make)
        });
        match library {
            Err(Unavailable::Failed { output, .. }) if output.contains("libbpf.h") => {
                Err(Unavailable::NotInstalled {
                    program: "libbpf",
                    package: "libbpf-dev",
                })
            }
            other => other.and_then(|_| {
                let flags = ["-Isdk/anycall/include", "libanycall/libanycall.a", "-lbpf"];
                self.c_with(source, &[&flags, others].concat())
            }),
        }
    }

    /// An anycall program's object.
    pub fn bpf(&self, source: &'static str) -> Found {
        find("clang", "clang")?;
        let source = self.folder().join(source);
        let object = source.with_extension("bpf.o");
        sdk::build(&source, &object, Target::Bpf, &[]).map_err(failed("clang"))?;
        Ok(object)
    }

    /// The object of a program that comes with underpass.
    pub fn builtin(&self, name: &'static str) -> Found {
        let object = underpass_anycall_tools::builtin(name).expect("it is one of ours");
        let path = self.folder().join(format!("{name}.bpf.o"));
        fs::write(&path, object.bytes()).map_err(failed(name))?;
        Ok(path)
    }

    /// A program that is installed beside this one.
    pub fn companion(&self, name: &'static str) -> Found {
        let copy = self.folder().join(name);
        if !copy.exists() {
            env::current_exe()
                .and_then(|this| fs::copy(this.with_file_name(name), &copy))
                .map_err(|_| Unavailable::NotInstalled {
                    program: name,
                    package: "underpass",
                })?;
        }
        Ok(copy)
    }

    pub fn go(&self, source: &'static str) -> Found {
        self.build(source, |output| {
            let mut go = Command::new(find("go", "golang-go")?);
            go.env("CGO_ENABLED", "0").args(["build", "-o"]);
            go.arg(output).arg(source);
            Ok(go)
        })
    }

    /// The `java` of the JDK that has compiled `source`, and the folder of its classes.
    pub fn java(&self, source: &'static str) -> Found<(PathBuf, PathBuf)> {
        let compiler = find("javac", "default-jdk-headless")?;
        let compiler = compiler.canonicalize().map_err(failed("javac"))?;
        let classes = self.build(source, |output| {
            let mut javac = Command::new(&compiler);
            javac.args(["-Xlint:all", "-Werror", source, "-d"]);
            javac.arg(output);
            Ok(javac)
        })?;
        let home = compiler.ancestors().nth(2).unwrap_or(Path::new("/"));
        let parts = ["bin/java", "conf", "lib"].map(|part| home.join(part));
        self.used.borrow_mut().extend(parts.clone());
        let [java, ..] = parts;
        Ok((java, classes))
    }

    pub fn node(&self) -> Found {
        // Debian keeps some of Node's built-in modules in files.
        let modules = Some(PathBuf::from("/usr/share/nodejs")).filter(|it| it.exists());
        self.used.borrow_mut().extend(modules);
        self.installed("node", "nodejs")
    }

    /// Makes gcc able to compile in a guest.
    pub fn compiler_parts(&self) -> Found<()> {
        let mut gcc = Command::new(self.installed("gcc", "gcc")?);
        let compiler = output_of(gcc.arg("-print-prog-name=cc1"))?;
        self.used.borrow_mut().insert(compiler.trim().into());
        self.installed("as", "binutils").map(drop)
    }

    /// The server of Debian's latest PostgreSQL, with what it takes to make a database.
    pub fn postgres(&self) -> Found {
        let mut config = Command::new(find("pg_config", "postgresql")?);
        let folders = output_of(config.args(["--bindir", "--sharedir", "--pkglibdir"]))?;
        let [programs, shared, libraries] =
            [0, 1, 2].map(|line| PathBuf::from(folders.lines().nth(line).unwrap_or_default()));
        self.installed("setpriv", "util-linux")?;
        let server = programs.join("postgres");
        let files = [server.clone(), programs.join("initdb"), shared];
        let modules = ["plpgsql.so", "dict_snowball.so"].map(|name| libraries.join(name));
        self.used
            .borrow_mut()
            .extend(files.into_iter().chain(modules));
        self.used.borrow_mut().insert("/usr/share/zoneinfo".into());
        Ok(server)
    }

    /// The interpreter itself, even if `python3` is a script that starts it.
    pub fn python(&self) -> Found {
        let mut python = Command::new(find("python3", "python3")?);
        let files = output_of(python.args(["-IS", "-c", PYTHON_FILES]))?;
        let mut used = self.used.borrow_mut();
        used.extend(files.lines().map(PathBuf::from));
        Ok(files.lines().next().unwrap_or_default().into())
    }

    fn c_with(&self, source: &'static str, libraries: &[&str]) -> Found {
        self.build(source, |output| {
            let mut gcc = Command::new(find("gcc", "gcc")?);
            gcc.args(C_FLAGS).arg(source).args(libraries);
            gcc.arg("-o").arg(output);
            Ok(gcc)
        })
    }

    fn build(&self, source: &'static str, compiler: impl FnOnce(&Path) -> Found<Command>) -> Found {
        let output = self.folder().join(source.replace('.', "-"));
        let build = || {
            output_of(compiler(&output)?.current_dir(self.folder()))?;
            Ok(output)
        };
        let mut built = self.built.borrow_mut();
        built.entry(source).or_insert_with(build).clone()
    }
}

fn failed<E: ToString>(program: &str) -> impl FnOnce(E) -> Unavailable {
    move |error| Unavailable::Failed {
        program: program.to_owned(),
        output: error.to_string(),
    }
}

fn find(program: &'static str, package: &'static str) -> Found {
    which::which_in(program, Some(SYSTEM_PATH), "/")
        .or_else(|_| which::which_in(program, env::var_os("PATH"), "/"))
        .map_err(|_| Unavailable::NotInstalled { program, package })
}

fn output_of(command: &mut Command) -> Found<String> {
    let output = match command.stdin(Stdio::null()).output() {
        Ok(output) if output.status.success() => {
            return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
        }
        Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_owned(),
        Err(error) => error.to_string(),
    };
    let program = command.get_program().display().to_string();
    Err(Unavailable::Failed { program, output })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_names_its_package() {
        let workloads = Workloads::unpack().unwrap();
        let error = workloads
            .installed("no-such-server", "its-package")
            .unwrap_err();
        assert!(error.to_string().contains("Debian package its-package"));
        assert_eq!(workloads.files(), [workloads.folder()]);
    }
}
