//! Debian's own programs run accelerated and unchanged, and `underpass run` stays out of the way.

mod common;

use std::process::ExitCode;

use common::{Case, Guest, Program, Report, repository};

/// Between them: both kernels, isolation on and off, one and two CPUs, and both kinds of paging.
const GUESTS: &[Guest] = &[Guest::NEW_SMP.with_pti(), Guest::OLD];
const ISOLATED: &[Guest] = &[Guest::NEW_SMP.with_pti(), Guest::OLD_SMP.with_pti()];

/// 1.7 MB: over 100,000 reads of 16 bytes.
const MAKE_INPUT: &str = "dd if=/dev/urandom of=input bs=17000 count=100";

fn program(name: &str) -> Program {
    Program::new(&format!("programs/{name}"))
}

fn long_run_is_bypassed(report: &Report) {
    report.assert(report.syscalls >= 100_000, "a run of 100,000 calls");
    report.bypassed_percent(90);
}

fn dd() -> Case {
    let script = "
        dd if=/dev/urandom of=input bs=64000 count=100
        accelerate dd -- dd if=input of=output bs=64 count=100000
        cmp input output";
    Case::new("dd", ISOLATED, script, |outcome| {
        outcome.stdout("dd");
        let records = "100000+0 records in\n100000+0 records out\n6400000 bytes";
        assert!(outcome.run("dd").stderr.starts_with(records));
        // The module does not see calls while a thread rests, so count against dd's own total.
        let report = outcome.report("dd");
        report.bypassed_percent(95).bypassed_at_least(190_200);
        report.assert(
            report.accelerated && report.reason.is_none(),
            "no complaint",
        );
        for call in ["read", "write"] {
            let site = report
                .sites
                .iter()
                .find(|site| site.syscall == call && site.bypassed > 0);
            let site = site.unwrap_or_else(|| panic!("no {call} in {report:#?}"));
            assert_eq!(site.state, "translated");
            assert_eq!(site.object.as_deref(), Some("libc.so.6"));
            assert!(
                site.symbol
                    .as_ref()
                    .unwrap()
                    .contains(&format!("{call}+0x"))
            );
        }
    })
    .with("dd")
    .with("cmp")
}

fn redis() -> Case {
    const BENCHMARKED: u64 = 4000;
    const KEYS: u64 = 200;
    let script = format!(
        "
        accelerate redis --eager -- redis-server --save '' &
        await redis-cli ping
        record benchmark redis-benchmark -t set,get -n {BENCHMARKED} -d 9 --csv
        record length redis-cli strlen key:__rand_int__
        seq {KEYS} | sed 's/.*/set key& value&/' | record set redis-cli
        seq {KEYS} | sed 's/.*/get key&/' | record get redis-cli
        redis-cli shutdown
        wait"
    );
    Case::new("redis", GUESTS, script, |outcome| {
        outcome.stdout("redis");
        let benchmark = outcome.stdout("benchmark");
        assert!(benchmark.contains("\"SET\"") && benchmark.contains("\"GET\""));
        assert_eq!(outcome.stdout("length"), "9\n");
        assert_eq!(outcome.stdout("set"), "OK\n".repeat(KEYS as usize));
        let values: String = (1..=KEYS).map(|key| format!("value{key}\n")).collect();
        assert_eq!(outcome.stdout("get"), values);
        let requests = 2 * (BENCHMARKED + KEYS);
        outcome.report("redis").bypassed_at_least(requests * 8 / 10);
    })
    .with("redis-server")
    .with("redis-benchmark")
    .with("redis-cli")
}

fn nginx() -> Case {
    let config = repository("tests/programs/nginx.conf");
    let script = format!(
        r#"
        seq 20 >small.txt
        seq 2000 >large.html
        set -- nginx -p "$PWD" -c '{}' -e stderr
        "$@" &
        # Until nginx has written this, only the first worker's socket may be listening.
        await test -s nginx.pid
        record native fetch 2 small.txt large.html
        kill -QUIT "$(cat nginx.pid)"
        wait
        accelerate accelerated --eager -- "$@" &
        await test -s nginx.pid
        record fetched fetch 560 small.txt large.html
        kill -QUIT "$(cat nginx.pid)"
        wait
        record logged grep -c '" 200 ' access.log"#,
        config.display()
    );
    Case::new("nginx", GUESTS, script, |outcome| {
        outcome.stdout("accelerated");
        assert_eq!(outcome.stdout("fetched"), outcome.stdout("native"));
        assert!(
            outcome
                .stdout("fetched")
                .ends_with("both workers answered\n")
        );
        assert_eq!(outcome.stdout("logged"), format!("{}\n", (2 + 560) * 32));
        long_run_is_bypassed(&outcome.report("accelerated"));
    })
    .with("nginx")
    .with(config)
    .program(program("fetch.c"))
}

