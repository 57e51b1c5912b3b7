//! Landlock rulesets.
//!
//! A right on a directory reaches everything beneath it, across mounts. So a command is given no
//! right to write any file, even in its private directories: its supervisor writes for it.

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr, RulesetError, Scope, make_bitflags,
};
use rustix::fs::{FileType, OFlags};

use super::error::{Result, SandboxError, Step};
use super::{mount, sys};

/// The first version that can allow renaming across directories.
pub const BASELINE_ABI: u32 = 2;
/// The first version that keeps signals and abstract sockets within a command.
pub const SCOPES_ABI: u32 = 6;
/// Rights newer than this version have not been considered, and stay unhandled.
const NEWEST_ABI: u32 = 9;

pub type Rights = BitFlags<AccessFs>;

pub const LIST: Rights = make_bitflags!(AccessFs::{ReadDir});
pub const READ: Rights = make_bitflags!(AccessFs::{ReadDir | ReadFile | Execute});
pub const RUN: Rights = make_bitflags!(AccessFs::{Execute});
/// For a supervisor that has no namespace around it.
pub const WRITE: Rights = make_bitflags!(AccessFs::{
    ReadDir | ReadFile | Execute | WriteFile | Truncate | Refer
        | RemoveDir | RemoveFile | MakeDir | MakeReg | MakeSock | MakeFifo | MakeSym
});
pub const USE_DEVICES: Rights =
    make_bitflags!(AccessFs::{ReadDir | ReadFile | WriteFile | IoctlDev});
pub const BIND: Rights = make_bitflags!(AccessFs::{MakeSock});
/// Needed only for a socket that was created outside the command.
pub const CONNECT: Rights = make_bitflags!(AccessFs::{ResolveUnix});

pub fn require_landlock(cap: Option<u32>) -> Result<u32> {
    let cause = match sys::landlock_abi().map(|abi| abi.min(cap.unwrap_or(abi))) {
        Some(abi) if abi >= BASELINE_ABI => return Ok(abi),
        Some(abi) => format!("its ABI is {abi}, and {BASELINE_ABI} is needed"),
        None => "the kernel does not offer it".to_owned(),
    };
    Err(SandboxError::setup("use Landlock", cause))
}

pub struct Rules {
    ruleset: RulesetCreated,
    abi: ABI,
}

impl Rules {
    pub fn new(kernel_abi: u32) -> Result<Rules> {
        let abi = ABI::from(kernel_abi.min(NEWEST_ABI) as i32);
        let create = || -> std::result::Result<_, RulesetError> {
            let mut ruleset = Ruleset::default()
                .set_compatibility(CompatLevel::HardRequirement)
                .handle_access(AccessFs::from_all(abi))?;
            if !Scope::from_all(abi).is_empty() {
                ruleset = ruleset.scope(Scope::from_all(abi))?;
            }
            ruleset.create()
        };
        Ok(Rules { ruleset: create().step("create the Landlock ruleset")?, abi })
    }

    pub fn handles(&self, rights: Rights) -> bool {
        AccessFs::from_all(self.abi).contains(rights)
    }

    /// Allows those of `rights` that the kernel knows and that suit the kind of file.
    pub fn allow(&mut self, file: impl AsFd, rights: Rights) -> io::Result<()> {
        let applicable = match mount::file_type(&file)? {
            FileType::Directory => AccessFs::from_all(self.abi),
            _ => AccessFs::from_file(self.abi),
        };
        if rights.intersects(applicable) {
            (&mut self.ruleset)
                .add_rule(PathBeneath::new(file, rights & applicable))
                .map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// Lets `/dev/stdout` and its kin be opened, for no more than the stream was opened for.
    pub fn allow_reopening(&mut self, stream: &OwnedFd) -> io::Result<()> {
        let rights = match rustix::fs::fcntl_getfl(stream)? & OFlags::RWMODE {
            OFlags::WRONLY => AccessFs::WriteFile | AccessFs::Truncate,
            OFlags::RDWR => AccessFs::WriteFile | AccessFs::Truncate | AccessFs::ReadFile,
            _ => AccessFs::ReadFile.into(),
        };
        // Landlock takes no rule for a pipe or socket, and needs none. Failing only allows less.
        let _ = self.allow(stream, rights | AccessFs::IoctlDev);
        Ok(())
    }

    pub fn enforce(self) -> Result<()> {
        self.ruleset.restrict_self().map(drop).step("enforce the Landlock ruleset")
    }
}
