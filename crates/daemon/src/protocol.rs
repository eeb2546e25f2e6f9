//! The control socket: a client sends one line of JSON, and gets one back.

use serde::{Deserialize, Serialize};

use crate::status::Status;
use crate::{Target, Tuning};

pub const SOCKET_PATH: &str = "/run/underpass/control";
pub const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Envelope<T> {
    pub version: u32,
    pub request: T,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Status,
    Attach {
        target: Target,
        tuning: Tuning,
    },
    Detach {
        target: Target,
    },
    /// Starts the targets that wait.
    Resume,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Response {
    Status(Box<Status>),
    Done(String),
    Refused(String),
}
