//! What a command's gate and the broker say to each other while the command runs.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use vouchsafe_common::frames::{self, words};
use vouchsafe_common::sync::lock;
use vouchsafe_policy::Protected;

use super::{Gate, Protection, Remasked, Wanted};

/// From the gate. The broker answers each that has a number.
#[derive(Debug, Serialize, Deserialize)]
pub enum Appeal {
    /// May this write be made?
    Write(u64, Write),
    /// Git's settings or a protected link have changed. Send what is protected now, and answer.
    Refresh(u64),
    /// This directory, which holds masked files, is about to be renamed.
    MoveMasks {
        number: u64,
        #[serde(with = "words::path")]
        from: PathBuf,
        #[serde(with = "words::path")]
        to: PathBuf,
    },
    /// May the command read all of these files, which somebody else has written since it started?
    Read(u64, #[serde(with = "words::paths")] Vec<PathBuf>),
    /// The ledger cannot be written for this reason, so writes are being refused.
    Unrecorded(String),
    /// The ledger has every change that is complete.
    Checkpointed,
    /// The answer to [`Order::Remask`].
    Remasked(#[serde(with = "words::path")] PathBuf, Remasked),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Write {
    #[serde(with = "words::path")]
    pub path: PathBuf,
    pub protected: Option<Protected>,
    /// The whole change, as hunks.
    pub diff: String,
    /// What those do not show.
    pub notes: Vec<String>,
}

/// From the broker.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    Answer {
        number: u64,
        yes: bool,
    },
    /// These paths are protected too.
    Protect(Protection),
    Checkpoint,
    Remask(#[serde(with = "words::path")] PathBuf, Wanted),
}

pub(super) struct Channel {
    socket: UnixStream,
    sending: Mutex<()>,
    appeals: AtomicU64,
    /// Who waits for each answer. `None` once the broker is gone.
    waiting: Mutex<Option<HashMap<u64, mpsc::Sender<bool>>>>,
    is_heard: AtomicBool,
    has_reported: AtomicBool,
}

impl Channel {
    pub fn new(socket: UnixStream) -> Self {
        Self {
            socket,
            sending: Mutex::default(),
            appeals: 0.into(),
            waiting: Mutex::new(Some(HashMap::new())),
            is_heard: false.into(),
            has_reported: false.into(),
        }
    }

    fn send(&self, appeal: &Appeal) -> io::Result<()> {
        let _sending = lock(&self.sending);
        frames::send(&self.socket, appeal)
    }

    pub fn report_unrecorded(&self, error: &io::Error) {
        if !self.has_reported.swap(true, Ordering::Relaxed) {
            let _ = self.send(&Appeal::Unrecorded(error.to_string()));
        }
    }

    /// Whether the broker is gone. One that was killed may not have closed all of its sockets yet.
    pub fn is_deserted(&self) -> bool {
        let patience = Timespec { tv_sec: 0, tv_nsec: 200_000_000 };
        let mut socket = [PollFd::new(&self.socket, PollFlags::empty())];
        rustix::event::poll(&mut socket, Some(&patience)).is_ok_and(|ready| ready > 0)
    }

    fn hang_up(&self) {
        *lock(&self.waiting) = None;
    }
}

impl Gate {
    /// Readable when [`Self::listen`] is due. `None` once that has been called.
    pub fn unheard(&self) -> Option<BorrowedFd<'_>> {
        (!self.channel.is_heard.load(Ordering::Relaxed)).then(|| self.channel.socket.as_fd())
    }

    /// Starts the threads that take the broker's orders. Most commands never need one.
    pub fn listen(&self) {
        let Some(gate) = self.this.upgrade() else { return };
        if self.channel.is_heard.swap(true, Ordering::Relaxed) {
            return;
        }
        let listen = move || {
            let (later, pending) = mpsc::channel();
            let worker = Arc::clone(&gate);
            let work = move || pending.into_iter().for_each(|order| worker.obey(order));
            let has_worker = std::thread::Builder::new().spawn(work).is_ok();
            while let Ok(order) = frames::receive(&gate.channel.socket) {
                match order {
                    // The others wait for a turn, which a call may hold until it has its answer.
                    Order::Answer { .. } | Order::Protect(_) => gate.obey(order),
                    _ if has_worker => _ = later.send(order),
                    _ => gate.obey(order),
                }
            }
            gate.channel.hang_up();
        };
        if std::thread::Builder::new().spawn(listen).is_err() {
            self.channel.hang_up();
        }
    }

    fn obey(&self, order: Order) {
        match order {
            Order::Answer { number, yes } => {
                let waiting =
                    lock(&self.channel.waiting).as_mut().and_then(|it| it.remove(&number));
                let _ = waiting.map(|it| it.send(yes));
            }
            Order::Protect(more) => self.protect(|it| it.extend(more)),
            Order::Remask(path, wanted) => {
                let done = self.remask(&path, &wanted);
                let _ = self.channel.send(&Appeal::Remasked(path, done));
            }
            Order::Checkpoint => {
                self.checkpoint();
                let _ = self.channel.send(&Appeal::Checkpointed);
            }
        }
    }

    /// If the broker is gone, the answer is no.
    fn appeal(&self, appeal: impl FnOnce(u64) -> Appeal) -> bool {
        self.listen();
        let number = self.channel.appeals.fetch_add(1, Ordering::Relaxed);
        let (sender, answer) = mpsc::channel();
        let is_there = lock(&self.channel.waiting).as_mut().map(|it| it.insert(number, sender));
        is_there.is_some()
            && self.channel.send(&appeal(number)).is_ok()
            && answer.recv().unwrap_or(false)
    }

    pub(super) fn ask(&self, write: Write) -> bool {
        self.appeal(|number| Appeal::Write(number, write))
    }

    pub(super) fn may_read(&self, files: &[PathBuf]) -> bool {
        self.appeal(|number| Appeal::Read(number, files.to_vec()))
    }

    pub(super) fn refresh_protection(&self) {
        self.appeal(Appeal::Refresh);
    }

    pub(super) fn announce_masks(&self, from: PathBuf, to: PathBuf) -> io::Result<()> {
        let is_known = self.appeal(|number| Appeal::MoveMasks { number, from, to });
        if is_known { Ok(()) } else { Err(Errno::BUSY.into()) }
    }
}
