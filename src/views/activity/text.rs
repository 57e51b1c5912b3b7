//! `activity` as text.

use std::fmt;

use vouchsafe_common::text::{Inert, count};

use super::{Activity, Class, Completeness, Partial, Row};
use crate::views::token;

/// How the rows of a round are listed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    ByClass,
    AsTheyHappened,
}

impl Activity {
    /// The lines of the text form, each with the row that it shows.
    pub fn lines(&self) -> Vec<(String, Option<&Row>)> {
        let mut lines = vec![(format!("Session {}", self.session_id), None)];
        // With no numbers for the rounds, each prompt starts a group.
        let together = |one: &Row, next: &Row| match self.partial {
            None => one.prompt_round_id == next.prompt_round_id,
            Some(_) => next.operation_class != Class::Prompt,
        };
        for round in self.records.chunk_by(together) {
            let name = round[0].prompt_round_id.as_ref().map(|id| id.replace("round", "Round "));
            let unnamed = if self.partial.is_some() { "Part of the session" } else { "Launch" };
            let heading =
                format!("{}, from {:.0}", name.as_deref().unwrap_or(unnamed), round[0].timestamp);
            lines.extend([(String::new(), None), (heading, None)]);
            if self.order == Order::AsTheyHappened {
                for row in round {
                    let time = row.timestamp.strftime("%H:%M:%S");
                    let mut start = format!("  {time} {:<10}", token(&row.operation_class));
                    for line in row.to_string().lines() {
                        lines.push((format!("{start}{line}"), Some(row)));
                        start = " ".repeat(start.len());
                    }
                }
                continue;
            }
            let mut rows: Vec<_> = round.iter().collect();
            rows.sort_by_key(|row| row.operation_class);
            for class in rows.chunk_by(|one, next| one.operation_class == next.operation_class) {
                lines.push((format!("  {}", token(&class[0].operation_class)), None));
                for row in class {
                    lines.extend(row.to_string().lines().map(|line| (line.to_owned(), Some(*row))));
                }
            }
        }
        let Self { truncated_count, corrupt_count, .. } = self;
        let complete = if self.complete { "complete" } else { "incomplete" };
        let hint = if *truncated_count > 0 { " (--limit 0 shows all)" } else { "" };
        let shown = count(self.records.len(), "record");
        let total = match self.partial {
            None => format!(
                "{shown}, {truncated_count} truncated{hint}, {corrupt_count} corrupt: {complete}"
            ),
            Some(Partial { verified_from: from, verified_to: to, .. }) => format!(
                "{shown}, the latest of a long journal{hint}: {complete}\n\
                 Journal records {from} to {to} are verified. The {from} before were not read.\n\
                 `vouchsafe audit verify` checks the rest."
            ),
        };
        lines.push((String::new(), None));
        lines.extend(total.lines().map(|line| (line.to_owned(), None)));
        lines
    }
}

impl fmt::Display for Activity {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().iter().try_for_each(|(line, _)| writeln!(to, "{line}"))
    }
}

impl fmt::Display for Row {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(to, "  {:>5}  {:<9} ", self.sequence, self.status)?;
        if self.completeness != Completeness::Complete {
            write!(to, "[{}] ", token(&self.completeness))?;
        }
        write!(to, "{}", self.safe_summary)?;
        let why: Vec<&str> = self.rule.iter().chain(&self.decided_by).map(String::as_str).collect();
        if !why.is_empty() {
            write!(to, "  ({})", Inert::line(&why.join("; ")))?;
        }
        writeln!(to)?;
        self.hosts.iter().try_for_each(|host| writeln!(to, "{:19}reached {host}", ""))?;
        self.recovery.iter().try_for_each(|recovery| writeln!(to, "{:19}{recovery}", ""))
    }
}
