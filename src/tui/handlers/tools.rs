//! `/tools`.

use vouchsafe_broker::Grantor;
use vouchsafe_common::text::clip;

use super::{App, Done, first_word, refuse, usage};
use crate::commands::Command;
use crate::session::{Request, Switch, Work};
use crate::tui::draw::{PagerRow, Role};
use crate::tui::menu::{Opens, Start};
use crate::tui::work::Queued;
use crate::views::{Tool, Tools};

impl App {
    pub(super) fn tools(&mut self, words: &str, by: Grantor) -> Done {
        let ((action, id), all) = (first_word(words), self.session.tools()?);
        let unknown = || refuse(format!("There is no tool {}. /tools lists them.", clip(id, 64)));
        let named = || all.find(id).ok_or_else(unknown);
        match (action.as_str(), id) {
            ("" | "list", "") => self.show(&all),
            ("browse", query) => {
                self.browse(all.clone(), query);
                Ok(())
            }
            ("diagnose", "") => {
                let troubled = all.tools.iter().filter(|tool| tool.diagnosis.is_some());
                let lines: Vec<_> = troubled.map(Tool::diagnose).collect();
                lines.iter().for_each(|line| self.feed.note(Role::Text, line));
                let working = all.tools.len() - lines.len();
                self.feed
                    .note(Role::Dim, &format!("{working} of {} are working.", all.tools.len()));
                Ok(())
            }
            (_, "") => Err(usage(Command::Tools)),
            ("search", query) => self.show(&all.clone().matching(query)),
            ("inspect", _) => self.show(named()?),
            ("diagnose", _) => {
                self.feed.note(Role::Text, &named()?.diagnose());
                Ok(())
            }
            ("enable" | "disable", _) => {
                let switch = Switch { id: named()?.id.clone(), enabled: action == "enable" };
                self.send(Request::Switch { switch, by });
                let now = self.session.tools()?;
                now.find(id).iter().for_each(|it| self.feed.note(Role::Text, &it.diagnose()));
                Ok(())
            }
            ("retest", _) => {
                let work = Work::Retest { id: named()?.id.clone(), by };
                self.queue.push_back(Queued::command("/tools retest", work));
                Ok(())
            }
            _ => Err(usage(Command::Tools)),
        }
    }

    fn browse(&mut self, Tools { tools }: Tools, query: &str) {
        let pen = self.feed.pen;
        let row = |(id, tool): (usize, &Tool)| {
            let about = tool.description.lines().next().unwrap_or_default();
            let spans = vec![
                pen.span(Role::Text, &tool.heading()),
                pen.span(Role::Dim, &format!("  {about}")),
            ];
            PagerRow { line: spans.into(), id: Some(id) }
        };
        let rows = tools.iter().enumerate().map(row).collect();
        self.page("Tools", rows, query, Opens::Tools(tools), Start::Top);
    }
}
