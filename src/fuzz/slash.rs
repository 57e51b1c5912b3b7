//! No bytes from a terminal break the editor, and nothing inside a paste makes a command, a shell
//! line or an attachment, even if it holds the mark that ends a paste.

use std::sync::Arc;

use crate::keyboard::{Input, fuzz::decode};
use crate::tui::editor::{Action, Editor, Styles, Submission};

fn submitted(bursts: &[&[u8]]) -> Vec<Submission> {
    let mut editor = Editor::new(Vec::new());
    let mut sent = Vec::new();
    let files = Arc::new(vec!["src/main.rs".to_owned(), "my notes.txt".to_owned()]);
    for (index, input) in decode(bursts).into_iter().enumerate() {
        match input {
            Input::Paste(text) => drop(editor.paste(&text)),
            Input::Key(key) => {
                if let Action::Submit(submission, _) = editor.key(key, &|| Arc::clone(&files)) {
                    sent.push(submission);
                }
            }
        }
        if index % 16 == 0 {
            let view = editor.view(1 + index % 41, 6, &Styles::default());
            assert!(view.cursor.1 < view.rows.len());
        }
    }
    sent
}

pub fn check(input: &[u8]) {
    submitted(&input.chunks(7).collect::<Vec<_>>());
    let pasted = [b"\x1b[200~", input, b"\x1b[201~"].concat();
    // Then Enter, and Up and Enter, which bring it back from the history.
    for submission in submitted(&[&pasted, b"\r", b"\x1b[A", b"\r"]) {
        let is_text = matches!(&submission, Submission::Prompt { attach, .. } if attach.is_empty());
        assert!(is_text, "{submission:?}");
    }
}
