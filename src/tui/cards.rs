//! How each thing in the conversation looks.
//!
//! Only vouchsafe writes in the first column. Whatever a model, a file or a command wrote is
//! indented or set behind a bar, so it cannot pass for a question or a receipt.

use vouchsafe_common::text::{Inert, clip, count};

use super::draw::{Role, Theme, diff, diff_stat, markdown, plain, truncate, wrap};
use super::{Line, Span};
use crate::history::{ASK_TOOL, Status, TASKS_TOOL, TurnEnd};
use crate::views::Item;

const FOLDED_OUTPUT: usize = 5;
const FOLDED_DIFF: usize = 24;
const FOLDED_PROMPT: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fold {
    Folded,
    /// Its details were just shown, in a question or on the terminal itself.
    Heading,
    Whole,
}

#[derive(Clone, Copy)]
pub struct Pen {
    pub theme: Theme,
    pub width: usize,
}

impl Pen {
    pub fn span(self, role: Role, text: &str) -> Span {
        Span::styled(Inert::line(text).to_string(), self.theme.style(role))
    }

    /// Spans after a mark in the first column, wrapped beneath themselves.
    pub fn marked(self, role: Role, mark: &str, spans: Vec<Span>) -> Vec<Line> {
        wrap(Line::from(spans), self.width, self.span(role, &format!("{mark} ")), Span::raw("  "))
    }

    pub fn note(self, role: Role, text: &str) -> Vec<Line> {
        let mark = if matches!(role, Role::Bad | Role::Warn) { "!" } else { "·" };
        let marks = std::iter::once(mark).chain(std::iter::repeat(" "));
        let rows = text.lines().zip(marks);
        rows.flat_map(|(line, mark)| self.marked(role, mark, vec![self.span(role, line)])).collect()
    }

    pub fn quoted(self, role: Role, text: &str) -> Vec<Line> {
        plain(text, self.theme.style(role), self.width, self.span(Role::Dim, "  │ "))
    }

    /// The width left for indented text.
    pub fn inner(self) -> usize {
        self.width.saturating_sub(2).max(1)
    }

    pub fn markdown(self, text: &str) -> Vec<Line> {
        indented(markdown(text, self.theme, self.inner()))
    }

    pub fn diff(self, unified: &str) -> Vec<Line> {
        indented(diff(unified, self.theme, self.inner()))
    }

    pub fn one_line(self, spans: Vec<Span>) -> Line {
        truncate(Line::from(spans), self.width)
    }

    fn more(self, hidden: usize) -> Option<Line> {
        self.folded(hidden, "└", "more line")
    }

    fn folded(self, hidden: usize, corner: &str, noun: &str) -> Option<Line> {
        let text = format!("  {corner} {} (ctrl+o shows all)", count(hidden, noun));
        (hidden > 0).then(|| self.one_line(vec![self.span(Role::Dim, &text)]))
    }

    pub fn reasoning(self, text: &str, fold: Fold) -> Vec<Line> {
        match fold {
            _ if text.trim().is_empty() => Vec::new(),
            Fold::Whole => self.quoted(Role::Dim, text.trim()),
            _ => self.note(Role::Dim, "reasoned (ctrl+t shows it)"),
        }
    }

    pub fn empty_reply(self) -> Vec<Line> {
        self.note(Role::Dim, "The model's reply was empty.")
    }

