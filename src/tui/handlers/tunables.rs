//! `/tunables`.

use vouchsafe_policy::{Layer, LayerKind};

use super::{App, Done, first_word, refuse};
use crate::config::{Setting, Settings, Source, read_text};
use crate::provider::Choice;
use crate::tui::draw::Role;
use crate::views::{Tunable, Tunables};

impl App {
    pub(super) fn tunables(&mut self, words: &str) -> Done {
        if let (verb, file) = first_word(words)
            && verb == "load"
            && !file.is_empty()
        {
            return self.preview(file);
        }
        let mut all = Tunables(self.in_force());
        all.add_tables(&self.settings);
        all.add_policy(&self.state.authority.policy);
        all.search(words);
        if all.0.is_empty() {
            return self.list(Vec::new(), "No setting has those words. /tunables lists them all.");
        }
        self.show(&all)
    }

    /// The plain settings, as flags, the environment and this session leave them.
    pub(super) fn in_force(&self) -> Vec<Tunable> {
        let flags = &self.models.flags;
        let endpoint = self.models.endpoint();
        let choice = self.choice();
        let owned = |text: Option<&str>| text.map(str::to_owned);
        let effort = |choice: &Choice| choice.effort.map(|effort| effort.to_string());
        let row = |Setting { key, about, default, stored, source }| {
            let provider = owned(endpoint.map(|it| it.provider_id()));
            let (flag, stored, derived) = match key {
                "provider" => (flags.provider.clone(), choice.provider.clone(), provider),
                "base_url" => (flags.base_url.clone(), choice.base_url.clone(), None),
                "model" => (flags.model.clone(), choice.model.clone(), owned(self.models.name())),
                "effort" => (effort(flags), stored, None),
                _ => (None, stored, None),
            };
            let over = match (key, self.state.budget.turns) {
                ("max_turns", Some(most)) => Some((most.to_string(), "this session's budget")),
                ("theme", _) if self.colour_is_off() => {
                    Some(("none".into(), "NO_COLOR or --plain"))
                }
                _ => flag.filter(|_| source != Source::Managed).map(|it| (it, "flag")),
            };
            let derived = derived.filter(|_| stored.is_none());
            let row = Tunable::new(key, about, default, stored, source);
            match over {
                Some((value, source)) => Tunable { value, source: source.to_owned(), ..row },
                None => Tunable { value: derived.unwrap_or(row.value), ..row },
            }
        };
        self.settings.all().into_iter().map(row).collect()
    }

    /// Shows what would differ with this as the user's settings or policy file.
    #[expect(clippy::disallowed_methods, reason = "reads the file that a person named")]
    fn preview(&mut self, written: &str) -> Done {
        let ground = &self.state.authority.ground;
        let policy = &self.state.authority.policy;
        let path = ground.workspace.expand(written, &ground.home);
        let text = read_text(&path)?.ok_or_else(|| refuse(format!("There is no {written}.")))?;
        let mut before = Tunables::default();
        let mut after = Tunables::default();
        let layer = Layer::parse(&text, LayerKind::User, written, ground);
        let place = match (Settings::resolve(&path, &text), layer) {
            (Ok(settings), _) => {
                for (rows, settings) in [(&mut before, &self.settings), (&mut after, &settings)] {
                    let row = |it: Setting| {
                        Tunable::new(it.key, it.about, it.default, it.stored, it.source)
                    };
                    rows.0.extend(settings.all().into_iter().map(row));
                    rows.add_tables(settings);
                }
                // What the file asks of a locked key would not happen, which is worth seeing.
                before.0.retain(|it| settings.sources.of(&it.key) != Source::Managed);
                "config.toml"
            }
            (_, Ok(layer)) => {
                let mut changed = policy.clone();
                changed.layers.retain(|it| it.kind != LayerKind::User);
                changed.layers.insert(changed.layers.len().min(1), layer);
                before.add_policy(policy);
                after.add_policy(&changed);
                "policy.toml"
            }
            (Err(as_settings), Err(as_policy)) => {
                return Err(refuse(format!("As settings: {as_settings}\nAs policy: {as_policy}")));
            }
        };
        after.0.retain(|it| !before.0.contains(it));
        self.show(&after)?;
        let rest = if after.0.is_empty() { "nothing" } else { "nothing else" };
        self.feed
            .note(Role::Dim, &format!("As your {place}, {rest} would differ. Nothing is changed."));
        Ok(())
    }
}
