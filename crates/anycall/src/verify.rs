//! Has libbpf put an object before the kernel's verifier.

use std::cell::RefCell;
use std::ffi::CStr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Mutex, PoisonError};

use libbpf_rs::{AsRawLibbpf, ObjectBuilder, PrintLevel, libbpf_sys};

use crate::{Error, Object, Rejection, lines, object};

/// Untouched unless the program is rejected. Linux 6.1 drops the end of a log that does not fit.
const LOG_BYTES: usize = 256 << 20;

thread_local! {
    static FIRST_WARNING: RefCell<Option<String>> = const { RefCell::new(None) };
}

fn keep_warning(_: PrintLevel, message: String) {
    FIRST_WARNING.with_borrow_mut(|first| {
        first.get_or_insert_with(|| message.trim().trim_start_matches("libbpf: ").to_owned());
    });
}

/// Returns the descriptor of the verified program, which holds its maps.
pub fn verify(object: &Object) -> Result<OwnedFd, Error> {
    // libbpf has one printer for the whole process.
    static PRINTER: Mutex<()> = Mutex::new(());
    let _lock = PRINTER.lock().unwrap_or_else(PoisonError::into_inner);
    let before = libbpf_rs::set_print(Some((PrintLevel::Warn, keep_warning)));
    FIRST_WARNING.take();
    // The copy is aligned, as embedded bytes may not be.
    let result = load(object.bytes().to_vec());
    libbpf_rs::set_print(before);
    result
}

fn complaint(error: libbpf_rs::Error) -> Error {
    Error::Libbpf(FIRST_WARNING.take().unwrap_or_else(|| error.to_string()))
}

fn load(bytes: Vec<u8>) -> Result<OwnedFd, Error> {
    object::check(&bytes)?;
    let (bytes, lines) = lines::annotate(&bytes).unwrap_or((bytes, Default::default()));
    let mut log = vec![0_u8; LOG_BYTES];
    let mut builder = ObjectBuilder::default();
    let opened = builder
        .name("anycall")
        .and_then(|it| it.open_memory(&bytes));
    let opened = opened.map_err(complaint)?;
    for program in opened.progs() {
        let (program, buffer) = (program.as_libbpf_object().as_ptr(), log.as_mut_ptr());
        // SAFETY: the program is valid, and the buffer outlives its object.
        unsafe { libbpf_sys::bpf_program__set_log_buf(program, buffer.cast(), LOG_BYTES as _) };
    }
    let loaded = opened.load().map_err(|error| {
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
        match Rejection::from_log(log.to_string_lossy().into(), &lines) {
            Some(rejection) => Error::Rejected(rejection.into()),
            None => complaint(error),
        }
    })?;
    let program = loaded.progs().next();
    let program = program.ok_or(Error::Malformed("it holds no program"))?;
    let copied = program.as_fd().try_clone_to_owned();
    copied.map_err(|error| Error::Libbpf(error.to_string()))
}
