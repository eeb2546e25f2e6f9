//! Builds the vector program, and embeds the SDK so that it is there without a checkout.

mod programs;

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

use walkdir::WalkDir;

fn main() -> Result<(), Box<dyn Error>> {
    programs::build(
        &["../../sdk/anycall/lib/vector.c"],
        "../../sdk/anycall/lib/vector.h",
        "vector.*|VECTOR_.*|anycall_words|ANYCALL_MAX_WORDS",
    )?;

    let top = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let mut table = String::from("&[\n");
    for folder in ["kernel/uapi", "sdk/anycall"].map(|folder| top.join(folder)) {
        println!("cargo::rerun-if-changed={}", folder.display());
        for entry in WalkDir::new(folder).sort_by_file_name() {
            let path = entry?.into_path();
            if path.is_file() {
                let name = path.strip_prefix(&top)?;
                writeln!(table, "({name:?}, include_bytes!({path:?})),")?;
            }
        }
    }
    table.push(']');
    Ok(fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("sdk.rs"),
        table,
    )?)
}
