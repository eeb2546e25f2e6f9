//! Each file in `passes/` has paths, and then the IR after each pass.
//!
//! A line `code: HEX` gives the program, which lies at 0x1000, and each `path: OFFSETS` a path through
//! it. `UNDERPASS_UPDATE=1` writes the rest of each file anew.

use std::path::Path;
use std::{env, fs};

use underpass_translate::{Options, Profile, Step, print_passes, translate};

const START: u64 = 0x1000;

fn numbers<'a>(head: &'a str, label: &'a str) -> impl Iterator<Item = Vec<u8>> {
    let parse = |word| u8::from_str_radix(word, 16).unwrap();
    let lines = head
        .lines()
        .filter_map(move |line| line.strip_prefix(label));
    lines.map(move |line| line.split_whitespace().map(parse).collect())
}

fn profile(head: &str) -> Profile {
    let code = Vec::from_iter(numbers(head, "code:").flatten());
    let step = |offset: u8| Step::decode(&code[offset.into()..], START + u64::from(offset));
    let mut profile = Profile::new(START);
    for path in numbers(head, "path:") {
        let steps = Vec::from_iter(path.into_iter().map(step));
        profile.record(profile.entry(), &steps).unwrap();
    }
    profile
}

#[test]
fn each_pass_gives_what_its_file_says() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/passes");
    let files = Vec::from_iter(
        fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    assert!(!files.is_empty());
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let head = text.split("== ").next().unwrap();
        let profile = profile(head);
        let expected = head.to_owned() + &print_passes(&profile, Options::default());
        if env::var_os("UNDERPASS_UPDATE").is_some() {
            fs::write(&file, &expected).unwrap();
        } else {
            assert!(text == expected, "{file:?} is now:\n{expected}");
        }
        let trace = translate(&profile, Options::default()).unwrap();
        underpass_verifier::verify(&trace.code, trace.epilogue, &trace.points, 0).unwrap();
    }
}
