//! The threads that answer a command's calls.
//!
//! The kernel wakes every thread that waits on a listener, so only one does. Another joins in when
//! calls are queueing or one has to wait, and rests again once it finds the listener attended.

use std::cell::Cell;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicI32, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use rustix::fs::OFlags;
use rustix::io::Errno;

use super::caller::{Caller, Patience};
use super::filter::Route;
use super::tracer::Queue;
use super::{Answer, Handed, Reply, Supervisor, call, errno};
use crate::sandbox::sys::notify;
use crate::sync::lock;

/// So many calls may wait at once, for a person, a FIFO's other end or a server.
const MAX_WORKERS: usize = 256;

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
    last_caller: AtomicI32,
}

#[derive(Default)]
struct Counts {
    started: usize,
    resting: usize,
    /// Those that have been told to stop resting, and have yet to.
    summoned: usize,
    /// One thread is waiting for the next call, or is on its way to.
    is_attended: bool,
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
        last_caller: 0.into(),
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
        if counts.is_attended {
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
        counts.is_attended = true;
        Ok(())
    }

    fn work(self: Arc<Self>) {
        while let Some(request) = self.transport.receive() {
            lock(&self.counts).is_attended = false;
            if self.supervisor.is_ending.load(Ordering::SeqCst) {
                return;
            }
            // One thread's calls cannot queue, so a program that has only one pays nothing here.
            let is_another =
                self.last_caller.swap(request.thread, Ordering::Relaxed) != request.thread;
            if is_another && self.transport.has_more() {
                let _ = self.attend();
            }
            self.answer(request);
            self.await_turn();
        }
    }

    /// Returns when this thread is to take the next call.
    fn await_turn(&self) {
        let mut counts = lock(&self.counts);
        if !std::mem::replace(&mut counts.is_attended, true) {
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
        let writes = |it: &Handed| it.flags.intersects(OFlags::WRONLY | OFlags::RDWR);
        let _handover = matches!(&answer, Ok(Reply::File(handed)) if writes(handed))
            .then(|| self.supervisor.handovers.read());
        match &self.transport {
            Transport::Listener(listener) => reply(listener, request.id, answer),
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

    fn has_more(&self) -> bool {
        match self {
            Self::Listener(listener) => notify::has_more(listener),
            Self::Tracer(queue) => queue.has_more(),
        }
    }
}

fn reply(listener: &OwnedFd, id: u64, answer: Answer) {
    // If this fails, the caller has been killed.
    let respond = |error: i32, flags| drop(notify::respond(listener, id, error, flags));
    match answer {
        Err(error) => respond(error.raw_os_error(), 0),
        Ok(Reply::Done) => respond(0, 0),
        Ok(Reply::Continue) => respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Ok(Reply::File(Handed { fd, flags, number })) => {
            let send =
                |at| notify::respond_with(listener, id, &fd, at, flags.contains(OFlags::CLOEXEC));
            // The chosen number may be over the caller's limit.
            let sent = send(number).or_else(|error| number.map_or(Err(error), |_| send(None)));
            if let Err(error) = sent {
                respond(errno(error).raw_os_error(), 0);
            }
        }
    }
}
