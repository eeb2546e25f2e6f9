//! Generates the bindings from the module's one header.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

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
    fs::write(out.join("inner_calls.rs"), inner_calls()?)?;
    Ok(())
}

/// The names in the module's list, as an array.
fn inner_calls() -> Result<String, Box<dyn Error>> {
    const LIST: &str = "../../kernel/core/inner_calls.inc";
    println!("cargo::rerun-if-changed={LIST}");
    let list = fs::read_to_string(LIST)?;
    let lines = list.lines();
    let names = lines.filter_map(|line| line.strip_prefix("__NR_")?.strip_suffix(','));
    Ok(format!("{:?}", Vec::from_iter(names)))
}
