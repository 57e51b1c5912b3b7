//! The threads that answer a command's calls.
//!
//! The kernel wakes every thread that waits on a listener, so for a lone caller only one does.
//! While several threads make calls, two do: a worker often loses its processor to the caller that
//! it has just answered, and the others must not wait for it. More join in when calls are queueing
//! or one has to wait, and rest again once they find the listener attended.

use std::cell::Cell;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use rustix::fs::OFlags;
use rustix::io::Errno;
use vouchsafe_common::sync::lock;

use super::affinity::keeping_near;
use super::caller::{Caller, Patience};
use super::filter::Route;
use super::tracer::Queue;
use super::{Answer, Handed, Reply, Supervisor, call, errno};
use crate::sys::notify::{self, Then};

/// So many calls may wait at once, for a person, a FIFO's other end or a server.
const MAX_WORKERS: usize = 256;
/// A thread that makes this many calls in a row is taken to be the only one at work.
const LONE_AFTER: u32 = 256;

/// A supervised call that waits for its answer.
pub struct Request {
    pub id: u64,
    pub thread: i32,
    pub number: libc::c_long,
    pub args: [u64; 6],
}

/// How calls reach the supervisor.
pub enum Transport {
    Listener(OwnedFd),
    Tracer(Arc<Queue>),
}

struct Pool {
    supervisor: Arc<Supervisor>,
    transport: Transport,
    counts: Mutex<Counts>,
    summons: Condvar,
}

#[derive(Default)]
struct Counts {
    started: usize,
    resting: usize,
    /// Those that have been told to stop resting, and have yet to.
    summoned: usize,
    /// Those that are waiting for the next call, or are on their way to.
    attending: usize,
    last_caller: Option<i32>,
    /// For how many more calls the command counts as having several callers.
    parallel_for: u32,
}

impl Counts {
    /// Call this when a worker has taken a call. Says whether the one before was another thread's.
    fn take_call(&mut self, thread: i32) -> bool {
        self.attending -= 1;
        let is_another = self.last_caller.replace(thread).is_some_and(|last| last != thread);
        self.parallel_for =
            if is_another { LONE_AFTER } else { self.parallel_for.saturating_sub(1) };
        is_another
    }

    fn is_attended_enough(&self) -> bool {
        self.attending > usize::from(self.parallel_for > 0)
    }
}

/// Answers calls until the process ends.
pub fn start(supervisor: &Arc<Supervisor>, transport: Transport) -> io::Result<()> {
    if let Transport::Listener(listener) = &transport {
        notify::prefer_one_processor(listener);
    }
    let pool = Arc::new(Pool {
        supervisor: Arc::clone(supervisor),
        transport,
        counts: Mutex::default(),
        summons: Condvar::new(),
    });
    pool.attend()?;
    // With the listener closed a call would fail and its process go on, where it must wait.
    std::mem::forget(pool);
    Ok(())
}

impl Pool {
    /// Sees to it that a thread will take the next call.
    fn attend(self: &Arc<Self>) -> io::Result<()> {
        let mut counts = lock(&self.counts);
        if counts.attending > 0 {
            return Ok(());
        }
        if counts.resting > counts.summoned {
            counts.summoned += 1;
            self.summons.notify_one();
        } else if counts.started < MAX_WORKERS {
            let pool = Arc::clone(self);
            std::thread::Builder::new().spawn(move || pool.work())?;
            counts.started += 1;
        } else {
            return Err(Errno::AGAIN.into());
        }
        counts.attending += 1;
        Ok(())
    }

    fn work(self: Arc<Self>) {
        while let Some(request) = self.transport.receive() {
            let is_another = lock(&self.counts).take_call(request.thread);
            if self.supervisor.is_ending.load(Ordering::SeqCst) {
                return;
            }
            // One thread's calls cannot queue, so a program that has only one pays nothing here.
            if is_another {
                let _ = self.attend();
            }
            self.answer(request);
            self.await_turn();
        }
    }

    /// Returns when this thread is to take the next call.
    fn await_turn(&self) {
        let mut counts = lock(&self.counts);
        if !counts.is_attended_enough() {
            counts.attending += 1;
            return;
        }
        counts.resting += 1;
        let rested = self.summons.wait_while(counts, |counts| counts.summoned == 0);
        let mut counts = rested.unwrap_or_else(PoisonError::into_inner);
        counts.summoned -= 1;
        counts.resting -= 1;
    }

