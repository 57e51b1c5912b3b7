//! Keeps commands from taking the memory that the person's own programs need.
//!
//! Address space is not limited, since Java and the sanitizers reserve far more than they use.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use rustix::process::{DumpableBehavior, geteuid, set_dumpable_behavior};

/// All of a user's commands share it, so there is nothing to remove when a session ends.
const CGROUP: &str = "vouchsafe-commands";
/// The part of the machine's memory that they may have together, in percent.
const SHARE: u64 = 80;
/// With this score a process is killed before any other when memory runs out.
const FIRST_TO_GO: &[u8] = b"1000";

/// A supervisor's own standing with the kernel's out-of-memory killer.
pub struct OomScore {
    file: File,
    usual: Vec<u8>,
}

impl OomScore {
    /// `proc` is where the host's `/proc` is.
    pub fn open(proc: &Path) -> io::Result<Self> {
        let path = proc.join("self/oom_score_adj");
        // The file belongs to root while the process is not dumpable.
        set_dumpable_behavior(DumpableBehavior::Dumpable)?;
        let file = File::options().write(true).open(&path);
        set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
        Ok(Self { file: file?, usual: fs::read(path)? })
    }

    /// Call this just before the fork. The command inherits the score, and cannot write to `/proc`.
    pub fn raise(&self) -> io::Result<()> {
        self.file.write_all_at(FIRST_TO_GO, 0)
    }

    /// The supervisor must outlive the command, to settle what that leaves.
    pub fn restore(&self) -> io::Result<()> {
        self.file.write_all_at(&self.usual, 0)
    }
}

/// The cgroup to start commands in, if one with the memory controller is delegated to the user.
pub fn cgroup_for_commands() -> Option<File> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = membership.lines().find_map(|line| line.strip_prefix("0::/"))?;
    let own = Path::new("/sys/fs/cgroup").join(Some(own).filter(|own| !own.is_empty())?);
    let machine = rustix::system::sysinfo();
    let memory = machine.totalram as u64 * u64::from(machine.mem_unit);
    make_beside(&own, memory / 100 * SHARE).ok()
}

/// A cgroup that has processes cannot have limited children, so the new one is a sibling.
fn make_beside(own: &Path, limit: u64) -> io::Result<File> {
    let parent = own.parent().ok_or(ErrorKind::NotFound)?;
    // Leaving a cgroup that somebody has limited would lift that limit.
    let is_unlimited = fs::read_to_string(own.join("memory.max"))?.trim() == "max";
    if !is_unlimited || !is_delegated(parent)? {
        return Err(ErrorKind::PermissionDenied.into());
    }
    let dir = parent.join(CGROUP);
    fs::create_dir_all(&dir)?;
    fs::write(dir.join("memory.max"), limit.to_string())?;
    File::open(dir)
}

/// Root owns every cgroup, so for root it takes the mark that systemd leaves on a delegated one.
fn is_delegated(dir: &Path) -> io::Result<bool> {
    let is_marked = |dir: &Path| rustix::fs::getxattr(dir, "user.delegate", &mut [0; 8]).is_ok();
    let user = geteuid();
    Ok(dir.metadata()?.uid() == user.as_raw()
        && (!user.is_root() || dir.ancestors().any(is_marked)))
}

#[cfg(test)]
mod tests {
    use rustix::fs::XattrFlags;

    use super::*;

    #[test]
    fn a_cgroup_is_made_only_where_that_lifts_no_limit() {
        let slice = tempfile::tempdir().unwrap();
        let own = slice.path().join("terminal.scope");
        let made = slice.path().join(CGROUP).join("memory.max");
        fs::create_dir(&own).unwrap();
        assert!(make_beside(&own, 4096).is_err(), "there is no memory controller");

        fs::write(own.join("memory.max"), "max\n").unwrap();
        if geteuid().is_root() {
            assert!(make_beside(&own, 4096).is_err(), "nothing is delegated");
            rustix::fs::setxattr(slice.path(), "user.delegate", b"1", XattrFlags::empty()).unwrap();
        }
        fs::write(own.join("memory.max"), "1024\n").unwrap();
        assert!(make_beside(&own, 4096).is_err() && !made.exists());

        fs::write(own.join("memory.max"), "max\n").unwrap();
        make_beside(&own, 4096).unwrap();
        assert_eq!(fs::read_to_string(made).unwrap(), "4096");
    }
}
