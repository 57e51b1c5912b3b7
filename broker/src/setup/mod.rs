//! The person's own set-up, as commands get it: copies of their tools' settings, with a stand-in
//! for each secret.

mod authorities;
#[cfg(any(test, feature = "fuzzing"))]
pub(crate) mod fuzz;
pub(crate) mod git;
mod lines;
mod scrub;
mod tables;
#[cfg(test)]
mod tests;
mod tools;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::ambient_authority;
use cap_std::fs::{Dir, OpenOptions};
use vouchsafe_common::env::Env;
use vouchsafe_policy::Ground;
use vouchsafe_sandbox::{Mount, MountKind, Toolchains, is_system_path};

pub(crate) use self::authorities::Authorities;
use self::scrub::{LeftOut, Scrubber};
pub use self::tools::settings_files;
use crate::credentials::Credential;
use crate::host::Launcher;
use crate::redact::Masker;
use crate::workspace::Sources;

/// In the private home. It lists the copies there, so that one goes when its original does.
const LIST: &str = ".vouchsafe-copies";

pub(crate) struct Setup {
    sources: Sources,
    /// Each with its place in the private home.
    copies: Vec<(String, String)>,
    pub git_files: Arc<Vec<(String, Vec<u8>)>>,
    pub has_git_helper: bool,
    pub ssh_command: Option<String>,
    pub env: Vec<(OsString, OsString)>,
    /// Git's hooks and scripts, and vouchsafe's own program.
    pub mounts: Vec<Mount>,
    pub found: Vec<Credential>,
    pub authorities: Vec<PathBuf>,
    /// As their settings name it.
    pub pnpm_store: Option<PathBuf>,
    left_out: Vec<LeftOut>,
}

impl Setup {
    pub fn read(
        env: &Env,
        ground: &Ground,
        toolchains: &Toolchains,
        masker: &Masker,
        launcher: &Launcher,
    ) -> Self {
        let mut sources = Sources::default();
        let resolve = |path: &Path| launcher.by_the_persons_links(path);
        let mut scrubber = Scrubber::new(env, &ground.home, masker, &resolve);
        // Once an upgrade has replaced it, this names the new one.
        let program = std::env::current_exe()
            .ok()
            .map(|it| it.to_string_lossy().trim_end_matches(" (deleted)").into());
        let program: Option<PathBuf> =
            program.inspect(|it: &PathBuf| sources.add(it)).filter(|it| it.exists());
        let mut git = git::copy(program.as_deref(), &ground.workspace, &mut sources, &mut scrubber);
        let mut registries = tables::Registries::new();
        let copies = tools::copy_files(&mut registries, &mut sources, &mut scrubber);
        let variables = tools::copy_variables(&registries, &mut scrubber);
        let ssh_command = program.as_deref().map(git::ssh_command);
        let mut real: Vec<_> = git.shown.iter().filter_map(|it| resolve(it)).collect();
        real.extend(program.clone());
        git.shown.extend(program);
        let own: Vec<_> = ground.own_directories.iter().map(|it| it.to_path_buf()).collect();
        let mut mounts = toolchains.show_also(&git.shown, &ground.home, &own);
        let is_persons_choice =
            |it: &Mount| !matches!(it.kind, MountKind::Host { .. }) || real.contains(&it.at);
        mounts.retain(is_persons_choice);
        let Scrubber { found, authorities, left_out, pnpm_store, .. } = scrubber;
        Self {
            sources,
            copies,
            git_files: git.files.into(),
            has_git_helper: git.has_helper,
            ssh_command,
            env: variables,
            mounts,
            found,
            authorities,
            pnpm_store,
            left_out,
        }
    }

    pub fn is_current(&self) -> bool {
        self.sources.unchanged()
    }

    /// The person's files that it was made from.
    pub fn originals(&self) -> impl Iterator<Item = &Path> {
        self.sources.present()
    }

    /// Whether its settings name an authority that commands cannot read where it is.
    pub fn has_own_authority(&self) -> bool {
        self.authorities.iter().any(|it| !is_system_path(it))
    }

    /// Commands control the private home, so no path is followed out of it.
    pub fn copy_into(&self, home: &Path) -> io::Result<()> {
        let home = Dir::open_ambient_dir(home, ambient_authority())?;
        // A command could have left a FIFO, on which a read would wait for ever.
        let read = |place: &str| {
            let is_plain =
                home.symlink_metadata(place).is_ok_and(|it| it.is_file() && it.len() < 4 << 20);
            let mut options = OpenOptions::new();
            cap_std::fs::OpenOptionsExt::custom_flags(options.read(true), libc::O_NONBLOCK);
            is_plain
                .then(|| io::read_to_string(home.open_with(place, &options).ok()?).ok())
                .flatten()
        };
        let list: String = self.copies.iter().map(|(place, _)| format!("{place}\n")).collect();
        let earlier = read(LIST).unwrap_or_default();
        for place in earlier.lines().filter(|it| !list.lines().any(|place| place == *it)) {
            let _ = home.remove_file(place);
        }
        let copies = self.copies.iter().map(|(place, text)| (place.as_str(), text));
        for (place, text) in copies.chain((list != earlier).then_some((LIST, &list))) {
            if read(place).as_ref() == Some(text) {
                continue;
            }
            // Whatever a command has left in the way goes.
            let mut dirs: Vec<_> =
                Path::new(place).ancestors().skip(1).filter(|it| *it != Path::new("")).collect();
            while let Some(dir) = dirs.pop() {
                let _ = home.remove_file(dir);
                home.create_dir_all(dir)?;
            }
            let _ = home.remove_file(place).or_else(|_| home.remove_dir_all(place));
            home.open_with(place, OpenOptions::new().write(true).create_new(true))?
                .write_all(text.as_bytes())?;
        }
        Ok(())
    }

    /// What does not hold for the programs that a command line names.
    pub fn notes_for(&self, line: &str) -> impl Iterator<Item = String> {
        let words: Vec<_> = line.split(|it: char| !it.is_alphanumeric()).collect();
        let bears = move |it: &&LeftOut| it.readers.iter().any(|reader| words.contains(reader));
        self.left_out.iter().filter(bears).take(3).map(|it| it.note.clone())
    }
}
