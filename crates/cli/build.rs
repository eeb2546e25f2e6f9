//! Links `underpass` so that it starts quickly, since every command that it runs pays for that.
//!
//! A shared library costs about 200,000 instructions at each start, and relocating the executable
//! a million. So the executable has a fixed address, and holds the libraries that have archives.
//! With `UNDERPASS_HARDENED` set, as for Debian's packages, it is linked in the usual way.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).output().ok()?;
    output.status.success().then_some(())?;
    String::from_utf8(output.stdout).ok()
}

fn archive(library: &str) -> Option<PathBuf> {
    let path = output("cc", &[&format!("-print-file-name=lib{library}.a")])?;
    Some(PathBuf::from(path.trim())).filter(|path| path.is_absolute())
}

/// Whether an empty program links with these flags.
fn links(flags: &str) -> bool {
    let [rustc, folder] = ["RUSTC", "OUT_DIR"].map(|name| env::var(name).unwrap_or_default());
    let source = format!("{folder}/empty.rs");
    let flags = format!("-Clink-args=-no-pie {flags}");
    fs::write(&source, "fn main() {}").is_ok()
        && output(&rustc, &[&source, "--out-dir", &folder, &flags]).is_some()
}

/// Whole archives take the place of the shared libraries that other crates ask for.
fn whole(archive: &Path) -> String {
    let path = archive.display();
    format!("-Wl,--whole-archive,{path},--no-whole-archive")
}

/// Those of libbpf and all that it needs, unless one is missing or, as Debian 13's libelf, incomplete.
fn libbpf_archives() -> Option<Vec<PathBuf>> {
    let flags = output("pkg-config", &["--static", "--libs-only-l", "libbpf"])?;
    let libraries = flags.split_whitespace();
    let archives = libraries.map(|flag| archive(flag.strip_prefix("-l")?));
    archives.collect::<Option<Vec<_>>>().filter(|archives| {
        let flags = Vec::from_iter(archives.iter().map(|path| whole(path)));
        links(&format!("-Wl,--no-gc-sections {} -lc", flags.join(" ")))
    })
}

/// The flag that moves the executable away from the usual fixed address. `underpass bench translation`
/// maps other programs into itself at their own addresses. Each linker has its own name for the flag.
fn base_flag() -> Option<String> {
    let flags = ["--image-base", "-Ttext-segment"].map(|name| format!("-Wl,{name}=0x60000000"));
    flags.into_iter().find(|flag| links(flag))
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-env-changed=UNDERPASS_HARDENED");
    if env::var_os("UNDERPASS_HARDENED").is_some() {
        return;
    }
    println!("cargo::rustc-link-arg-bin=underpass=-no-pie");
    if let Some(flag) = base_flag() {
        println!("cargo::rustc-link-arg-bin=underpass={flag}");
    }
    for path in libbpf_archives()
        .into_iter()
        .flatten()
        .chain(archive("gcc_eh"))
    {
        println!("cargo::rerun-if-changed={}", path.display());
        println!("cargo::rustc-link-arg-bin=underpass={}", whole(&path));
    }
}
