//! What host and guest say to each other: a job goes in as a file, and frames come out of a port.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// The subcommand under which the `underpass` executable must call [`init`](crate::guest::init).
pub const SUBCOMMAND: &str = "vm-init";
pub const EXECUTABLE: &str = "/usr/local/bin/underpass";
pub const JOB_FILE: &str = "/etc/underpass-job.json";
pub const MODULE_FILE: &str = "/lib/modules/underpass.ko";
pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
pub const PORT_NAME: &str = "underpass.lab";

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub command: Vec<OsString>,
    pub directory: OsString,
    /// Loaded before the port is opened.
    pub channel_drivers: Vec<PathBuf>,
    /// The channel to the host is the second serial port, and needs no driver.
    pub is_serial: bool,
    pub load_module: bool,
}

/// How the guest's command ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Status {
    Exited(u8),
    Killed { signal: u8 },
    NotFound,
    NotExecutable { reason: String },
}

impl Status {
    /// The status as a shell would give it.
    pub fn code(&self) -> u8 {
        match self {
            Self::Exited(code) => *code,
            Self::Killed { signal } => 128 | signal,
            Self::NotFound => 127,
            Self::NotExecutable { .. } => 126,
        }
    }
}

/// The command's status, or why the guest could not get as far as that.
pub type Ending = Result<Status, String>;

/// On the wire: a tag byte, a 32-bit little-endian length, and that many bytes.
#[derive(Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    Stdout(&'a [u8]),
    Stderr(&'a [u8]),
    End(Ending),
}

const HEADER_LEN: usize = 5;

impl<'a> Frame<'a> {
    pub fn write_to(&self, port: &mut impl Write) -> io::Result<()> {
        let (tag, body) = match self {
            Self::End(ending) => (0, &serde_json::to_vec(ending)?[..]),
            Self::Stdout(bytes) => (1, *bytes),
            Self::Stderr(bytes) => (2, *bytes),
        };
        let len = u32::try_from(body.len()).map_err(io::Error::other)?;
        // One write, because each costs a trip out of the guest.
        port.write_all(&[&[tag][..], &len.to_le_bytes(), body].concat())
    }

    /// Takes one frame off the front of `bytes`, unless only part of it has arrived.
    pub fn take(bytes: &mut &'a [u8]) -> io::Result<Option<Self>> {
        let Some((&[tag, ref len @ ..], rest)) = bytes.split_first_chunk::<HEADER_LEN>() else {
            return Ok(None);
        };
        let Some((body, rest)) = rest.split_at_checked(u32::from_le_bytes(*len) as usize) else {
            return Ok(None);
        };
        *bytes = rest;
        Ok(Some(match tag {
            0 => Self::End(serde_json::from_slice(body)?),
            1 => Self::Stdout(body),
            2 => Self::Stderr(body),
            _ => return Err(io::Error::other(format!("unknown frame tag {tag}"))),
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_taken_only_when_whole() {
        let end = Frame::End(Ok(Status::Killed { signal: 9 }));
        for frame in [Frame::Stdout(b"\0\xff\n"), Frame::Stderr(b""), end] {
            let mut wire = Vec::new();
            frame.write_to(&mut wire).unwrap();
            for len in 0..wire.len() {
                let mut part = &wire[..len];
                assert_eq!(Frame::take(&mut part).unwrap(), None);
                assert_eq!(part.len(), len);
            }
            wire.push(7);
            let mut bytes = &wire[..];
            assert_eq!(Frame::take(&mut bytes).unwrap(), Some(frame));
            assert_eq!(bytes, [7]);
        }
    }

    #[test]
    fn an_unknown_tag_is_refused() {
        assert!(Frame::take(&mut &[9, 0, 0, 0, 0][..]).is_err());
    }
}
