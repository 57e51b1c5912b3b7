//! The commands that only show something. A view is read from the journal on disk, exactly as its
//! subcommand reads it.

use std::fmt::Display;

use super::{App, Done, first_word, refuse};
use crate::commands::help;
use crate::history;
use crate::tui::Line;
use crate::tui::cards::{Fold, Pen};
use crate::tui::draw::{Mode, PagerRow, Role, wrap};
use crate::tui::menu::{Opens, Start};
use crate::views::{Activity, Evidence, Item, LABEL_WIDTH, Order, Receipts, Row, Stored};

/// How many rows `/activity` shows of a long journal.
const RECENT_ROWS: usize = 500;

impl App {
    pub(in crate::tui) fn stored(&self) -> Result<Stored, crate::session::SessionError> {
        Ok(Stored::read(&self.launch.dirs.store(), &self.session.id)?)
    }

    /// A view's long values wrap beneath themselves where there is room.
    pub(in crate::tui) fn show(&mut self, view: &impl Display) -> Done {
        let pen = self.feed.pen;
        let text = view.to_string();
        let hang = " ".repeat(if pen.width >= 60 { LABEL_WIDTH + 3 } else { 4 });
        let rows = text.lines().flat_map(|line| {
            let (label, value) = line.split_at(line.floor_char_boundary(LABEL_WIDTH));
            let (label, value) = if value.starts_with(' ') { (label, value) } else { ("", line) };
            let label = if pen.width >= 60 { label } else { label.trim_end() };
            let spans = vec![pen.span(Role::Dim, label), pen.span(Role::Text, value)];
            wrap(Line::from(spans), pen.width, "  ".into(), hang.clone().into())
        });
        self.feed.print(rows.collect());
        Ok(())
    }

    pub(super) fn show_rows<'a>(
        &mut self,
        rows: impl IntoIterator<Item = (&'a str, String)>,
    ) -> Done {
        let line = |(label, value)| format!("{label:<LABEL_WIDTH$} {value}\n");
        self.show(&rows.into_iter().map(line).collect::<String>())
    }

    pub(super) fn telemetry(&mut self) -> Done {
        let outbox = self.launch.outbox()?;
        self.show(&crate::outbox::Health::of(&outbox))
    }

    pub(super) fn activity(&mut self, filter: &str) -> Done {
        let (order, filter) = match first_word(filter) {
            (word, rest) if word == "--in-order" => (Order::AsTheyHappened, rest),
            _ => (Order::ByClass, filter),
        };
        let recent = Activity::recent(&self.launch.dirs.store(), &self.session.id, RECENT_ROWS)?;
        // A number asks for one record, which may be older than these.
        let is_older = |it: &Activity| {
            filter.parse().is_ok_and(|seq: u64| it.records.iter().all(|row| seq < row.sequence))
        };
        let activity = match recent.filter(|it| !is_older(it)) {
            Some(recent) => recent,
            None => Activity::of(&self.stored()?, 0),
        };
        let activity = Activity { order, ..activity };
        let pen = self.feed.pen;
        if let Some(row) = activity.records.iter().find(|row| filter.parse() == Ok(row.sequence)) {
            return self.show_evidence(row);
        }
        let mut rows = Vec::new();
        let mut openable = Vec::new();
        for (text, row) in activity.lines() {
            let role = match row.map(|row| row.status.as_str()) {
                None => Role::Strong,
                Some("denied" | "damaged") => Role::Bad,
                Some("failed" | "unknown" | "invalid") => Role::Warn,
                Some(_) => Role::Text,
            };
            rows.push(PagerRow {
                line: pen.span(role, &text).into(),
                id: row.map(|_| openable.len()),
            });
            openable.extend(row.cloned());
        }
        self.page("Activity", rows, filter, Opens::Evidence(openable), Start::End);
        if self.mode == Mode::Plain {
            self.feed.note(Role::Dim, "/activity NUMBER shows a record's evidence.");
        }
        Ok(())
    }

    pub(in crate::tui) fn show_evidence(&mut self, row: &Row) -> Done {
        let pen = self.feed.pen;
        let evidence = Evidence::of(&self.launch.dirs.store(), &self.session.id, row)?;
        let rows = evidence
            .to_string()
            .lines()
            .map(|line| {
                let role = if line.starts_with(' ') { Role::Text } else { Role::Strong };
                PagerRow { line: pen.span(role, &line.replace('\t', "    ")).into(), id: None }
            })
            .collect();
        self.page(
            &format!("Evidence for {}", row.operation_id),
            rows,
            "",
            Opens::Nothing,
            Start::Top,
        );
        Ok(())
    }

    pub(in crate::tui) fn stored_items(&self) -> Result<Vec<Item>, crate::session::SessionError> {
        self.session.settle()?;
        let store = self.launch.dirs.store();
        let id = &self.session.id;
        let lines = history::read(&store, id, |_, name| !history::part::is_bulky(name))?;
        let mut receipts = Receipts::default();
        Ok(lines.iter().flat_map(|line| receipts.items(line)).collect())
    }

    pub(in crate::tui) fn transcript(&mut self, query: &str) {
        let pen = Pen { width: self.feed.pen.width.saturating_sub(2), ..self.feed.pen };
        let stored = match self.feed.archived.then(|| self.stored_items()).transpose() {
            Ok(stored) => stored,
            Err(error) => return self.report(Err(error)),
        };
        let rows = stored.as_ref().unwrap_or(&self.feed.items).iter().flat_map(|item| {
            let rows = pen.item(item, Fold::Whole);
            let spaced = !rows.is_empty()
                && matches!(item, Item::Prompt { .. } | Item::Reply { .. } | Item::Result { .. });
            rows.into_iter().chain(spaced.then(Line::default))
        });
        let rows = rows.map(|line| PagerRow { line, id: None }).collect();
        self.page("Transcript", rows, query, Opens::Nothing, Start::End);
    }

    pub(in crate::tui) fn help(&mut self, words: &str) -> Done {
        let pen = self.feed.pen;
        let foreign = self.session.extensions()?.help.into_iter();
        if let Some(page) = foreign.clone().find(|it| it.name().eq_ignore_ascii_case(words)) {
            return self.plugin_page(&page);
        }
        let page = match first_word(words) {
            (word, query) if word == "find" => {
                let foreign = foreign.map(|it| (it.name(), "A plugin's page.".to_owned()));
                let (topics, lines): (Vec<_>, Vec<_>) =
                    help::index().into_iter().chain(foreign).unzip();
                let rows = topics.iter().zip(lines).enumerate().map(|(id, (topic, line))| {
                    let spans = vec![
                        pen.span(Role::Accent, &format!("{topic:<12} ")),
                        pen.span(Role::Text, &line),
                    ];
                    PagerRow { line: spans.into(), id: Some(id) }
                });
                self.page("Help", rows.collect(), query, Opens::Help(topics), Start::Top);
                return Ok(());
            }
            _ if words.is_empty() && foreign.len() > 0 => {
                let names: Vec<_> = foreign.map(|it| format!("`{}`", it.name())).collect();
                format!("{}\nPages that plugins wrote: {}.\n", help::overview(), names.join(", "))
            }
            _ if words.is_empty() => help::overview(),
            _ => help::page(words).ok_or_else(|| {
                refuse(format!("There is no topic {words}. /help find {words} searches."))
            })?,
        };
        self.feed.block(pen.markdown(&page));
        Ok(())
    }
}
