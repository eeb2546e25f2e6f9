//! Follows threads with ptrace for a moment, and leaves them as they were.
//!
//! An [`Observer`] sees each stop of a thread, and says how the thread goes on. [`follow`] drives
//! many threads for a set time. A [`Held`] thread is driven by its owner, one stop at a time.

mod follow;
mod held;
mod observer;
mod requests;
mod thread;
mod tracee;

pub use follow::{Waiter, follow};
pub use held::{Held, Progress};
pub use observer::{Next, Observer, Stop};
pub use requests::read_extended_state;
pub use thread::Thread;
