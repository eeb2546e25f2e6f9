//! A library that breaks a rule, or whose file is damaged, is refused with its reason.

use std::fs;
use std::path::Path;

use underpass_safecall::{Build, Library};

const GOOD: &str = "SAFE_LIBRARY(trial, 1); static long total; static long *volatile at = &total;
                    SAFE_ENTRY(add, long amount) { return *at += amount; }";

/// The library's bytes, or the error.
fn build(code: &str) -> Result<Vec<u8>, String> {
    let folder = tempfile::tempdir().unwrap();
    let build = Build {
        sources: vec![folder.path().join("trial.c")],
        output: folder.path().join("trial.safe"),
        ..Build::default()
    };
    let source = format!("#include <underpass/safe.h>\n{code}\n");
    fs::write(&build.sources[0], source).unwrap();
    let result = build.run().map_err(|error| error.to_string());
    assert_eq!(build.output.exists(), result.is_ok());
    result.map(|_| fs::read(&build.output).unwrap())
}

fn entry(before: &str, body: &str) -> String {
    format!("SAFE_LIBRARY(trial, 1); {before} SAFE_ENTRY(run, long n) {{ {body} }}")
}

#[track_caller]
fn refused(code: &str, reason: &str) {
    let error = build(code).map(drop).unwrap_err();
    assert!(error.contains(reason), "{error}");
}

#[test]
fn ordinary_c_is_accepted() {
    let helpers = "struct big { long words[60]; }; static struct big kept[2];
        __attribute__((noinline, noreturn)) static void fail(void) { safe_abort(); }";
    let body = "struct big copy = kept[n & 1];
        switch (n) { case 1: fail(); case 2: return safe_user(); case 3: copy.words[n]++; break;
                     case 4: return __builtin_popcountl(copy.words[0]); case 5: return 50;
                     case 6: return copy.words[1] * n / copy.words[2]; }
        kept[0] = copy; return safe_write((void *)n, &copy, sizeof(copy));";
    build(&entry(helpers, body)).unwrap();
}

#[test]
fn indirect_and_outward_branches() {
    let indirect = "indirect jump or call, at safe_entry_run+";
    refused(&entry("", "return ((long (*)(void))n)() + 1;"), indirect);
    refused(&entry("", "return ((long (*)(void))n)();"), indirect);
    let outward = r#"__asm__("jmp . + 0x10000"); return n;"#;
    refused(&entry("", outward), "out of the library");
    refused(
        &entry("long other(long);", "return other(n);"),
        "undefined reference",
    );
    refused(
        &entry("", r#"__asm__("syscall"); return n;"#),
        "safe_syscall",
    );
}

#[test]
fn unbounded_stack() {
    let frame = |name: &str, rest: &str| {
        format!(
            "__attribute__((noinline)) static long {name}(long n)
             {{ volatile char bytes[600]; bytes[n] = {rest}; return bytes[1]; }}"
        )
    };
    build(&entry(&frame("leaf", "1"), "return leaf(n) + leaf(n + 1);")).unwrap();
    let two = frame("leaf", "1") + &frame("middle", "leaf(n)");
    refused(&entry(&two, "return middle(n);"), "more than 1024 bytes");
    let recursive = frame("again", "n ? again(n - 1) : 0");
    refused(&entry(&recursive, "return again(n) + 1;"), "recursive");
    let variable = "volatile char bytes[n]; bytes[0] = 1; return bytes[0];";
    refused(&entry("", variable), "stack is unknown");
}

#[test]
fn what_safe_code_lacks() {
    let red_zone = r#"__asm__ volatile("movq $0, -8(%rsp)"); return n;"#;
    refused(&entry("", red_zone), "red zone");
    let r15 = r#"__asm__ volatile("inc %r15d"); return n;"#;
    refused(&entry("", r15), "%r15");
    refused(
        &entry("static __thread long t;", "return t += n;"),
        "thread-local",
    );
    let constructor = "static volatile int ready;
        __attribute__((constructor)) static void start(void) { ready = 1; }";
    refused(&entry(constructor, "return ready + n;"), "constructors");
    let huge = "static volatile char huge[300 << 20];";
    refused(&entry(huge, "return huge[n];"), "256 MiB");
}

#[test]
fn bad_declarations() {
    let library = |rest: &str| format!("SAFE_LIBRARY(trial, 1); {rest}");
    refused("SAFE_ENTRY(run, void) { return 0; }", "no SAFE_LIBRARY");
    refused(&library(""), "0 entries");
    refused(&GOOD.replace("trial, 1", "trial, 3"), "its ring is 3");
    refused(&GOOD.replace("trial", "a-b"), "no C identifier");
    refused(&GOOD.replace("add", "open"), "stubs need");
    let five = "SAFE_ENTRY(run, int a, int b, int c, int d, int e) { return a + b + c + d + e; }";
    refused(&library(five), "more than four");
    let array = "SAFE_ENTRY(run, int a[2]) { return !a; }";
    refused(&library(array), "a type followed by a name");
}

#[test]
fn another_version() {
    let mut bytes = build(GOOD).unwrap();
    let header = bytes.windows(8).position(|it| it == b"UPSAFE\0\0").unwrap();
    bytes[header + 8] = 2;
    assert!(Library::parse(&bytes).unwrap_err().contains("version 2"));
}

#[test]
fn damaged_files() {
    let good = build(GOOD).unwrap();
    assert_eq!(Library::parse(&good).unwrap().name(), "trial");
    for length in (0..good.len()).step_by(97) {
        Library::parse(&good[..length]).unwrap_err();
    }
    // Most of the file is padding, so the damage goes beside bytes that say something.
    let places: Vec<_> = (0..good.len()).filter(|&at| good[at] != 0).collect();
    let mut random = fastrand::Rng::with_seed(6);
    let refusals = (0..5000).filter(|_| {
        let mut bytes = good.clone();
        for _ in 0..3 {
            let at = places[random.usize(..places.len())] + random.usize(..8);
            bytes[at % good.len()] = random.u8(..);
        }
        Library::parse(&bytes).is_err()
    });
    assert!((500..4500).contains(&refusals.count()));
}

#[test]
fn files_that_are_no_library() {
    for (path, reason) in [
        ("/dev/zero", "no regular file"),
        ("/", "no regular file"),
        ("/no/such/file", "cannot open"),
        ("Cargo.toml", "underpass safecall build"),
    ] {
        let error = Library::read(Path::new(path)).unwrap_err().to_string();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_source_is_never_overwritten() {
    let source = tempfile::NamedTempFile::with_suffix(".c").unwrap();
    fs::write(&source, GOOD).unwrap();
    let build = Build {
        sources: vec![source.path().to_owned()],
        output: source.path().to_owned(),
        ..Build::default()
    };
    assert!(
        build
            .run()
            .unwrap_err()
            .to_string()
            .contains("also a source")
    );
    assert_eq!(fs::read_to_string(&source).unwrap(), GOOD);
}
