//! Locks that outlive a panic.

use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::Duration;

/// A panic on another thread must not stop a session from recording how it ended.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a lock that can be held for as long as a person takes to answer.
pub fn lock_unless<T>(mutex: &Mutex<T>, gives_up: impl Fn() -> bool) -> Option<MutexGuard<'_, T>> {
    loop {
        match mutex.try_lock() {
            Ok(guard) => return Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => return Some(poisoned.into_inner()),
            Err(_) if gives_up() => return None,
            Err(_) => std::thread::sleep(Duration::from_millis(10)),
        }
    }
}
