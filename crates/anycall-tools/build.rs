//! Builds the tools' programs for BPF and natively.

#[path = "../anycall/build/programs.rs"]
mod programs;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=programs");
    programs::build(
        &["programs/du.c", "programs/find.c", "programs/magic.c"],
        "programs/walk.h",
        "walk.*|WALK_.*|anycall_dirent",
    )
}
