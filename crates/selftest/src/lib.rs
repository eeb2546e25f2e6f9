//! Runs test programs natively and accelerated, on this kernel and CPU. Each has to end in the same
//! way and print the same, and has to have had calls bypassed.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use tempfile::TempDir;

const PROGRAMS: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/programs.rs"));
/// Ends a program that hangs.
const SECONDS: &str = "120";

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    Passed,
    /// It does not run here even natively, for this reason.
    Skipped(String),
    Failed(String),
}

fn run(folder: &Path, words: &[&Path]) -> io::Result<Output> {
    let scratch = TempDir::new_in(folder)?;
    Command::new("timeout")
        .args(["-s", "KILL", SECONDS])
        .args(words)
        .current_dir(&scratch)
        .stdin(Stdio::null())
        .output()
}

fn complaint(output: &Output) -> String {
    let text = String::from_utf8_lossy(&output.stderr);
    let line = text.lines().last().map(str::to_owned);
    line.unwrap_or_else(|| output.status.to_string())
}

fn judge(native: &Output, accelerated: &Output, bypassed: u64) -> Verdict {
    if !native.status.success() {
        Verdict::Skipped(complaint(native))
    } else if !accelerated.status.success() {
        Verdict::Failed(complaint(accelerated))
    } else if accelerated.stdout != native.stdout {
        Verdict::Failed("it printed something else when accelerated".into())
    } else if bypassed == 0 {
        Verdict::Failed("none of its calls was bypassed".into())
    } else {
        Verdict::Passed
    }
}

fn check(underpass: &Path, folder: &Path, name: &str, bytes: &[u8]) -> io::Result<Verdict> {
    let (program, report) = (folder.join(name), folder.join(format!("{name}.json")));
    fs::write(&program, bytes)?;
    fs::set_permissions(&program, Permissions::from_mode(0o700))?;
    let native = run(folder, &[&program])?;
    let options = ["run", "--require", "--eager", "--cold", "--report"].map(Path::new);
    let words = [&[underpass][..], &options, &[&report, &program]].concat();
    let accelerated = run(folder, &words)?;
    let report = serde_json::from_slice(&fs::read(report).unwrap_or_default());
    let bypassed = report
        .ok()
        .and_then(|it: serde_json::Value| it["bypassed"].as_u64());
    Ok(judge(&native, &accelerated, bypassed.unwrap_or(0)))
}

/// The verdict on each program, by its name. They are put in the folder for temporary files.
pub fn run_all(underpass: &Path) -> io::Result<Vec<(&'static str, Verdict)>> {
    let folder = TempDir::with_prefix("underpass-selftest.")?;
    let verdict = |&(name, bytes)| Ok((name, check(underpass, folder.path(), name, bytes)?));
    PROGRAMS.iter().map(verdict).collect()
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn output(status: i32, stdout: &str) -> Output {
        Output {
            status: ExitStatusExt::from_raw(status),
            stdout: stdout.into(),
            stderr: b"why\n".into(),
        }
    }

    #[test]
    fn only_the_same_output_with_bypassed_calls_passes() {
        let good = output(0, "1");
        assert_eq!(judge(&good, &good, 9), Verdict::Passed);
        for (accelerated, bypassed) in
            [(output(0, "2"), 9), (output(11, "1"), 9), (good.clone(), 0)]
        {
            assert!(matches!(
                judge(&good, &accelerated, bypassed),
                Verdict::Failed(_)
            ));
        }
        assert_eq!(
            judge(&output(256, ""), &good, 9),
            Verdict::Skipped("why".into())
        );
    }
}
