//! `underpass vm`, as a user runs it. Boots are slow, so each one checks several things.

mod common;

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use underpass_lab::{Kernel, Machine, Series, Status};

const UNDERPASS: &str = env!("CARGO_BIN_EXE_underpass");

fn vm(options: &[&str]) -> Command {
    let mut command = Command::new(UNDERPASS);
    command.arg("vm").args(options);
    command
}

fn shell(options: &[&str], script: &str) -> Command {
    let mut command = vm(options);
    command.args(["--", "sh", "-ec", script]);
    command
}

#[track_caller]
fn expect(command: &mut Command, code: i32) -> Output {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{}", text(&output.stderr));
    output
}

#[track_caller]
fn expect_message(command: &mut Command, code: i32, message: &str) -> Output {
    let output = expect(command, code);
    let stderr = text(&output.stderr);
    assert!(stderr.contains(message), "no {message:?} in {stderr}");
    output
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[test]
fn arguments_streams_and_status_pass_unchanged() {
    let dir = tempfile::tempdir().unwrap();
    let data: Vec<u8> = (0..8_000_003_u32)
        .map(|n| (n ^ n >> 8 ^ n >> 16) as u8)
        .collect();
    fs::write(dir.path().join("data file"), &data).unwrap();
    let every_byte: Vec<u8> = (1..=255).collect();
    let arguments = [&b""[..], b"a b", b"'\"$x\\\n", b"--help", &every_byte];

    let script = r#"printf '%s\0' "$@" >/dev/stderr; sleep 1000 & cat 'data file'; exit 42"#;
    let output = expect(
        shell(&["--with", "data file"], script)
            .arg("sh")
            .args(arguments.map(OsStr::from_bytes))
            .current_dir(&dir),
        42,
    );
    assert!(output.stdout == data, "{} bytes came", output.stdout.len());
    assert_eq!(output.stderr, [arguments.join(&0), vec![0]].concat());
}

#[test]
fn the_default_guest_is_a_usable_system() {
    let script = "
        uname -r | cut -d. -f1,2
        grep -o '^underpass' /proc/modules
        grep -ow pti /proc/cpuinfo
        dd --version | grep -o coreutils
        timeout 60 dd --version | grep -o coreutils
        su nobody -c 'underpass --version >/tmp/version && id -un'
        ping -c 1 localhost >/dev/null
        ls /sys/class/net
        ls /dev/pts/ptmx /sys/fs/cgroup/cgroup.procs /sys/kernel/tracing/trace >/dev/shm/list
        /usr/bin/python3 -c 'import sqlite3; print(sqlite3.connect(\"\").execute(\"select 7\").fetchone())'
        kill -TERM $$";
    let mut options = vec!["--with", "dd", "--with", "/usr/bin/python3"];
    let library = common::python_library();
    options.extend(["--with", library.to_str().unwrap()]);
    let output = expect(&mut shell(&options, script), 128 + 15);
    let lines = "6.12\nunderpass\npti\ncoreutils\ncoreutils\nnobody\nlo\n(7,)\n";
    assert_eq!(text(&output.stdout), lines);
    assert_eq!(text(&output.stderr), "");
}

#[test]
fn the_library_boots_another_kernel_and_machine() {
    let dir = tempfile::tempdir().unwrap();
    let console = dir.path().join("console");
    let machine = Machine {
        kernel: Kernel::Debian(Series::V6_1),
        pti: false,
        cpus: 2,
        cpu: "max,la57=off".into(),
        load_module: false,
        append: "lab.marker=1 unknown_word".into(),
        console: Some(console.clone()),
        ..Machine::new(UNDERPASS)
    };
    let script = "
        uname -r | cut -d. -f1,2
        nproc
        grep -cwE 'pti|la57' /proc/cpuinfo
        grep -c ^underpass /proc/modules
        insmod /lib/modules/underpass.ko && rmmod underpass";
    let output = machine.output(&["sh", "-c", script]).unwrap();
    assert_eq!(output.status, Status::Exited(0), "{}", text(&output.stderr));
    assert_eq!(text(&output.stdout), "6.1\n2\n0\n0\n");
    assert!(
        fs::read_to_string(console)
            .unwrap()
            .contains("lab.marker=1")
    );
}

#[test]
fn a_command_that_cannot_start_gives_126_or_127() {
    expect_message(&mut vm(&["--", "no-such-program"]), 127, "--with");
    expect_message(&mut vm(&["--", "/etc/passwd"]), 126, "Permission denied");
}

#[test]
fn a_timeout_gives_125() {
    let mut command = shell(&["--timeout", "2"], "sleep 1000");
    expect_message(&mut command, 125, "timed out after 2 s");
}

#[test]
fn a_kernel_crash_gives_125_and_the_log() {
    let script = r"printf '\033[2J\n' >/dev/kmsg; echo c >/proc/sysrq-trigger";
    let output = expect_message(&mut shell(&[], script), 125, "sysrq triggered crash");
    assert!(text(&output.stderr).contains("Call Trace"));
    assert!(text(&output.stderr).contains("[2J") && !output.stderr.contains(&0x1b));
}

#[test]
fn icount_repeats_to_the_nanosecond() {
    let script = "seq 20000; grep 'now at' /proc/timer_list; cat /proc/self/maps";
    let run = || text(&expect(&mut shell(&["--icount"], script), 0).stdout);
    let (first, second) = (run(), run());
    let tail = |output: &str| output[output.find("now at").unwrap()..].to_owned();
    assert_eq!(tail(&first), tail(&second));
}

#[test]
fn output_streams_and_qemu_dies_with_the_lab() {
    let mut command = shell(&[], "echo up; sleep 1000");
    let mut lab = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    let mut stdout = BufReader::new(lab.stdout.take().unwrap());
    stdout.read_line(&mut line).unwrap();
    let qemu = fs::read_to_string(format!("/proc/{0}/task/{0}/children", lab.id()));
    lab.kill().unwrap();
    lab.wait().unwrap();
    assert_eq!(line, "up\n");

    let qemu: u32 = qemu.unwrap().trim().parse().unwrap();
    let deadline = Instant::now() + Duration::from_secs(10);
    // A zombie has no executable, and a container may never reap it.
    while fs::read_link(format!("/proc/{qemu}/exe")).is_ok() {
        assert!(Instant::now() < deadline, "QEMU still runs");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    for (options, message) in [
        (["--with", "/no/such/path"], "/no/such/path: no such file"),
        (["--cpus", "0"], "from 1 to 255 CPUs"),
        (["--memory", "16"], "give --memory"),
        (["--kernel", "5.10"], "6.1, 6.12"),
        (["--kernel-dir", "/usr"], "bzImage"),
        (["--cpu", "no-such-model"], "no-such-model"),
        (
            ["--console", "/no/such/path"],
            "cannot create /no/such/path",
        ),
    ] {
        let output = expect_message(&mut shell(&options, "true"), 125, message);
        assert_eq!(text(&output.stdout), "");
    }
}

#[test]
fn a_module_that_does_not_compile_shows_the_compilers_words() {
    // The shared cache supplies the headers; the failed build must not disturb its work folder.
    let module = text(&expect(&mut vm(&["--prepare"]), 0).stdout);
    let shared = std::path::Path::new(module.trim_end())
        .ancestors()
        .nth(3)
        .unwrap();
    let (cache, source) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(shared.join("kernels"), cache.path().join("kernels")).unwrap();
    fs::write(source.path().join("Kbuild"), "obj-m := underpass.o\n").unwrap();
    fs::write(source.path().join("underpass.c"), "#error on purpose\n").unwrap();

    let mut command = vm(&["--prepare"]);
    command.env("UNDERPASS_CACHE", cache.path());
    command.env("UNDERPASS_MODULE_SOURCE", source.path());
    expect_message(
        &mut command,
        125,
        "underpass.c:1:2: error: #error on purpose",
    );
}

#[test]
fn two_cpus_of_the_old_kernel_survive_patched_text() {
    let script = "cd /sys/kernel/tracing/events
        while :; do echo busy; done | cat >/dev/null &
        for round in 1 2; do
            echo 1 >sched/enable; echo 1 >irq_vectors/enable; echo 0 >enable
        done";
    let options = ["--kernel", "6.1", "--cpus", "2", "--timeout", "300"];
    expect(&mut shell(&options, script), 0);
}

#[test]
fn an_unfit_kernel_is_refused_by_name() {
    let module = expect(&mut vm(&["--prepare"]), 0).stdout;
    let headers = Path::new(text(&module).trim_end()).with_file_name("build");
    let sources = tempfile::tempdir().unwrap();
    let kernel = concat!(env!("CARGO_MANIFEST_DIR"), "/../../kernel/.");
    expect(
        Command::new("cp").args(["-r", kernel]).arg(sources.path()),
        0,
    );
    for (setting, cause) in [
        ("CONFIG_PREEMPT_RT=y", "PREEMPT_RT"),
        ("CONFIG_CFI_CLANG=y", "kCFI"),
        ("CONFIG_DEBUG_RSEQ=y", "rseq"),
        ("CONFIG_KPROBES=", "CONFIG_KPROBES"),
        ("VERSION=5", "the oldest that will do is 6.1"),
    ] {
        let mut make = Command::new("make");
        make.env_remove("MAKEFLAGS").arg("-C").arg(&headers);
        let path = format!("{}:/usr/bin", headers.with_file_name("tools").display());
        make.env("PATH", path)
            .arg(format!("M={}", sources.path().display()));
        let stderr = text(&expect_message(make.args([setting, "modules"]), 2, cause).stderr);
        assert_eq!(
            stderr.matches("underpass cannot be built").count(),
            1,
            "{stderr}"
        );
    }
}

#[test]
fn a_kernel_that_cannot_be_fetched_leaves_the_cache_as_it_was() {
    let (cache, tools) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let failing = tools.path().join("mmdebstrap");
    let script = "#!/bin/sh\nfor root; do :; done; mkdir \"$root\"; echo no route >&2; exit 1\n";
    fs::write(&failing, script).unwrap();
    fs::set_permissions(&failing, fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = vm(&["--kernel", "latest", "--prepare"]);
    command.env("PATH", format!("{}:/usr/bin", tools.path().display()));
    expect_message(
        command.env("UNDERPASS_CACHE", cache.path()),
        125,
        "no route",
    );
    let left = fs::read_dir(cache.path().join("kernels/latest-cloud")).unwrap();
    assert_eq!(left.count(), 0);
}
