//! AnyCall in a guest: the module, the SDK, the command and the tools.

mod common;

use std::ffi::CString;
use std::io::IoSliceMut;
use std::os::fd::AsFd;
use std::process::{Command, ExitCode};
use std::{env, fs};

use common::{Case, Guest, Outcome, UNDERPASS, repository};
use underpass_anycall::Vector;

const GUESTS: &[Guest] = &[Guest::NEW_SMP.with_disk(), Guest::OLD.with_disk()];
const COUNTED: &[Guest] = &[Guest::NEW.with_icount(), Guest::OLD.with_icount()];
const BUILT: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/anycall-built");
/// Makes this executable, in a guest, the user of the Rust crate.
const USE_CRATE: &str = "--use-crate";

/// The script finds what tests/anycall/build.sh made in `$BUILT` and on the PATH. It starts in a
/// file system of its own, since busybox cannot remove the deepest trees.
fn bare_case(name: &str, script: &str, check: impl Fn(&Outcome) + Send + Sync + 'static) -> Case {
    let script = format!(
        "BUILT='{BUILT}' MODE=--require PATH='{BUILT}':$PATH; . \"$BUILT/functions.sh\"
        [ -e /dev/underpass ] || insmod /lib/modules/underpass.ko
        mount -t tmpfs -o nr_inodes=0 scratch /mnt; cd /mnt; trap 'umount -l /mnt' EXIT
        {script}"
    );
    Case::new(name, GUESTS, script, check).with(BUILT)
}

/// Starts with no program loaded.
fn case(name: &str, script: &str, check: impl Fn(&Outcome) + Send + Sync + 'static) -> Case {
    bare_case(
        name,
        &format!("underpass anycall unload --all; {script}"),
        check,
    )
}

#[track_caller]
fn fails(outcome: &Outcome, name: &str, status: i32, words: &str) {
    let run = outcome.run(name);
    assert!(
        run.status == status && run.stderr.contains(words),
        "{run:?}"
    );
}

fn driven(driver: &str, name: &'static str) -> Case {
    let script = format!(
        "underpass anycall list | grep -q '^probe ' || underpass anycall load $BUILT/probe.bpf.o
        record check {driver} {name}"
    );
    bare_case(name, &script, move |outcome| {
        assert_eq!(outcome.stdout("check"), format!("{name} passed\n"));
    })
}

fn kernel_cases() -> impl Iterator<Item = Case> {
    let calls = [
        "results",
        "refusals",
        "bad_pointers",
        "mappings",
        "close_takes_effect",
        "registers_survive",
        "threads",
        "own_credentials",
        "malformed_requests",
        "test_run_makes_no_call",
        "unload_during_run",
    ];
    let signals = [
        "handler_waits_for_the_end",
        "temporary_mask",
        "fatal_signals",
        "tracer_suppresses_fatal_signal",
        "seccomp_verdicts",
        "seccomp_from_another_thread",
        "seccomp_tracer_changes_the_call",
        "audit_records",
    ];
    let restarts = driven("drive_calls", "task_work_restarts").skip_for(|outcome| {
        let lacking = outcome.run("check").stdout.starts_with("no io_uring");
        lacking.then_some("this kernel has no io_uring")
    });
    let calls = calls.map(|name| driven("drive_calls", name));
    let signals = signals.map(|name| driven("drive_signals", name));
    calls.into_iter().chain(signals).chain([restarts])
}

/// Each is blamed on the line that its source marks.
const MISUSES: [(&str, &str); 7] = [
    ("unchecked", "may be NULL"),
    ("out_of_bounds", "outside the arguments or the mapping"),
    ("after_unmap", "unmapped already"),
    ("never_unmapped", "every way out must call anycall_unmap()"),
    ("unmapped_twice", "has ended already"),
    ("read_only", "cannot write"),
    ("user_pointer", "must be copied or mapped"),
];

