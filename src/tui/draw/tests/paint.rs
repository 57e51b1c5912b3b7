use proptest::prelude::*;
use ratatui::buffer::Buffer;

use super::seeded;
use crate::tui::draw::paint::{Narrowing, Painter};
use crate::tui::draw::*;

fn lines(texts: &[&str]) -> Vec<Line> {
    texts.iter().map(|text| Line::raw(text.to_string())).collect()
}

fn painter(mode: Mode) -> Painter {
    Painter::new(mode, Narrowing::Reflows, (20, 5))
}

fn terminal(rows: u16) -> vt100::Parser {
    vt100::Parser::new(rows.try_into().unwrap(), 20.try_into().unwrap(), 1000)
}

/// The scrollback and then the screen.
fn everything(terminal: &mut vt100::Parser) -> String {
    let screen = terminal.screen_mut();
    screen.set_scrollback(usize::MAX);
    let mut rows = Vec::new();
    for back in (0..screen.scrollback()).rev() {
        rows.extend(screen.rows(0, 20).next());
        screen.set_scrollback(back);
    }
    rows.extend(screen.rows(0, 20));
    rows.join("\n").trim_end().to_owned()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn finished_rows_appear_once_above_the_live_area(
        frames in prop::collection::vec((0..3usize, prop::collection::vec("a|日{10}|b{20}", 0..8), 0..8usize, any::<bool>()), 1..12),
        mode in prop::sample::select(vec![Mode::Rich, Mode::Plain]),
    ) {
        let mut painter = painter(mode);
        let mut terminal = terminal(5);
        let mut history = Vec::new();
        for (count, live, row, overlay) in frames {
            if overlay {
                terminal.process(painter.overlay(&Buffer::with_lines(["over"])).as_bytes());
                prop_assert!(terminal.screen().contents().contains("over"));
                prop_assert_eq!(terminal.screen().alternate_screen(), mode == Mode::Rich);
            }
            let finished: Vec<_> = (0..count).map(|n| (history.len() + n).to_string()).collect();
            let rows = |texts: &[String]| texts.iter().cloned().map(Line::raw).collect::<Vec<_>>();
            terminal.process(painter.draw(&rows(&finished), &rows(&live), Some((1, row))).as_bytes());
            history.extend(finished);
            let expected = [&history, &live[live.len().saturating_sub(5)..]].concat().join("\n");
            prop_assert_eq!(everything(&mut terminal), expected);
        }
    }
}

#[test]
fn only_changed_rows_are_written() {
    let mut painter = painter(Mode::Rich);
    painter.draw(&[], &lines(&["same", "old"]), None);
    let bytes = painter.draw(&[], &lines(&["same", "new"]), None);
    assert!(bytes.contains("new") && !bytes.contains("same"));
    assert!(bytes.starts_with("\x1b[?2026h") && bytes.ends_with("\x1b[?2026l"));
    assert_eq!(painter.draw(&[], &lines(&["same", "new"]), None), "");
}

#[test]
fn a_control_character_in_a_span_is_shown_and_not_obeyed() {
    let mut terminal = terminal(5);
    let rows = lines(&["a\x1b[2J\rb"]);
    terminal.process(painter(Mode::Rich).draw(&rows, &rows, None).as_bytes());
    assert_eq!(everything(&mut terminal), [r"a\u{1b}[2J\rb"; 2].join("\n"));
}

#[test]
fn plain_mode_has_no_styles_and_echoes_typing() {
    let mut painter = painter(Mode::Plain);
    let row = |text| [Line::styled(text, Theme::Dark.style(Role::Bad))];
    let bytes = painter.draw(&[], &row("> a"), Some((3, 0)));
    assert!(!bytes.contains('m') && !bytes.contains("2026"));
    assert_eq!(painter.draw(&[], &row("> a日"), Some((5, 0))), "日");
}

#[test]
fn narrowing_counts_the_rows_that_the_terminal_adds() {
    for (narrowing, up) in [(Narrowing::Reflows, "\x1b[3A"), (Narrowing::Clips, "\x1b[1A")] {
        let mut painter = Painter::new(Mode::Rich, narrowing, (20, 5));
        painter.draw(&[], &lines(&[&"a".repeat(20), &"b".repeat(15)]), Some((12, 1)));
        painter.resized(10, 5);
        assert!(painter.erase().starts_with(up));
    }
}
