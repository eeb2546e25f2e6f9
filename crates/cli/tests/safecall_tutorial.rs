//! The tutorial's programs are the SDK's examples, and its commands print what it says.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

#[test]
fn the_tutorial_works() {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let text = fs::read_to_string(top.join("docs/safecall-tutorial.md")).unwrap();
    let blocks = |kind: &str| -> Vec<&str> {
        let fenced = text.split("```").skip(1).step_by(2);
        fenced.filter_map(|it| it.strip_prefix(kind)).collect()
    };

    let folder = tempfile::tempdir().unwrap();
    assert_eq!(blocks("c\n").len(), 2);
    for (name, code) in ["tickets.c", "queue.c"].into_iter().zip(blocks("c\n")) {
        let example = top.join("sdk/safecall/examples").join(name);
        assert_eq!(code, fs::read_to_string(example).unwrap());
        fs::write(folder.path().join(name), code).unwrap();
    }

    let programs = Path::new(env!("CARGO_BIN_EXE_underpass")).parent().unwrap();
    let path = format!("{}:{}", programs.display(), env::var("PATH").unwrap());
    let ended = Command::new("sh")
        .args(["-euc", &blocks("sh\n").concat()])
        .current_dir(&folder)
        .env("PATH", path)
        .env("CPATH", top.join("sdk/safecall/include"))
        .output()
        .unwrap();
    assert_eq!(String::from_utf8_lossy(&ended.stderr), "");
    assert_eq!(
        String::from_utf8_lossy(&ended.stdout),
        blocks("text\n").concat()
    );
    assert!(ended.status.success());
}
