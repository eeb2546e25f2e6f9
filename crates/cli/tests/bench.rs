//! `underpass bench`, as a user runs it. These check what is reported, and leave targets to it.

mod common;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use common::{Guest, Program, UNDERPASS, number};
use serde_json::Value;

struct Results {
    output: Output,
    text: String,
    json: Value,
    html: String,
}

/// Runs outside the checkout, as an installed program would.
fn bench(arguments: &[&str]) -> Results {
    let folder = tempfile::tempdir().unwrap();
    let mut command = Command::new(UNDERPASS);
    command.args([
        "bench", "--count", "--pti", "off", "--json", "out.json", "--html", "out.html",
    ]);
    let output = command
        .args(arguments)
        .current_dir(&folder)
        .output()
        .unwrap();
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    Results {
        text: String::from_utf8_lossy(&output.stdout).into_owned(),
        json: serde_json::from_str(&read("out.json")).unwrap_or_else(|_| panic!("{output:?}")),
        html: read("out.html"),
        output,
    }
}

fn rows(json: &Value) -> Vec<&Value> {
    let experiments = json["experiments"].as_array().unwrap().iter();
    experiments
        .flat_map(|it| it["rows"].as_array().unwrap())
        .collect()
}

#[test]
fn emulated_experiments_give_counts_and_a_labelled_model() {
    let Results {
        output,
        text,
        json,
        html,
    } = bench(&["--quick", "--policy=eager", "chain", "nvme", "packets"]);
    assert!(output.status.success(), "{output:?}");
    assert_eq!(
        (&json["schema"], &json["venue"]),
        (&1.into(), &"emulated".into())
    );
    let rows = rows(&json);
    assert_eq!(rows.len(), 11);
    for row in rows {
        assert_eq!(row["result"], "counted");
        assert!(
            (100.0..100_000.0).contains(&number(&row["native_instructions"])),
            "{row}"
        );
        if row["series"].as_str().unwrap().starts_with("XDP") {
            assert!(row["modelled_gain_percent"].is_null(), "{row}");
            continue;
        }
        // One call for each operation, with the start-up and the warm-up left out.
        let (operations, calls) = (number(&row["operations"]), number(&row["calls"]));
        assert!((operations..operations * 1.1).contains(&calls), "{row}");
        assert!(number(&row["bypassed"]) > 0.8 * calls, "{row}");
        assert!(row["modelled_gain_percent"].is_f64(), "{row}");
    }
    assert!(text.contains("modelled") && !text.contains("ns/"), "{text}");
    assert!(html.contains("<svg") && html.contains("Modelled gain"));
    assert!(!html.contains("src=") && !html.contains("<link"));
}

#[test]
fn each_way_into_a_safe_function_is_counted() {
    let Results { output, json, .. } = bench(&["--quick", "safecall"]);
    assert!(output.status.success(), "{output:?}");
    let row = |series| {
        *rows(&json)
            .iter()
            .find(|it| it["series"] == series)
            .unwrap()
    };
    let ways = [
        "plain call",
        "vDSO clock",
        "getppid",
        "gate",
        "trapped JMPS",
    ];
    let costs = ways.map(|series| number(&row(series)["native_instructions"]));
    assert!(costs.is_sorted(), "{costs:?}");
    assert!(number(&row("gate")["accelerated_instructions"]) < costs[2]);
    assert_eq!(row("JMPS")["result"], "skipped");
}

#[test]
fn an_anycall_run_is_modelled_as_one_entry() {
    let Results {
        output, json, text, ..
    } = bench(&["--quick", "anycall-getpid"]);
    assert!(output.status.success(), "{output:?}");
    let runs = rows(&json)
        .into_iter()
        .filter(|row| row["series"] == "anycall");
    let others = runs.map(|row| {
        let batch: f64 = row["point"].as_str().unwrap().parse().unwrap();
        number(&row["calls"]) - number(&row["operations"]) / batch
    });
    assert!(
        matches!(Vec::from_iter(others)[..], [-10.0..10.0, -10.0..10.0]),
        "{text}"
    );
    for figure in ["gain of anycall", "break-even with the transitions"] {
        let line = text.lines().find(|line| line.contains(figure));
        assert!(
            line.is_some_and(|line| line.ends_with("(modelled)")),
            "{text}"
        );
    }
}