    pub fn item(self, item: &Item, fold: Fold) -> Vec<Line> {
        match item {
            Item::Prompt { text } => self.prompt(text, fold),
            Item::Reply { text, reasoning, calls: 0, .. } if text.trim().is_empty() => {
                [self.reasoning(reasoning, fold), self.empty_reply()].concat()
            }
            Item::Reply { text, reasoning, .. } => {
                [self.reasoning(reasoning, fold), self.markdown(text)].concat()
            }
            Item::Agent { agent, item } => self.of_agent(agent, item, fold),
            Item::Note { text } => self.note(Role::Dim, text),
            Item::Warning { message } => self.note(Role::Warn, message),
            Item::Authority { summary, by } => {
                let spans = vec![
                    self.span(Role::Text, summary),
                    self.span(Role::Dim, &format!("  ({by})")),
                ];
                self.marked(Role::Accent, "◆", spans)
            }
            Item::Context { summary, text, .. } => {
                let heading = self.marked(Role::Accent, "◆", vec![self.span(Role::Text, summary)]);
                let text = text.as_ref().filter(|_| fold == Fold::Whole);
                [heading, text.map(|it| self.quoted(Role::Dim, it)).unwrap_or_default()].concat()
            }
            Item::Decision { asked: true, allowed, tool, summary, rule, decided_by, .. }
                if !matches!(
                    tool.as_str(),
                    "shell" | "attach" | "plugin" | "undo" | "redo" | "check"
                ) =>
            {
                let (role, word) =
                    if *allowed { (Role::Good, "approved") } else { (Role::Bad, "not approved") };
                let what = match fold {
                    Fold::Heading => format!(" {tool}"),
                    _ => format!(" {tool} {}", clip(summary, 200)),
                };
                let what = self.span(Role::Text, &what);
                let why = self.span(Role::Dim, &format!("  ({decided_by}; rule {rule})"));
                self.marked(role, "◆", vec![self.span(role, word), what, why])
            }
            // The view that follows says what each probe found.
            Item::Result { tool, .. } if tool == "check" && fold != Fold::Whole => Vec::new(),
            _ if item.is_routine() && fold != Fold::Whole => Vec::new(),
            Item::Result { tool, text, status: Status::Done, .. } if tool == ASK_TOOL => {
                let heading =
                    self.marked(Role::Accent, "?", vec![self.span(Role::Strong, "The model asks")]);
                let how = self.span(Role::Dim, "Type a number or your own answer.");
                let how = self
                    .marked(Role::Dim, " ", vec![how])
                    .into_iter()
                    .filter(|_| text.contains("\n1. "));
                [heading, self.quoted(Role::Text, text), how.collect()].concat()
            }
            Item::Result { tool, text, status: Status::Done, .. } if tool == TASKS_TOOL => {
                let heading =
                    self.marked(Role::Accent, "☰", vec![self.span(Role::Strong, "Tasks")]);
                [heading, self.quoted(Role::Text, text.trim_end())].concat()
            }
            Item::Receipt(receipt) => {
                let is_clean = receipt.commands_failed + receipt.refusals == 0;
                let role = if is_clean { Role::Dim } else { Role::Text };
                self.marked(Role::Dim, "■", vec![self.span(role, &receipt.to_string())])
            }
            Item::Result { .. } => self.result(item, fold),
            Item::TurnEnd { end: TurnEnd::Interrupted, .. } => {
                self.note(Role::Warn, "Interrupted.")
            }
            Item::TurnEnd { error: Some(error), .. } => self.note(Role::Bad, error),
            Item::Attachment { image: Some(image), .. } => {
                self.marked(Role::Dim, " ", vec![self.span(Role::Dim, &image.to_string())])
            }
            Item::Attachment { .. } | Item::Decision { .. } | Item::TurnEnd { .. } => Vec::new(),
        }
    }

    /// Unless all is asked for, only what a subagent changes, runs or is refused.
    fn of_agent(self, agent: &str, item: &Item, fold: Fold) -> Vec<Line> {
        let notable = match item {
            Item::Result { status, exit_code, diff, .. } => {
                *status == Status::Denied || exit_code.is_some() || diff.is_some()
            }
            other => matches!(other, Item::Decision { .. } | Item::Prompt { .. }),
        };
        let tag = self.span(Role::Accent, &format!("{} ", clip(agent, self.width / 3)));
        let pen = Self { width: self.width.saturating_sub(tag.width()).max(1), ..self };
        let mut rows =
            if notable || fold == Fold::Whole { pen.item(item, fold) } else { Vec::new() };
        for (index, row) in rows.iter_mut().enumerate() {
            let blank = || Span::raw(" ".repeat(tag.width()));
            // After the first column, which is ours.
            row.spans
                .insert(row.spans.len().min(1), if index == 0 { tag.clone() } else { blank() });
        }
        rows
    }

    fn prompt(self, text: &str, fold: Fold) -> Vec<Line> {
        let most = if fold == Fold::Whole { usize::MAX } else { FOLDED_PROMPT };
        let marks = std::iter::once(">").chain(std::iter::repeat(" "));
        let rows = text.lines().take(most).zip(marks).flat_map(|(line, mark)| {
            let line = if fold == Fold::Whole { line.to_owned() } else { clip(line, 1_000) };
            self.marked(
                Role::Person,
                mark,
                vec![self.span(Role::Person, &line.replace('\t', "    "))],
            )
        });
        rows.chain(self.more(text.lines().count().saturating_sub(most))).collect()
    }

