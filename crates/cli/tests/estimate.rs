//! `underpass estimate`, as a user runs it. None of this needs a guest.

mod common;

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::thread;
use std::time::Duration;

use common::{Program, UNDERPASS, number};
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, geteuid};
use serde_json::Value;
use tempfile::TempDir;

const NOBODY: u32 = 65534;
const SMALL_DD: [&str; 4] = ["if=/dev/zero", "of=/dev/null", "bs=64", "count=1000000"];

/// A folder that anyone may use, holding a copy of `underpass`.
struct Sandbox(TempDir);

impl Sandbox {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        let sandbox = Self(folder);
        sandbox.copy(UNDERPASS, "underpass");
        sandbox
    }

    /// Through `cp`: a file that we had open for writing could be busy in another test's fork.
    fn copy(&self, from: impl AsRef<Path>, name: &str) {
        let mut cp = Command::new("cp");
        assert!(
            cp.arg(from.as_ref())
                .arg(name)
                .current_dir(&self.0)
                .status()
                .unwrap()
                .success()
        );
    }

    /// Runs without privilege.
    fn estimate(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(self.0.path().join("underpass"));
        command
            .args(["estimate", "--json", "out.json"])
            .args(arguments);
        command.current_dir(&self.0).env("PATH", "/usr/bin:/bin");
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command.output().unwrap()
    }

    /// The text and the JSON.
    #[track_caller]
    fn result(&self, arguments: &[&str]) -> (String, Value) {
        let output = self.estimate(arguments);
        assert!(output.status.success(), "{output:?}");
        let json = fs::read(self.0.path().join("out.json")).unwrap();
        (
            String::from_utf8(output.stdout).unwrap(),
            serde_json::from_slice(&json).unwrap(),
        )
    }
}

#[track_caller]
fn assert_refused(output: Output, code: i32, message: &str) {
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    assert!(
        String::from_utf8_lossy(&output.stderr).contains(message),
        "{output:?}"
    );
}

fn site<'a>(json: &'a Value, syscall: &str) -> &'a Value {
    let mut sites = json["sites"].as_array().unwrap().iter();
    let site = sites.find(|site| site["syscall"] == syscall);
    site.unwrap_or_else(|| panic!("no {syscall} in {json:#}"))
}

fn start_sensitive() -> Child {
    let mut command = Command::new(Program::new("estimate/sensitive.c").build());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let ready = BufReader::new(child.stdout.take().unwrap()).lines().next();
    assert_eq!(ready.unwrap().unwrap(), "ready");
    child
}

