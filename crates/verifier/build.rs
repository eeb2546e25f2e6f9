//! Compiles the kernel's verifier for user space, and binds it.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let source = Path::new("../../kernel/verifier");
    println!("cargo::rerun-if-changed={}", source.display());
    println!("cargo::rerun-if-changed=../../kernel/uapi");
    cc::Build::new()
        .files(["bounds.c", "decode.c", "verify.c", "link.c"].map(|name| source.join(name)))
        .warnings_into_errors(true)
        .compile("verifier");
    bindgen::builder()
        .headers(["decode.h", "link.h"].map(|name| source.join(name).display().to_string()))
        .allowlist_file(".*/verifier/[a-z]*\\.h")
        .prepend_enum_name(false)
        .derive_default(true)
        .generate()?
        .write_to_file(PathBuf::from(env::var("OUT_DIR")?).join("verifier.rs"))?;
    Ok(())
}
