//! Makes, removes, renames and alters files for a command.

use rustix::fs::{
    AtFlags, FileType, Gid, Mode, RenameFlags, Timespec, Timestamps, Uid, XattrFlags,
};
use rustix::io::Errno;
use vouchsafe_common::disk::Kind;

use super::call::{self, Name, Precision};
use super::caller::Caller;
use super::layout::is_placeless;
use super::places::Place;
use super::resolve::{Target, path_of};
use super::{Answer, Supervisor, errno};
use crate::write_gate::{Attribute, Entry, Found, Node, Outcome, Sharing, Turn};

/// The kernel's limit on the value of an extended attribute.
const MAX_VALUE: u64 = 64 << 10;

/// Whose files are at a place that can be written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Person,
    Session,
}

impl Supervisor {
    /// The error for a write at a place that takes none.
    pub(super) fn unwritable(&self, place: Place) -> Errno {
        // In the `full` tier whatever can be named is in the view, and read-only.
        if place == Place::Absent && self.host.is_some() { Errno::ACCESS } else { Errno::ROFS }
    }

    fn owner(&self, entry: &Entry) -> Answer<Owner> {
        let place = match entry.stat() {
            Some(stat) => self.layout.place(&entry.path, stat),
            None => self.layout.place_of_name(&entry.path),
        };
        match place {
            Place::Gated => Ok(Owner::Person),
            Place::Private => Ok(Owner::Session),
            place => Err(self.unwritable(place)),
        }
    }

    /// Checks a name that is to be given to something new.
    fn vacant(&self, turn: &Turn, entry: &Entry) -> Outcome<Owner> {
        turn.publish_draft_at(&entry.path)?;
        if entry.found.is_some() { Err(Errno::EXIST.into()) } else { Ok(self.owner(entry)?) }
    }

    /// Checks a name that is to be taken from whatever has it.
    fn movable(&self, turn: &Turn, entry: &Entry) -> Outcome<Owner> {
        turn.publish_draft_at(&entry.path)?;
        // Moving a masked file would take the mask off it for every other command.
        let is_held = entry.stat().is_some_and(|stat| {
            stat.is_mount
                || self.layout.places.is_pinned(&entry.path)
                || self.layout.place(&entry.path, stat) == Place::Masked
        });
        if !is_held {
            return Ok(self.owner(entry)?);
        }
        // Git tries to remove each directory that it has taken a file from.
        if entry.stat().is_some_and(|stat| !stat.is_dir()) {
            turn.refuse_checkout_of_mask(&entry.path);
        }
        Err(Errno::BUSY.into())
    }

    /// Under another name, git's settings and logs would be read with their credentials.
    fn spare_credentials(&self, entry: &Entry, new_name: &Entry) -> Answer<()> {
        let leads_to_any = |it: &Entry| self.gate.leads_to_credentials(&it.path);
        match &entry.found {
            Some(dir) if dir.stat.is_dir() && (leads_to_any(entry) || leads_to_any(new_name)) => {
                Err(Errno::BUSY)
            }
            _ if self.gate.is_credentialed(&new_name.path) => Ok(()),
            Some(dir) if dir.stat.is_dir() && self.gate.is_credentialed(&entry.path) => {
                Err(Errno::XDEV)
            }
            Some(file) if self.gate.holds_credentials(&entry.path, file) => Err(Errno::XDEV),
            _ => Ok(()),
        }
    }

    /// Checks a file that has no name in the view. It may be a standard stream, or have gone to be
    /// kept for undo.
    pub(super) fn require_own_nameless(&self, file: &Found) -> Answer<()> {
        let path = path_of(&file.handle)?;
        let is_own = || {
            !self.layout.streams.contains_key(&file.stat.id)
                && (file.stat.links == 0 || self.gate.is_own(&file.stat))
        };
        match self.layout.place(&path, &file.stat) {
            _ if is_placeless(&path, &file.stat) => Ok(()),
            Place::Gated | Place::Private if is_own() => Ok(()),
            Place::Gated | Place::Private => Err(Errno::ACCESS),
            place => Err(self.unwritable(place)),
        }
    }

