//! Has a plan carried out in the lab. The guest runs [`serve`], which prints one line per run.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

use underpass_lab::Machine;

use crate::Error;
use crate::plan::{Answer, Plan, Storage};
use crate::progress::Progress;
use crate::runner::Runner;

/// The option of `underpass bench` that calls [`serve`].
pub const OPTION: &str = "plan";
pub const DISK_FOLDER: &str = "/mnt";
const DISK_MIB: u32 = 2048;
const FORMAT_DISK: &str = "mke2fs -b 4096 -i 131072 /dev/nvme0n1 >/dev/null
                           mount -t ext4 /dev/nvme0n1 /mnt";
const READY: &[u8] = b"ready";

pub fn serve(underpass: &Path, plan: &Path) -> Result<(), Error> {
    let plan = fs::read(plan).and_then(|text| Ok(serde_json::from_slice(&text)?));
    let plan: Plan = plan.map_err(Error::Plan)?;
    let runner = Runner::new(underpass, &plan)?;
    let say = |line: &[u8]| io::stdout().write_all(&[line, b"\n"].concat());
    say(READY).map_err(Error::Plan)?;
    plan.runs
        .iter()
        .try_for_each(|run| say(&serde_json::to_vec(&runner.answer(run))?))
        .map_err(Error::Plan)
}

/// `folder` is one that `machine` copies in. A run that brings the guest down fails, and a new
/// guest takes over the rest.
pub fn carry_out(
    mut machine: Machine,
    mut plan: Plan,
    folder: &Path,
    progress: &Progress,
) -> Result<Vec<Answer>, Error> {
    let file = folder.join("plan.json");
    let mut script = format!("exec underpass bench --{OPTION} \"$0\"");
    if plan
        .runs
        .iter()
        .any(|run| matches!(run.place, Storage::Disk))
    {
        machine.nvme_mib = Some(DISK_MIB);
        script = format!("{FORMAT_DISK}\n{script}");
    }
    let command = [
        OsStr::new("sh"),
        "-ec".as_ref(),
        script.as_ref(),
        file.as_ref(),
    ];

    let mut answers = Vec::new();
    while !plan.runs.is_empty() {
        let text = serde_json::to_vec(&plan).map_err(io::Error::from);
        text.and_then(|text| fs::write(&file, text))
            .map_err(Error::Plan)?;
        let mut listener = Listener {
            progress,
            partial: Vec::new(),
            answers: None,
        };
        let mut complaints = Vec::new();
        let ending = machine.run(&command, &mut listener, &mut complaints);
        progress.check()?;
        let complaints = String::from_utf8_lossy(&complaints);
        let Some(mut received) = listener.answers else {
            ending?;
            return Err(Error::Guest(complaints.trim().to_owned()));
        };
        if received.len() < plan.runs.len() {
            progress.advance();
            received.push(Err(match ending {
                Ok(_) => format!("the guest's runner stopped: {}", complaints.trim()),
                Err(error) => error.to_string(),
            }));
        } else {
            // A kernel fault that no run can be blamed for casts doubt on them all.
            ending?;
        }
        plan.runs.drain(..received.len());
        answers.append(&mut received);
    }
    Ok(answers)
}

struct Listener<'a> {
    progress: &'a Progress,
    partial: Vec<u8>,
    /// None until the runner has started.
    answers: Option<Vec<Answer>>,
}

impl Write for Listener<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.progress.check().map_err(io::Error::other)?;
        self.partial.extend(bytes);
        while let Some(end) = self.partial.iter().position(|&byte| byte == b'\n') {
            let line = &self.partial[..end];
            if let Some(answers) = &mut self.answers {
                answers.push(serde_json::from_slice(line)?);
                self.progress.advance();
            } else if line == READY {
                self.answers = Some(Vec::new());
            }
            self.partial.drain(..=end);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
