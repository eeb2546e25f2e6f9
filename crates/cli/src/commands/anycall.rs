//! `underpass anycall`: builds, loads, runs, lists and unloads programs.

use std::error::Error;
use std::ffi::{CString, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValuesParser;
use nix::sys::signal::{SigHandler, Signal, signal};
use underpass_abi::{Published, Regrant};
use underpass_anycall::sdk::{self, Target};
use underpass_anycall::{self as anycall, Grants, Loaded, Object, Options, Program};
use underpass_anycall_tools::{BUILTIN, builtin};
use underpass_symbols::plain;

use super::grants;
use crate::exit::Exit;

const SCHEMA: u32 = 1;

type Outcome = Result<Exit, Box<dyn Error>>;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Compile a program from C
    Build(Build),
    /// Verify a program and keep it in the kernel, in place of any of the same name
    Load(Load),
    /// Run a loaded program that takes words, and end with what it returns
    Run {
        name: String,
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        words: Vec<OsString>,
    },
    /// Let more users or groups run a loaded program
    Grant(grants::Args),
    /// Take their grants away
    Revoke(grants::Args),
    /// Show the loaded programs that you may run
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Take programs out of the kernel
    Unload {
        #[arg(value_name = "NAME", required_unless_present = "all")]
        names: Vec<String>,
        /// Every one
        #[arg(long, conflicts_with = "names")]
        all: bool,
    },
}

#[derive(clap::Args)]
struct Build {
    source: PathBuf,

    /// Where to write it [default: NAME.bpf.o for NAME.c, or NAME with --native]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Make an ordinary executable of a program that takes words, for debugging
    #[arg(long)]
    native: bool,

    /// More options for clang
    #[arg(last = true)]
    flags: Vec<OsString>,
}

#[derive(clap::Args)]
struct Load {
    /// What `build` wrote
    #[arg(required_unless_present = "builtin")]
    object: Option<PathBuf>,

    /// A program that comes with underpass, instead
    #[arg(long, value_name = "NAME", conflicts_with_all = ["object", "name"],
        value_parser = PossibleValuesParser::new(BUILTIN))]
    builtin: Option<String>,

    /// What to call it [default: the file's name, less .bpf.o]
    #[arg(long)]
    name: Option<String>,

    /// Let this user run it; repeatable
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,

    /// Let this group run it; repeatable
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,

    /// Grant it even though all who run it share its writable globals
    #[arg(long)]
    shared_state: bool,

    /// If it is rejected, print all that the verifier said
    #[arg(short, long)]
    verbose: bool,
}

pub fn run(args: Args) -> Exit {
    let outcome = match args.action {
        Action::Build(args) => build(args),
        Action::Load(args) => load(args),
        Action::Run { name, words } => run_program(&name, words),
        Action::Grant(args) => regrant(&args, Regrant::Add),
        Action::Revoke(args) => regrant(&args, Regrant::Remove),
        Action::List { json } => list(json),
        Action::Unload { names, all } => unload(names, all),
    };
    outcome.unwrap_or_else(|error| Exit::Failure.because(plain_lines(&error.to_string())))
}

/// An object's own text comes back in what libbpf and the verifier say.
fn plain_lines(text: &str) -> String {
    let lines = text.lines().map(|line| plain(&line.replace('\t', " ")));
    lines.collect::<Vec<_>>().join("\n")
}

fn regrant(args: &grants::Args, how: Regrant) -> Outcome {
    args.apply(Published::Program, how).map(|()| Exit::Success)
}

fn build(args: Build) -> Outcome {
    let (target, extension) = match args.native {
        true => (Target::Native, ""),
        false => (Target::Bpf, "bpf.o"),
    };
    let name = Path::new(args.source.file_name().unwrap_or_default());
    let output = args
        .output
        .unwrap_or_else(|| name.with_extension(extension));
    sdk::build(&args.source, &output, target, &args.flags)?;
    Ok(Exit::Success)
}

fn load(args: Load) -> Outcome {
    let path = args.object.unwrap_or_default();
    let object = match args.builtin.as_deref().and_then(builtin) {
        Some(object) => object,
        None => Object::read(&path)?,
    };
    let name = args.builtin.or(args.name).unwrap_or_else(|| {
        let file = path.file_name().unwrap_or_default().to_string_lossy();
        let stem = file.strip_suffix(".o").unwrap_or(&file);
        stem.strip_suffix(".bpf").unwrap_or(stem).to_owned()
    });
    let options = Options {
        grants: Grants::for_names(&args.user, &args.group)?,
        shared_state: args.shared_state,
        replace: true,
    };
    match anycall::load(&name, &object, &options) {
        Err(anycall::Error::Rejected(rejection)) if args.verbose => {
            let _ = writeln!(io::stderr(), "{}", plain_lines(&rejection.log));
            Err(rejection)
        }
        other => Ok(other.map(|()| Exit::Success)?),
    }
}

fn run_program(name: &str, words: Vec<OsString>) -> Outcome {
    let words = words.into_iter().map(|word| CString::new(word.into_vec()));
    let words: Vec<_> = words.collect::<Result<_, _>>()?;
    let program = Program::open(name)?;
    // SAFETY: the default is no handler. The process is the program's from here, and only exits.
    let result = unsafe {
        signal(Signal::SIGPIPE, SigHandler::SigDfl)?;
        program.run_words(&words)
    };
    match result {
        Ok(result) => Ok(Exit::Command(result.try_into().unwrap_or(u8::MAX))),
        Err(anycall::Error::Arguments(_)) => Err(format!(
            "{name} takes arguments of its own, not a struct anycall_words; run it through the library"
        )
        .into()),
        Err(error) => Err(error.into()),
    }
}

fn list(json: bool) -> Outcome {
    let programs = anycall::list()?;
    let mut out = io::stdout().lock();
    Ok(Exit::after_writing(if json {
        let report = serde_json::json!({ "schema": SCHEMA, "programs": programs });
        writeln!(out, "{report:#}")
    } else {
        write_table(&mut out, &programs)
    }))
}

fn write_table(out: &mut impl Write, programs: &[Loaded]) -> io::Result<()> {
    let Some(width) = programs.iter().map(|it| it.name.len().max(4)).max() else {
        return writeln!(out, "No program that you may run is loaded.");
    };
    writeln!(
        out,
        "{:width$}  {:16}  {:>10}  granted to",
        "name", "build", "runs"
    )?;
    for it in programs {
        let others = it.users.iter().filter(|name| *name != "root");
        let users = others.map(|name| plain(name));
        let groups = it
            .groups
            .iter()
            .map(|name| format!("group {}", plain(name)));
        let granted: Vec<_> = ["root".into()]
            .into_iter()
            .chain(users)
            .chain(groups)
            .collect();
        let (name, build, runs, granted) = (&it.name, it.fingerprint, it.runs, granted.join(", "));
        writeln!(out, "{name:width$}  {build:016x}  {runs:10}  {granted}")?;
    }
    Ok(())
}

fn unload(mut names: Vec<String>, all: bool) -> Outcome {
    if all {
        names.extend(anycall::list()?.into_iter().map(|program| program.name));
    }
    let failures = names.iter().filter_map(|name| anycall::unload(name).err());
    Ok(failures.fold(Exit::Success, |_, error| Exit::Failure.because(error)))
}