const REFUSED: [(&str, &str); 3] = [
    ("current_task", "not among the permitted helpers"),
    ("kernel_memory", "it calls bpf_probe_read_kernel"),
    ("hash_map", "its map table is not an array"),
];

fn what_the_verifier_lets_through() -> Case {
    let script = "underpass anycall load $BUILT/guarded.bpf.o
        record aligned underpass anycall run guarded
        record split underpass anycall run guarded 1
        record fresh underpass anycall run guarded 1 2
        record load underpass anycall load --shared-state $BUILT/null_buffers.bpf.o
        record null underpass anycall run null_buffers 1 2 3
        record typed underpass anycall load $BUILT/typed_pointer.bpf.o
        record release uname -r";
    case("what_the_verifier_lets_through", script, |outcome| {
        let statuses = ["aligned", "split", "fresh"].map(|name| outcome.run(name).status);
        assert_eq!(statuses, [42, 1, b'L'.into()]);
        match outcome.stdout("release").starts_with("6.") {
            true => assert_eq!(outcome.run("null").status, 6),
            false => fails(outcome, "load", 125, "NULL"),
        }
        // 6.1 has no such kfunc.
        let is_old = outcome.stdout("release").starts_with("6.1.");
        fails(
            outcome,
            "typed",
            125,
            if is_old {
                "bpf_rdonly_cast"
            } else {
                "typed pointer"
            },
        );
    })
}

/// Each kind of argument is a program of its own, so that the verifier can refuse it alone.
fn kfunc_arguments() -> Case {
    let script = "record check drive_kfuncs $BUILT 1
        record release uname -r";
    case("kfunc_arguments", script, |outcome| {
        let verdicts = outcome.stdout("check").lines();
        let accepted: Vec<_> = verdicts
            .filter_map(|it| it.strip_suffix(" passed"))
            .collect();
        let mut expected = vec![
            "STACK",
            "ARGUMENTS",
            "CONTEXT",
            "ERRNO",
            "GLOBAL",
            "ELEMENT",
            "MAPPED",
            "UNCHECKED_ELEMENT",
            "UNCHECKED_ERRNO",
            "UNCHECKED_MAPPED",
            "NO_BUFFER",
            "SCALARS",
            "HANDLE",
        ];
        let release = outcome.stdout("release");
        if !release.starts_with("6.") {
            expected.retain(|kind| !kind.starts_with("UNCHECKED") && *kind != "NO_BUFFER");
        } else if !release.starts_with("6.1.") {
            expected.push("SIZE_ZERO");
        }
        assert_eq!(accepted, expected, "{}", outcome.stdout("check"));
    })
}

fn disk_file_is_not_pinned_for_writing() -> Case {
    let script = "underpass anycall load $BUILT/probe.bpf.o
        [ -e /sys/module/nvme ] || { echo no disk; exit; }
        mkdir disk
        mke2fs /dev/nvme0n1; mount -t ext4 /dev/nvme0n1 disk
        (cd disk; record check drive_calls disk_file)
        umount disk";
    case("disk_file_is_not_pinned_for_writing", script, |outcome| {
        assert_eq!(outcome.stdout("check"), "disk_file passed\n");
    })
    .skip_for(|outcome| {
        let lacking = outcome.stdout("script") == "no disk\n";
        lacking.then_some("this kernel has no driver for the disk")
    })
}

