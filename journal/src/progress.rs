//! Telling a caller how far a verification has come.

use std::fmt::Debug;
use std::io::{self, Read, Seek, SeekFrom};

pub trait Progress: Debug + Send + Sync {
    /// `read` goes back to 0 when a journal needs a second pass, as one with erasures does.
    fn reached(&self, read: u64, length: u64);

    /// The work on one journal is over, whatever came of it.
    fn ended(&self) {}
}

/// A reader that reports its position after each read.
pub(crate) struct Watched<R, F> {
    pub inner: R,
    pub position: u64,
    pub report: F,
}

impl<R: Read, F: Fn(u64)> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.position += count as u64;
        (self.report)(self.position);
        Ok(count)
    }
}

impl<R: Seek, F> Seek for Watched<R, F> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.inner.seek(to).inspect(|&position| self.position = position)
    }
}
