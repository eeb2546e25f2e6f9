//! Makes the input files of the workloads.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::path::Path;
use std::process::Command;

use crate::plan::{Contents, Fixture};

const WRITE_LEN: usize = 1 << 20;

pub fn make(folder: &Path, fixture: &Fixture) -> io::Result<()> {
    let path = folder.join(&fixture.name);
    if path.exists() {
        return match fixture.contents {
            Contents::Absent => fs::remove_dir_all(path),
            _ => Ok(()),
        };
    }
    // A full disk must not leave half a fixture for the next run to accept.
    let draft = path.with_extension("draft");
    match &fixture.contents {
        // Only clean pages can be dropped from the cache.
        Contents::Bytes(bytes) => fill(&draft, *bytes)?.sync_all()?,
        Contents::SafeLibrary(_) | Contents::Absent => return Ok(()),
        Contents::Made(script) => {
            let mut shell = Command::new("sh");
            let status = shell
                .args(["-ec", script, "sh"])
                .arg(&draft)
                .current_dir(folder)
                .status()?;
            if !status.success() {
                return Err(io::Error::other(format!("its script failed ({status})")));
            }
        }
        Contents::Lines { line, count } => {
            fs::write(&draft, format!("{line}\n").repeat(*count as usize))?;
        }
        Contents::Folder { files, bytes } => {
            fs::create_dir_all(&draft)?;
            for number in 0..*files {
                fill(&draft.join(format!("{number:07}")), *bytes)?;
            }
        }
        Contents::Tree {
            folders,
            files,
            magic,
        } => {
            for number in 0..folders * files {
                let folder = draft.join(format!("{:04}", number / files));
                if number % files == 0 {
                    fs::create_dir_all(&folder)?;
                }
                let text = if number % 10 == 0 {
                    magic
                } else {
                    "other text"
                };
                fs::write(folder.join(format!("{number:07}")), text)?;
            }
        }
    }
    fs::rename(draft, path)
}

pub fn fill(path: &Path, bytes: u64) -> io::Result<File> {
    let mut file = BufWriter::with_capacity(WRITE_LEN.min(bytes as usize), File::create(path)?);
    io::copy(&mut io::repeat(b'x').take(bytes), &mut file)?;
    Ok(file.into_inner()?)
}
