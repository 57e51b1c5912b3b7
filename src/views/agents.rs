//! `/agents`: whom the model can delegate to, and what is left out.

use std::fmt;

use vouchsafe_broker::redact::{Audience, Masker};

use super::{left_out, row};
use crate::extensions::Loaded;
use crate::history::{Agent, State};

pub struct Agents {
    fixed: bool,
    /// The files no longer say what the session goes by.
    changed: bool,
    usable: Vec<Agent>,
    left_out: Vec<String>,
}

impl Agents {
    /// `on_disk` is what the files say now.
    pub fn of(state: &State, on_disk: Loaded<Agent>, masker: &Masker) -> Self {
        let fixed = state.agents_are_fixed();
        let recorded = state.threads.defined.as_deref().unwrap_or_default();
        let defined = if fixed { recorded } else { &on_disk.items };
        let unusable = defined.iter().filter_map(|it| {
            let erased = it.text.is_none().then_some("its text was erased");
            Some(format!("{}: {}", it.facts.name, state.withdrawn(&it.facts).or(erased)?))
        });
        let left_out = unusable.chain(on_disk.problems.iter().map(ToString::to_string)).collect();
        let mut usable = state.agents_among(defined);
        usable.retain(|it| it.text.is_some());
        // As they would be recorded.
        let masked = |agents: &[Agent]| {
            masker.mask_text(serde_json::to_string(agents).unwrap_or_default(), Audience::Model)
        };
        let changed = masked(&usable) != masked(&state.agents_among(&on_disk.items));
        Self { fixed, changed, usable, left_out }
    }
}

impl fmt::Display for Agents {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Agent { facts, text } in &self.usable {
            let Some(text) = text else { continue };
            let mut limits = facts.limits.to_string();
            limits.extend(facts.max_requests.map(|most| format!("; {most} requests at most")));
            let place = facts.origin.as_ref().zip(text.path.as_ref());
            let place = place.map_or("built in".to_owned(), |(by, path)| format!("{by}, {path}"));
            let unknown = (!text.unknown.is_empty()).then(|| {
                format!("not given, as vouchsafe has no such tool: {}", text.unknown.join(", "))
            });
            let lines =
                [text.description.clone(), limits].into_iter().chain(unknown).chain([place]);
            row(to, &facts.name, lines)?;
        }
        left_out(to, &self.left_out)?;
        to.write_str(match (self.fixed, self.changed) {
            (false, _) => {
                "The first prompt fixes these for the session. Your own go in agents/NAME.md, \
                 beside your config.toml or in a trusted project's .vouchsafe/.\n"
            }
            (true, false) => "These were fixed at the first prompt. An edit counts after /clear.\n",
            (true, true) => {
                "These were fixed at the first prompt, and the files have changed since. /clear \
                 starts a session that reads them again.\n"
            }
        })
    }
}
