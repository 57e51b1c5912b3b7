//! Receives a command's supervised calls, and answers them one at a time.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;

use super::call::{self, Call};
use super::caller::Caller;
use super::layout::Layout;
use super::open::Terminals;
use super::sockets::Sockets;
use super::{Answer, errno, processes};
use crate::sandbox::sys::notify;

/// Calls that may wait at once for a FIFO's other end or for a server.
const MAX_WAITING: usize = 256;

pub enum Reply {
    /// The call has been made, and returns zero.
    Done,
    /// The call returns this descriptor.
    File { fd: OwnedFd, close_on_exec: bool },
    /// The kernel makes the call. Nothing in the caller's memory may have been trusted for this.
    Continue,
    /// The call may block, so a thread makes it.
    Later(Box<dyn FnOnce() -> Answer + Send>),
}

pub struct Server {
    layout: Layout,
    terminals: Terminals,
    pub sockets: Sockets,
    /// Locked while a name changes, so that the session's supervisors take turns.
    turn: File,
}

impl Server {
    pub fn new(
        layout: Layout,
        ports: Vec<u16>,
        private: &[OwnedFd],
        marks: &Path,
    ) -> io::Result<Server> {
        let (terminals, sockets) = (Terminals::among(private)?, Sockets::new(ports, marks));
        Ok(Server { layout, terminals, sockets, turn: File::open(marks)? })
    }

    fn answer(&mut self, thread: i32, call: Call) -> Answer {
        let Server { layout, terminals, sockets, turn } = self;
        let caller = &Caller { thread, redirects: &layout.redirects };
        let in_turn = |change: &mut dyn FnMut() -> Answer<()>| {
            turn.lock().map_err(errno)?;
            let changed = change();
            turn.unlock().map_err(errno).and(changed).map(|()| Reply::Done)
        };
        match call {
            Call::Open(name, flags, mode) => layout.open(caller, name, flags, mode, terminals),
            Call::Look(name, access) => layout.look(caller, name, access),
            Call::Make(name, node) => in_turn(&mut || layout.make(caller, name, &node)),
            Call::Remove(name) => in_turn(&mut || layout.remove(caller, name)),
            Call::Rename(from, to, how) => in_turn(&mut || layout.rename(caller, from, to, how)),
            Call::Link(from, to) => in_turn(&mut || layout.link(caller, from, to)),
            Call::Alter(name, what) => layout.alter(caller, name, what).map(|()| Reply::Done),
            Call::Socket { family, kind, protocol } => sockets.create(family, kind, protocol),
            Call::Bind(address) => in_turn(&mut || sockets.bind(caller, address, layout)),
            Call::Listen(socket) => sockets.listen(caller, socket),
            Call::Connect(address) => sockets.connect(caller, address),
            Call::Aim(pid) if pid == 0 || pid == thread => Ok(Reply::Continue),
            Call::Aim(pid) if pid > 0 && processes::is_own(pid) => Ok(Reply::Continue),
            Call::Aim(pid) if pid < -1 && processes::is_own_group(pid.wrapping_neg()) => {
                Ok(Reply::Continue)
            }
            Call::Aim(pid) if pid > 0 && processes::status(pid).is_some() => Err(Errno::PERM),
            Call::Aim(_) => Err(Errno::SRCH),
            Call::Regroup => Ok(Reply::Continue),
            Call::HandleChildren(action) => {
                // If the address is bad, the kernel says so.
                let _ = caller.ask_for_restarts(action);
                Ok(Reply::Continue)
            }
        }
    }
}

/// Whoever holds the server's lock stops every supervised call.
pub fn serve(listener: Arc<OwnedFd>, server: &Mutex<Server>) {
    notify::prefer_one_processor(&listener);
    loop {
        let request = match notify::receive(&listener) {
            Ok(request) => request,
            // The caller was interrupted before its call was taken.
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            Err(error)
                if error.kind() == io::ErrorKind::NotFound && !notify::is_over(&listener) =>
            {
                continue;
            }
            Err(_) => return,
        };
        let Ok(mut server) = server.lock() else { return };
        let call = call::decode(request.data.nr.into(), request.data.args).ok_or(Errno::NOSYS);
        reply(&listener, request.id, call.and_then(|it| server.answer(request.pid as i32, it)));
    }
}

fn reply(listener: &Arc<OwnedFd>, id: u64, answer: Answer) {
    // If this fails, the caller has been killed.
    let respond = |error: i32, flags| drop(notify::respond(listener, id, error, flags));
    match answer {
        Err(error) => respond(error.raw_os_error(), 0),
        Ok(Reply::Done) => respond(0, 0),
        Ok(Reply::Continue) => respond(0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
        Ok(Reply::File { fd, close_on_exec }) => {
            // The supervisor's copy is closed first: while it is open for writing, the file could
            // not be executed.
            let number = notify::add_descriptor(listener, id, fd.as_raw_fd(), close_on_exec);
            drop(fd);
            match number {
                Ok(number) => drop(notify::respond_with(listener, id, number)),
                Err(error) => respond(errno(error).raw_os_error(), 0),
            }
        }
        Ok(Reply::Later(call)) => {
            let (crowded, theirs) = (Arc::strong_count(listener) > MAX_WAITING, listener.clone());
            let wait = move || reply(&theirs, id, call());
            if crowded || std::thread::Builder::new().spawn(wait).is_err() {
                respond(libc::EAGAIN, 0);
            }
        }
    }
}
