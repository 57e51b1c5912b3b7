//! A turn as lines of plain text.

use vouchsafe_common::text::{Inert, clip};

use crate::history::{Status, TASKS_TOOL};
use crate::session::Live;
use crate::views::Item;

/// Text from a model or a command is set behind a bar, so that it cannot pass for a line of ours.
pub fn quoted(text: &str) -> String {
    let lines: Vec<_> = text.trim().lines().map(|line| format!("  | {line}")).collect();
    lines.join("\n")
}

pub fn warning(message: &str) -> String {
    format!("warning   {}", Inert::line(message))
}

pub fn of_item(item: &Item) -> Option<String> {
    let one_line = |text: &str| Inert::line(&clip(text, 200)).to_string();
    match item {
        _ if item.is_routine() => None,
        Item::Attachment { origin, trust, bytes, .. } => {
            Some(format!("attached  {origin}: {bytes} bytes, {trust}"))
        }
        Item::Reply { text, calls: 1.., .. } if !text.trim().is_empty() => Some(quoted(text)),
        Item::Warning { message } => Some(warning(message)),
        Item::Agent { agent, item } => match &**item {
            Item::Reply { .. } => None,
            item => of_item(item).map(|line| format!("[{agent}] {line}")),
        },
        Item::Context { summary, .. } => Some(format!("context   {summary}")),
        // A command can take a while, so its start is shown too.
        Item::Decision { tool, summary, allowed: true, within: None, .. } if tool == "bash" => {
            Some(format!("running   bash {}", one_line(summary)))
        }
        Item::Receipt(receipt) => Some(format!("receipt   {receipt}")),
        Item::Result { tool, text, status: Status::Done, .. } if tool == TASKS_TOOL => {
            Some(format!("tasks\n{}", quoted(text)))
        }
        Item::Result { tool, summary, status, text, refused_changes, .. } => {
            let word = match status {
                Status::Done if refused_changes.is_some() => "partial",
                Status::Done => "done",
                Status::Failed => "failed",
                Status::Denied => "DENIED",
                Status::Invalid => "invalid",
                Status::Cancelled => "cancelled",
            };
            let head = format!("{word:<9} {tool} {}", one_line(summary));
            let lines: Vec<_> = text.lines().collect();
            let last: Vec<_> =
                lines[lines.len().saturating_sub(6)..].iter().map(|it| clip(it, 400)).collect();
            let shown = *status != Status::Done || refused_changes.is_some();
            Some(if shown { format!("{head}\n{}", quoted(&last.join("\n"))) } else { head })
        }
        _ => None,
    }
}

pub fn of_live(live: &Live) -> Option<String> {
    match live {
        Live::Retry { attempt, of, wait_ms, reason } => {
            let seconds = *wait_ms as f64 / 1000.0;
            let reason = Inert::line(reason);
            Some(format!("retrying  attempt {attempt} of {of} in {seconds:.1} s: {reason}"))
        }
        Live::Agent { agent, event } => of_live(event).map(|line| format!("[{agent}] {line}")),
        Live::Summarising { batch, .. } => Some(format!("context   summarising, batch {batch}")),
        Live::Warning { message } => Some(warning(message)),
        Live::Listening { port } => Some(format!(
            "listening a job is on port {port}, which --grant listen:{port} opens to you"
        )),
        Live::Text { .. } | Live::Reasoning { .. } | Live::Output { .. } => None,
    }
}
