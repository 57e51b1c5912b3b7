//! Opens files for a command. It is handed the very file that was judged.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::time::Duration;

use rustix::fs::{AtFlags, Mode, OFlags};
use rustix::io::Errno;
use vouchsafe_common::disk::Kind;

use super::call::Name;
use super::caller::Caller;
use super::layout::is_placeless;
use super::places::Place;
use super::resolve::{Lookup, Target, path_of};
use super::{Answer, Handed, Reply, Supervisor, errno, reads};
use crate::write_gate::{Entry, Found, Opened, Outcome, Sharing, Stop, Turn};

const WRITES: OFlags = OFlags::WRONLY.union(OFlags::RDWR).union(OFlags::TRUNC);
/// How often an open that waits for a FIFO's reader looks again, at first and at the last.
const SOON: Duration = Duration::from_micros(100);
const RARELY: Duration = Duration::from_millis(20);

/// How far an open gets during its turn.
enum Progress {
    Opened(Opened),
    /// It may wait for the other end.
    Fifo(Found),
    /// It changes no file: it only reads, or it is of a device, a pipe or a standard stream.
    Harmless(Found),
    /// It fails, for this reason as far as the supervisor can tell.
    Fails(Errno),
}

impl Supervisor {
    pub(super) fn open(&self, caller: &Caller, name: Name, flags: OFlags, mode: Mode) -> Answer {
        // Such a handle gives no access until it is opened again, which comes here.
        if flags.contains(OFlags::PATH) {
            return Ok(Reply::Continue);
        }
        let is_new = flags.contains(OFlags::CREATE | OFlags::EXCL);
        let follows = !is_new && !flags.contains(OFlags::NOFOLLOW);
        let at_flags = if follows { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW };
        let lookup = caller.lookup(Name { flags: at_flags, ..name })?;
        // Before its third version, Landlock lets a file be truncated by opening it to read.
        let may_continue = flags & (OFlags::RWMODE | OFlags::TRUNC) != OFlags::TRUNC
            // Landlock would let the kernel read whatever the path had become.
            && (self.reader.is_none() || flags.intersects(OFlags::RWMODE))
            && self.host.is_none();
        match &self.reader {
            Some(reader) if !flags.intersects(WRITES | OFlags::CREATE) => {
                let (path, file) = reads::locate(caller, &lookup)?;
                return reader.open(self, caller, &path, file, flags);
            }
            _ if may_continue && lookup.text == b"/dev/null" => return Ok(Reply::Continue),
            _ => {}
        }
        let open = |turn: &Turn| self.open_in_turn(turn, caller, &lookup, flags, mode);
        match (self.in_turn(caller, Sharing::Shared, open)?, &self.reader) {
            (Progress::Opened(Opened { fd, is_draft }), _) => {
                let number = is_draft.then(|| self.draft_numbers.choose(caller)).flatten();
                Ok(Reply::File(Handed { fd, flags, number }))
            }
            (Progress::Fifo(fifo), _) => open_fifo(caller, &fifo, flags),
            (Progress::Harmless(_) | Progress::Fails(_), _) if may_continue => Ok(Reply::Continue),
            (Progress::Harmless(file), Some(reader)) => {
                reader.open(self, caller, &path_of(&file.handle)?, file, flags)
            }
            (Progress::Harmless(_), None) => Err(Errno::ACCESS),
            (Progress::Fails(error), _) => Err(error),
        }
    }

    fn open_in_turn(
        &self,
        turn: &Turn,
        caller: &Caller,
        lookup: &Lookup,
        flags: OFlags,
        mode: Mode,
    ) -> Outcome<Progress> {
        let target = match caller.target(lookup) {
            Ok(Target::Open(file)) if self.is_stream_for(&file, flags) => {
                return Ok(Progress::Harmless(file));
            }
            Ok(target) => target.by_name(),
            Err(error) => return Ok(Progress::Fails(error)),
        };
        match target {
            Target::Named(entry) if entry.found.is_none() => self.create(turn, &entry, flags, mode),
            _ if flags.contains(OFlags::CREATE | OFlags::EXCL) => Err(Errno::EXIST.into()),
            Target::Named(entry) => self.open_existing(turn, entry, flags, mode),
            Target::Open(file) => self.open_nameless(file, flags),
        }
    }

    /// Whether it is a standard stream that was opened for all that `flags` asks.
    fn is_stream_for(&self, file: &Found, flags: OFlags) -> bool {
        let stream = self.layout.streams.get(&file.stat.id);
        stream.is_some_and(|writes| *writes || !flags.intersects(WRITES))
    }

