//! Turns a session's records and live events into rows: finished ones for the scrollback, and the
//! few that are still changing.

use vouchsafe_common::text::{count, push_to_tail, tail};

use super::Line;
use super::cards::{Fold, Pen, indented};
use super::draw::{Markdown, Mode, Role, Theme};
use crate::history;
use crate::session::Live;
use crate::views::{ContextChange, Item, Receipts};

/// How much of a running command's output, and of reasoning, is kept for the live area.
const TAIL_BYTES: usize = 4_096;
const TAIL_ROWS: usize = 5;
const RESTORED: usize = 120;

pub struct Feed {
    pub pen: Pen,
    pub show_reasoning: bool,
    /// The conversation since the last summary, for `/transcript`.
    pub items: Vec<Item>,
    /// There was more, which only the journal holds.
    pub archived: bool,
    /// The operation whose details a question has just shown.
    pub asked_about: Option<String>,
    pub receipts: Receipts,
    /// The call within which something was last shown as approved.
    approved_within: Option<String>,
    mode: Mode,
    finished: Vec<Line>,
    ends_blank: bool,
    /// The reply that is arriving, and its text so far.
    stream: Option<(Markdown, String)>,
    reasoning: String,
    /// What is running, and the end of its output.
    running: Option<(String, String)>,
}

impl Feed {
    pub fn new(theme: Theme, width: usize, mode: Mode) -> Self {
        Self {
            pen: Pen { theme, width },
            show_reasoning: false,
            items: Vec::new(),
            archived: false,
            asked_about: None,
            receipts: Receipts::default(),
            approved_within: None,
            mode,
            finished: Vec::new(),
            ends_blank: true,
            stream: None,
            reasoning: String::new(),
            running: None,
        }
    }

    pub fn set_width(&mut self, width: usize) {
        self.pen.width = width;
        self.stream.iter_mut().for_each(|(markdown, _)| markdown.set_width(self.pen.inner()));
    }

    pub fn forget(&mut self) {
        *self = Self {
            show_reasoning: self.show_reasoning,
            ..Self::new(self.pen.theme, self.pen.width, self.mode)
        };
    }

    pub fn take_finished(&mut self) -> Vec<Line> {
        std::mem::take(&mut self.finished)
    }

    pub fn print(&mut self, rows: Vec<Line>) {
        self.ends_blank = rows.last().map_or(self.ends_blank, |row| row.width() == 0);
        self.finished.extend(rows);
    }

    /// One blank row, unless the last was blank.
    pub fn gap(&mut self) {
        if !self.ends_blank {
            self.print(vec![Line::default()]);
        }
    }

    /// Rows set off by blank ones.
    pub fn block(&mut self, rows: Vec<Line>) {
        if !rows.is_empty() {
            self.gap();
            self.print(rows);
            self.gap();
        }
    }

    pub fn note(&mut self, role: Role, text: &str) {
        self.print(self.pen.note(role, text));
    }

    /// Shows the end of a resumed conversation.
    pub fn restore(&mut self, lines: &[history::Line]) {
        let mut items: Vec<_> = lines.iter().flat_map(|it| self.receipts.items(it)).collect();
        let recent = items.split_off(items.len().saturating_sub(RESTORED));
        if !items.is_empty() {
            self.note(
                Role::Dim,
                &format!("{} earlier; /transcript shows all", count(items.len(), "item")),
            );
        }
        items.into_iter().for_each(|item| self.keep(item));
        recent.into_iter().for_each(|item| self.show(item));
        self.running = None;
        self.gap();
    }

    /// For a turn that is joined half way: its latest call may still be running.
    pub fn resume_running(&mut self) {
        if let Some(Item::Decision { tool, summary, allowed: true, .. }) = self.items.last() {
            self.running = Some((format!("{tool} {summary}"), String::new()));
        }
    }

    pub fn record(&mut self, line: &history::Line) {
        Item::of(line).into_iter().for_each(|item| self.show(item));
    }

