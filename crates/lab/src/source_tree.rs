//! Tells a module's sources from what kbuild leaves beside them. The build script shares this file.

use std::io;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

const PRODUCT_SUFFIXES: [&str; 8] = [
    ".s", ".o", ".ko", ".mod", ".mod.c", ".order", ".symvers", "~",
];

/// The source files under `root`, relative to it and sorted.
pub fn list(root: &Path) -> io::Result<Vec<PathBuf>> {
    let walk = WalkDir::new(root)
        .min_depth(1)
        .follow_links(true)
        .sort_by_file_name();
    let mut names = Vec::new();
    for entry in walk.into_iter().filter_entry(|entry| {
        let name = entry.file_name().to_string_lossy();
        !name.starts_with('.') && !PRODUCT_SUFFIXES.iter().any(|end| name.ends_with(end))
    }) {
        let entry = entry?;
        if entry.file_type().is_file() {
            names.extend(entry.path().strip_prefix(root).map(Path::to_owned));
        }
    }
    Ok(names)
}
