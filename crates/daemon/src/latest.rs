//! A value that one thread works out when another asks. The last one stands in if that is slow.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

#[derive(Default)]
pub struct Latest<T> {
    is_asked: AtomicBool,
    value: Mutex<T>,
}

impl<T: Clone> Latest<T> {
    /// Returns false if an earlier request is still unanswered.
    pub fn ask(&self) -> bool {
        !self.is_asked.swap(true, Ordering::SeqCst)
    }

    pub fn is_fresh(&self) -> bool {
        !self.is_asked.load(Ordering::SeqCst)
    }

    pub fn answer(&self, value: T) {
        *self.value.lock().unwrap_or_else(PoisonError::into_inner) = value;
        self.is_asked.store(false, Ordering::SeqCst);
    }

    pub fn get(&self) -> T {
        let value = self.value.lock();
        value.unwrap_or_else(PoisonError::into_inner).clone()
    }
}
