use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use ratatui::style::Style;

use super::*;

const LEFT: char = '←';
const UP: char = '↑';
const DOWN: char = '↓';

/// Control characters stand for their keys. Returns the last key's action.
fn press(editor: &mut Editor, keys: &str) -> Action {
    let files = ["src/main.rs", "README.md", "my notes.txt", "x @.env"].map(String::from);
    let event = |key| match key {
        '\r' => KeyCode::Enter.into(),
        '\t' => KeyCode::Tab.into(),
        '\x7f' => KeyCode::Backspace.into(),
        '\x1b' => KeyCode::Esc.into(),
        LEFT => KeyCode::Left.into(),
        UP => KeyCode::Up.into(),
        DOWN => KeyCode::Down.into(),
        '\x01'..='\x1a' => {
            KeyEvent::new(KeyCode::Char((key as u8 + 96).into()), KeyModifiers::CONTROL)
        }
        _ => KeyCode::Char(key).into(),
    };
    let action = |key| editor.key(Keystroke::for_test(event(key)), &|| Arc::new(files.to_vec()));
    keys.chars().map(action).fold(Action::None, |_, last| last)
}

/// Pieces between `«` and `»` are pasted.
fn enter(editor: &mut Editor, script: &str) -> String {
    let mut action = Action::None;
    for (index, piece) in script.split(['«', '»']).enumerate() {
        match index % 2 {
            0 => action = press(editor, piece),
            _ => editor.paste(piece).unwrap(),
        }
    }
    match action {
        Action::Submit(Submission::Command(invocation), _) => {
            let (command, argument, _) = invocation.into_parts();
            format!("command {} [{argument}]", command.name())
        }
        Action::Submit(Submission::Shell { line, .. }, _) => format!("shell {line}"),
        Action::Submit(Submission::Prompt { text, attach, .. }, _) => {
            format!("prompt {text} {attach:?}")
        }
        Action::Hint(_) => "hint".to_owned(),
        _ => format!("draft {}", editor.text()),
    }
}

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (script, expected) in cases {
        assert_eq!(enter(&mut Editor::new(Vec::new()), script), *expected, "{script:?}");
    }
}

#[test]
fn a_command_word_is_typed_and_its_argument_may_be_pasted() {
    check(&[
        ("/add-dir «/a b»\r", "command add-dir [/a b]"),
        ("«/add-dir /a»\r", "hint"),
        ("/«add-dir» /a\r", "hint"),
        ("/«status»\r", "hint"),
        ("/stat«u»s\r", "hint"),
        ("«x/status»\x01\x04\r", "hint"),
        ("«/status»\x15\x19\r", "hint"),
        ("«/status»\x01 \r", "prompt  /status []"),
        ("/statusline\r", "prompt /statusline []"),
        ("/etc/hosts is wrong\r", "prompt /etc/hosts is wrong []"),
    ]);
}

#[test]
fn a_command_inside_a_chip_is_still_pasted() {
    check(&[(&format!("«/add-dir /{}»\r", "\n".repeat(20)), "hint")]);
}

#[test]
fn the_menu_runs_a_command_or_completes_one_that_needs_an_argument() {
    check(&[
        ("/stat\r", "command status []"),
        ("/st\r", "command status []"),
        ("/add\r", "draft /add-dir "),
        ("/mode\r", "command mode []"),
        ("/mode↓\r", "command model []"),
        ("/stat\x1b\r", "prompt /stat []"),
    ]);
}

#[test]
fn only_a_typed_sign_attaches_or_runs() {
    check(&[
        ("!/bin/ls @x\r", "shell /bin/ls @x"),
        ("!«ls»\r", "shell ls"),
        ("«!ls»\r", "hint"),
        ("see @README.md, a@b\r", r#"prompt see @README.md, a@b ["README.md,", "README.md"]"#),
        ("see «@.env»\r", "prompt see @.env []"),
        ("@smr\t\r", r#"prompt @src/main.rs  ["src/main.rs"]"#),
        ("@notes\r\r", r#"prompt @"my notes.txt"  ["my notes.txt"]"#),
        ("@xenv\t", "draft @xenv"),
    ]);
}

#[test]
fn history_keeps_the_origin_of_each_character() {
    let stored = |units: Vec<Unit>| {
        let json = serde_json::to_string(&HistoryEntry::of(&units)).unwrap();
        Editor::new(vec![serde_json::from_str(&json).unwrap()])
    };
    assert_eq!(enter(&mut stored(draft::typed("/status")), "↑\r"), "command status []");
    assert_eq!(enter(&mut stored(draft::untyped("/status")), "↑\r"), "hint");
    check(&[("«see /status»\r↑\x01\x04\x04\x04\x04\r", "hint")]);
}

#[test]
fn history_can_be_walked_and_searched_without_losing_the_draft() {
    check(&[
        ("one\rtwo\rmine↑↑↑", "draft one"),
        ("one\rtwo\rmine↑↑↓↓↓", "draft mine"),
        ("Alpha 1\rbeta\ralpha 2\r\x12alp\x12\r", "draft Alpha 1"),
        ("alpha\rmine\x12alp\x1b", "draft mine"),
        ("alpha\rbeta\r\x12«lph»\r", "draft alpha"),
    ]);
}

#[test]
fn edits_work_on_lines_words_and_whole_graphemes() {
    check(&[
        ("a\\\rb\nc\r", "prompt a\nb\nc []"),
        ("a👩‍💻e\u{301}\x7f\x7f", "draft a"),
        ("日本語←x", "draft 日本x語"),
        ("one two\x17three", "draft one three"),
        ("abcd\nxy↑!", "draft ab!cd\nxy"),
    ]);
}

#[test]
fn a_large_paste_is_one_chip_and_is_sent_whole() {
    let mut editor = Editor::new(Vec::new());
    let text = "0123456789abcde\n".repeat(1 << 16);
    editor.paste(&text).unwrap();
    assert_eq!(view(&mut editor, 80).rows[0].to_string(), "> [pasted 65536 lines]");
    assert!(editor.paste(&text.repeat(4)).is_err());
    assert!(enter(&mut editor, "\r") == format!("prompt {text} []"));
}

fn view(editor: &mut Editor, width: usize) -> View {
    let style = Style::new();
    editor.view(width, 5, &Styles { text: style, dim: style, accent: style, selected: style })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_keys_fit_any_window(
        script in "([ab /@日👩\u{200d}\u{301}\u{202e}←↑↓\x01-\x1b\x7f]|«[a\n\t\x1b]{0,30}»){0,60}",
        width in 4_usize..40,
    ) {
        let mut editor = Editor::new(Vec::new());
        enter(&mut editor, &script);
        let View { rows, cursor, menu } = view(&mut editor, width);
        prop_assert!(cursor.1 < rows.len());
        for row in rows.iter().chain(&menu) {
            prop_assert!(row.width() <= width);
            let hidden = |it: char| it.is_control() || it == '\u{202e}';
            prop_assert!(!row.to_string().contains(hidden));
        }
    }
}