fn find() -> Case {
    let script = r#"
        mkdir tree
        (cd tree && seq -w 0 9999 | sed 's|.|&/|g' >../leaves && xargs mkdir -p <../leaves &&
            sed 's/$/file/' ../leaves | xargs touch)
        compare find ../tree -printf '%p %y %s\n'"#;
    Case::new("find", GUESTS, script, |outcome| {
        assert_eq!(outcome.stdout("native").lines().count(), 21_111);
        long_run_is_bypassed(&outcome.same_as_native());
    })
    .with("find")
}

fn go() -> Case {
    let script = format!("{MAKE_INPUT}; compare read_loop ../input");
    Case::new("go", GUESTS, script, |outcome| {
        long_run_is_bypassed(&outcome.same_as_native())
    })
    .program(program("read_loop.go"))
}

fn python() -> Case {
    let source = repository("tests/programs/read_loop.py");
    let script = format!(
        "{MAKE_INPUT}; compare /usr/bin/python3 -IS '{}' ../input",
        source.display()
    );
    Case::new("python", GUESTS, script, |outcome| {
        long_run_is_bypassed(&outcome.same_as_native())
    })
    .with("/usr/bin/python3")
    .with(common::python_library().join("os.py"))
    .with(common::python_library().join("encodings"))
    .with(common::python_library().join("lib-dynload"))
    .with(source)
}

fn follows(descendant: &str) -> Case {
    let name = format!("follows_{}", descendant.replace('-', "_"));
    Case::new(
        &name,
        GUESTS,
        format!("compare descendants {descendant}"),
        |outcome| {
            outcome.same_as_native().bypassed_percent(90);
        },
    )
    .program(program("descendants.c"))
}

fn forwards_signals() -> Case {
    // HUP, INT, QUIT, USR1, USR2, ALRM, WINCH and a real-time one are handled. TERM then kills.
    let script = "record sent send_signals '1 2 3 10 12 14 28 40 15' \
        underpass run --require --eager --report $RESULTS/sent.json -- echo_signals";
    Case::new("forwards_signals", GUESTS, script, |outcome| {
        let expected = "ready\n1\n2\n3\n10\n12\n14\n28\n40\nsignal 15\n";
        assert_eq!(outcome.stdout("sent"), expected);
        outcome.report("sent").bypassed_percent(50);
    })
    .program(program("send_signals.c"))
    .program(program("echo_signals.c"))
}

fn ends_as_its_command() -> Case {
    let script = r#"
        for ending in 'exit 0' 'exit 42' 'exit 139' 'kill -SEGV $$' 'kill -KILL $$' 'kill -PIPE $$'; do
            send_signals '' underpass run --require -- sh -c "$ending"
        done"#;
    Case::new("ends_as_its_command", GUESTS, script, |outcome| {
        let expected = "status 0\nstatus 42\nstatus 139\nsignal 11\nsignal 9\nsignal 13\n";
        assert_eq!(outcome.stdout("script"), expected);
    })
    .program(program("send_signals.c"))
}

fn passes_on_what_it_inherits() -> Case {
    let script = r#"
        trap '' USR1
        exec 7</dev/null
        umask 027
        export ODD='a "b"  c'
        compare sh -c 'printf "[%s]" "$@"; ls /proc/self/fd; env | grep -v PWD= | sort; umask
            cat /proc/self/limits; exec grep -E "^(Sig[BI]|Cap|NoNew|Seccomp)" /proc/self/status
            ' sh '' --help 'a b'
        echo typed | accelerate input -- cat"#;
    Case::new("passes_on_what_it_inherits", GUESTS, script, |outcome| {
        outcome.same_as_native();
        assert!(outcome.stdout("accelerated").starts_with("[][--help][a b]"));
        assert_eq!(outcome.stdout("input"), "typed\n");
    })
}

fn runs_as_another_user() -> Case {
    let script = r#"
        accelerate user --eager --user nobody -- sh -c '
            grep -E "^(Uid|Gid|Groups|CapPrm|CapEff)" /proc/self/status
            ls -l /proc/self/fd/ | grep -c underpass
            exec dd if=/dev/zero of=/dev/null bs=1 count=2000'"#;
    Case::new("runs_as_another_user", GUESTS, script, |outcome| {
        let words: Vec<_> = outcome.stdout("user").split_whitespace().collect();
        let (nobody, none) = ("65534 65534 65534 65534", "0".repeat(16));
        assert_eq!(
            words.join(" "),
            format!("Uid: {nobody} Gid: {nobody} Groups: 65534 CapPrm: {none} CapEff: {none} 0")
        );
        outcome.report("user").bypassed_percent(80);
    })
    .with("dd")
}

fn main() -> ExitCode {
    let real = [dd(), redis(), nginx(), find(), go(), python()];
    let descendants = ["thread", "fork", "exec", "spawn", "exec-from-thread"].map(follows);
    let wrapper = [
        forwards_signals(),
        ends_as_its_command(),
        passes_on_what_it_inherits(),
        runs_as_another_user(),
    ];
    common::run_cases(real.into_iter().chain(descendants).chain(wrapper))
}
