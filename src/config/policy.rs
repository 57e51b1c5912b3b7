//! Finds the policy files and stacks them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use vouchsafe_policy::{AbsPath, Ground, Layer, LayerKind, Policy, Reach, Trust};

use super::{Dirs, UsageError, read_text};
use crate::paths::resolve;

pub(super) const MANAGED_DIRECTORY: &str = "/etc/vouchsafe";

#[derive(Debug, Default)]
pub struct LoadedPolicy {
    pub policy: Policy,
    /// The files that were read, for the broker to protect.
    pub files: Vec<AbsPath>,
    pub warnings: Vec<String>,
}

/// `flag` is the value of `--policy`. The project's file is read only if `project` is trusted, and
/// any file within `reach` can only narrow.
pub fn load_policy(
    dirs: &Dirs,
    ground: &Ground,
    flag: Option<&str>,
    reach: &[Reach],
    project: Trust,
) -> Result<LoadedPolicy, UsageError> {
    let mut loader = Loader { ground, reach, loaded: LoadedPolicy::default() };
    let preset = flag.and_then(|name| Layer::preset(name, ground));
    let preset = preset.map(|layer| Layer { from_flag: true, ..layer });
    let file = flag.filter(|_| preset.is_none());
    loader.loaded.policy.layers.extend(preset.or_else(|| Layer::preset("default", ground)));
    loader.add(&dirs.config.join("policy.toml"), LayerKind::User)?;
    if project == Trust::Trusted {
        loader.add(&ground.workspace.join(".vouchsafe/policy.toml"), LayerKind::Project)?;
    }
    if let Some(file) = file
        && !loader.add(&ground.workspace.expand(file, &ground.home), LayerKind::Flag)?
    {
        return Err(UsageError(format!("--policy {file}: there is no such file or preset")));
    }
    let managed = Path::new(MANAGED_DIRECTORY).join("policy.toml");
    if fs::metadata(&managed).is_ok_and(|file| file.uid() != 0 || file.mode() & 0o022 != 0) {
        let file = managed.display();
        return Err(UsageError(format!("{file} must belong to root and be writable by no other")));
    }
    loader.add(&managed, LayerKind::Managed)?;
    Ok(loader.loaded)
}

struct Loader<'a> {
    ground: &'a Ground,
    reach: &'a [Reach],
    loaded: LoadedPolicy,
}

impl Loader<'_> {
    /// Whether the file exists.
    fn add(&mut self, named: &Path, kind: LayerKind) -> Result<bool, UsageError> {
        let path = resolve(named).map_err(UsageError::from_cause)?;
        if kind == LayerKind::Project && !self.ground.workspace.contains(&path) {
            return Err(UsageError(format!("{} links outside the workspace", named.display())));
        }
        let Some(text) = read_text(&path)? else { return Ok(false) };
        let in_reach = |path: &Path| self.reach.iter().any(|root| root.path.contains(path));
        let mut layer = Layer::parse_resolving(&text, kind, path.as_str(), self.ground, &resolve)
            .map_err(UsageError::from_cause)?;
        let narrows = in_reach(&path) || in_reach(named);
        let dropped = if narrows { layer.narrow() } else { Vec::new() };
        if !dropped.is_empty() {
            self.loaded.warnings.push(format!(
                "{path} is within the agent's reach, so it can only narrow. Ignored: {}",
                dropped.join(", ")
            ));
        }
        self.loaded.policy.layers.push(layer);
        self.loaded.files.push(path);
        Ok(true)
    }
}
