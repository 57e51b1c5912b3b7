//! `/effort`.

use super::{App, Done, refuse};
use crate::config::UsageError;
use crate::provider::{Choice, Effort, Endpoint};
use crate::tui::draw::{Choice as Row, Picker, Role};
use crate::tui::menu::{Among, Menu};

const DEFAULT: &str = "default";

impl App {
    pub(super) fn effort(&mut self, word: &str) -> Done {
        self.settings.sources.require_unlocked("effort")?;
        let (endpoint, model) = self.reasoner()?;
        let efforts = endpoint.efforts(model);
        if word.eq_ignore_ascii_case(DEFAULT) {
            return self.set_effort(None);
        }
        if efforts.levels.is_empty() {
            return Err(refuse(format!("{model} does not reason, so it has no effort to set.")));
        }
        if !word.is_empty() {
            let unknown =
                |_| refuse(format!("{word} is no level of effort. Use one of: {efforts}."));
            return self.set_effort(Some(word.parse().map_err(unknown)?));
        }
        let levels: Vec<_> =
            [None].into_iter().chain(efforts.levels.into_iter().map(Some)).collect();
        let current = endpoint.effort_for(model).unwrap_or_default();
        let rows = levels.iter().map(|level| Row {
            label: level.map_or(DEFAULT, Effort::as_str).to_owned(),
            note: if *level == current { "in use" } else { "" }.to_owned(),
        });
        let title = match efforts.known {
            true => format!("Choose the effort of {model}"),
            false => format!("Choose the effort (which levels {model} takes is unknown)"),
        };
        let at = levels.iter().position(|level| *level == current).unwrap_or(0);
        let picker = Picker::new(&title, rows.collect(), at);
        self.menus.push(Menu::Pick { picker, among: Among::Efforts(levels) });
        Ok(())
    }

    pub(in crate::tui) fn set_effort(&mut self, effort: Option<Effort>) -> Done {
        if let (Some(effort), Ok((endpoint, model))) = (effort, self.reasoner()) {
            endpoint.admit_effort(model, effort).map_err(UsageError::from_cause)?;
        }
        self.choose_effort(effort)?;
        let level = effort.map_or("the model's default", Effort::as_str);
        let done = format!("The effort is {level}, from the next turn and in later sessions.");
        self.feed.note(Role::Good, &done);
        Ok(())
    }

    /// Stores the effort alone, so that an endpoint or model named by a flag stays a flag.
    fn choose_effort(&mut self, effort: Option<Effort>) -> Done {
        let change = ("effort", effort.map(Effort::as_str));
        self.store_under(Choice { effort: None, ..self.models.flags.clone() }, &[change])
    }

    fn reasoner(&self) -> Result<(&Endpoint, &str), UsageError> {
        let none = || UsageError("There is no model whose effort can be set.".to_owned());
        let served = self.state.model.as_ref().map(|it| &*it.model);
        Ok((
            self.models.endpoint().ok_or_else(none)?,
            self.models.name().or(served).unwrap_or("the model"),
        ))
    }
}
