//! Generates the bindings from the module's one header.

use std::env;
use std::error::Error;
use std::path::PathBuf;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    bindgen::builder()
        .header("../../kernel/uapi/underpass.h")
        .allowlist_item("(up|UP)_.*")
        .prepend_enum_name(false)
        .derive_default(true)
        .derive_eq(true)
        // The ioctl numbers are made by function-like macros.
        .clang_macro_fallback()
        .clang_macro_fallback_build_dir(&out)
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .generate()?
        .write_to_file(out.join("uapi.rs"))?;
    Ok(())
}
