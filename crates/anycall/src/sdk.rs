//! The SDK's files, which are embedded, and the compiler's command for a program.

use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs, io};

use tempfile::TempDir;

use crate::{arrays, division, obstacles, user_access};

const FILES: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/sdk.rs"));
const BPF_FLAGS: &str = include_str!("../../../sdk/anycall/bpf-flags.txt");
const ALL_NAMES: &str = "-UANYCALL_BASIC_NAMES_";
const BASIC_NAMES: &str = "-DANYCALL_BASIC_NAMES_";
/// In a build for BPF, each of these stands for `<anycall/program.h>`.
const STANDARD_HEADERS: &str = "arpa/inet ctype dirent errno fcntl netinet/in netinet/tcp poll stdio \
    stdlib string strings sys/epoll sys/random sys/sendfile sys/socket sys/stat sys/syscall \
    sys/types sys/un time unistd";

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
    Obstacle(#[from] crate::Obstacle),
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

    // Without this, no two builds of one source would have the same fingerprint.
    let mut mapping = OsString::from("-fdebug-prefix-map=");
    mapping.extend([sdk.as_os_str(), "=/usr".as_ref()]);
    let compiler = |own_flags: &[&OsStr], output: &Path| {
        let mut command = clang();
        command.args(own_flags).arg(&mapping);
        command.arg("-I").arg(sdk.join("include"));
        command.args(["-x", "c"]).arg(operand(source));
        command.args(["-x", "none", "-o"]).arg(operand(output));
        command.args(flags);
        command
    };
    if target == Target::Native {
        let flags = ["-g", "-Wall", "-Wextra", "-D_GNU_SOURCE", "-DANYCALL_MAIN"];
        return run(&mut compiler(&flags.map(OsStr::new), output));
    }

    let (ir, headers) = (folder.path().join("program.ll"), sdk.join("libc"));
    write_standard_headers(&headers).map_err(Error::Unpack)?;
    let front_end = |more: &[&str]| {
        let words = BPF_FLAGS.split_whitespace().chain(more.iter().copied());
        let words = words.chain(["-DANYCALL_FINDS_ARRAYS_", "-S", "-emit-llvm", "-I"]);
        let words = Vec::from_iter(words.map(OsStr::new).chain([headers.as_os_str()]));
        compiler(&words, &ir)
    };
    generate_ir(source, front_end)?;
    generate_code(&ir, output, flags)?;
    if output.is_file() {
        let object = crate::Object::read(output)?;
        obstacles::check(object.bytes()).inspect_err(|_| drop(fs::remove_file(output)))?;
    }
    Ok(())
}

/// Runs the front end with the names that the program needs. The first release had few of the C
/// library's names, so its programs may define the others.
fn generate_ir(source: &Path, front_end: impl Fn(&[&str]) -> Command) -> Result<(), Error> {
    // The messages of a silent run have no colours, so a run that has any is repeated. A pipe
    // cannot be read again for that.
    let silent = || front_end(&[ALL_NAMES]).stdin(Stdio::inherit()).output();
    let first = source.is_file().then(silent).and_then(Result::ok);
    let compiled = first.filter(|it| it.status.success());
    if (compiled.as_ref()).is_some_and(|it| it.stdout.is_empty() && it.stderr.is_empty()) {
        return Ok(());
    }
    let parses = |names: &str| {
        let mut check = front_end(&["-fsyntax-only", "-Qunused-arguments", names]);
        check.output().is_ok_and(|it| it.status.success())
    };
    let has_own_names = compiled.is_none() && !parses(ALL_NAMES) && parses(BASIC_NAMES);
    let names = if has_own_names {
        BASIC_NAMES
    } else {
        ALL_NAMES
    };
    run(&mut front_end(&[names]))
}

/// The machine's own headers are for its C library, which a program cannot call.
fn write_standard_headers(folder: &Path) -> io::Result<()> {
    for name in STANDARD_HEADERS.split_whitespace() {
        let path = folder.join(name).with_extension("h");
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        fs::write(path, "#include <anycall/program.h>\n")?;
    }
    Ok(())
}

/// The verifier checks a function that is not static by itself, and then knows nothing of its
/// pointers. libbpf makes a hidden one static. `-fvisibility=hidden` would do that to maps too,
/// which libbpf then refuses.
fn hide_functions(ir: &str) -> String {
    let hide = |line: &str| match line.starts_with("define ") {
        true => line.replacen(" dso_local ", " hidden ", 1),
        false => line.to_owned(),
    };
    ir.split_inclusive('\n').map(hide).collect()
}

/// Makes an object of the optimized IR. Of the user's `flags`, those about the machine still matter.
fn generate_code(ir: &Path, output: &Path, flags: &[OsString]) -> Result<(), Error> {
    let passes = [
        arrays::resolve,
        division::make_unsigned,
        user_access::mark,
        hide_functions,
    ];
    fs::read_to_string(ir)
        .and_then(|text| fs::write(ir, passes.iter().fold(text, |text, pass| pass(&text))))
        .map_err(|error| Error::Source(ir.into(), error))?;
    let mut back_end = clang();
    back_end.args(BPF_FLAGS.split_whitespace());
    let mut flags = flags.iter();
    while let Some(flag) = flags.find(|flag| flag.as_encoded_bytes().starts_with(b"-m")) {
        back_end.arg(flag);
        back_end.args((flag == "-mllvm").then(|| flags.next()).flatten());
    }
    // The optimizer could make a division signed again.
    back_end.args([
        "-Qunused-arguments",
        "-Xclang",
        "-disable-llvm-passes",
        "-c",
    ]);
    run(back_end.arg(operand(ir)).arg("-o").arg(operand(output)))
}

fn clang() -> Command {
    Command::new(env::var_os("CLANG").unwrap_or_else(|| "clang".into()))
}

fn run(compiler: &mut Command) -> Result<(), Error> {
    match compiler.status() {
        Ok(status) => status.success().then_some(()).ok_or(Error::Compile),
        Err(error) => Err(Error::NoCompiler(compiler.get_program().into(), error)),
    }
}
