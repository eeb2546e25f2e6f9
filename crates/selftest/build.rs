//! Compiles the programs of programs.txt, so that a host needs no compiler to run them.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let tests = Path::new("../../tests");
    let mut table = String::from("&[");
    let list = include_str!("programs.txt").lines();
    for source in list.filter(|line| !line.starts_with('#')) {
        let source = tests.join(source);
        let name = source.file_stem().expect("each line names a file");
        let status = Command::new("gcc")
            .args(["-O2", "-s", "-D_GNU_SOURCE", "-pthread", "-I"])
            .arg(tests.join("common"))
            .arg(&source)
            .arg("-o")
            .arg(out.join(name))
            .status();
        assert!(
            status.is_ok_and(|it| it.success()),
            "gcc failed on {source:?}"
        );
        let _ = write!(table, "({name:?}, include_bytes!({:?})),", out.join(name));
        println!("cargo::rerun-if-changed={}", source.display());
    }
    for headers in ["../../tests/common", "../../tests/guards/loops.h"] {
        println!("cargo::rerun-if-changed={headers}");
    }
    fs::write(out.join("programs.rs"), table + "]").expect("the folder is writable");
}
