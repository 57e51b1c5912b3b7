//! Traces each change to the plugins to a person, for `audit replay`.

use std::collections::HashMap;

use vouchsafe_policy::Action;

use super::replay::Problem;
use crate::history::{PluginChange, PluginFact, Who};

/// `allowed` has the actions that each earlier operation was permitted.
pub(super) fn check(
    fact: &PluginFact,
    allowed: &HashMap<&str, Vec<&Action>>,
) -> Option<(Problem, String)> {
    let PluginFact { change, name, digest, by } = fact;
    let wanted =
        Action::Plugin { name: format!("plugin/{name}"), digest: Some(digest.to_string()) };
    match change {
        PluginChange::Loaded | PluginChange::Altered => None,
        _ if !matches!(by, Who::Keystroke(_) | Who::Flag(_)) => {
            Some((Problem::UntracedGrant, format!("{by} cannot make this change: {fact}")))
        }
        PluginChange::Installed | PluginChange::Updated
            if !allowed.values().flatten().any(|it| **it == wanted) =>
        {
            Some((Problem::EffectWithoutAllow, format!("no decision allowed {name} at {digest}")))
        }
        _ => None,
    }
}
