//! `underpass daemon`: the service.

use std::path::{Path, PathBuf};

use underpass_daemon::config::{CONFIG_PATH, Config};

use crate::exit::Exit;
use crate::summary::plain;

#[derive(clap::Args)]
pub struct Args {
    /// The file of rules, which SIGHUP reloads [default: /etc/underpass/underpass.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Only check the file, and list its rules; needs no root
    #[arg(long)]
    check: bool,

    /// Only unload the programs and libraries that a daemon, which has stopped, loaded
    #[arg(long, conflicts_with_all = ["check", "config"])]
    unpublish: bool,
}

pub fn run(args: Args) -> Exit {
    if args.check {
        let path = args.config.as_deref().unwrap_or(Path::new(CONFIG_PATH));
        return Exit::after_doing(Config::read(path).map(|config| format!("Valid: {config}.")));
    }
    let done = match args.unpublish {
        true => underpass_daemon::unpublish(),
        false => underpass_daemon::serve(args.config.as_deref()),
    };
    match done {
        Ok(()) => Exit::Success,
        Err(error) => Exit::Failure.because(plain(&error.to_string())),
    }
}