    fn result(self, item: &Item, fold: Fold) -> Vec<Line> {
        let Item::Result { tool, summary, status, text, exit_code, diff, refused_changes, .. } =
            item
        else {
            return Vec::new();
        };
        let (role, mark, word) = match status {
            Status::Done if refused_changes.is_some() => (Role::Warn, "!", "partly refused "),
            Status::Done => (Role::Good, "✓", ""),
            Status::Failed => (Role::Warn, "✗", "failed "),
            Status::Denied => (Role::Bad, "⊘", "denied "),
            Status::Invalid => (Role::Warn, "?", "invalid "),
            Status::Cancelled => (Role::Dim, "-", "cancelled "),
        };
        let is_command = exit_code.is_some() || tool == "shell";
        // The heading says the exit code, so the last line of the result need not.
        let body = text
            .rfind("[Exit code ")
            .filter(|at| is_command && !text[*at..].contains('\n'))
            .map_or(&**text, |at| &text[..at]);
        let gist = match (diff, exit_code) {
            (Some(diff), _) => {
                let (added, removed) = diff_stat(diff);
                format!("  +{added} -{removed}")
            }
            (_, Some(code)) => format!("  exit {code}"),
            _ if tool == "shell" => {
                format!("  {}", text.trim_matches(['[', ']']).replacen("Exit", "exit", 1))
            }
            _ if *status == Status::Done
                && !matches!(
                    &**tool,
                    "attach"
                        | "undo"
                        | "redo"
                        | "instructions"
                        | "plugin"
                        | "write_file"
                        | "edit_file"
                ) =>
            {
                format!("  {}", count(text.lines().count(), "line"))
            }
            _ => String::new(),
        };
        let gist = match item {
            Item::Result { quarantined: true, operation_id, .. } => {
                format!("{gist}  quarantined as {operation_id}")
            }
            _ => gist,
        };
        let summary = match fold {
            Fold::Whole => format!(" {summary}"),
            // The question has just shown the command.
            Fold::Heading if tool == "bash" => String::new(),
            _ => format!(" {}", clip(summary, 160)),
        };
        let heading = vec![
            self.span(role, word),
            self.span(Role::Strong, tool),
            self.span(Role::Text, &summary),
            self.span(Role::Dim, &gist),
        ];
        let mut rows = self.marked(role, mark, heading);
        rows.extend(match (diff, fold) {
            (Some(_), Fold::Heading) => Vec::new(),
            (Some(diff), Fold::Whole) => self.diff(diff),
            (Some(diff), Fold::Folded) => {
                let start: Vec<_> =
                    diff.lines().take(FOLDED_DIFF).map(|it| clip(it, 400)).collect();
                let hidden = diff.lines().count() - start.len();
                self.diff(&(start.join("\n") + "\n")).into_iter().chain(self.more(hidden)).collect()
            }
            (None, _) if body.trim().is_empty() => Vec::new(),
            (None, Fold::Whole) => self.quoted(Role::Dim, body.trim_end()),
            (None, _) if matches!(&**tool, "undo" | "redo" | "plugin") => {
                self.quoted(Role::Text, body)
            }
            (None, _) if is_command || tool == "process" => self.tail(body),
            (None, _) if *status == Status::Done => Vec::new(),
            (None, _) => {
                let bar = || self.span(Role::Dim, "  │ ");
                let rows = |line| wrap(self.span(Role::Dim, line).into(), self.width, bar(), bar());
                clip(body, 1_000).lines().take(FOLDED_PROMPT).flat_map(rows).collect()
            }
        });
        rows
    }

    /// The last lines of a command's output.
    pub fn tail(self, output: &str) -> Vec<Line> {
        let lines: Vec<_> = output.trim_end().lines().collect();
        let hidden = lines.len().saturating_sub(FOLDED_OUTPUT);
        let bar = self.span(Role::Dim, "  │ ");
        let style = self.theme.style(Role::Dim);
        let rows = |line: &&str| {
            wrap(Span::styled(clip(line, 400), style).into(), self.width, bar.clone(), bar.clone())
        };
        let earlier = self.folded(hidden, "┌", "earlier line");
        earlier.into_iter().chain(lines[hidden..].iter().flat_map(rows)).collect()
    }
}

pub fn indented(mut rows: Vec<Line>) -> Vec<Line> {
    for row in rows.iter_mut().filter(|row| row.width() > 0) {
        row.spans.insert(0, Span::raw("  "));
    }
    rows
}