fn rejections() -> Case {
    let names: Vec<_> = MISUSES.iter().chain(&REFUSED).map(|it| it.0).collect();
    let script = format!(
        "for name in {}; do record $name underpass anycall load $BUILT/$name.bpf.o; done
        record verbose underpass anycall load --verbose $BUILT/unchecked.bpf.o
        record list underpass anycall list",
        names.join(" ")
    );
    case("rejections", &script, |outcome| {
        for (name, words) in MISUSES {
            let source = repository(format!("tests/anycall/rejected/{name}.c"));
            let source = fs::read_to_string(source).unwrap();
            let marked = |(_, text): &(_, &str)| text.ends_with("/* here */");
            let (line, text) = (1..).zip(source.lines()).find(marked).unwrap();
            for words in [words, &format!("{name}.c:{line}: "), text.trim()] {
                fails(outcome, name, 125, words);
            }
        }
        for (name, words) in REFUSED {
            fails(outcome, name, 125, words);
        }
        fails(outcome, "verbose", 125, "call up_anycall_map");
        assert!(outcome.stdout("list").starts_with("No program"));
    })
}

fn libc_like_calls() -> Case {
    let script = "underpass anycall load $BUILT/libc.bpf.o
        record kernel underpass anycall run libc file
        record native libc file";
    case("libc_like_calls", script, |outcome| {
        let (kernel, native) = (outcome.run("kernel"), outcome.run("native"));
        assert_eq!((kernel.status, kernel.stdout), (7, native.stdout));
        assert!(native.stdout.lines().count() > 30 && native.stdout.contains("23ab6789"));
    })
}

/// The native build, which uses the C library, says what each line must be.
fn ordinary_c() -> Case {
    let script = r#"for name in text sockets; do
            underpass anycall load $BUILT/$name.bpf.o --user nobody
            record $name underpass anycall run $name -17 "a User's string"
            record $name-native $name -17 "a User's string"
        done
        underpass anycall load $BUILT/addresses.bpf.o
        record addresses underpass anycall run addresses $(grep -m 1 ' _stext$' /proc/kallsyms)"#;
    case("ordinary_c", script, |outcome| {
        for name in ["text", "sockets"] {
            let (kernel, native) = (outcome.run(name), outcome.run(&format!("{name}-native")));
            for (ours, theirs) in kernel.stdout.lines().zip(native.stdout.lines()) {
                assert_eq!(ours, theirs, "{name}");
            }
            assert_eq!((kernel.status, kernel.stdout), (7, native.stdout));
            assert!(native.status == 7 && native.stdout.lines().count() > 35);
        }
        assert_eq!(outcome.stdout("addresses"), "checked\n");
    })
}

fn resident_pages() -> Case {
    let script = "underpass anycall load $BUILT/resident.bpf.o
        mkdir -p fake/1 fake/23 fake/456 fake/self
        echo 900 120 7 >fake/1/statm; echo 5 3 1 >fake/23/statm; echo 1 1000 1 >fake/self/statm
        record real underpass anycall run resident
        record known unshare -m sh -c 'mount --bind fake /proc; exec underpass anycall run resident'";
    case("resident_pages", script, |outcome| {
        assert_eq!(outcome.stdout("known"), "2 processes, 123 pages\n");
        assert!(number(outcome, "real") > 10.0);
    })
}

fn tree_walk() -> Case {
    let script = r#"underpass anycall load $BUILT/larger.bpf.o --user nobody
        tree_in top/bushy bushy 3 150
        mkdir -p top/.git top/closed top/$(printf 'd/%.0s' $(seq 20)) deep/$(printf 'd/%.0s' $(seq 200))
        for folder in top/.git top/closed top/$(printf 'd/%.0s' $(seq 20)); do echo text >$folder/file; done
        ln -s .. top/loop; chmod 0 top/closed
        record ours as_nobody underpass anycall run larger top/ -1
        record gnu /usr/bin/find top/ -name .git -prune -o -name closed -prune -o -type f -printf '%s %p\n'
        record deep underpass anycall run larger deep 0
        record missing underpass anycall run larger missing 0"#;
    case("tree_walk", script, |outcome| {
        assert_eq!(outcome.stdout("ours"), outcome.stdout("gnu"));
        assert_eq!(outcome.stdout("ours").lines().count(), 451);
        fails(outcome, "ours", 0, "top/closed: Permission denied\n");
        fails(outcome, "deep", 0, "/d/d: No buffer space available\n");
        fails(
            outcome,
            "missing",
            1,
            "missing: No such file or directory\n",
        );
    })
    .with("find")
}

