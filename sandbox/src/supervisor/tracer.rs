//! Carries calls to the supervisor by tracing, where no seccomp listener can be had.
//!
//! A tree of processes has one listener, and WSL2 with mirrored networking has taken it. The filter
//! then stops the caller for its tracer instead. Only the thread that attached can resume one, so
//! the init's first thread passes each call to the workers, and their answers back.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use rustix::event::{EventfdFlags, eventfd};
use rustix::io::Errno;
use rustix::process::{Pid, WaitStatus};
use vouchsafe_common::sync::lock;

use super::caller::RESTART;
use super::handover::Handover;
use super::workers::Request;
use super::{Answer, Reply};
use crate::sys::trace::{self, Resume, Stopped};

const STOPPING: [i32; 4] = [libc::SIGSTOP, libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
/// How a stop at either end of a call is told from a signal.
const AT_A_CALL: i32 = libc::SIGTRAP | 0x80;

/// What the tracer and the workers share.
pub struct Queue {
    requests: Mutex<VecDeque<Request>>,
    arrival: Condvar,
    /// The request that each stopped thread waits on. An answer to any other is for a dead thread.
    waiting: Mutex<HashMap<i32, u64>>,
    answers: Mutex<Vec<(Request, Answer)>>,
    /// Readable when there are answers.
    answered: OwnedFd,
}

impl Queue {
    pub fn receive(&self) -> Request {
        let mut requests = lock(&self.requests);
        loop {
            match requests.pop_front() {
                Some(request) => return request,
                None => {
                    requests = self.arrival.wait(requests).unwrap_or_else(PoisonError::into_inner)
                }
            }
        }
    }

    pub fn is_waiting(&self, request: &Request) -> bool {
        lock(&self.waiting).get(&request.thread) == Some(&request.id)
    }

    pub fn reply(&self, request: Request, answer: Answer) {
        lock(&self.answers).push((request, answer));
        // It fails only when the counter is full, and so readable already.
        let _ = rustix::io::write(&self.answered, &1_u64.to_ne_bytes());
    }
}

pub struct Tracer {
    pub queue: Arc<Queue>,
    requests: u64,
    handovers: HashMap<i32, Handover>,
}

impl Tracer {
    /// Traces the command and all that it starts, from this thread.
    pub fn attach(command: Pid) -> io::Result<Self> {
        trace::seize(command.as_raw_pid())?;
        let queue = Queue {
            requests: Mutex::default(),
            arrival: Condvar::new(),
            waiting: Mutex::default(),
            answers: Mutex::default(),
            answered: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?,
        };
        Ok(Self { queue: Arc::new(queue), requests: 0, handovers: HashMap::new() })
    }

    /// Readable when [`Self::deliver_answers`] is due.
    pub fn answered(&self) -> BorrowedFd<'_> {
        self.queue.answered.as_fd()
    }

    /// Call this with everything that `wait` reports.
    pub fn hear(&mut self, thread: Pid, status: WaitStatus) {
        let thread = thread.as_raw_pid();
        // An error means that the thread has been killed, which is reported next.
        let _ = match (status.stopping_signal(), status.as_raw() >> 16) {
            (None, _) => {
                self.forget(thread);
                Ok(())
            }
            (Some(AT_A_CALL), _) | (_, libc::PTRACE_EVENT_SECCOMP) => self.at_call(thread),
            (Some(signal), libc::PTRACE_EVENT_STOP) if STOPPING.contains(&signal) => {
                trace::resume(thread, Resume::StayStopped)
            }
            // The thread that had this number has been replaced by the one that executed.
            (_, libc::PTRACE_EVENT_EXEC) => {
                self.forget(thread);
                self.resume(thread, 0)
            }
            (Some(signal), 0) => self.resume(thread, signal),
            (Some(_), _) => self.resume(thread, 0),
        };
    }

    pub fn deliver_answers(&mut self) {
        let _ = rustix::io::read(&self.queue.answered, &mut [0; 8]);
        let answers = std::mem::take(&mut *lock(&self.queue.answers));
        for (request, answer) in answers {
            if self.queue.is_waiting(&request) {
                lock(&self.queue.waiting).remove(&request.thread);
                let _ = self.deliver(request.thread, answer);
            }
        }
    }

    fn deliver(&mut self, thread: i32, answer: Answer) -> io::Result<()> {
        let failure = |error: Errno| -i64::from(error.raw_os_error());
        match answer {
            Ok(Reply::Continue) => {}
            Ok(Reply::Done) => trace::skip_call(thread, 0)?,
            // A call that has been skipped cannot be started again.
            Err(RESTART) => trace::skip_call(thread, failure(Errno::INTR))?,
            Err(error) => trace::skip_call(thread, failure(error))?,
            Ok(Reply::File(handed)) => {
                self.handovers.insert(thread, Handover::begin(thread, handed)?);
            }
        }
        self.resume(thread, 0)
    }

    fn at_call(&mut self, thread: i32) -> io::Result<()> {
        match (trace::stopped_at(thread)?, self.handovers.get_mut(&thread)) {
            (Stopped::Filtered { number, args }, None) => {
                self.requests += 1;
                lock(&self.queue.waiting).insert(thread, self.requests);
                let request = Request { id: self.requests, thread, number, args };
                lock(&self.queue.requests).push_back(request);
                self.queue.arrival.notify_one();
                return Ok(());
            }
            (Stopped::Returning(value), Some(handover)) => {
                let is_over = handover.advance(value)?.is_break();
                if is_over {
                    self.handovers.remove(&thread);
                }
            }
            // The calls of a handover are the tracer's own.
            _ => {}
        }
        self.resume(thread, 0)
    }

    fn resume(&self, thread: i32, signal: i32) -> io::Result<()> {
        let is_handing_over = self.handovers.contains_key(&thread);
        trace::resume(
            thread,
            if is_handing_over { Resume::ToCall(signal) } else { Resume::Freely(signal) },
        )
    }

    fn forget(&mut self, thread: i32) {
        lock(&self.queue.waiting).remove(&thread);
        self.handovers.remove(&thread);
    }
}
