//! Builds anycall programs both ways. The build script of the tools shares this file.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Leaves `NAME.bpf.o` for each source in `OUT_DIR`, links the native builds, and puts the items
/// of `header` that match `items` in `bindings.rs`.
pub fn build(sources: &[&str], header: &str, items: &str) -> Result<(), Box<dyn Error>> {
    const INCLUDE: &str = "../../sdk/anycall/include";
    let out = PathBuf::from(env::var("OUT_DIR")?);
    println!("cargo::rerun-if-changed=../../sdk/anycall");

    for source in sources {
        println!("cargo::rerun-if-changed={source}");
        let name = Path::new(source).with_extension("bpf.o");
        let status = Command::new("clang")
            .args(["@../../sdk/anycall/bpf-flags.txt", "-Werror"])
            .args(["-fdebug-compilation-dir=.", "-I", INCLUDE, "-c", source])
            .arg("-o")
            .arg(out.join(name.file_name().ok_or("no file name")?))
            .status()
            .map_err(|error| format!("cannot run clang: {error}"))?;
        if !status.success() {
            return Err(format!("{source} does not build for BPF").into());
        }
    }
    cc::Build::new()
        .files(sources)
        .include(INCLUDE)
        .define("_GNU_SOURCE", None)
        .opt_level(2)
        .warnings_into_errors(true)
        .try_compile(&env::var("CARGO_PKG_NAME")?.replace('-', "_"))?;
    bindgen::builder()
        .header(header)
        .clang_args(["-D_GNU_SOURCE", "-I", INCLUDE])
        .allowlist_item(items)
        .prepend_enum_name(false)
        .derive_default(true)
        .generate_cstr(true)
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .generate()?
        .write_to_file(out.join("bindings.rs"))?;
    Ok(())
}
