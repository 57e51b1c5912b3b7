//! A cancellation flag that blocking and async code can both wait on.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::eventfd::{EfdFlags, EventFd};
use tokio::sync::Notify;

/// Once cancelled it stays cancelled, and its descriptor stays readable.
#[derive(Clone, Debug)]
pub struct Cancel(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    cancelled: AtomicBool,
    descriptor: EventFd,
    waiters: Notify,
}

impl Cancel {
    pub fn new() -> io::Result<Self> {
        Ok(Self(Arc::new(Shared {
            cancelled: AtomicBool::new(false),
            descriptor: EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?,
            waiters: Notify::new(),
        })))
    }

    pub fn cancel(&self) {
        self.0.cancelled.store(true, Ordering::SeqCst);
        // A write fails only when the counter is full, and then it is readable already.
        let _ = self.0.descriptor.write(1);
        self.0.waiters.notify_waiters();
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.cancelled.load(Ordering::SeqCst)
    }

    pub async fn cancelled(&self) {
        let notified = self.0.waiters.notified();
        if !self.is_cancelled() {
            notified.await;
        }
    }
}

impl AsFd for Cancel {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.descriptor.as_fd()
    }
}