    fn answer(self: &Arc<Self>, request: Request) {
        let answering = Answering { pool: self, request: &request, is_handed_on: Cell::new(false) };
        let caller = Caller::new(request.thread, &self.supervisor.layout.redirects, &answering);
        let answer = || {
            let call = call::decode(request.number, request.args).ok_or(Errno::NOSYS)?;
            self.supervisor.answer(&caller, call)
        };
        // A fault in the supervisor fails one call. It must not leave every later one waiting.
        let answer = std::panic::catch_unwind(std::panic::AssertUnwindSafe(answer));
        let answer = answer.unwrap_or(Err(Errno::IO));
        match &self.transport {
            Transport::Listener(listener) => {
                let is_lone = lock(&self.counts).parallel_for == 0;
                reply(listener, &request, answer, is_lone);
            }
            Transport::Tracer(queue) => queue.reply(request, answer),
        }
    }
}

struct Answering<'a> {
    pool: &'a Arc<Pool>,
    request: &'a Request,
    is_handed_on: Cell<bool>,
}

impl Patience for Answering<'_> {
    fn hand_on(&self) -> bool {
        self.is_handed_on.set(self.is_handed_on.get() || self.pool.attend().is_ok());
        self.is_handed_on.get()
    }

    fn is_caller_waiting(&self) -> bool {
        match &self.pool.transport {
            Transport::Listener(listener) => notify::is_waiting(listener, self.request.id),
            Transport::Tracer(queue) => queue.is_waiting(self.request),
        }
    }
}

impl Transport {
    pub fn route(&self) -> Route {
        match self {
            Self::Listener(_) => Route::Listener,
            Self::Tracer(_) => Route::Tracer,
        }
    }

    /// `None` once no process is left.
    fn receive(&self) -> Option<Request> {
        let listener = match self {
            Self::Listener(listener) => listener,
            Self::Tracer(queue) => return Some(queue.receive()),
        };
        loop {
            match notify::receive(listener).map_err(errno) {
                Ok(libc::seccomp_notif { id, pid, data, .. }) => {
                    return Some(Request {
                        id,
                        thread: pid as i32,
                        number: data.nr.into(),
                        args: data.args,
                    });
                }
                // The caller was interrupted before its call was taken.
                Err(Errno::INTR) => {}
                Err(Errno::NOENT) if !notify::is_over(listener) => {}
                Err(_) => return None,
            }
        }
    }
}

/// `is_lone` is whether the caller is the command's only thread at work.
fn reply(listener: &OwnedFd, &Request { id, thread, .. }: &Request, answer: Answer, is_lone: bool) {
    let mut response = libc::seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
    let value = match answer {
        Err(error) => Err(error),
        Ok(Reply::Done) => Ok(0),
        Ok(Reply::Continue) => {
            response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
            Ok(0)
        }
        Ok(Reply::File(handed)) if is_lone => {
            keeping_near(thread, || hand_over(listener, id, handed, Then::Wait))
        }
        // While the supervisor's copy is open, the file is not closed and cannot be executed.
        Ok(Reply::File(handed)) if handed.flags.intersects(OFlags::WRONLY | OFlags::RDWR) => {
            hand_over(listener, id, handed, Then::Wait)
        }
        // With every processor busy, what costs most is each turn that the two threads take.
        Ok(Reply::File(handed)) => match hand_over(listener, id, handed, Then::ReturnIt) {
            Ok(_) => return,
            failed => failed,
        },
    };
    match value {
        Ok(value) => response.val = value,
        Err(error) => response.error = -error.raw_os_error(),
    }
    // If this fails, the caller has been killed.
    let _ = notify::respond(listener, response);
}

fn hand_over(listener: &OwnedFd, id: u64, handed: Handed, then: Then) -> Answer<i64> {
    let Handed { fd, flags, number } = handed;
    let close_on_exec = flags.contains(OFlags::CLOEXEC);
    let add = |at| notify::add_descriptor(listener, id, &fd, at, close_on_exec, then);
    // The chosen number may be over the caller's limit.
    add(number).or_else(|error| number.map_or(Err(error), |_| add(None))).map_err(errno)
}
