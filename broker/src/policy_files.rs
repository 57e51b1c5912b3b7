//! Finds the policy files and stacks them.

use std::path::{Path, PathBuf};

use vouchsafe_common::own_files::{UsageError, read_text};
use vouchsafe_common::paths::{moved, resolve};
use vouchsafe_policy::{AbsPath, Ground, Layer, LayerKind, Policy, Reach};

use crate::checkouts::worktrees_under;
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

pub const PROJECT_FILE: &str = ".vouchsafe/policy.toml";

/// What decides which files count, and for how much.
#[derive(Clone, Copy, Default)]
pub struct Selection<'a> {
    /// The value of `--policy`.
    pub flag: Option<&'a str>,
    /// Any file within it can only narrow.
    pub reach: &'a [Reach],
    /// The checkout above the workspace.
    pub checkout: Option<&'a AbsPath>,
    /// Of the workspace and that checkout, those whose own file is to be read.
    pub projects: &'a [AbsPath],
    /// In a session's own worktree: its top, and that of the checkout that it was made from, whose
    /// files hold here too.
    pub copied: Option<[&'a AbsPath; 2]>,
}

/// `guard` keeps the agent from the witnesses.
pub fn load(
    dirs: &Dirs,
    ground: &Ground,
    selection: Selection<'_>,
    guard: Option<Layer>,
) -> Result<LoadedPolicy, UsageError> {
    let Selection { flag, reach, checkout, projects, copied } = selection;
    let mut loaded = LoadedPolicy::default();
    let preset = flag.and_then(|name| Layer::preset(name, ground));
    let preset = preset.map(|layer| Layer { from_flag: true, ..layer });
    let file = flag.filter(|_| preset.is_none());
    loaded.policy.layers.extend(preset.or_else(|| Layer::preset("default", ground)));
    loaded.policy.layers.extend(guard);
    for (kind, named) in files(dirs, ground, file, projects) {
        let read_from = |start: &AbsPath| {
            let ground = Ground { workspace: start.clone(), ..ground.clone() };
            read(&named, kind, &ground, reach).map_err(UsageError::from_cause)
        };
        let project = projects.iter().find(|it| it.join(PROJECT_FILE) == named);
        let start = project.filter(|_| kind == LayerKind::Project).unwrap_or(&ground.workspace);
        if let Some(tops) = copied.filter(|_| kind == LayerKind::Project) {
            loaded.policy.layers.extend(of_original(start, tops, ground)?);
        }
        let Some((mut layer, path, dropped)) = read_from(start)? else { continue };
        // Starting in a subdirectory must not open what a relative rule hides from the top.
        if let Some(top) = checkout.filter(|_| kind != LayerKind::Project)
            && let Some((from_top, ..)) = read_from(top)?
        {
            layer.restrict_as(from_top);
        }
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
    for layer in &mut loaded.policy.layers {
        layer.restrict_copies(&worktrees_under(layer));
    }
    Ok(loaded)
}

/// The original checkout's file for `project`, if it is not as in the worktree. It may never have
/// been committed. Its paths start in the worktree, and it can only narrow.
fn of_original(
    project: &AbsPath,
    [worktree, original]: [&AbsPath; 2],
    ground: &Ground,
) -> Result<Option<Layer>, UsageError> {
    let own = project.join(PROJECT_FILE);
    let Some(file) = moved(&own, worktree, original) else { return Ok(None) };
    let Some(text) = read_text(&file)? else { return Ok(None) };
    if read_text(&own)?.as_ref() == Some(&text) {
        return Ok(None);
    }
    let ground = Ground { workspace: project.clone(), ..ground.clone() };
    let origin = file.to_string_lossy();
    let layer = Layer::parse_resolving(&text, LayerKind::Project, &origin, &ground, &resolve);
    let mut layer = layer.map_err(UsageError::from_cause)?;
    layer.narrow();
    Ok(Some(layer))
}

pub fn user_policy_path(dirs: &Dirs) -> PathBuf {
    dirs.config.join("policy.toml")
}

/// The files that may hold a layer, lowest first.
pub fn files(
    dirs: &Dirs,
    ground: &Ground,
    flag: Option<&str>,
    projects: &[AbsPath],
) -> Vec<(LayerKind, PathBuf)> {
    let mut files = vec![(LayerKind::User, user_policy_path(dirs))];
    files.extend(projects.iter().map(|it| (LayerKind::Project, it.join(PROJECT_FILE))));
    files.extend(flag.map(|file| (LayerKind::Flag, flag_path(ground, file))));
    files.push((LayerKind::Managed, managed::POLICY.into()));
    files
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