    pub(super) fn make(&self, caller: &Caller, name: Name, node: &call::Node) -> Answer<()> {
        let lookup = caller.lookup_name(name)?;
        let target;
        let node = match *node {
            call::Node::Directory(mode) => Node::Directory(mode),
            call::Node::Link(address) => {
                target = caller.text(address)?;
                Node::Link(&target)
            }
            call::Node::Special(mode) => match FileType::from_raw_mode(mode) {
                FileType::CharacterDevice | FileType::BlockDevice => return Err(Errno::PERM),
                _ if mode & libc::S_IFMT == 0 => {
                    Node::Special(FileType::RegularFile, Mode::from_raw_mode(mode))
                }
                kind => Node::Special(kind, Mode::from_raw_mode(mode)),
            },
        };
        self.in_turn(caller, Sharing::Shared, |turn| {
            self.make_at(turn, &caller.entry(&lookup)?, &node)
        })
    }

    pub(super) fn make_at(&self, turn: &Turn, entry: &Entry, node: &Node) -> Outcome<()> {
        match self.vacant(turn, entry)? {
            Owner::Person => turn.make(entry, node),
            Owner::Session => Ok(entry.make(node, turn.umask()?)?),
        }
    }

    pub(super) fn remove(&self, caller: &Caller, name: Name) -> Answer<()> {
        if !(name.flags - AtFlags::REMOVEDIR).is_empty() {
            return Err(Errno::INVAL);
        }
        let lookup = caller.lookup_name(name)?;
        self.in_turn(caller, Sharing::Shared, |turn| {
            let entry = caller.entry(&lookup)?;
            turn.publish_draft_at(&entry.path)?;
            if entry.found.is_none() {
                return Err(Errno::NOENT.into());
            }
            // The kernel refuses `.` and `..`, each with its own error.
            if entry.is_dots() || self.movable(turn, &entry)? == Owner::Session {
                return Ok(entry.remove(name.flags)?);
            }
            turn.remove(&entry, name.flags)
        })
    }

    pub(super) fn rename(
        &self,
        caller: &Caller,
        from: Name,
        to: Name,
        how: RenameFlags,
    ) -> Answer<()> {
        if ![RenameFlags::empty(), RenameFlags::NOREPLACE, RenameFlags::EXCHANGE].contains(&how) {
            return Err(if how == RenameFlags::WHITEOUT { Errno::PERM } else { Errno::INVAL });
        }
        let from = caller.lookup_name(from)?;
        let to = caller.lookup_name(to)?;
        self.in_turn(caller, Sharing::Alone, |turn| {
            let from = caller.entry(&from)?;
            let to = caller.entry(&to)?;
            turn.publish_draft_at(&from.path)?;
            let places = &self.layout.places;
            match &from.found {
                None => return Err(Errno::NOENT.into()),
                // A directory put at a pinned path would bring in whatever it holds.
                Some(_) if from.is_dots() || to.is_dots() || places.is_pinned(&to.path) => {
                    return Err(Errno::BUSY.into());
                }
                Some(_) => {}
            }
            let owner = self.movable(turn, &from)?;
            self.spare_credentials(&from, &to)?;
            if how == RenameFlags::EXCHANGE {
                self.spare_credentials(&to, &from)?;
            }
            self.movable(turn, &to)?;
            // Programs take this error as their cue to copy, which the gate then sees file by file.
            if places.top_of(&from.path) != places.top_of(&to.path) {
                return Err(Errno::XDEV.into());
            }
            match owner {
                Owner::Person => {
                    turn.rename(&from, &to, how, &|path, it| self.layout.is_masked(path, it))
                }
                Owner::Session => Ok(from.rename(&to, how)?),
            }
        })
    }

    pub(super) fn link(&self, caller: &Caller, from: Name, to: Name) -> Answer<()> {
        let from = caller.lookup(from)?;
        let to = caller.lookup_name(to)?;
        self.in_turn(caller, Sharing::Shared, |turn| {
            let source = caller.target(&from)?.by_name();
            let to = caller.entry(&to)?;
            let (path, is_changeable) = match &source {
                Target::Named(entry) => {
                    turn.publish_draft_at(&entry.path)?;
                    self.spare_credentials(entry, &to)?;
                    (entry.path.clone(), self.owner(entry).is_ok())
                }
                Target::Open(file) => {
                    (path_of(&file.handle)?, self.require_own_nameless(file).is_ok())
                }
            };
            let file = source.file()?;
            let owner = self.vacant(turn, &to)?;
            let places = &self.layout.places;
            if !is_changeable || places.top_of(&path) != places.top_of(&to.path) {
                return Err(Errno::XDEV.into());
            }
            let name = matches!(source, Target::Named(_)).then_some(path.as_path());
            match owner {
                Owner::Person => turn.link(file, name, &to),
                Owner::Session => Ok(to.link(file)?),
            }
        })
    }