/// The server on plain calls shows that the count of entries can fail.
fn event_loop() -> Case {
    let script = r#"start() {
            setpriv --reuid 65534 --regid 65534 --clear-groups cache_server 127.0.0.1 $1 2>$RESULTS/log$1 &
            await sh -c "netstat -ltn | grep :$1"
        }
        start 11311
        record plain cache_client 11311 load $! 3
        kill $!
        underpass anycall load $BUILT/loop.bpf.o --name memcached --user nobody
        start 11312
        record capable memccapable -h 127.0.0.1 -p 11312 -t 60 -a
        kill -STOP $!; await grep stopped /proc/$!/status; kill -CONT $!
        record abuse cache_client 11312 abuse
        record kernel cache_client 11312 load $! 30
        kill $!; wait"#;
    case("event_loop", script, |outcome| {
        let verdicts = outcome.stdout("capable");
        assert_eq!(verdicts.matches("[pass]").count(), 27, "{verdicts}");
        assert_eq!(outcome.stdout("abuse"), "unharmed\n");
        assert_eq!(outcome.file("log11312"), "");
        let [plain, kernel] = ["plain", "kernel"].map(|name| number(outcome, name));
        assert!(plain >= 2.0 && kernel <= 0.01, "{plain} {kernel}");
    })
    .with("memccapable")
}

/// The commands of docs/anycall.md.
fn tutorial() -> Case {
    let script = "mkdir folder; echo text >folder/full; touch folder/hollow
        record debugged empty folder
        underpass anycall load $BUILT/empty.bpf.o
        record found underpass anycall run empty folder
        record none underpass anycall run empty
        record missing underpass anycall run empty missing
        tree_in many bushy 1 1000
        record many underpass anycall run empty many/folder-0
        record plain sizes folder/full folder/hollow missing
        underpass anycall load $BUILT/sizes.bpf.o --user nobody
        record granted as_nobody sizes folder/full folder/hollow missing
        record words underpass anycall run sizes";
    case("tutorial", script, |outcome| {
        assert_eq!(outcome.stdout("debugged"), "hollow\n");
        assert_eq!(outcome.stdout("found"), "hollow\n");
        fails(outcome, "none", 1, "");
        fails(outcome, "missing", 2, "");
        assert_eq!(outcome.stdout("many").lines().count(), 900);
        for name in ["plain", "granted"] {
            assert_eq!(outcome.stdout(name), "5 bytes, 1 failures\n");
        }
        fails(outcome, "plain", 0, "no program named sizes is loaded");
        assert_eq!(outcome.run("granted").stderr, "");
        fails(outcome, "words", 125, "takes arguments of its own");
    })
}

