//! Wrappers pass on the state that they are given, and tools end properly whatever that is.

mod common;

use std::process::ExitCode;

use common::{Case, Guest, Outcome, Program};

const SMP: &[Guest] = &[Guest::NEW_SMP, Guest::OLD_SMP];
const ONE: &[Guest] = &[Guest::NEW_SMP];
const STATES: [&str; 4] = ["closed", "full", "broken", "ignored"];

/// The last state has no standard output, so a wrapper that prints a result then ends with `last`.
/// None is for one whose status depends on how long the command ran.
fn passes_on_its_state(name: &str, guests: &[Guest], wrapper: &str, last: Option<u8>) -> Case {
    let script = format!("record statuses inherited_state {wrapper} --; cp verdicts $RESULTS");
    let name = format!("{name}_passes_on_its_state");
    let case = Case::new(&name, guests, script, move |outcome| {
        assert_eq!(outcome.file("verdicts"), "same\n".repeat(6));
        let statuses = outcome.stdout("statuses");
        last.inspect(|last| assert_eq!(statuses, format!("0 0 0 0 0 {last} ")));
    });
    case.program(Program::new("wrappers/inherited_state.c"))
}

fn with_state(name: &str, script: String, check: fn(&Outcome)) -> Case {
    let script = format!("STATES='{}'{script}", STATES.join(" "));
    Case::new(name, ONE, script, check).program(Program::new("wrappers/with_state.c"))
}

/// How a run of `with_state` ended, and what it said.
#[track_caller]
fn ending<'a>(outcome: &'a Outcome, run: &str) -> (&'a str, &'a str) {
    (outcome.stdout(run).trim(), outcome.run(run).stderr)
}

fn du_ends_as_gnu_du_does() -> Case {
    // The long listing overflows any buffer, and the missing file brings a complaint.
    let script = r#"
        mkdir -p short/a long
        (cd long; seq 700 | sed "s/\$/$(printf %0200d 0)/" | xargs touch)
        ln -s /usr/bin/du anycall-du
        underpass anycall load --builtin anycall-du
        both() {
            name=$1
            shift
            record $name.gnu with_state $fd $state env PATH=. anycall-du "$@"
            record $name.ours with_state $fd $state anycall-du "$@"
        }
        fd=0 state=closed
        both input short
        for state in $STATES; do
            fd=1
            both $state.short short
            both $state.long -a long missing
            both $state.nothing missing
            both $state.help --help
            fd=2
            both $state.complaint missing short
            both $state.warning -s -d0 short
        done
        record runs underpass anycall list --json
        underpass anycall unload anycall-du"#;
    let case = with_state("du_ends_as_gnu_du_does", script.into(), |outcome| {
        let kinds = ["short", "long", "nothing", "help", "complaint", "warning"];
        let runs = STATES
            .iter()
            .flat_map(|state| kinds.map(|kind| format!("{state}.{kind}")));
        for run in runs.chain(["input".into()]) {
            let (end, said) = ending(outcome, &format!("{run}.ours"));
            let (gnu_end, gnu_said) = ending(outcome, &format!("{run}.gnu"));
            assert_eq!(end, gnu_end, "{run}");
            // GNU du does not always say why a write failed.
            let reason = said.strip_prefix(gnu_said.trim_end());
            let adds_reason = gnu_said.ends_with("write error\n")
                && [": No space left on device\n", ": Broken pipe\n"]
                    .map(Some)
                    .contains(&reason);
            assert!(
                said == gnu_said || adds_reason,
                "{run}: {said:?}, and GNU {gnu_said:?}"
            );
        }
        let list: serde_json::Value = serde_json::from_str(outcome.stdout("runs")).unwrap();
        assert!(list["programs"][0]["runs"].as_u64() > Some(0), "{list}");
        assert_eq!(ending(outcome, "broken.short.gnu").0, "signal 13");
        assert_eq!(ending(outcome, "full.short.gnu").0, "status 1");
    });
    case.with("/usr/bin/du")
}

fn a_lost_result_is_a_failure() -> Case {
    let script = r#"
        echo needle >file
        underpass daemon 2>/dev/null &
        daemon=$!
        await underpass status
        for state in $STATES; do
            record $state.magic with_state 1 $state anycall-magic needle file
            record $state.explain with_state 1 $state underpass explain -- true
            record $state.status with_state 1 $state underpass status
            record $state.top with_state 1 $state underpass top --json
            record $state.programs with_state 1 $state underpass anycall list
            record $state.libraries with_state 1 $state underpass safecall list
            record $state.help with_state 1 $state underpass --help
            record $state.run with_state 2 $state underpass run --summary -- sh -c 'exit 7'
        done
        dd if=/dev/zero of=/dev/null bs=1 &
        record estimate with_state 1 closed underpass estimate --seconds 1 --pid $!
        kill $!
        record no_list with_state 0 closed anycall-magic needle
        kill $daemon
        wait
        rm -r /run/underpass"#;
    with_state("a_lost_result_is_a_failure", script.into(), |outcome| {
        let check = |run: &str, expected: &str, reason: &str| {
            let (end, said) = ending(outcome, run);
            let is_explained = said.contains(reason) && said.is_empty() == reason.is_empty();
            assert!(end == expected && is_explained, "{run}: {end}, {said:?}");
        };
        let (closed, full) = ("Bad file descriptor", "No space left on device");
        for command in ["explain", "status", "top", "programs", "libraries", "help"] {
            check(&format!("closed.{command}"), "status 125", closed);
            check(&format!("full.{command}"), "status 125", full);
            check(&format!("broken.{command}"), "status 141", "");
            check(&format!("ignored.{command}"), "status 141", "");
        }
        check("closed.magic", "status 1", closed);
        check("full.magic", "status 1", full);
        check("broken.magic", "signal 13", "");
        check("ignored.magic", "status 1", "Broken pipe");
        check("estimate", "status 125", closed);
        check("no_list", "status 1", closed);
        for state in STATES {
            check(&format!("{state}.run"), "status 7", "");
        }
    })
    .debian_only("this kernel lacks the scheduler's statistics, which `estimate` reads")
}

fn main() -> ExitCode {
    common::run_cases([
        passes_on_its_state("run", SMP, "underpass run --require", Some(0)),
        passes_on_its_state("eager", SMP, "underpass run --require --eager", Some(0)),
        passes_on_its_state("estimate", SMP, "underpass estimate", None),
        passes_on_its_state("explain", ONE, "underpass explain", Some(125)),
        // The inner one finds the process followed already, and becomes the command.
        passes_on_its_state("native", ONE, "underpass run -- underpass run", Some(0)),
        du_ends_as_gnu_du_does(),
        a_lost_result_is_a_failure(),
    ])
}
