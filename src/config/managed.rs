//! The administrator's files. Nothing moves their directory, and a doubt about one is an error.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use reqwest::Url;
use vouchsafe_policy::{AbsPath, Ground, Host, Layer, LayerKind};

use super::address::host_and_port;
use super::{UsageError, read_text};

pub(super) const DIRECTORY: &str = "/etc/vouchsafe";
pub(super) const POLICY: &str = "/etc/vouchsafe/policy.toml";
pub const MANAGED_SETTINGS: &str = "/etc/vouchsafe/config.toml";

/// The text of one of them, or `None` if root has put none there.
pub(super) fn read(file: &str) -> Result<Option<String>, UsageError> {
    // Whoever else could write the directory could have removed the file.
    if roots_own(Path::new(DIRECTORY))?.is_none() {
        return Ok(None);
    }
    let Some(real) = roots_own(Path::new(file))? else { return Ok(None) };
    real.parent().map(roots_own).transpose()?;
    read_text(&real)
}

/// Where it leads, if it is there.
fn roots_own(path: &Path) -> Result<Option<PathBuf>, UsageError> {
    if fs::symlink_metadata(path).is_err_and(|error| error.kind() == ErrorKind::NotFound) {
        return Ok(None);
    }
    let shown = path.display();
    let unreadable = |error| UsageError(format!("cannot read {shown}: {error}"));
    let real = fs::canonicalize(path).map_err(unreadable)?;
    let found = fs::metadata(&real).map_err(unreadable)?;
    if found.uid() != 0 || found.mode() & 0o022 != 0 {
        return Err(UsageError(format!("{shown} must belong to root and be writable by no other")));
    }
    Ok(Some(real))
}

/// The managed policy's limits on what happens outside any session's decisions.
#[derive(Debug, Default)]
pub struct Ceiling {
    providers: Option<Vec<Host>>,
    erasure: Option<bool>,
}

impl Ceiling {
    pub fn load() -> Result<Self, UsageError> {
        let Some(text) = read(POLICY)? else { return Ok(Self::default()) };
        // These limits name no path, so any ground will do.
        let place = AbsPath::new(DIRECTORY).map_err(UsageError::from_cause)?;
        let ground = Ground { workspace: place.clone(), home: place, own_directories: Vec::new() };
        let Layer { providers, erasure, .. } =
            Layer::parse(&text, LayerKind::Managed, POLICY, &ground)
                .map_err(UsageError::from_cause)?;
        Ok(Self { providers, erasure })
    }

    pub fn admit_provider(&self, url: &Url) -> Result<(), UsageError> {
        let Some(listed) = &self.providers else { return Ok(()) };
        let host = host_and_port(url);
        if host.parse().is_ok_and(|host| listed.iter().any(|it| it.covers(&host))) {
            return Ok(());
        }
        let listed: Vec<_> = listed.iter().map(Host::to_string).collect();
        let listed = if listed.is_empty() { "none".to_owned() } else { listed.join(", ") };
        Err(UsageError(format!(
            "rule `providers` in {POLICY} forbids a provider at {host}; it allows {listed}"
        )))
    }

    pub fn admit_erasure(&self) -> Result<(), UsageError> {
        match self.erasure {
            Some(false) => Err(UsageError(format!("rule `erasure` in {POLICY} forbids erasing"))),
            Some(true) | None => Ok(()),
        }
    }
}
