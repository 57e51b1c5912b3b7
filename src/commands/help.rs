//! The help pages, as Markdown.

use super::{Command, Group};

const KEYS: [(&str, &str); 22] = [
    ("Enter", "send; during a turn, with its next request"),
    ("Ctrl-J, Alt-Enter, \\ Enter", "new line"),
    ("Esc", "interrupt the turn, or close a menu"),
    ("/", "commands"),
    ("@", "attach a file"),
    ("!", "run a line in your own shell"),
    ("?", "this list, in an empty editor"),
    ("Tab", "complete"),
    ("Up, Down", "move between rows, then through history"),
    ("Ctrl-R", "search history"),
    ("Ctrl-G", "edit the draft in $EDITOR"),
    ("Alt-Up, Alt-Down", "watch a subagent, or the main conversation"),
    ("Ctrl-A, Ctrl-E, Alt-B, Alt-F", "start and end of line, word left and right"),
    ("Ctrl-W, Ctrl-U, Ctrl-K, Ctrl-Y", "cut word, to start, to end; put back"),
    ("Shift-Tab", "switch between plan and build"),
    ("Ctrl-X", "take what is offered: a grant, a job's port or a plan"),
    ("Ctrl-O", "whole transcript, unfolded"),
    ("Ctrl-T", "show or hide reasoning"),
    ("Ctrl-L", "clear the window"),
    ("Ctrl-Z", "suspend, unless a turn or a job is running"),
    ("Ctrl-C", "clear the draft, interrupt, then exit"),
    ("Ctrl-D", "exit, in an empty editor"),
];

const TOPICS: [(&str, &str); 19] = [
    ("agents", include_str!("topics/agents.md")),
    ("approvals", include_str!("topics/approvals.md")),
    ("auth", include_str!("topics/auth.md")),
    ("commands", include_str!("topics/commands.md")),
    ("context", include_str!("topics/context.md")),
    ("credentials", include_str!("topics/credentials.md")),
    ("doctor", include_str!("topics/doctor.md")),
    ("editor", include_str!("topics/editor.md")),
    ("instructions", include_str!("topics/instructions.md")),
    ("jobs", include_str!("topics/jobs.md")),
    ("journal", include_str!("topics/journal.md")),
    ("models", include_str!("topics/models.md")),
    ("network", include_str!("topics/network.md")),
    ("permissions", include_str!("topics/permissions.md")),
    ("sandbox", include_str!("topics/sandbox.md")),
    ("sessions", include_str!("topics/sessions.md")),
    ("trust", include_str!("topics/trust.md")),
    ("undo", include_str!("topics/undo.md")),
    ("worktree", include_str!("topics/worktree.md")),
];

pub fn overview() -> String {
    // One table, so that every group has the same columns.
    let heading = |title: &str| format!("| **{title}** | |");
    let rows = by_group(heading, |it| format!("| `/{}` | {} |\n", it.name(), it.summary()));
    let list = format!(
        "| Command | Does |\n|---|---|\n{}\n\n",
        rows.trim_end().replace("\n\n", "\n| | |\n")
    );
    let topics = TOPICS.map(|(name, _)| name).join(", ");
    format!(
        "{list}`/COMMAND help` says more, and `/help find QUERY` searches. Topics: {topics}, keys.\n"
    )
}

pub fn keys() -> String {
    let rows = KEYS.map(|(key, does)| format!("| `{key}` | {does} |\n"));
    format!("| Key | Does |\n|---|---|\n{}", rows.concat())
}

/// A topic, a command, or both where they share the name.
pub fn page(name: &str) -> Option<String> {
    let name = name.trim_start_matches('/').to_lowercase();
    let topic = TOPICS.iter().find(|(topic, _)| *topic == name).map(|(_, text)| unwrapped(text));
    let parts = [topic, Command::named(&name).map(entry), (name == "keys").then(keys)];
    parts.into_iter().flatten().reduce(|page, part| format!("{page}\n{part}"))
}

/// The renderer keeps line breaks, and a topic's file was not wrapped for this window.
fn unwrapped(text: &str) -> String {
    let paragraph = |text: &str| {
        let items =
            text.split("\n- ").map(|it| it.split_whitespace().collect::<Vec<_>>().join(" "));
        items.collect::<Vec<_>>().join("\n- ") + "\n"
    };
    text.split("\n\n").map(paragraph).collect::<Vec<_>>().join("\n")
}

/// Every paragraph of help as plain text, each with the name of its page.
pub fn index() -> Vec<(String, String)> {
    let commands = Command::ALL.iter().map(|it| (it.name(), entry(*it)));
    let keys = KEYS.iter().map(|(key, does)| ("keys", format!("{key}: {does}")));
    let topics = TOPICS.iter().flat_map(|(name, text)| {
        let paragraphs = text.split("\n\n").flat_map(|paragraph| paragraph.split("\n- "));
        paragraphs.map(|text| (*name, text.trim_start_matches(['#', '-']).to_owned()))
    });
    let plain = |text: String| {
        text.replace(['`', '*'], "").split_whitespace().collect::<Vec<_>>().join(" ")
    };
    commands.chain(topics).chain(keys).map(|(name, text)| (name.to_owned(), plain(text))).collect()
}

fn entry(command: Command) -> String {
    let text = format!("{}. {}", command.summary(), command.details());
    format!("`{}`\n\n{}\n", command.usage(), text.trim_end())
}

fn by_group(heading: impl Fn(&str) -> String, item: impl Fn(Command) -> String) -> String {
    let section = |group: Group| {
        let commands = Command::ALL.iter().copied().filter(|it| it.group() == group);
        format!("{}\n{}\n", heading(group.title()), commands.map(&item).collect::<String>())
    };
    Group::ALL.map(section).concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manual() -> String {
        let item = |command| format!("- {}", entry(command).replacen("\n\n", ": ", 1));
        format!(
            "# Commands and keys\n\nA command runs only when you type it in \
             [the terminal interface](terminal.md), and never reaches the model.\n\n{}## Keys\n\n{}",
            by_group(|title| format!("## {title}\n"), item),
            keys()
        )
    }

    #[test]
    #[expect(clippy::disallowed_methods, reason = "rewrites the page when asked to")]
    fn the_manual_page_is_the_registry() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/commands.md");
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, manual()).unwrap();
        }
        let page = std::fs::read_to_string(path).unwrap().replace("\r\n", "\n");
        assert_eq!(page, manual(), "run the tests with UPDATE_DOCS=1");
    }

    #[test]
    fn a_topic_is_wrapped_by_the_window_alone() {
        assert_eq!(unwrapped("# A\n\nb\nc\n\n- d\n  e\n- f\n"), "# A\n\nb c\n\n- d e\n- f\n");
    }

    #[test]
    fn every_search_result_opens_a_page() {
        assert!(index().iter().all(|(name, _)| page(name).is_some()));
        assert_eq!(page("no-such-page"), None);
    }
}