#[test]
fn a_users_command_is_counted_and_its_words_stay_text() {
    let script = "dd if=/dev/zero of=/dev/null bs=64 count=2000 # <script>\x1b[2J";
    let Results {
        output,
        text,
        json,
        html,
    } = bench(&["--policy", "eager", "--", "sh", "-c", script]);
    assert!(output.status.success(), "{output:?}");
    assert!(number(&rows(&json)[0]["bypassed"]) > 3500.0, "{json:#}");
    assert!(
        text.contains("<script>\\u{1b}[2J") && !output.stderr.contains(&0x1b),
        "{output:?}"
    );
    assert!(html.contains("&lt;script&gt;") && !html.contains("<script"));
}

#[test]
fn a_command_that_fails_gives_no_figure() {
    let results = bench(&["--", "sh", "-c", "echo no luck >&2; exit 3"]);
    assert_eq!(results.output.status.code(), Some(125));
    assert_eq!(rows(&results.json)[0]["result"], "failed");
    assert!(
        results.text.contains("(exit status: 3): no luck"),
        "{}",
        results.text
    );
}

/// No test may load the module on the host, so a guest that hides its emulation stands in for
/// hardware. Its times mean nothing, and only their form is checked.
#[test]
fn with_the_module_at_hand_it_reads_the_clock() {
    let folder = tempfile::tempdir().unwrap();
    let timed = Program::new("../bench/timed.c").build();
    let gcc = folder.path().join("gcc");
    let copy_timed = format!(
        "#!/bin/sh\nfor output; do :; done\ncp '{}' \"$output\"\n",
        timed.display()
    );
    fs::write(&gcc, copy_timed).unwrap();
    fs::set_permissions(&gcc, fs::Permissions::from_mode(0o755)).unwrap();

    let script = "underpass bench --rounds 3 --policy eager --json 1.json -- \
                    dd if=/dev/zero of=/dev/null bs=64 count=2000 >&2
                  underpass bench --quick --json 2.json nvme memcached >&2
                  echo [; cat 1.json; echo ,; cat 2.json; echo ]";
    let mut vm = Guest::NEW.command();
    vm.args(["--cpu", "max,tcg-cpuid=off", "--with"])
        .arg(gcc)
        .arg("--with")
        .arg(timed);
    let output = vm.args(["--", "sh", "-ec", script]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let [own, lacking]: [Value; 2] = serde_json::from_slice(&output.stdout).unwrap();

    assert_eq!((&own["venue"], &own["rounds"]), (&"here".into(), &3.into()));
    let row = rows(&own)[0];
    assert_eq!(row["result"], "measured");
    assert!(number(&row["bypassed"]) > 3500.0, "{row}");
    for interval in ["native_ns", "accelerated_ns", "gain_percent"] {
        let [low, mean, high] = ["low", "mean", "high"].map(|end| number(&row[interval][end]));
        assert!(low < mean && mean < high, "{row}");
    }
    let reasons: Vec<_> = rows(&lacking)
        .iter()
        .map(|row| row["reason"].as_str().unwrap())
        .collect();
    assert!(reasons[0].contains("--disk") && reasons[2].contains("memcached is not installed"));
}

#[test]
fn an_emulated_clock_is_refused() {
    let mut vm = Guest::NEW.with_icount().command();
    let output = vm
        .args(["--", "underpass", "bench", "chain"])
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(125));
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("this CPU is emulated"),
        "{output:?}"
    );
}

#[test]
fn bad_arguments_are_refused_before_anything_runs() {
    for (arguments, message) in [
        (&["nonesuch"][..], "possible values: chain"),
        (&["--rounds", "1"], "not in 2.."),
        (&["chain", "--", "true"], "cannot be used"),
        (
            &["--html", "/no/such/folder/page"],
            "cannot create /no/such",
        ),
    ] {
        let output = Command::new(UNDERPASS)
            .arg("bench")
            .args(arguments)
            .output()
            .unwrap();
        assert_eq!(output.status.code(), Some(125));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(message),
            "{output:?}"
        );
    }
}