fn attach(child: &Child, seconds: &str) -> Command {
    let mut command = Command::new(UNDERPASS);
    command.args([
        "estimate",
        "--method=ptrace",
        "--seconds",
        seconds,
        "--pid",
        &child.id().to_string(),
    ]);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

#[track_caller]
fn assert_unharmed(mut child: Child) {
    assert_eq!(child.try_wait().unwrap(), None);
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    assert!(
        status.contains("TracerPid:\t0") && !status.contains("stop"),
        "{status}"
    );
    // Waiting closes its input.
    assert!(child.wait().unwrap().success());
}

#[test]
fn small_block_dd_is_worthwhile_also_as_a_grandchild() {
    let script = format!("dd {}; true", SMALL_DD.join(" "));
    let (text, json) = Sandbox::new().result(&["--", "sh", "-c", &script]);
    assert!(text.contains("\nworthwhile"), "{text}");
    assert_eq!(
        (&json["schema"], &json["worthwhile"]),
        (&1.into(), &true.into())
    );
    assert!(number(&json["transition_ns"]) > 0.0 && number(&json["gain_percent"]) >= 3.0);
    for call in ["read", "write"] {
        let site = site(&json, call);
        assert!(
            (30.0..300.0).contains(&number(&site["path_instructions"])),
            "{site}"
        );
        // Under ptrace a call takes 5 µs of CPU time or more, so this is the untraced rate.
        let per_cpu_second =
            100.0 * number(&site["calls_per_second"]) / number(&json["cpu_percent"]);
        assert!(per_cpu_second > 150_000.0, "{json:#}");
    }
}

#[test]
fn sha256sum_of_a_large_file_is_not() {
    let sandbox = Sandbox::new();
    File::create(sandbox.0.path().join("large"))
        .unwrap()
        .set_len(200 << 20)
        .unwrap();
    let (text, json) = sandbox.result(&["--", "sha256sum", "large"]);
    assert!(
        text.contains("not worth it") && text.contains("  large\n"),
        "{text}"
    );
    assert_eq!(json["worthwhile"], false);
    assert!(number(&json["gain_percent"]) < 1.0, "{json:#}");
}

#[test]
fn a_path_is_measured_exactly_and_its_name_stays_text() {
    let sandbox = Sandbox::new();
    sandbox.copy(Program::new("estimate/known_path.c").build(), "a\x1b[2Jb");
    let (text, json) = sandbox.result(&["--", "./a\x1b[2Jb"]);
    assert_eq!(site(&json, "getppid")["path_instructions"], 42);
    assert_eq!(json["rates_counted"], false);
    assert!(
        text.contains("a\\u{1b}[2Jb main+") && !text.contains('\x1b'),
        "{text}"
    );
}

#[test]
fn a_path_that_cannot_be_translated_gains_nothing() {
    let sandbox = Sandbox::new();
    sandbox.copy(Program::new("estimate/known_path.c").build(), "program");
    let (text, json) = sandbox.result(&["--", "./program", "cpuid"]);
    assert!(
        text.contains("the instruction cpuid is not translated"),
        "{text}"
    );
    assert_eq!(json["worthwhile"], false);
}

#[test]
fn an_idle_program_is_called_idle() {
    let (text, _) = Sandbox::new().result(&["--", "sleep", "1"]);
    assert!(
        text.contains("not worth it: the program was almost idle"),
        "{text}"
    );
}

#[test]
fn what_cannot_be_estimated_is_explained() {
    let sandbox = Sandbox::new();
    assert_refused(sandbox.estimate(&["--", "true"]), 125, "exited too early");
    assert_refused(
        sandbox.estimate(&["--", "no-such-program"]),
        127,
        "no-such-program",
    );
    assert_refused(
        sandbox.estimate(&["--pid", "2147483647"]),
        125,
        "there is no process",
    );
    assert_refused(sandbox.estimate(&["--pid", "1"]), 125, "may not be traced");
    assert_refused(sandbox.estimate(&[]), 125, "required");
    assert_refused(
        sandbox.estimate(&["--pid", "1", "--", "true"]),
        125,
        "cannot be used",
    );
}

#[test]
fn an_attached_process_is_left_unharmed() {
    let child = start_sensitive();
    let output = attach(&child, "2").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    // The thread that blocks SIGTRAP was stepped.
    assert!(
        String::from_utf8_lossy(&output.stdout).contains("getppid"),
        "{output:?}"
    );
    assert_unharmed(child);
}

#[test]
fn so_is_one_whose_estimate_is_interrupted() {
    let child = start_sensitive();
    let signals = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP].repeat(4);
    for (turn, signal) in (1..).zip(signals) {
        let estimate = attach(&child, "3600").spawn().unwrap();
        thread::sleep(Duration::from_millis(17 * turn));
        kill(Pid::from_raw(estimate.id() as i32), signal).unwrap();
        estimate.wait_with_output().unwrap();
    }
    assert_unharmed(child);
}

#[test]
fn a_child_that_is_stopped_and_continued_is_still_watched() {
    let script = "dd if=/dev/zero of=/dev/null bs=64 & dd=$!
        for round in 1 2 3 4 5 6; do sleep 0.03; kill -STOP $dd; sleep 0.03; kill -CONT $dd; done
        sleep 2; kill $dd; wait $dd; echo \"dd ended with $?\"";
    let (text, json) = Sandbox::new().result(&["--", "sh", "-c", script]);
    assert!(text.contains("dd ended with 143"), "{text}");
    assert_eq!(json["worthwhile"], true, "{text}");
    site(&json, "write");
}
