//! `underpass daemon`: the service.

use std::path::PathBuf;

use underpass_anycall_tools as tools;
use underpass_daemon::config::Config;
use underpass_daemon::{builtin, loader};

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

    /// Only load one library of the file, as a daemon asks on standard input; systemd runs this
    #[arg(long, conflicts_with_all = ["check", "unpublish"])]
    loader: bool,
}

pub fn run(args: Args) -> Exit {
    builtin::register(&tools::BUILTIN, tools::builtin);
    let config = args.config.as_deref();
    if args.check {
        return Exit::after_doing(Config::find(config).map(|config| format!("Valid: {config}.")));
    }
    let done = if args.loader {
        loader::serve(config).map_err(|error| error.to_string())
    } else if args.unpublish {
        underpass_daemon::unpublish().map_err(|error| error.to_string())
    } else {
        underpass_daemon::serve(config).map_err(|error| error.to_string())
    };
    match done {
        Ok(()) => Exit::Success,
        Err(error) => Exit::Failure.because(plain(&error)),
    }
}
