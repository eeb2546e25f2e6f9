//! Embeds the module's sources, so that an installed binary can build them without a checkout.

use std::fmt::Write;
use std::path::PathBuf;
use std::{env, fs};

#[path = "src/source_tree.rs"]
mod source_tree;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let root = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../../kernel");
    println!("cargo::rerun-if-changed={}", root.display());

    let mut table = String::from("&[\n");
    if root.is_dir() {
        for name in source_tree::list(&root)? {
            writeln!(table, "({name:?}, include_bytes!({:?})),", root.join(&name))?;
        }
    }
    table.push(']');
    fs::write(
        PathBuf::from(env::var("OUT_DIR")?).join("sources.rs"),
        table,
    )?;
    Ok(())
}
