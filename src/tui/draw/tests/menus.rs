use crossterm::event::KeyCode::{self, *};
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::texts;
use crate::tui::draw::*;

fn pager(count: usize, id: fn(usize) -> Option<usize>) -> Pager {
    let row = |n| PagerRow { line: format!("Row {n}").into(), id: id(n) };
    Pager::new("title", (0..count).map(row).collect())
}

fn shown(pager: &mut Pager, width: u16, height: u16) -> String {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    terminal.draw(|frame| pager.render(frame, Theme::Dark)).unwrap();
    terminal.backend().buffer().content.iter().map(|cell| cell.symbol()).collect()
}

fn press(pager: &mut Pager, keys: &[KeyCode]) -> PagerAction {
    keys.iter().fold(PagerAction::None, |_, &key| pager.key(key.into()))
}

#[test]
fn a_long_list_is_filtered_and_opened_by_id() {
    let mut pager = pager(100_000, Some).at_end();
    assert!(shown(&mut pager, 20, 10).contains("› Row 99999"));
    assert_eq!(press(&mut pager, &[Up, Enter]), PagerAction::Open(99_998));
    pager.paste("rOW 7777\n");
    assert_eq!(press(&mut pager, &[Enter, Down, Enter]), PagerAction::Open(77_770));
    assert_eq!(press(&mut pager, &[Char('/'), Char('q'), Enter, Enter]), PagerAction::None);
    assert_eq!(press(&mut pager, &[Char('q')]), PagerAction::Close);
}

#[test]
fn rows_without_an_id_are_scrolled_through_and_never_opened() {
    let mut pager = pager(30, |n| (n % 20 == 1).then_some(n));
    shown(&mut pager, 20, 8);
    assert_eq!(press(&mut pager, &[Down; 8]), PagerAction::None);
    assert!(shown(&mut pager, 20, 8).contains("Row 12"));
    assert_eq!(press(&mut pager, &[Enter]), PagerAction::None);
    assert_eq!(press(&mut pager, &[PageDown, PageDown, Enter]), PagerAction::Open(21));
}

#[test]
fn the_pager_keeps_its_end_through_any_size() {
    let mut pager = pager(20, Some);
    for (width, height) in [(0, 0), (1, 1), (3, 50), (80, 2), (5, 5)] {
        shown(&mut pager, width, height);
        assert_eq!(press(&mut pager, &[PageDown, Up, PageUp, End, Enter]), PagerAction::Open(19));
    }
}

#[test]
fn the_picker_scrolls_and_picks_by_original_index() {
    let choices = (0..30).map(|n| Choice { label: format!("M{n}"), note: String::new() });
    let mut picker = Picker::new("Model", choices.collect(), 25);
    for height in 0..40 {
        let rows = texts(&picker.lines(Theme::Dark, 20, height));
        assert!(rows.len() <= height && (height == 0 || rows.contains(&"› M25".to_owned())));
    }
    let mut press = |key: KeyCode| picker.key(key.into());
    let actions = [Char('m'), Char('2'), Down, Enter, Char('z'), Enter, Esc].map(&mut press);
    assert_eq!(
        [actions[3], actions[5], actions[6]],
        [PickerAction::Pick(20), PickerAction::None, PickerAction::Cancel]
    );
}
