//! Gives a traced thread a descriptor, which a tracer cannot do directly.
//!
//! In place of its own call the thread is made to map a page, make a pair of sockets and receive
//! the descriptor over them. It then tidies up, and returns as if from its own call. Another thread
//! that meddles can only spoil this, or take a descriptor that the process was to have anyway.

use std::io;
use std::ops::ControlFlow;
use std::os::fd::{AsFd, OwnedFd};

use libc::c_long;
use rustix::fs::OFlags;
use rustix::io::Errno;
use rustix::net::SendFlags;

use super::caller::Caller;
use super::{Answer, Handed, errno};
use crate::sys::trace::{self, Registers};
use crate::wire;

const PAGE: u64 = 4096;
/// Where in the page the parts of the message are. Its `msghdr` is at the start.
const VECTOR: u64 = 64;
const CONTROL: u64 = 128;
const CONTROL_LENGTH: u64 = 24;
const RECEIVED: u64 = CONTROL + 16;
const BYTE: u64 = 192;

type Injected = (c_long, [u64; 6]);

/// The call that the thread is in.
#[derive(Clone, Copy)]
enum Stage {
    /// Its own, which is skipped.
    Skipping,
    Mapping,
    Pairing,
    Receiving,
    Renumbering,
    Tidying,
}

pub struct Handover {
    thread: i32,
    registers: Registers,
    blocked_signals: u64,
    stage: Stage,
    fd: Option<OwnedFd>,
    close_on_exec: bool,
    chosen_number: Option<i32>,
    page: u64,
    /// The socket that receives. It has the lowest free number, which the descriptor takes over.
    socket: i32,
    /// The calls still to be made before it returns, the last first.
    tidying: Vec<Injected>,
    result: i64,
}

impl Handover {
    pub fn begin(thread: i32, handed: Handed) -> io::Result<Self> {
        let registers = Registers::of(thread)?;
        // A handler that ran in the middle would make calls of its own.
        let blocked_signals = trace::block_signals(thread, u64::MAX)?;
        trace::skip_call(thread, 0)?;
        Ok(Self {
            thread,
            registers,
            blocked_signals,
            stage: Stage::Skipping,
            fd: Some(handed.fd),
            close_on_exec: handed.flags.contains(OFlags::CLOEXEC),
            chosen_number: handed.number,
            page: 0,
            socket: -1,
            tidying: Vec::new(),
            result: 0,
        })
    }

    /// Call this when the thread's call has returned `value`. It breaks when that was the last.
    pub fn advance(&mut self, value: i64) -> io::Result<ControlFlow<()>> {
        let next = self.next_call(value).unwrap_or_else(|error| {
            self.result = -i64::from(error.raw_os_error());
            self.stage = Stage::Tidying;
            None
        });
        if let Some((number, args)) = next.or_else(|| self.tidying.pop()) {
            self.registers.repeat_as(self.thread, number, args)?;
            return Ok(ControlFlow::Continue(()));
        }
        self.registers.restore(self.thread, self.result)?;
        trace::block_signals(self.thread, self.blocked_signals)?;
        Ok(ControlFlow::Break(()))
    }

    fn next_call(&mut self, value: i64) -> Answer<Option<Injected>> {
        let caller = Caller::bystander(self.thread);
        let failure = (-4095..0).contains(&value).then(|| Errno::from_raw_os_error(-value as i32));
        let (stage, call) = match (self.stage, failure) {
            (Stage::Tidying, _) => return Ok(None),
            (Stage::Skipping, _) => {
                let access = (libc::PROT_READ | libc::PROT_WRITE) as u64;
                let kind = (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64;
                (Stage::Mapping, (libc::SYS_mmap, [0, PAGE, access, kind, u64::MAX, 0]))
            }
            // The chosen number is over the thread's limit.
            (Stage::Renumbering, Some(_)) if self.chosen_number.take().is_some() => {
                (Stage::Renumbering, self.renumber(&caller)?)
            }
            (_, Some(error)) => return Err(error),
            (Stage::Mapping, None) => {
                self.page = value as u64;
                self.tidying.push((libc::SYS_munmap, [self.page, PAGE, 0, 0, 0, 0]));
                let kind = (libc::SOCK_STREAM | libc::SOCK_CLOEXEC) as u64;
                (
                    Stage::Pairing,
                    (libc::SYS_socketpair, [libc::AF_UNIX as u64, kind, 0, self.page, 0, 0]),
                )
            }
            (Stage::Pairing, None) => (Stage::Receiving, self.send(&caller)?),
            (Stage::Receiving, None) => {
                // With no number free, the message arrives without its descriptor.
                let received = caller.integer(self.page + RECEIVED)?;
                self.tidying.push(close(Some(received).filter(|it| *it >= 0).ok_or(Errno::MFILE)?));
                (Stage::Renumbering, self.renumber(&caller)?)
            }
            (Stage::Renumbering, None) => {
                self.result = value;
                self.tidying.retain(|call| *call != close(value as i32));
                self.stage = Stage::Tidying;
                return Ok(None);
            }
        };
        self.stage = stage;
        Ok(Some(call))
    }

    /// Sends the descriptor into the new sockets, and gives the call that receives it.
    fn send(&mut self, caller: &Caller) -> Answer<Injected> {
        self.socket = caller.integer(self.page)?;
        let sender = caller.integer(self.page + 4)?;
        self.tidying.extend([close(self.socket), close(sender)]);
        let fd = self.fd.take().ok_or(Errno::BADF)?;
        // The thread could have put a full socket there, which must not hold up its tracer.
        wire::send_descriptors(caller.duplicate(sender)?, 0, &[fd.as_fd()], SendFlags::DONTWAIT)
            .map_err(errno)?;
        let header = [0, 0, self.page + VECTOR, 1, self.page + CONTROL, CONTROL_LENGTH, 0];
        caller.write(self.page, header.map(u64::to_ne_bytes).as_flattened())?;
        caller.write(
            self.page + VECTOR,
            [self.page + BYTE, 1].map(u64::to_ne_bytes).as_flattened(),
        )?;
        caller.write(self.page + RECEIVED, &(-1_i32).to_ne_bytes())?;
        let flags = (libc::MSG_CMSG_CLOEXEC | libc::MSG_DONTWAIT) as u64;
        Ok((libc::SYS_recvmsg, [self.socket as u64, self.page, flags, 0, 0, 0]))
    }

    fn renumber(&self, caller: &Caller) -> Answer<Injected> {
        let received = caller.integer(self.page + RECEIVED)? as u64;
        let number = self.chosen_number.unwrap_or(self.socket) as u64;
        let flags = if self.close_on_exec { libc::O_CLOEXEC as u64 } else { 0 };
        Ok((libc::SYS_dup3, [received, number, flags, 0, 0, 0]))
    }
}

fn close(fd: i32) -> Injected {
    (libc::SYS_close, [fd as u64, 0, 0, 0, 0, 0])
}
