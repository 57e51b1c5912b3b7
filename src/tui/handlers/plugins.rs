//! `/plugins`, `/extensions`, and plugins' pages in `/help`.

use vouchsafe_broker::Grantor;
use vouchsafe_common::text::{Inert, token};

use super::{App, Done, first_word, usage};
use crate::commands::Command;
use crate::config::plugins::Source;
use crate::extensions::plugins::market::{Marketplace, search};
use crate::extensions::plugins::{Fetch, Page, Plugin, State, Switch, Wanted};
use crate::session::{Request, Work};
use crate::tui::draw::{Choice, Picker, Role};
use crate::tui::menu::{Among, Menu};
use crate::tui::work::Queued;
use crate::views::{
    ExtensionAudit, ExtensionConfig, ExtensionStatus, Marketplaces, Matches, Plugins,
};

impl App {
    /// Each row stands for the words of a `/plugins` command.
    pub(super) fn pick_plugin(&mut self) -> Done {
        let installed = self.session.extensions()?.plugins;
        let mut orders = Vec::new();
        for Plugin { pin, state, why, .. } in &installed.items {
            let switch = if *state == State::Disabled { "enable" } else { "disable" };
            let about = why.as_ref().or(pin.description.as_ref()).map_or("", String::as_str);
            orders.push((format!("{switch} {}", pin.name), format!("{}; {about}", token(state))));
            orders.push((format!("update {}", pin.name), format!("from {}", pin.source)));
            orders.push((format!("remove {}", pin.name), String::new()));
        }
        let listed = search(Marketplace::all(&self.launch.dirs)?, "").into_iter();
        for entry in listed.filter(|it| installed.items.iter().all(|own| own.pin.name != it.name)) {
            let order = format!("install {}@{}", entry.name, entry.marketplace);
            orders.push((order, entry.description.unwrap_or_default()));
        }
        if orders.is_empty() {
            return self.list_plugins();
        }
        installed.problems.iter().for_each(|it| self.feed.note(Role::Warn, &it.to_string()));
        let row = |(order, about): &(String, String)| Choice {
            label: Inert::line(order).to_string(),
            note: Inert::line(about).to_string(),
        };
        let picker = Picker::new("Change the plugins", orders.iter().map(row).collect(), 0);
        let orders = orders.into_iter().map(|(order, _)| order).collect();
        self.menus.push(Menu::Pick { picker, among: Among::PluginOrders(orders) });
        Ok(())
    }

    pub(in crate::tui) fn plugins(&mut self, words: &str, by: Grantor) -> Done {
        let (mut verb, mut rest) = first_word(words);
        let of_markets = verb == "marketplace";
        if of_markets {
            (verb, rest) = first_word(rest);
        }
        let from = &self.launch.workspace;
        let dirs = &self.launch.dirs;
        let name = (!rest.is_empty()).then(|| rest.to_owned());
        let order = match (of_markets, verb.as_str(), name) {
            (false, "" | "list", None) => return self.list_plugins(),
            (true, "" | "list", None) => {
                return self.show(&Marketplaces { marketplaces: Marketplace::all(dirs)? });
            }
            (_, "search", _) => {
                return self.show(&Matches { matches: search(Marketplace::all(dirs)?, rest) });
            }
            (false, "reload", None) => {
                self.send(Request::Plugins { order: Switch::Reload, by });
                return self.list_plugins();
            }
            (false, "enable", Some(name)) => return self.switch_plugins(Switch::Enable(name), by),
            (false, "disable", Some(name)) => {
                return self.switch_plugins(Switch::Disable(name), by);
            }
            (false, "remove", Some(name)) => return self.switch_plugins(Switch::Remove(name), by),
            (true, "remove", Some(name)) => {
                return self.switch_plugins(Switch::RemoveMarketplace(name), by);
            }
            (false, "install", Some(_)) => Fetch::Install(Wanted::written(rest, from, &dirs.home)?),
            (false, "update", name) => Fetch::Update(name),
            (true, "add", Some(_)) => {
                Fetch::AddMarketplace(Source::written(rest, from, &dirs.home)?)
            }
            (true, "refresh", name) => Fetch::RefreshMarketplace(name),
            _ => return Err(usage(Command::Plugins)),
        };
        let shown = format!("/plugins {words}");
        self.queue.push_back(Queued::command(&shown, Work::Plugins { order: order.into(), by }));
        Ok(())
    }

    fn switch_plugins(&mut self, order: Switch, by: Grantor) -> Done {
        self.send(Request::Plugins { order, by });
        Ok(())
    }

    fn list_plugins(&mut self) -> Done {
        self.show(&Plugins::from(self.session.extensions()?.plugins))
    }

    pub(super) fn extensions(&mut self, words: &str) -> Done {
        let (verb, rest) = first_word(words);
        match (verb.as_str(), rest.parse()) {
            ("" | "status", _) if rest.is_empty() => {
                self.show(&ExtensionStatus::of(&self.session.extensions()?))
            }
            ("config", _) => {
                let report = self.session.extensions()?;
                self.show(&ExtensionConfig::of(&report, rest, &self.session.masker)?)
            }
            ("audit", limit) if limit.is_ok() || rest.is_empty() => {
                let limit = limit.unwrap_or(ExtensionAudit::USUAL);
                self.show(&ExtensionAudit::of(&self.stored()?, limit))
            }
            _ => Err(usage(Command::Extensions)),
        }
    }

    /// It is not drawn as Markdown, and every row is behind a bar, so it cannot pass for ours.
    pub(super) fn plugin_page(&mut self, page: &Page) -> Done {
        let heading =
            format!("{}: written by the plugin {}, not by vouchsafe", page.name(), page.plugin);
        self.feed.note(Role::Warn, &heading);
        self.feed.print(self.feed.pen.quoted(Role::Text, page.text.trim_end()));
        Ok(())
    }
}
