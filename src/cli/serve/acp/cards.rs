//! A tool call as an editor draws it. Editors render Markdown, so text that is not ours is fenced.

use std::path::Path;

use agent_client_protocol_schema::v1::{
    Diff, ToolCall, ToolCallContent, ToolCallLocation, ToolKind,
};
use serde_json::Value;
use vouchsafe_common::text::{Inert, clip};
use vouchsafe_policy::Ground;

/// `tool` is its name in the chain.
pub fn proposed(
    operation: String,
    tool: &str,
    call: &crate::provider::ToolCall,
    ground: &Ground,
) -> ToolCall {
    let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
    let subject = ["command", "pattern", "path", "url", "name", "id", "reference", "server"];
    let subject = subject.iter().find_map(|name| arguments[name].as_str()).unwrap_or_default();
    let subject = match (tool, arguments["agent"].as_str(), arguments["task"].as_str()) {
        ("delegate", Some(agent), Some(task)) => {
            format!("{agent}: {}", task.trim().lines().next().unwrap_or_default())
        }
        _ => subject.to_owned(),
    };
    let title = title(&operation, &format!("{} {subject}", call.name));
    let path = arguments["path"].as_str();
    let path = path.filter(|it| !it.starts_with(vouchsafe_broker::window::RECALL_PREFIX));
    let location = path.filter(|_| kind(tool) != ToolKind::Other).map(|path| {
        let path =
            vouchsafe_common::paths::without_dots(&ground.workspace.expand(path, &ground.home));
        ToolCallLocation::new(path)
    });
    ToolCall::new(operation, title)
        .kind(kind(tool))
        .locations(Vec::from_iter(location))
        .raw_input(arguments)
}

pub fn kind(tool: &str) -> ToolKind {
    match tool {
        "read_file" | "list_dir" | "instructions" | "skill" | "reveal" => ToolKind::Read,
        "write_file" | "edit_file" | "write_reference" => ToolKind::Edit,
        "grep" | "glob" => ToolKind::Search,
        "bash" | "job" | "pipe" | "shell" => ToolKind::Execute,
        "fetch" => ToolKind::Fetch,
        "process" | "delegate" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}

/// An editor shows every thread's calls in one list, so a subagent's say whose they are.
pub fn title(operation: &str, text: &str) -> String {
    let agent = crate::history::thread_of(operation).map(|id| format!("[{id}] "));
    agent.unwrap_or_default() + &one_line(text)
}

pub fn one_line(text: &str) -> String {
    Inert::line(&clip(text.trim(), 300)).to_string()
}

/// In a fence that nothing in it can close.
pub fn fenced(text: &str) -> String {
    vouchsafe_common::text::fenced("", text)
}

pub fn verbatim(text: &str) -> ToolCallContent {
    fenced(text).into()
}

/// Each hunk of a unified diff, as its text before and after.
pub fn hunks(path: &Path, diff: &str) -> Vec<ToolCallContent> {
    let mut hunks: Vec<(Option<String>, String)> = Vec::new();
    let lines: Vec<_> = diff.split_inclusive('\n').collect();
    for (index, line) in lines.iter().enumerate() {
        if line.starts_with("@@ ") {
            hunks.push(((!line.starts_with("@@ -0,0 ")).then(String::new), String::new()));
            continue;
        }
        let (Some((old, new)), Some((sign @ (" " | "-" | "+"), text))) =
            (hunks.last_mut(), line.split_at_checked(1))
        else {
            if line.starts_with("\\ ") {
                continue;
            }
            // It is not what a diff looks like, and nothing of it may be hidden.
            return vec![verbatim(diff)];
        };
        let ends_file = lines.get(index + 1).is_some_and(|next| next.starts_with("\\ "));
        let bare = text.strip_suffix("\r\n").or(text.strip_suffix('\n')).unwrap_or(text);
        let text =
            format!("{}{}", Inert::block(bare), if ends_file { "" } else { &text[bare.len()..] });
        old.iter_mut().filter(|_| sign != "+").for_each(|old| *old += &text);
        *new += if sign == "-" { "" } else { &text };
    }
    hunks.into_iter().map(|(old, new)| Diff::new(path, new).old_text(old).into()).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use vouchsafe_common::text::unified_diff;

    #[test]
    fn a_diff_gives_back_both_texts() {
        for (old, new) in [("a\nb\n", "a\n@@ c\n"), ("a\r\nb", "a\r\n\\ c"), ("a\n", "")] {
            let shown = json!(hunks(Path::new("/f"), &unified_diff(old, new)));
            assert_eq!((&shown[0]["oldText"], &shown[0]["newText"]), (&json!(old), &json!(new)));
        }
    }

    #[test]
    fn nothing_in_a_change_is_hidden() {
        for new in ["a\u{202e}hidden\n", "a\rhidden\n"] {
            let shown = json!(hunks(Path::new("/f"), &unified_diff("", new))).to_string();
            assert!(shown.contains("hidden") && !shown.contains('\u{202e}'), "{shown}");
        }
    }

    #[test]
    fn text_cannot_close_its_fence() {
        assert_eq!(fenced("```\n# ours\n"), "````\n```\n# ours\n````");
    }
}
