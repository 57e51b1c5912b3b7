//! The policy of a launch, and what `policy check` finds in each file.

use serde::Serialize;
use vouchsafe_broker::managed;
use vouchsafe_broker::policy_files::{self, LoadedPolicy, Selection, Unusable, files, read};
use vouchsafe_policy::{Ground, Layer, LayerKind, Reach, Setting};

use super::{Dirs, Settings, UsageError};

/// What `policy check` found in one layer.
#[derive(Debug, Serialize)]
pub struct CheckedLayer {
    pub kind: LayerKind,
    pub origin: String,
    pub rules: usize,
    /// The entries that would widen authority, in a file that can only narrow it.
    pub ignored: Vec<String>,
    pub error: Option<Fault>,
}

#[derive(Debug, Serialize)]
pub struct Fault {
    pub line: Option<usize>,
    pub column: Option<usize>,
    pub message: String,
}

pub fn load_policy(
    dirs: &Dirs,
    settings: Result<&Settings, UsageError>,
    ground: &Ground,
    selection: Selection<'_>,
) -> Result<LoadedPolicy, UsageError> {
    // A session says so when it cannot read the settings, and then sends nothing. That must be no
    // way to silence an administrator's witness.
    let witnesses = match settings {
        Err(error) if managed::read(managed::SETTINGS)?.is_some() => return Err(error),
        Err(_) => Default::default(),
        Ok(settings) => settings.witness.clone(),
    };
    policy_files::load(dirs, ground, selection, witnesses.guard(ground)?)
}

/// Reads one file or preset as `--policy` would, or else every layer of a trusted workspace. An
/// error in one does not hide the next.
pub fn check_policy(dirs: &Dirs, ground: &Ground, only: Option<&str>) -> Vec<CheckedLayer> {
    let good = |layer: Layer, ignored| {
        let set = Setting::ALL.iter().filter(|it| (it.value)(&layer).is_some()).count();
        let rules = layer.rules.len() + layer.trust.len() + set;
        CheckedLayer { kind: layer.kind, origin: layer.origin, rules, ignored, error: None }
    };
    let preset = Layer::preset(only.unwrap_or("default"), ground);
    let mut files = files(
        dirs,
        ground,
        only.filter(|_| preset.is_none()),
        std::slice::from_ref(&ground.workspace),
    );
    files.retain(|(kind, _)| only.is_none() || *kind == LayerKind::Flag);
    let reach = [Reach { path: ground.workspace.clone(), writable: true }];
    let checked = files.into_iter().filter_map(|(kind, named)| {
        let (line, column, message) = match read(&named, kind, ground, &reach) {
            Ok(read) => return read.map(|(layer, _, ignored)| good(layer, ignored)),
            Err(Unusable::Text(bad)) => (Some(bad.line), Some(bad.column), bad.message),
            Err(Unusable::File(bad)) => (None, None, bad.0),
        };
        let origin = named.display().to_string();
        let error = Some(Fault { line, column, message });
        Some(CheckedLayer { kind, origin, rules: 0, ignored: Vec::new(), error })
    });
    preset.map(|layer| good(layer, Vec::new())).into_iter().chain(checked).collect()
}
