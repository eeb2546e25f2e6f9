//! The arguments of `grant` and `revoke`, which `anycall` and `safecall` both have.

use std::error::Error;

use underpass_abi::sys::up_grants;
use underpass_abi::{Published, Regrant, regrant};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("whom").required(true).multiple(true))]
pub struct Args {
    /// What it was loaded as
    name: String,

    /// A user; repeatable
    #[arg(long = "user", value_name = "NAME|ID", group = "whom")]
    users: Vec<String>,

    /// A group; repeatable
    #[arg(long = "group", value_name = "NAME|ID", group = "whom")]
    groups: Vec<String>,
}

impl Args {
    pub fn apply(&self, kind: Published, how: Regrant) -> Result<(), Box<dyn Error>> {
        let grants = up_grants::for_names(&self.users, &self.groups)?;
        Ok(regrant(kind, &self.name, how, &grants)?)
    }
}
