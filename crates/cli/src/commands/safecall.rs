//! `underpass safecall`: builds, loads, upgrades, grants, lists and unloads safe libraries.

use std::error::Error;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use comfy_table::{Table, presets};
use underpass_abi::sys::up_grants;
use underpass_abi::{Published, Regrant};
use underpass_safecall::{Build, Library, Loaded};
use underpass_symbols::plain;

use super::grants;
use crate::exit::Exit;

const SCHEMA: u32 = 1;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Compile C files into a library, and check it
    Build {
        #[arg(required = true, value_name = "SOURCE")]
        sources: Vec<PathBuf>,

        /// The library to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,

        /// Also write the stubs that a client includes
        #[arg(long, value_name = "FILE")]
        header: Option<PathBuf>,

        /// More options for gcc, such as -I and -D
        #[arg(last = true)]
        flags: Vec<OsString>,
    },
    /// Load a library, which is then trusted as the kernel is
    Load {
        file: PathBuf,

        /// The name that clients ask for [default: the library's own]
        #[arg(long)]
        name: Option<String>,

        /// Let this user call it; repeatable
        #[arg(long = "user", value_name = "NAME|ID")]
        users: Vec<String>,

        /// Let this group call it; repeatable
        #[arg(long = "group", value_name = "NAME|ID")]
        groups: Vec<String>,
    },
    /// Put a new build in place of a loaded library, and keep its data, grants and clients
    Upgrade {
        file: PathBuf,

        /// What the library was loaded as [default: its own name]
        #[arg(long)]
        name: Option<String>,
    },
    /// Let more users or groups call a loaded library
    Grant(grants::Args),
    /// Take their grants away
    Revoke(grants::Args),
    /// Show the loaded libraries
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Unload a library, and lose its data
    Unload { name: String },
}

pub fn run(action: Action) -> Exit {
    act(action).unwrap_or_else(|error| Exit::Failure.because(plain_lines(&error.to_string())))
}

fn act(action: Action) -> Result<Exit, Box<dyn Error>> {
    match action {
        Action::Build {
            sources,
            output,
            header,
            flags,
        } => {
            let build = Build {
                sources,
                output,
                header,
                flags,
            };
            let warnings = build.run()?;
            if !warnings.is_empty() {
                return Ok(Exit::Success.because(plain_lines(&warnings)));
            }
        }
        Action::Load {
            file,
            name,
            users,
            groups,
        } => {
            let grants = up_grants::for_names(&users, &groups)?;
            let library = Library::read(&file)?;
            let name = name.as_deref().unwrap_or(library.name());
            underpass_safecall::load(&library, name, &grants)?;
        }
        Action::Upgrade { file, name } => {
            let library = Library::read(&file)?;
            underpass_safecall::upgrade(&library, name.as_deref().unwrap_or(library.name()))?;
        }
        Action::Grant(args) => args.apply(Published::Library, Regrant::Add)?,
        Action::Revoke(args) => args.apply(Published::Library, Regrant::Remove)?,
        Action::List { json } => {
            let libraries = underpass_safecall::list()?;
            let text = match json {
                true => {
                    let report = serde_json::json!({"schema": SCHEMA, "libraries": libraries});
                    format!("{report:#}")
                }
                false => table(&libraries),
            };
            return Ok(Exit::after_writing(writeln!(io::stdout(), "{text}")));
        }
        Action::Unload { name } => underpass_safecall::unload(&name)?,
    }
    Ok(Exit::Success)
}

fn plain_lines(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(plain).collect();
    lines.join("\n")
}

fn table(libraries: &[Loaded]) -> String {
    if libraries.is_empty() {
        return "No safe library is loaded.".into();
    }
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header([
        "name",
        "ring",
        "entries",
        "KiB",
        "gate",
        "trap",
        "direct",
        "faults",
        "granted to",
    ]);
    for library in libraries {
        let groups = library.groups.iter().map(|group| format!("group {group}"));
        let granted: Vec<_> = library.users.iter().cloned().chain(groups).collect();
        let broken = if library.broken { ", broken" } else { "" };
        table.add_row([
            library.name.clone(),
            library.ring.to_string(),
            library.entries.len().to_string(),
            library.bytes.div_ceil(1024).to_string(),
            library.calls.gate.to_string(),
            library.calls.trap.to_string(),
            library.calls.direct.to_string(),
            format!("{}{broken}", library.faults),
            match granted.is_empty() {
                true => "administrators only".into(),
                false => plain(&granted.join(", ")),
            },
        ]);
    }
    table.trim_fmt()
}