    fn create(&self, turn: &Turn, entry: &Entry, flags: OFlags, mode: Mode) -> Outcome<Progress> {
        // A second open of a file that is still a draft finds it.
        let has_draft = || self.gate.has_draft_at(&entry.path);
        if !flags.contains(OFlags::CREATE) && !has_draft() {
            return Err(Errno::NOENT.into());
        }
        if flags.contains(OFlags::EXCL) && has_draft() {
            return Err(Errno::EXIST.into());
        }
        match self.layout.place_of_name(&entry.path) {
            Place::Gated => Ok(Progress::Opened(turn.open(entry, flags, mode)?)),
            Place::Private => match entry.create(flags, mode, turn.umask()?) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(Stop::Raced),
                created => Ok(plain(created?)),
            },
            place => Ok(Progress::Fails(self.unwritable(place))),
        }
    }

    fn open_existing(
        &self,
        turn: &Turn,
        mut entry: Entry,
        flags: OFlags,
        mode: Mode,
    ) -> Outcome<Progress> {
        let stat = *entry.stat().ok_or(Errno::NOENT)?;
        let place = self.layout.place(&entry.path, &stat);
        let writes = flags.intersects(WRITES);
        if let Some(file) = entry.found.take_if(|it| self.gate.holds_credentials(&entry.path, it)) {
            if !writes {
                return Ok(Progress::Harmless(file));
            }
            // A draft starts without them. A log has no draft, and nor has another git's lock.
            let is_lock = entry.path.extension().is_some_and(|it| it.eq_ignore_ascii_case("lock"));
            let reads = flags & OFlags::ACCMODE != OFlags::WRONLY;
            if is_lock || reads && !self.gate.is_judged(&entry.path) {
                return Err(Errno::ACCESS.into());
            }
            entry.found = Some(file);
        }
        if place == Place::Gated
            && stat.kind == Kind::File
            && writes
            && !flags.contains(OFlags::DIRECTORY)
        {
            return Ok(Progress::Opened(turn.open(&entry, flags, mode)?));
        }
        let file = entry.found.take().ok_or(Errno::NOENT)?;
        Ok(match (place, stat.kind) {
            (Place::Masked, _) => return Err(Errno::ACCESS.into()),
            (_, Kind::Link) => return Err(Errno::LOOP.into()),
            (Place::Gated | Place::Private, Kind::Fifo) => Progress::Fifo(file),
            (Place::Gated | Place::Private, Kind::Other) => return Err(Errno::ACCESS.into()),
            // Of a directory, only `O_TMPFILE` succeeds. Its file is judged when it is given a name.
            (Place::Gated | Place::Private, _) => {
                let umask = if stat.is_dir() { turn.umask()? } else { Mode::empty() };
                plain(file.open(flags, mode, umask)?)
            }
            (_, Kind::Other) => Progress::Harmless(file),
            _ if !writes => Progress::Harmless(file),
            _ => Progress::Fails(self.unwritable(place)),
        })
    }

    fn open_nameless(&self, file: Found, flags: OFlags) -> Outcome<Progress> {
        let path = path_of(&file.handle)?;
        if is_placeless(&path, &file.stat) || !flags.intersects(WRITES) {
            return Ok(Progress::Harmless(file));
        }
        match self.require_own_nameless(&file) {
            Ok(()) if file.stat.kind == Kind::Fifo => Ok(Progress::Fifo(file)),
            Ok(()) => Ok(plain(file.open(flags, Mode::empty(), Mode::empty())?)),
            Err(error) => Ok(Progress::Fails(error)),
        }
    }
}

fn plain(fd: OwnedFd) -> Progress {
    Progress::Opened(Opened { fd, is_draft: false })
}

/// Opens a FIFO, which may wait for its other end.
pub fn open_fifo(caller: &Caller, fifo: &Found, flags: OFlags) -> Answer {
    let open = |flags| fifo.open(flags, Mode::empty(), Mode::empty()).map_err(errno);
    if flags.intersects(OFlags::NONBLOCK | OFlags::RDWR) {
        return open(flags).map(|fd| Reply::file(fd, flags));
    }
    caller.prepare_to_wait()?;
    if !flags.contains(OFlags::WRONLY) {
        return open(flags).map(|fd| Reply::file(fd, flags));
    }
    // An open that blocked would outlast its caller, and show the next reader an empty stream.
    let mut pause = SOON;
    loop {
        match open(flags | OFlags::NONBLOCK) {
            Err(Errno::NXIO) => std::thread::sleep(pause),
            opened => {
                let fd = opened?;
                rustix::fs::fcntl_setfl(&fd, flags)?;
                return Ok(Reply::file(fd, flags));
            }
        }
        caller.require_undisturbed()?;
        pause = RARELY.min(pause * 2);
    }
}
