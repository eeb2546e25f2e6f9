//! Compiles the kernel's verifier for user space, and binds it.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

const MUTANTS: &str = r#"
#include <stdlib.h>
static bool is_off(int check)
{
	const char *chosen = getenv("UNDERPASS_MUTANT");

	return chosen && atoi(chosen) == check;
}
#define require(w, holds, rule) require(w, (holds) || is_off(__COUNTER__), rule)
"#;

fn main() -> Result<(), Box<dyn Error>> {
    let source = Path::new("../../kernel/verifier");
    println!("cargo::rerun-if-changed={}", source.display());
    println!("cargo::rerun-if-changed=../../kernel/uapi");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut rules = source.join("verify.c");
    if cfg!(feature = "mutants") {
        let text = fs::read_to_string(&rules)?;
        let start = text.find("static bool require(").ok_or("no require()")?;
        let end = start + text[start..].find("\n}\n").ok_or("no end of require()")? + 3;
        rules = out.join("mutants.c");
        fs::write(&rules, [&text[..end], MUTANTS, &text[end..]].concat())?;
    }
    cc::Build::new()
        .include(source)
        .file(rules)
        .files(["bounds.c", "decode.c", "link.c"].map(|name| source.join(name)))
        .warnings_into_errors(true)
        .compile("verifier");
    bindgen::builder()
        .headers(["decode.h", "link.h"].map(|name| source.join(name).display().to_string()))
        .allowlist_file(".*/verifier/[a-z]*\\.h")
        .prepend_enum_name(false)
        .derive_default(true)
        .generate()?
        .write_to_file(out.join("verifier.rs"))?;
    Ok(())
}