fn publishing() -> Case {
    let script = "load() { underpass anycall load \"$@\"; }
        mkdir -m 700 secret; touch secret/name hollow
        load $BUILT/empty.bpf.o --name private --user root
        load $BUILT/empty.bpf.o --name by-user --user nobody
        load $BUILT/empty.bpf.o --name by-group --group 77
        record user as_nobody underpass anycall run by-user
        record group setpriv --reuid 5 --regid 5 --groups 77 underpass anycall run by-group
        record secret as_nobody underpass anycall run by-user secret
        record private as_nobody underpass anycall run private
        record outsider as_nobody underpass anycall run by-group
        record load as_nobody underpass anycall load $BUILT/empty.bpf.o
        record unload as_nobody underpass anycall unload by-user
        record theirs as_nobody underpass anycall list --json
        record all underpass anycall list
        load $BUILT/empty.bpf.o --name by-user
        record revoked as_nobody underpass anycall run by-user
        record globals load $BUILT/counter.bpf.o --user nobody
        load $BUILT/counter.bpf.o --user nobody --shared-state
        record first underpass anycall run counter
        record second as_nobody underpass anycall run counter
        record absent underpass anycall unload absent counter
        record gone underpass anycall run counter";
    case("publishing", script, |outcome| {
        assert_eq!(outcome.stdout("user"), "hollow\n");
        assert_eq!(outcome.stdout("group"), "hollow\n");
        fails(outcome, "secret", 2, "");
        for name in ["private", "outsider", "revoked"] {
            fails(outcome, name, 125, "is not granted to this user");
        }
        for name in ["load", "unload"] {
            fails(outcome, name, 125, "only an administrator");
        }
        let list: serde_json::Value = serde_json::from_str(outcome.stdout("theirs")).unwrap();
        let [program] = &list["programs"].as_array().unwrap()[..] else {
            panic!("{list}");
        };
        assert!(
            list["schema"] == 1 && program["name"] == "by-user",
            "{list}"
        );
        assert!(program["runs"] == 2 && program["users"][0] == "nobody");
        let rows = outcome.stdout("all").lines().skip(1);
        let names: Vec<_> = rows.filter_map(|row| row.split(' ').next()).collect();
        assert_eq!(names, ["by-group", "by-user", "private"]);
        assert!(outcome.stdout("all").ends_with("  root\n"));
        fails(outcome, "globals", 125, "would share the writable globals");
        fails(outcome, "first", 1, "");
        fails(outcome, "second", 2, "");
        fails(outcome, "absent", 125, "no program named absent");
        fails(outcome, "gone", 125, "no program named counter");
    })
}

fn use_crate() {
    let paths = ["one", "missing", "two"].map(|name| CString::new(name).unwrap());
    for vector in [Vector::in_kernel().unwrap(), Vector::plain()] {
        let statuses = vector.stat(None, &paths, 0).into_iter();
        let sizes: Vec<_> = statuses.map(|it| it.ok().map(|it| it.st_size)).collect();
        let files: Vec<_> = vector
            .open(None, &paths, 0, 0)
            .into_iter()
            .flatten()
            .collect();
        let fds: Vec<_> = files.iter().map(AsFd::as_fd).collect();
        let mut contents = [[b'.'; 4]; 2];
        let mut buffers = contents.each_mut().map(|it| IoSliceMut::new(it));
        let counts = vector.read(&fds, &mut buffers, Some(1));
        let closed = vector.close(files);
        let text = contents.as_flattened().escape_ascii();
        println!("{sizes:?} {counts:?} {text} {closed:?}");
    }
}

fn libraries() -> Case {
    let this = env::current_exe().unwrap();
    let script = format!(
        "record c use_library $BUILT/probe.bpf.o $BUILT/sizes.bpf.o $BUILT/unchecked.bpf.o
        underpass anycall unload anycall-vector-1
        printf abc >one; printf 123456 >two
        record rust '{}' {USE_CRATE}
        record list underpass anycall list --json",
        this.display()
    );
    case("libraries", &script, |outcome| {
        let reason = outcome.stdout("c");
        assert!(reason.contains("invalid mem access") && reason.contains("*number = 4;"));
        let line = "[Some(3), None, Some(6)] [Ok(2), Ok(4)] bc..2345 [Ok(()), Ok(())]\n";
        assert_eq!(outcome.stdout("rust"), line.repeat(2));
        assert!(outcome.stdout("list").contains("\"runs\": 4"));
    })
    .with(this)
}

/// The script's own checks decide, and `like_du` must have printed these statuses.
fn tool_case(name: &str, script: &str, statuses: &'static str) -> Case {
    let case = case(name, script, move |outcome| {
        let lines = outcome.stdout("script").lines();
        let found: String = lines.filter_map(|line| line.split(' ').nth(1)).collect();
        assert_eq!(found, statuses);
    });
    case.with("du")
}

