//! The daemon's directory, which lies among vouchsafe's own files and so in no sandbox's reach.

use std::fs::{self, File, OpenOptions, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;

use crate::config::{Dirs, make_private};

const SOCKET: &str = "socket";

pub fn directory(dirs: &Dirs) -> PathBuf {
    dirs.state.join("daemon")
}

pub fn path(dirs: &Dirs) -> PathBuf {
    directory(dirs).join(SOCKET)
}

pub struct Place(File);

impl Place {
    #[expect(clippy::disallowed_methods, reason = "keeps the daemon's socket and log")]
    pub fn open(dirs: &Dirs) -> io::Result<Self> {
        let path = directory(dirs);
        let flags = libc::O_DIRECTORY | libc::O_NOFOLLOW;
        let handle = OpenOptions::new().read(true).custom_flags(flags).open(&path)?;
        if handle.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("its directory belongs to another user"));
        }
        Ok(Self(handle))
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the daemon's socket and log")]
    pub fn make(dirs: &Dirs) -> io::Result<Self> {
        make_private(&directory(dirs))?;
        let place = Self::open(dirs)?;
        place.0.set_permissions(Permissions::from_mode(0o700))?;
        Ok(place)
    }

    /// By way of the handle, since a socket's own path may have at most 107 bytes.
    fn inside(&self, name: &str) -> PathBuf {
        vouchsafe_common::paths::through(&self.0).join(name)
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the daemon's socket and log")]
    pub fn connect(&self) -> io::Result<UnixStream> {
        UnixStream::connect(self.inside(SOCKET))
    }

    /// `None` if another daemon has the place. Otherwise it is this one's for as long as the handle
    /// lasts, and whatever stood at the socket's path was stale.
    #[expect(clippy::disallowed_methods, reason = "keeps the daemon's socket and log")]
    pub fn listen(&self) -> io::Result<Option<UnixListener>> {
        match self.0.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        self.withdraw();
        let listener = UnixListener::bind(self.inside(SOCKET))?;
        fs::set_permissions(self.inside(SOCKET), Permissions::from_mode(0o600))?;
        Ok(Some(listener))
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the daemon's socket and log")]
    pub fn withdraw(&self) {
        // What cannot be removed is reported by the next `bind`.
        let _ = fs::remove_file(self.inside(SOCKET));
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the daemon's socket and log")]
    pub fn log(&self) -> io::Result<File> {
        OpenOptions::new().create(true).append(true).mode(0o600).open(self.inside("log"))
    }

    #[expect(clippy::disallowed_methods, reason = "keeps the daemon's socket and log")]
    pub fn last_logged(&self) -> String {
        let log = fs::read_to_string(self.inside("log")).unwrap_or_default();
        log.lines().last().unwrap_or_default().to_owned()
    }
}
