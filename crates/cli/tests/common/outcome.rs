//! What a case brings back from its guest.

use std::collections::BTreeMap;

use super::Report;

/// The files that a case left in `$RESULTS`, by name.
#[derive(Debug, Default)]
pub struct Outcome(pub(super) BTreeMap<String, String>);

/// A command that the case ran with `record` or `accelerate`.
#[derive(Debug)]
pub struct Run<'a> {
    /// As the shell has it: 128 and the signal's number for a command that was killed.
    pub status: i32,
    pub stdout: &'a str,
    pub stderr: &'a str,
}

impl Outcome {
    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    #[track_caller]
    pub fn file(&self, name: &str) -> &str {
        match self.0.get(name) {
            Some(text) => text,
            None => panic!("the case left no {name}, only {:#?}", self.0),
        }
    }

    #[track_caller]
    pub fn run(&self, name: &str) -> Run<'_> {
        let file = |extension| self.file(&format!("{name}.{extension}"));
        Run {
            status: file("status").trim().parse().unwrap(),
            stdout: file("out"),
            stderr: file("err"),
        }
    }

    /// The output of a run that must have succeeded.
    #[track_caller]
    pub fn stdout(&self, name: &str) -> &str {
        let run = self.run(name);
        assert!(
            run.status == 0,
            "{name} ended with {}\n{}{}",
            run.status,
            run.stdout,
            run.stderr
        );
        run.stdout
    }

    #[track_caller]
    pub fn report(&self, name: &str) -> Report {
        let json = self.file(&format!("{name}.json"));
        let report: Report =
            serde_json::from_str(json).unwrap_or_else(|error| panic!("{error} in {json}"));
        report
            .assert(report.schema == 1, "schema 1")
            .assert(report.bypassed <= report.syscalls, "no more than it saw");
        report
    }

    /// How many faults a program of probes (tests/common/probe.h) met in its native run.
    #[track_caller]
    pub fn probe_faults(&self) -> u64 {
        let faults = self.stdout("native").matches("fault in ").count();
        assert!(faults > 0, "no probe faulted");
        faults as u64
    }

    /// Checks that both runs of `compare` succeeded and printed the same, and returns the report.
    #[track_caller]
    pub fn same_as_native(&self) -> Report {
        let (native, accelerated) = (self.stdout("native"), self.stdout("accelerated"));
        assert!(!native.is_empty(), "the program printed nothing");
        let mut lines = native.lines().zip(accelerated.lines());
        if let Some((native, accelerated)) = lines.find(|(one, other)| one != other) {
            panic!("the output differs\n     native: {native}\naccelerated: {accelerated}");
        }
        assert_eq!(native, accelerated);
        assert_eq!(self.run("native").stderr, self.run("accelerated").stderr);
        self.report("accelerated")
    }
}
