//! Runs all of a guest's cases in one boot, and reports each as a test of its own.
//!
//! A test file that uses this sets `harness = false`. Only the cases that the command line selects
//! are built and run.

use std::collections::{BTreeSet, HashMap};
use std::env;
use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use libtest_mimic::{Arguments, Completion, Trial};

use super::{Guest, Outcome, Program, repository};

/// Only there to end a hang, so it allows for a busy host and a debug kernel.
const CASE_SECONDS: usize = 600;

type Check = Arc<dyn Fn(&Outcome) + Send + Sync>;
type Outcomes = HashMap<String, Result<Outcome, String>>;

/// A shell script for a guest, and a check of what it leaves.
///
/// The script runs under `sh -eu` in an empty folder, with tests/common/functions.sh, and must succeed.
#[derive(Clone)]
pub struct Case {
    name: String,
    script: String,
    guests: Vec<Guest>,
    programs: Vec<Program>,
    files: Vec<PathBuf>,
    check: Check,
    skip_reason: fn(&Outcome) -> Option<&'static str>,
    /// Why the chosen machine cannot run it.
    obstacle: Option<&'static str>,
}

impl Case {
    pub fn new(
        name: &str,
        guests: &[Guest],
        script: impl Into<String>,
        check: impl Fn(&Outcome) + Send + Sync + 'static,
    ) -> Self {
        Self {
            name: name.to_owned(),
            script: script.into(),
            guests: guests.to_vec(),
            programs: Vec::new(),
            files: Vec::new(),
            check: Arc::new(check),
            skip_reason: |_| None,
            obstacle: None,
        }
    }

    /// Builds `program` and puts it on the guest's PATH.
    pub fn program(mut self, program: Program) -> Self {
        self.programs.push(program);
        self
    }

    /// Copies in a file, folder or installed program, as `--with` does.
    pub fn with(mut self, file: impl Into<PathBuf>) -> Self {
        self.files.push(file.into());
        self
    }

    /// For a case that finds out only in the guest whether it can judge.
    pub fn skip_for(mut self, reason: fn(&Outcome) -> Option<&'static str>) -> Self {
        self.skip_reason = reason;
        self
    }

    /// For a case that the debug kernel cannot run, for this reason.
    pub fn debian_only(mut self, reason: &'static str) -> Self {
        self.obstacle = self.obstacle.or((!Guest::boots_debian()).then_some(reason));
        self
    }

    pub fn not_in_bochs(mut self, reason: &'static str) -> Self {
        self.obstacle = self.obstacle.or(Guest::is_bochs().then_some(reason));
        self
    }

    /// For a case that takes minutes, or that chance fails now and then.
    pub fn long(mut self) -> Self {
        let reason = env::var_os("UNDERPASS_TEST_LONG")
            .is_none()
            .then_some("needs `make test-long`");
        self.obstacle = self.obstacle.or(reason);
        self
    }

    pub fn on(mut self, guests: &[Guest]) -> Self {
        self.guests = guests.to_vec();
        self
    }
}

/// The `main` of a test file.
pub fn run_cases(cases: impl IntoIterator<Item = Case>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    let threads = || env::var("RUST_TEST_THREADS").ok()?.parse().ok();
    arguments.test_threads = arguments.test_threads.or_else(threads);

    let mut selected: HashMap<Guest, Vec<Case>> = HashMap::new();
    let mut skipped = Vec::new();
    for case in cases {
        if let Some(reason) = case.obstacle {
            let skip = move || Ok(Completion::ignored_with(reason));
            skipped.push(Trial::ignorable_test(case.name, skip));
            continue;
        }
        for &guest in Guest::chosen(&case.guests) {
            if !arguments.is_filtered_out(&Trial::test(test_name(&case, guest), || Ok(()))) {
                selected.entry(guest).or_default().push(case.clone());
            }
        }
    }
    let mut trials: Vec<_> = selected
        .into_iter()
        .flat_map(|(guest, cases)| trials_for(guest, cases).enumerate())
        .collect();
    // A guest's first test boots it, so taking the guests in turn lets them run side by side.
    trials.sort_by_cached_key(|(turn, trial)| (*turn, trial.name().to_owned()));
    let trials = trials
        .into_iter()
        .map(|(_, trial)| trial)
        .chain(skipped)
        .collect();
    libtest_mimic::run(&arguments, trials).exit_code()
}

fn test_name(case: &Case, guest: Guest) -> String {
    format!("{}::{guest}", case.name)
}