    pub(super) fn alter(&self, caller: &Caller, name: Name, what: call::Attribute) -> Answer<()> {
        if !(name.flags - AtFlags::SYMLINK_NOFOLLOW - AtFlags::EMPTY_PATH).is_empty() {
            return Err(Errno::INVAL);
        }
        let lookup = caller.lookup(name)?;
        let attribute = copy_attribute(caller, what)?;
        // Where it is allowed, that is the quickest way to an open file.
        let open = name.text.is_none().then(|| caller.duplicate(name.dir).ok()).flatten();
        let handle = open.map_or_else(|| caller.find(&lookup), Ok);
        if let Ok(file) = handle.and_then(|it| Found::of(it).map_err(errno))
            && let Some(altered) = self.gate.alter_own(&file, &attribute)
        {
            return altered.map_err(errno);
        }
        self.in_turn(caller, Sharing::Shared, |turn| match caller.target(&lookup)?.by_name() {
            Target::Named(entry) => self.alter_named(turn, &entry, &attribute),
            Target::Open(file) => {
                // In the `full` tier a terminal that has no name in the view is the command's own.
                if self.host.is_some() || file.stat.kind != Kind::Other {
                    self.require_own_nameless(&file)?;
                }
                Ok(file.alter(&attribute)?)
            }
        })
    }

    fn alter_named(&self, turn: &Turn, entry: &Entry, attribute: &Attribute) -> Outcome<()> {
        if entry.found.is_none() && !self.gate.has_draft_at(&entry.path) {
            return Err(Errno::NOENT.into());
        }
        // In the `full` tier each command has terminals of its own.
        let is_own_terminal =
            self.host.is_none() && self.layout.places.at(&entry.path) == Place::Device;
        if !is_own_terminal && self.owner(entry)? == Owner::Person {
            return turn.alter(entry, attribute);
        }
        Ok(entry.found.as_ref().ok_or(Errno::NOENT)?.alter(attribute)?)
    }
}

fn copy_attribute(caller: &Caller, attribute: call::Attribute) -> Answer<Attribute> {
    Ok(match attribute {
        call::Attribute::Mode(mode) => Attribute::Mode(mode),
        call::Attribute::Owner(user, group) => {
            let given = |id| Some(id).filter(|id| *id != u32::MAX);
            Attribute::Owner(given(user).map(Uid::from_raw), given(group).map(Gid::from_raw))
        }
        call::Attribute::Times(address, precision) => {
            Attribute::Times(copy_times(caller, address, precision)?)
        }
        call::Attribute::Length(length) if i64::try_from(length).is_err() => {
            return Err(Errno::INVAL);
        }
        call::Attribute::Length(length) => Attribute::Length(length),
        call::Attribute::SetExtended { length, .. } if length > MAX_VALUE => {
            return Err(Errno::TOOBIG);
        }
        call::Attribute::SetExtended { name, value, length, flags } => Attribute::SetExtended {
            name: caller.text(name)?,
            value: caller.read(value, length as usize)?,
            flags: XattrFlags::from_bits_retain(flags),
        },
        call::Attribute::RemoveExtended(name) => Attribute::RemoveExtended(caller.text(name)?),
    })
}

fn copy_times(caller: &Caller, address: u64, precision: Precision) -> Answer<Timestamps> {
    let now = Timespec { tv_sec: 0, tv_nsec: libc::UTIME_NOW };
    if address == 0 {
        return Ok(Timestamps { last_access: now, last_modification: now });
    }
    let words_each = if matches!(precision, Precision::Seconds) { 1 } else { 2 };
    let bytes = caller.read(address, 2 * words_each * size_of::<i64>())?;
    let word = |n: usize| i64::from_ne_bytes(bytes.as_chunks().0[n]);
    let time = |n: usize| {
        let tv_nsec = match precision {
            Precision::Seconds => 0,
            Precision::Microseconds => word(n + 1).saturating_mul(1000),
            Precision::Nanoseconds => word(n + 1),
        };
        Timespec { tv_sec: word(n), tv_nsec }
    };
    Ok(Timestamps { last_access: time(0), last_modification: time(words_each) })
}
