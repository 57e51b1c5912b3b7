//! What waits to be written to one client. Sending never blocks, so a client that stops reading
//! holds up neither the session nor another client.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use super::frame::{MAX_FRAME, encode};
use super::lock;
use super::wire::Down;

const MAX_BACKLOG: usize = 2 * MAX_FRAME;
const MAX_STALL: Duration = Duration::from_secs(5);
const BEHIND: &str = "this terminal stopped reading";

pub type Frame = Arc<[u8]>;

pub struct Outlet {
    stream: UnixStream,
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    frames: VecDeque<Frame>,
    bytes: usize,
    ended: bool,
}

impl Outlet {
    pub fn new(stream: UnixStream) -> Self {
        Self { stream, queue: Mutex::default(), changed: Condvar::new() }
    }

    pub fn send(&self, message: &Down) {
        match encode(message) {
            Ok(frame) => self.send_frame(frame.into()),
            Err(why) => self.end(Some(&Down::Dropped(why.to_string()))),
        }
    }

    pub fn send_frame(&self, frame: Frame) {
        let mut queue = lock(&self.queue);
        if queue.bytes + frame.len() > MAX_BACKLOG {
            drop(queue);
            return self.give_up();
        }
        if !queue.ended {
            queue.bytes += frame.len();
            queue.frames.push_back(frame);
            self.changed.notify_one();
        }
    }

    /// Nothing more is read from the client, or sent to it after `last`.
    pub fn end(&self, last: Option<&Down>) {
        let mut queue = lock(&self.queue);
        if !std::mem::replace(&mut queue.ended, true) {
            queue.frames.extend(last.and_then(|it| encode(it).ok()).map(Frame::from));
            let _ = self.stream.shutdown(Shutdown::Read);
            self.changed.notify_one();
        }
    }

    /// Should the client read again, it finds the rest of one frame and then why it was dropped.
    fn give_up(&self) {
        let mut queue = lock(&self.queue);
        if !queue.ended {
            *queue = Queue::default();
        }
        drop(queue);
        self.end(Some(&Down::Dropped(BEHIND.to_owned())));
    }

    /// Writes until the outlet has ended and is empty, or the client has gone.
    pub fn pump(&self) {
        let mut written = self.stream.set_write_timeout(Some(MAX_STALL));
        while written.is_ok()
            && let Some(frame) = self.take()
        {
            written = self.write(&frame);
        }
        self.end(None);
        let _ = self.stream.shutdown(Shutdown::Both);
    }

    fn take(&self) -> Option<Frame> {
        let idle = |queue: &mut Queue| queue.frames.is_empty() && !queue.ended;
        let waited = self.changed.wait_while(lock(&self.queue), idle);
        let mut queue = waited.unwrap_or_else(PoisonError::into_inner);
        let frame = queue.frames.pop_front()?;
        queue.bytes = queue.bytes.saturating_sub(frame.len());
        Some(frame)
    }

    fn write(&self, mut rest: &[u8]) -> io::Result<()> {
        while !rest.is_empty() {
            match (&self.stream).write(rest) {
                Ok(length) => rest = &rest[length..],
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => self.give_up(),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::frame::Frames;
    use super::*;

    #[test]
    fn a_backlog_past_the_limit_is_dropped_and_the_client_is_told() {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let outlet = Outlet::new(ours);
        let frame = Frame::from(vec![0; 1 << 20]);
        (0..MAX_BACKLOG >> 20).for_each(|_| outlet.send_frame(frame.clone()));
        assert!(!lock(&outlet.queue).ended);
        outlet.send_frame(frame);
        outlet.pump();
        let told = Frames::new(theirs).next(MAX_FRAME).unwrap();
        assert!(matches!(told, Down::Dropped(why) if why == BEHIND));
    }
}
