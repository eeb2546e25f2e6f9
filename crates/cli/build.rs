//! Links `underpass` so that it starts quickly, since every command that it runs pays for that.
//!
//! A shared library costs about 200,000 instructions at each start, and relocating the executable
//! a million. So the executable has a fixed address, and holds the libraries that have archives.
//! With `UNDERPASS_HARDENED` set, as for Debian's packages, it is linked in the usual way.

use std::path::PathBuf;
use std::process::Command;

fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    output.status.success().then_some(())?;
    String::from_utf8(output.stdout).ok()
}

fn archive(library: &str) -> Option<PathBuf> {
    let path = output("cc", &[&format!("-print-file-name=lib{library}.a")])?;
    Some(PathBuf::from(path.trim())).filter(|path| path.is_absolute())
}

/// Those of libbpf and all that it needs, unless one is missing.
fn libbpf_archives() -> Option<Vec<PathBuf>> {
    let flags = output("pkg-config", &["--static", "--libs-only-l", "libbpf"])?;
    let libraries = flags.split_whitespace();
    libraries
        .map(|flag| archive(flag.strip_prefix("-l")?))
        .collect()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=UNDERPASS_HARDENED");
    if std::env::var_os("UNDERPASS_HARDENED").is_some() {
        return;
    }
    println!("cargo::rustc-link-arg-bin=underpass=-no-pie");
    for path in libbpf_archives()
        .into_iter()
        .flatten()
        .chain(archive("gcc_eh"))
    {
        let path = path.display();
        println!("cargo::rerun-if-changed={path}");
        // Whole archives take the place of the shared libraries that other crates ask for.
        println!(
            "cargo::rustc-link-arg-bin=underpass=-Wl,--whole-archive,{path},--no-whole-archive"
        );
    }
}
