//! Finds the policy files and stacks them.

use std::path::{Path, PathBuf};

use vouchsafe_common::own_files::{UsageError, read_text};
use vouchsafe_common::paths::resolve;
use vouchsafe_policy::{AbsPath, Ground, Layer, LayerKind, Policy, Reach, Trust};

use crate::dirs::Dirs;
use crate::managed;

#[derive(Debug, Default)]
pub struct LoadedPolicy {
    pub policy: Policy,
    /// The files that were read, for the broker to protect.
    pub files: Vec<AbsPath>,
    pub warnings: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error(transparent)]
    Text(#[from] vouchsafe_policy::LayerError),
    #[error(transparent)]
    File(#[from] UsageError),
}

/// `flag` is the value of `--policy`. The project's file is read only if `project` is trusted, and
/// any file within `reach` can only narrow. `guard` keeps the agent from the witnesses.
pub fn load(
    dirs: &Dirs,
    ground: &Ground,
    flag: Option<&str>,
    reach: &[Reach],
    project: Trust,
    guard: Option<Layer>,
) -> Result<LoadedPolicy, UsageError> {
    let mut loaded = LoadedPolicy::default();
    let preset = flag.and_then(|name| Layer::preset(name, ground));
    let preset = preset.map(|layer| Layer { from_flag: true, ..layer });
    let file = flag.filter(|_| preset.is_none());
    loaded.policy.layers.extend(preset.or_else(|| Layer::preset("default", ground)));
    loaded.policy.layers.extend(guard);
    for (kind, named) in files(dirs, ground, file, project) {
        let read = read(&named, kind, ground, reach).map_err(UsageError::from_cause)?;
        let Some((layer, path, dropped)) = read else { continue };
        if kind != LayerKind::Managed && layer.is_for_the_ceiling() {
            let only = managed::POLICY;
            return Err(UsageError(format!("{path}: only {only} can set providers or erasure")));
        }
        if !dropped.is_empty() {
            loaded.warnings.push(format!(
                "{path} is within the agent's reach, so it can only narrow. Ignored: {}",
                dropped.join(", ")
            ));
        }
        loaded.policy.layers.push(layer);
        loaded.files.push(path);
    }
    Ok(loaded)
}

pub fn user_policy_path(dirs: &Dirs) -> PathBuf {
    dirs.config.join("policy.toml")
}

/// The files that may hold a layer, lowest first.
pub fn files(
    dirs: &Dirs,
    ground: &Ground,
    flag: Option<&str>,
    project: Trust,
) -> Vec<(LayerKind, PathBuf)> {
    let project =
        (project == Trust::Trusted).then(|| ground.workspace.join(".vouchsafe/policy.toml"));
    let all = [
        (LayerKind::User, Some(user_policy_path(dirs))),
        (LayerKind::Project, project),
        (LayerKind::Flag, flag.map(|file| flag_path(ground, file))),
        (LayerKind::Managed, Some(managed::POLICY.into())),
    ];
    all.into_iter().filter_map(|(kind, path)| Some((kind, path?))).collect()
}

/// A leading `..` leaves the workspace by no name that the agent could change.
fn flag_path(ground: &Ground, mut file: &str) -> PathBuf {
    let mut start = ground.workspace.clone();
    while let Some(rest) = file.strip_prefix("../").filter(|it| !it.starts_with(['~', '/']))
        && let Some(Ok(parent)) = start.parent().map(AbsPath::new)
    {
        start = parent;
        file = rest;
    }
    start.expand(file, &ground.home)
}

/// A file's layer, its real path, and what was dropped because it can only narrow.
pub fn read(
    named: &Path,
    kind: LayerKind,
    ground: &Ground,
    reach: &[Reach],
) -> Result<Option<(Layer, AbsPath, Vec<String>)>, Unusable> {
    let refuse = |why: &str| Err(UsageError(format!("{} {why}", named.display())).into());
    let path = resolve(named).map_err(UsageError::from_cause)?;
    if kind == LayerKind::Project && !ground.workspace.contains(&path) {
        return refuse("links outside the workspace");
    }
    let is_managed = kind == LayerKind::Managed;
    let text = if is_managed { managed::read(managed::POLICY) } else { read_text(&path) };
    let Some(text) = text? else {
        return if kind == LayerKind::Flag {
            refuse("is no policy: there is no such file or preset")
        } else {
            Ok(None)
        };
    };
    let in_reach = |path: &Path| reach.iter().any(|root| root.path.contains(path));
    let mut layer = Layer::parse_resolving(&text, kind, path.as_str(), ground, &resolve)?;
    let dropped = if in_reach(&path) || in_reach(named) { layer.narrow() } else { Vec::new() };
    // Granting the place that it links to must not make it less than a ceiling.
    if is_managed {
        layer.kind = kind;
    }
    Ok(Some((layer, path, dropped)))
}
