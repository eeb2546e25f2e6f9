//! `underpass vm-init`: what a guest's kernel starts as its first process.

use crate::exit::Exit;

pub fn run() -> Exit {
    let Err(error) = underpass_lab::guest::init();
    Exit::Failure.because(error)
}
