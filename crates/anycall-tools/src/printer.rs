//! A tool's output and complaints.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;

use nix::errno::Errno;

use crate::error::{Error, describe};
use crate::quote;

const BUFFER_BYTES: usize = 128 * 1024;

pub struct Printer {
    name: &'static str,
    /// Unlike `io::Stdout`, this does not look for line ends.
    out: ManuallyDrop<BufWriter<File>>,
    interactive: bool,
    complained: bool,
    /// The first write error, if those do not end the tool early.
    lost: Option<io::Error>,
    persistent: bool,
}

impl Printer {
    pub fn new(name: &'static str) -> Self {
        // SAFETY: standard output is open, and the file is never dropped.
        let file = unsafe { File::from_raw_fd(libc::STDOUT_FILENO) };
        Self {
            name,
            interactive: file.is_terminal(),
            out: ManuallyDrop::new(BufWriter::with_capacity(BUFFER_BYTES, file)),
            complained: false,
            lost: None,
            persistent: false,
        }
    }

    /// After a write error the work goes on, as GNU du's does, and [`Self::finish`] reports it.
    pub fn persistent(self) -> Self {
        Self {
            persistent: true,
            ..self
        }
    }

    fn write(
        &mut self,
        write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>,
    ) -> Result<(), Error> {
        if self.lost.is_none() {
            self.lost = write(&mut self.out).err();
        }
        let fatal = self.lost.take_if(|_| !self.persistent);
        fatal.map_or(Ok(()), |error| Err(Error::Write(error)))
    }

    /// A terminal gets a name quoted if it would obey some of it. Anything else gets its bytes.
    pub fn line(&mut self, before: &[u8], path: &[u8], end: u8) -> Result<(), Error> {
        let quoted = self.interactive.then(|| quote::if_unprintable(path));
        let path = quoted.as_deref().unwrap_or(path);
        for part in [before, path, &[end]] {
            self.write(|out| out.write_all(part))?;
        }
        match self.interactive {
            true => self.flush(),
            false => Ok(()),
        }
    }

    fn flush(&mut self) -> Result<(), Error> {
        self.write(BufWriter::flush)
    }

    pub fn complain(&mut self, message: &str) -> Result<(), Error> {
        self.complained = true;
        self.flush()?;
        // With standard error closed, the status is all that is left to tell.
        let _ = io::stderr().write_all(format!("{}: {message}\n", self.name).as_bytes());
        Ok(())
    }

    pub fn cannot(&mut self, action: &str, path: &[u8], error: Errno) -> Result<(), Error> {
        let (path, error) = (quote::always(path), describe(&error.into()));
        self.complain(&format!("cannot {action} {path}: {error}"))
    }

    pub fn failed(&mut self, path: &[u8], error: Errno) -> Result<(), Error> {
        self.complain(&format!(
            "{}: {}",
            quote::always(path),
            describe(&error.into())
        ))
    }

    /// Writes out what was found even if `outcome` is an error. Returns whether all went well.
    pub fn finish(mut self, outcome: Result<(), Error>) -> Result<bool, Error> {
        self.persistent = false;
        let flushed = self.flush();
        outcome.and(flushed).map(|()| !self.complained)
    }
}