fn odd_trees() -> Case {
    let script = r#"tree odd
        underpass anycall load --builtin anycall-du --user nobody
        underpass anycall load --builtin anycall-magic --group nogroup
        mount -t tmpfs inner other/mount; echo text >other/mount/file
        mkdir a/b/again; mount --bind a a/b/again
        like_du -a; like_du -ahc --apparent-size a other; like_du -axb -d 2; like_du -s --inodes
        like_du -ak a/b a a/script missing
        AS=as_nobody; like_du -a
        finds 1 'a/b/.hidden' '#!/bin/sh' a/b/.hidden a/b/c other; AS=
        finds 0 'a/... ' -o 7 -x 7348 a
        printf 'a/pointer\na/fifo\na\na/short\na/script' | finds 0 'a/pointer a/script' '#!/bin/sh'"#;
    tool_case("odd_trees", script, "000011")
}

fn large_trees() -> [Case; 2] {
    let deep = r#"tree deep 5000
        like_du -d 4 --inodes
        underpass anycall load --builtin anycall-magic
        (ulimit -n 8; anycall-magic --require '#!/bin/sh' .) >$OUT/names
        [ $(wc -l <$OUT/names) = 151 ] && [ $(grep /bottom $OUT/names | wc -c) = 10009 ]
        rm $OUT/names"#;
    // The debug kernel would take a quarter of an hour over the whole folder.
    let files = if Guest::boots_debian() {
        100_000
    } else {
        5_000
    };
    let wide = format!("tree wide {files}; like_du -s --inodes; finds 0 ./match '#!' .");
    [
        tool_case("deep_tree", deep, "0"),
        tool_case("wide_folder", &wide, "0"),
    ]
}

/// Long paths fill the pipe before the walk ends, so entries that it has read are gone when it goes on.
fn vanishing_files() -> Case {
    let script = "tree_in folder wide 3000
        { anycall-du --require -a $(printf './%.0s' $(seq 100))folder 2>$RESULTS/errors || echo $? >$RESULTS/status; } |
            { read -r _; rm -r folder; tail -n 1 >$RESULTS/last; }";
    case("vanishing_files", script, |outcome| {
        assert_eq!(outcome.file("status"), "1\n");
        assert!(outcome.file("last").ends_with("/folder\n"));
        let is_expected = |line: &str| {
            line.starts_with("anycall-du: cannot access './")
                && line.ends_with("': No such file or directory")
        };
        let errors = outcome.file("errors");
        assert!(!errors.is_empty() && errors.lines().all(is_expected));
    })
}

fn fallback() -> Case {
    let script = "tree odd
        record unpublished as_nobody anycall-du --require -s a
        record quiet as_nobody anycall-du -s a
        underpass anycall load $BUILT/empty.bpf.o --name anycall-du --user nobody
        record other_build as_nobody anycall-du -s a
        record kernel anycall-du --require -s a
        record grants_kept as_nobody anycall-du --require -s a
        (ulimit -l 8; record locked as_nobody anycall-du --require -s a
            record unlocked as_nobody anycall-du -s a)
        record bypassed underpass run --require --eager -- anycall-du --require -s a
        await rmmod underpass
        record no_module anycall-du -s a
        record required anycall-du --require -s a
        record magic anycall-magic -o 8 H a
        record list underpass anycall list
        insmod /lib/modules/underpass.ko
        record afresh underpass anycall list";
    case("fallback", script, |outcome| {
        let same = "quiet other_build grants_kept unlocked bypassed no_module";
        for name in same.split(' ') {
            assert_eq!(outcome.stdout(name), outcome.stdout("kernel"), "{name}");
            assert_eq!(outcome.run(name).stderr, "");
        }
        fails(outcome, "unpublished", 125, "load --builtin anycall-du");
        fails(outcome, "locked", 125, "ulimit -l");
        fails(outcome, "required", 125, "module is not loaded");
        fails(outcome, "list", 125, "module is not loaded");
        assert_eq!(outcome.stdout("magic"), "a/...\n");
        assert!(outcome.stdout("afresh").starts_with("No program"));
    })
}