    pub fn show(&mut self, item: Item) {
        match &item {
            Item::Prompt { .. } => self.block(self.pen.item(&item, Fold::Folded)),
            Item::Reply { text, reasoning, calls, .. } => {
                // What was streamed is on screen already. The record stands if the two differ.
                if self.stream.is_none() {
                    self.reasoning.clone_from(reasoning);
                    self.end_reasoning();
                }
                if self.end_stream().as_ref() != Some(text) {
                    self.block(self.pen.markdown(text));
                }
                if *calls == 0 && text.trim().is_empty() {
                    self.print(self.pen.empty_reply());
                }
            }
            Item::Decision { operation_id, tool, summary, allowed, within: None, .. } => {
                // A subagent has a row of its own.
                self.running = (*allowed && tool != "delegate")
                    .then(|| (format!("{tool} {summary}"), String::new()));
                let shown = tool == "bash" && self.asked_about.as_ref() == Some(operation_id);
                self.print(self.pen.item(&item, if shown { Fold::Heading } else { Fold::Folded }));
            }
            // One yes stands for many uses of a credential, and each has its own record.
            Item::Decision { operation_id, allowed: true, asked: true, within, .. } => {
                let is_repeat =
                    std::mem::replace(&mut self.approved_within, within.clone()) == *within;
                if !is_repeat || self.asked_about.as_ref() == Some(operation_id) {
                    self.print(self.pen.item(&item, Fold::Folded));
                }
            }
            Item::Result { operation_id, .. } => {
                self.running.take_if(|_| crate::history::starter_of_job(operation_id).is_none());
                let shown = self.asked_about.as_ref() == Some(operation_id);
                self.print(self.pen.item(&item, if shown { Fold::Heading } else { Fold::Folded }));
            }
            Item::Receipt(_) => {
                self.end_stream();
                self.print(self.pen.item(&item, Fold::Folded));
            }
            Item::TurnEnd { .. } => {
                self.end_stream();
                self.reasoning.clear();
                self.print(self.pen.item(&item, Fold::Folded));
                self.gap();
            }
            _ => self.print(self.pen.item(&item, Fold::Folded)),
        }
        self.keep(item);
    }

    fn keep(&mut self, item: Item) {
        if matches!(item, Item::Context { change: ContextChange::Compacted, .. }) {
            self.items = Vec::new();
            self.archived = true;
        }
        self.items.push(item);
    }

    pub fn live(&mut self, live: Live) {
        match live {
            Live::Text { text } => {
                if self.stream.is_none() {
                    self.end_reasoning();
                    self.gap();
                }
                let fresh = || (Markdown::new(self.pen.theme, self.pen.inner()), String::new());
                let (markdown, so_far) = self.stream.get_or_insert_with(fresh);
                so_far.push_str(&text);
                let rows = indented(markdown.push(&text));
                self.print(rows);
            }
            Live::Reasoning { text } => self.reasoning.push_str(&text),
            Live::Output { text, .. } => {
                if let Some((_, output)) = &mut self.running {
                    push_to_tail(output, &text, TAIL_BYTES);
                }
            }
            Live::Retry { attempt, of, wait_ms, reason } => {
                self.reasoning.clear();
                let void =
                    if self.end_stream().is_some() { " The text above is void." } else { "" };
                let seconds = wait_ms.div_ceil(1_000);
                self.note(
                    Role::Warn,
                    &format!("Attempt {attempt} of {of} in {seconds} s: {reason}.{void}"),
                );
            }
            Live::Agent { agent, event } => {
                if let Live::Warning { message } = *event {
                    self.note(Role::Warn, &format!("{agent}: {message}"));
                }
            }
            Live::Summarising { batch, .. } => {
                self.note(Role::Dim, &format!("Summarising the conversation, batch {batch}."));
            }
            Live::Warning { message } => self.note(Role::Warn, &message),
            Live::Listening { .. } => {}
        }
    }

    fn end_reasoning(&mut self) {
        let fold = if self.show_reasoning { Fold::Whole } else { Fold::Folded };
        let reasoning = std::mem::take(&mut self.reasoning);
        self.print(self.pen.reasoning(&reasoning, fold));
    }

    fn end_stream(&mut self) -> Option<String> {
        let (markdown, text) = self.stream.take()?;
        self.print(indented(markdown.finish()));
        self.gap();
        Some(text)
    }

    /// The rows that are still changing.
    pub fn unfinished(&self) -> Vec<Line> {
        let pen = self.pen;
        let last_rows = |text: &str| {
            let mut rows = if text.is_empty() {
                Vec::new()
            } else {
                pen.quoted(Role::Dim, tail(text, TAIL_BYTES))
            };
            rows.split_off(rows.len().saturating_sub(TAIL_ROWS))
        };
        match (&self.stream, &self.running) {
            (Some((markdown, _)), _) => indented(markdown.pending()),
            (_, Some((what, output))) => {
                let heading = vec![
                    pen.span(Role::Accent, "▸ "),
                    pen.span(Role::Text, &vouchsafe_common::text::clip(what, pen.width)),
                ];
                [vec![pen.one_line(heading)], last_rows(output.trim_end())].concat()
            }
            _ if self.show_reasoning => last_rows(self.reasoning.trim_end()),
            _ => Vec::new(),
        }
    }

    /// One word for the spinner.
    pub fn doing(&self) -> &'static str {
        match (&self.stream, &self.running) {
            (Some(_), _) => "Writing",
            (_, Some(_)) => "Running",
            _ if self.reasoning.is_empty() => "Working",
            _ => "Reasoning",
        }
    }
}
