//! A rule of the configuration file that names an anycall program or a safe library.

use std::fmt::{self, Display, Formatter};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::status;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    Builtin(String),
    Program(PathBuf),
    Library(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Publication {
    pub code: Code,
    /// By default a library's own, or that of a program's file.
    pub name: Option<String>,
    pub users: Vec<String>,
    pub groups: Vec<String>,
    pub shared_state: bool,
}

impl Code {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Library(_) => "safecall",
            _ => "anycall",
        }
    }

    pub fn origin(&self) -> String {
        match self {
            Self::Builtin(name) => name.clone(),
            Self::Program(path) | Self::Library(path) => path.display().to_string(),
        }
    }
}

impl Display for Code {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.kind(), self.origin())
    }
}

impl Publication {
    /// Its status while the rules are being carried out.
    pub fn pending(&self) -> status::Published {
        status::Published {
            kind: self.code.kind().into(),
            origin: self.code.origin(),
            name: None,
            error: Some("it is being loaded".into()),
        }
    }
}
