//! Captures a real program's paths, and replays them natively and translated.

use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use nix::unistd::Pid;
use underpass_harness::{CaptureError, Limits, Recording, TraceeError};

struct Running(Child);

impl Running {
    fn start(program: &str, arguments: &[&str]) -> Self {
        let mut command = Command::new(program);
        let child = command.args(arguments).stderr(Stdio::null()).spawn();
        sleep(Duration::from_millis(500));
        Self(child.unwrap())
    }

    fn capture(&self, limits: Limits) -> Result<Recording, CaptureError> {
        Recording::capture(Pid::from_raw(self.0.id() as i32), &limits)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
fn the_paths_of_dd_agree_with_their_translations() {
    let mut dd = Running::start("dd", &["if=/dev/zero", "of=/dev/null", "bs=64"]);
    let limits = Limits {
        paths: 8,
        ..Limits::default()
    };
    let mut recording = dd.capture(limits).unwrap();
    assert_eq!(recording.profiles().len(), 2, "dd reads and writes");
    let figures = recording.measure().unwrap();
    assert_eq!((figures.paths.len(), figures.left_out), (6, 0));
    assert!(figures.paths.iter().all(|path| path.instructions > 20));
    assert!(dd.0.try_wait().unwrap().is_none(), "dd carries on");
}

#[test]
fn a_process_that_makes_no_calls_is_reported() {
    let sleeper = Running::start("sleep", &["100"]);
    let limits = Limits {
        patience: Duration::from_millis(200),
        ..Limits::default()
    };
    let error = sleeper.capture(limits).err();
    assert!(matches!(
        error,
        Some(CaptureError::Tracee(TraceeError::Idle))
    ));
}