/// Renaming the section leaves the module as a build without pahole does.
fn without_btf() -> Case {
    let script = r"sed 's/\.BTF\x00/.BTX\x00/' /lib/modules/underpass.ko >bare.ko
        await rmmod underpass; insmod bare.ko
        record load underpass anycall load $BUILT/empty.bpf.o
        record du anycall-du -s --inodes bare.ko
        accelerate dd --eager -- dd if=/dev/zero of=/dev/null bs=1 count=500
        await rmmod underpass; insmod /lib/modules/underpass.ko";
    case("without_btf", script, |outcome| {
        fails(outcome, "load", 125, "unavailable: the module has no BTF");
        assert_eq!(outcome.stdout("du"), "1\tbare.ko\n");
        outcome.report("dd").bypassed_at_least(500);
    })
    .with("sed")
}

/// The first number that the run printed.
fn number(outcome: &Outcome, name: &str) -> f64 {
    let mut words = outcome.stdout(name).split_whitespace();
    words.next().unwrap().parse().unwrap()
}

fn getpid_cost() -> Case {
    let script = "record plain batch getpid plain 1000 1000 10000
        record bounded batch getpid $BUILT/getpids.bpf.o 1000 1000 10000
        record stepped batch stepped $BUILT/getpids.bpf.o 1000 1000 10000";
    case("getpid_cost", script, |outcome| {
        for name in ["bounded", "stepped"] {
            let ratio = number(outcome, name) / number(outcome, "plain");
            assert!(ratio <= 0.65, "{name}: {ratio}");
        }
    })
    .on(COUNTED)
}

fn du_cost() -> Case {
    let script = r"tree_in forest bushy 100 200; tree_in small bushy 20 200
        like_du -a forest
        for option in -s -a; do
            record gnu$option timed du $option forest
            record plain$option timed anycall-du --plain $option forest
            record kernel$option timed anycall-du --require $option forest
        done
        record entries entries anycall-du --require -a forest
        for size in small forest; do
            record $size time -f %M anycall-du --require -s $size
        done";
    case("du_cost", script, |outcome| {
        for option in ["-s", "-a"] {
            let cost = |name| number(outcome, &format!("{name}{option}"));
            let (kernel, plain, gnu) = (cost("kernel"), cost("plain"), cost("gnu"));
            assert!(kernel < plain.min(gnu), "{option}: {kernel} {plain} {gnu}");
        }
        // GNU du enters at least once for each file.
        let entries = number(outcome, "entries");
        assert!((1.0..=200.0).contains(&entries), "{entries}");
        let kib = |name| outcome.run(name).stderr.trim().parse::<u64>().unwrap();
        assert!(kib("forest") <= kib("small") + 64);
    })
    .with("du")
    .with("strace")
    .on(COUNTED)
}

fn build() {
    let mut script = Command::new(repository("tests/anycall/build.sh"));
    let status = script.args([UNDERPASS, BUILT]).status().unwrap();
    assert!(status.success());
}

fn main() -> ExitCode {
    if env::args().any(|argument| argument == USE_CRATE) {
        use_crate();
        return ExitCode::SUCCESS;
    }
    if !env::args().any(|argument| argument == "--list") {
        build();
    }
    let cases = [
        rejections(),
        what_the_verifier_lets_through(),
        kfunc_arguments(),
        disk_file_is_not_pinned_for_writing(),
        libc_like_calls(),
        ordinary_c(),
        resident_pages(),
        tree_walk(),
        event_loop(),
        tutorial(),
        publishing(),
        libraries(),
        odd_trees(),
        vanishing_files(),
        fallback(),
        without_btf(),
        getpid_cost(),
        du_cost(),
    ];
    common::run_cases(kernel_cases().chain(large_trees()).chain(cases))
}