fn trials_for(guest: Guest, cases: Vec<Case>) -> impl Iterator<Item = Trial> {
    let shared = Arc::new((cases.clone(), OnceLock::new()));
    cases.into_iter().map(move |case| {
        let shared = Arc::clone(&shared);
        Trial::ignorable_test(test_name(&case, guest), move || {
            if let Some(reason) = guest.skip_reason() {
                return Ok(Completion::ignored_with(reason));
            }
            let (cases, outcomes) = &*shared;
            let outcome = outcomes.get_or_init(|| run_all(guest, cases))[&case.name].as_ref()?;
            // Shown with --nocapture, to tell a case's figures.
            if env::args().any(|argument| argument == "--nocapture") {
                let (test, files) = (test_name(&case, guest), outcome.0.iter());
                let files = files.map(|(name, text)| format!("\n--- {test} {name}\n{text}"));
                println!("{}", files.collect::<String>());
            }
            outcome.stdout("script");
            if let Some(reason) = (case.skip_reason)(outcome) {
                return Ok(Completion::ignored_with(reason));
            }
            (case.check)(outcome);
            Ok(Completion::Completed)
        })
    })
}

/// Whether the kernel oopsed at an `int3` that its memory does not hold. While one CPU patches the
/// kernel's text, as a module's load does, QEMU can go on running the other's older translation.
fn ran_stale_code(failure: &str) -> bool {
    let code = failure
        .split_once("] Oops: int3")
        .or(failure.split_once("] int3: "));
    let code = code.and_then(|(_, rest)| rest.split_once("Code: ")?.1.split_once(" <"));
    code.is_some_and(|(before_ip, _)| !before_ip.ends_with("cc"))
}

/// If the guest dies, the case that was running takes the blame and the rest get a new guest.
fn run_all(guest: Guest, mut cases: &[Case]) -> Outcomes {
    let (mut outcomes, mut may_boot_again) = (Outcomes::new(), true);
    while !cases.is_empty() {
        let (finished, failure) = boot(guest, cases);
        if failure.as_deref().is_some_and(ran_stale_code) && std::mem::take(&mut may_boot_again) {
            eprintln!("QEMU ran stale code in {guest}, so its cases run once more");
            continue;
        }
        let started = finished.is_some();
        let mut results: Vec<_> = finished.into_iter().flatten().map(Ok).collect();
        if let Some(failure) = failure {
            // A failure at shutdown must count too.
            results.truncate(cases.len() - 1);
            let blamed = if started { 1 } else { cases.len() };
            results.extend((0..blamed).map(|_| Err(failure.clone())));
        }
        assert!(!results.is_empty(), "the guest ran no case");
        let (done, rest) = cases.split_at(results.len());
        outcomes.extend(done.iter().map(|case| case.name.clone()).zip(results));
        cases = rest;
    }
    outcomes
}

/// Returns the outcomes of the cases that finished, unless none began, and the lab's complaint.
fn boot(guest: Guest, cases: &[Case]) -> (Option<Vec<Outcome>>, Option<String>) {
    let common = repository("tests/common");
    let mut files = BTreeSet::from([common.clone()]);
    for case in cases {
        files.extend(case.programs.iter().map(Program::build));
        files.extend(case.files.iter().cloned());
    }
    let mut command = guest.command();
    for file in files {
        command.arg("--with").arg(file);
    }
    // A guest that hangs as a whole cannot end its case, and must not use up all of CI's time.
    let is_slow = !Guest::boots_debian() || Guest::is_bochs();
    let most = if is_slow { usize::MAX } else { 2 };
    let seconds = CASE_SECONDS * cases.len().min(most);
    command.args(["--timeout", &seconds.to_string(), "--"]);
    command.arg(common.join("cases.sh"));
    command.arg(CASE_SECONDS.to_string());
    command.args(cases.iter().map(|case| &case.script));

    let output = command.output().unwrap();
    let failure = String::from_utf8_lossy(&output.stderr).into_owned();
    (
        output.stdout.strip_prefix(b"ready\n").map(unpack),
        (!output.status.success()).then_some(failure),
    )
}

/// Reads one archive for each case. Each starts with its folder.
fn unpack(archives: &[u8]) -> Vec<Outcome> {
    let mut outcomes: Vec<Outcome> = Vec::new();
    let mut archive = tar::Archive::new(archives);
    archive.set_ignore_zeros(true);
    for mut entry in archive.entries().unwrap().map_while(Result::ok) {
        if entry.header().entry_type().is_dir() {
            outcomes.push(Outcome::default());
            continue;
        }
        let mut bytes = Vec::new();
        entry.read_to_end(&mut bytes).unwrap();
        let path = entry.path().unwrap();
        let name = path.file_name().unwrap().to_string_lossy().into_owned();
        let text = String::from_utf8_lossy(&bytes).into_owned();
        outcomes.last_mut().unwrap().0.insert(name, text);
    }
    outcomes
}
