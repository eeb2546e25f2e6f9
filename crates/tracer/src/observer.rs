//! What a user of the tracer sees of a thread, and how it steers it.

use libc::user_regs_struct;

use crate::thread::Thread;

pub enum Stop<'a> {
    /// The thread has just been seized.
    First,
    /// A system call is about to start.
    Entry(&'a user_regs_struct),
    /// A system call is about to return.
    Exit(&'a user_regs_struct),
    /// One instruction has run, after [`Next::Step`].
    Step(&'a user_regs_struct),
}

pub enum Next {
    /// Run until a call starts or ends.
    Call,
    /// Run one instruction.
    Step,
    /// Let the thread go.
    Leave,
}

/// Its methods are called only while the thread is stopped.
pub trait Observer {
    fn stopped(&mut self, thread: Thread, stop: Stop) -> Next;

    /// The thread is about to be let go.
    fn leaving(&mut self, _thread: Thread) {}
}

impl<F: FnMut(Stop) -> Next> Observer for F {
    fn stopped(&mut self, _thread: Thread, stop: Stop) -> Next {
        self(stop)
    }
}
