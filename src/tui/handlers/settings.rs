//! `/config`, `/settings` and `/theme`.

use vouchsafe_broker::Keeper;

use super::{App, Done, first_word, refuse};
use crate::config::{MANAGED_SETTINGS, Setting, Settings, Source, UsageError};
use crate::provider::Choice;
use crate::tui::draw::{Choice as Row, Mode, Picker, Role, Theme};
use crate::tui::menu::{Among, Field, Menu};

impl App {
    /// What is in force, and where each value comes from.
    pub(super) fn config(&mut self) -> Done {
        let dirs = &self.launch.dirs;
        let workspace = &self.launch.workspace;
        let settings = self.in_force();
        let mut rows: Vec<_> =
            settings.iter().map(|it| (&*it.key, format!("{} ({})", it.value, it.source))).collect();
        rows.push(("Settings file", Settings::path(dirs).display().to_string()));
        for layer in self.state.authority.policy.stored_layers() {
            rows.push(("Policy", format!("{} ({})", layer.origin, layer.kind)));
        }
        rows.push(("Kept grants", Keeper::new(dirs, workspace).path().display().to_string()));
        rows.push(("Journal", dirs.store().journal_path(&self.session.id)?.display().to_string()));
        self.show_rows(rows)
    }

    pub(super) fn colour_is_off(&self) -> bool {
        self.mode == Mode::Plain || self.launch.env.get("NO_COLOR").is_some()
    }

    pub(super) fn pick_setting(&mut self) -> Done {
        let all = self.settings.all();
        let row = |it: &Setting| {
            let locked = format!("locked by {MANAGED_SETTINGS}");
            let about = if it.source == Source::Managed { &locked } else { it.about };
            let value = it.stored.as_deref().unwrap_or(it.default);
            Row { label: it.key.to_owned(), note: format!("{value} ({about})") }
        };
        let picker = Picker::new("Change a setting", all.iter().map(row).collect(), 0);
        self.menus.push(Menu::Pick { picker, among: Among::Settings(all) });
        Ok(())
    }

    pub(in crate::tui) fn edit_setting(&mut self, setting: &Setting) -> Done {
        let key = setting.key;
        self.settings.sources.require_unlocked(key)?;
        match (key, setting.stored.as_deref().unwrap_or(setting.default).parse::<bool>()) {
            ("theme", _) => self.theme(""),
            ("model", _) => self.model(""),
            ("effort", _) => self.effort(""),
            (_, Ok(is_on)) if setting.default.parse::<bool>().is_ok() => {
                self.change_setting(&format!("{key} {}", !is_on))
            }
            _ => {
                let field = Field { text: setting.stored.clone().unwrap_or_default() };
                self.menus.push(Menu::Value(key, field));
                Ok(())
            }
        }
    }

    pub(in crate::tui) fn change_setting(&mut self, words: &str) -> Done {
        let (all, (key, value)) = (self.settings.all(), first_word(words));
        let key = key.replace('-', "_");
        let setting = all.iter().find(|setting| setting.key == key);
        if setting.is_none() && !key.is_empty() {
            return Err(refuse(format!("There is no setting {key}. /settings lists them.")));
        }
        let Some(setting) = setting.filter(|_| !value.is_empty()) else {
            let rows = all.iter().filter(|it| key.is_empty() || it.key == key).map(|it| {
                let locked = format!("locked by {MANAGED_SETTINGS}");
                let about = if it.source == Source::Managed { &locked } else { it.about };
                (it.key, format!("{} ({about})", it.stored.as_deref().unwrap_or("not set")))
            });
            self.show_rows(rows)?;
            self.feed.note(
                Role::Dim,
                "/settings KEY VALUE stores one, and the value `default` removes it.",
            );
            return Ok(());
        };
        self.settings.sources.require_unlocked(setting.key)?;
        let given = Some(value).filter(|value| !value.eq_ignore_ascii_case("default"));
        let owned = given.map(str::to_owned);
        let now = self.choice();
        match setting.key {
            "theme" => return self.theme(given.unwrap_or("dark")),
            "provider" => {
                self.choose(Choice { provider: owned, effort: now.effort, ..Choice::default() })?
            }
            "base_url" => self.choose(Choice { base_url: owned, ..now })?,
            "model" => self.choose(Choice { model: owned, ..now })?,
            "effort" => {
                let effort = given.map(str::parse).transpose().map_err(UsageError::from_cause)?;
                return self.set_effort(effort);
            }
            "stall_timeout_s" => self.store_under(self.models.flags.clone(), &[(&key, given)])?,
            key => self.settings = Settings::store(&self.launch.dirs, &[(key, given)], Ok)?,
        }
        if key == "show_reasoning" {
            self.feed.show_reasoning = self.settings.show_reasoning.unwrap_or(false);
        }
        let when = match &*key {
            "max_turns" => ", from the next session",
            "daemon_idle_s" | "daemon_sessions" => ", from the daemon's next start",
            "retention_days" => ", from the next launch",
            _ => "",
        };
        self.feed.note(
            Role::Good,
            &format!("{key} is {}{when}.", given.unwrap_or("back to its default")),
        );
        Ok(())
    }

    pub(in crate::tui) fn theme(&mut self, name: &str) -> Done {
        if self.colour_is_off() {
            return Err(refuse("Colour is off, because of NO_COLOR or --plain.".to_owned()));
        }
        self.settings.sources.require_unlocked("theme")?;
        let current = self.feed.pen.theme;
        if name.is_empty() {
            let rows = Theme::ALL
                .iter()
                .map(|it| Row { label: it.name().to_owned(), note: String::new() });
            let index = Theme::ALL.iter().position(|theme| *theme == current).unwrap_or(0);
            let picker = Picker::new("Choose a theme", rows.collect(), index);
            self.menus.push(Menu::Pick { picker, among: Among::Themes(current) });
            return Ok(());
        }
        let theme: Theme = name.parse().map_err(UsageError::from_cause)?;
        self.settings = Settings::store(&self.launch.dirs, &[("theme", Some(theme.name()))], Ok)?;
        self.feed.pen.theme = theme;
        self.feed.note(Role::Good, &format!("The theme is {}.", theme.name()));
        Ok(())
    }
}
