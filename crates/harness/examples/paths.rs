//! Measures what translation costs the paths of a running thread: `paths PID [--list]`.

use std::env;
use std::error::Error;

use iced_x86::Decoder;
use nix::unistd::Pid;
use underpass_harness::{Limits, Recording};
use underpass_translate::{Options, translate};

fn main() -> Result<(), Box<dyn Error>> {
    let thread = env::args().nth(1).ok_or("usage: paths PID [--list]")?;
    let mut recording = Recording::capture(Pid::from_raw(thread.parse()?), &Limits::default())?;
    let figures = recording.measure()?;

    if env::args().any(|argument| argument == "--list") {
        for (site, profile) in recording.profiles() {
            println!("trace of {site:#x}");
            let trace = translate(&profile, Options::default())?;
            for instruction in Decoder::new(64, &trace.code, 0) {
                println!("{:8x}  {instruction}", instruction.ip());
            }
        }
    }
    println!("          site  instructions  original  translated     naive  unmasked");
    for path in &figures.paths {
        println!(
            "{:#14x} {:13} {:9.0} {:11.0} {:9.0} {:9.0}",
            path.site, path.instructions, path.original, path.translated, path.naive, path.unmasked
        );
    }
    println!(
        "{} paths, {} left out: translated {:.3}, naive {:.3}, unmasked {:.3}; {:.2} ms to translate 1,000 instructions",
        figures.paths.len(),
        figures.left_out,
        figures.slowdown(|path| path.translated),
        figures.slowdown(|path| path.naive),
        figures.slowdown(|path| path.unmasked),
        figures.translate_ns_per_1000 / 1e6,
    );
    Ok(())
}
