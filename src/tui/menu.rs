//! Menus and pages, which take the keys while they are open.

use std::time::Instant;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use vouchsafe_common::text::clip;

use super::Line;
use super::app::App;
use super::cards::Pen;
use super::draw::{Mode, Pager, PagerAction, PagerRow, Picker, PickerAction, Role, Theme, wrap};
use super::setup::Found;
use crate::keyboard::{Arming, Keystroke};

pub enum Menu {
    Pick {
        picker: Picker,
        among: Among,
    },
    Page {
        pager: Pager,
        opens: Opens,
    },
    /// The address of a model server, during set-up.
    Address(Field),
    /// A new value for the setting with this key.
    Value(&'static str, Field),
    Login(super::login::Login),
    /// Slow work is under way, and its result opens a menu.
    Waiting(&'static str),
}

pub enum Among {
    /// With the theme to go back to.
    Themes(Theme),
    Models(Vec<String>),
    Sessions(Vec<String>),
    Points(Vec<crate::history::Point>),
    Rewindings(crate::history::Point, Vec<crate::undo::Rewinding>),
    Providers(Vec<Found>),
    Efforts(Vec<Option<crate::provider::Effort>>),
    Profiles,
    Settings(Vec<crate::config::Setting>),
    PluginOrders(Vec<String>),
}

/// What Enter on a row leads to, by the row's id.
pub enum Opens {
    Nothing,
    Evidence(Vec<crate::views::Row>),
    Help(Vec<String>),
    Tools(Vec<crate::views::Tool>),
}

/// One short line of text.
#[derive(Default)]
pub struct Field {
    pub text: String,
}

impl Field {
    const MOST: usize = 2_000;

    pub fn key(&mut self, key: KeyEvent) {
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            (KeyCode::Char('u'), true) => self.text.clear(),
            (KeyCode::Char(character), false) => self.paste(character.encode_utf8(&mut [0; 4])),
            (KeyCode::Backspace, _) => drop(self.text.pop()),
            _ => {}
        }
    }

    pub fn paste(&mut self, text: &str) {
        self.text = clip(&(std::mem::take(&mut self.text) + &text.replace('\n', " ")), Self::MOST);
    }

    fn lines(&self, pen: Pen, label: &str) -> Vec<Line> {
        let spans = vec![pen.span(Role::Strong, label), pen.span(Role::Text, &self.shown())];
        wrap(Line::from(spans), pen.width, "".into(), "".into())
    }

    pub fn shown(&self) -> String {
        format!("{}▏", self.text)
    }
}

impl Menu {
    pub fn lines(&self, pen: Pen, height: usize) -> Vec<Line> {
        match self {
            Self::Pick { picker, among: Among::Themes(_) } => {
                let sample = "@@ -1,2 +1,2 @@\n fn total() {\n-    a - b\n+    a + b\n";
                let prose =
                    "A **preview**, with `code`:\n```rust\nlet sum = add(1, \"two\"); // why\n```";
                [pen.markdown(prose), pen.diff(sample), picker.lines(pen.theme, pen.width, height)]
                    .concat()
            }
            Self::Pick { picker, .. } => picker.lines(pen.theme, pen.width, height.min(14)),
            Self::Address(field) => field.lines(pen, "The server's address, up to /v1: "),
            Self::Value(key, field) => {
                field.lines(pen, &format!("{key} (empty for its default): "))
            }
            Self::Login(login) => login.lines(pen),
            Self::Waiting(what) => pen.note(Role::Dim, what),
            Self::Page { .. } => Vec::new(),
        }
    }
}

impl App {
    /// Plain mode has no second screen, so there the rows that match are printed.
    pub fn page(
        &mut self,
        title: &str,
        rows: Vec<PagerRow>,
        filter: &str,
        opens: Opens,
        start: Start,
    ) {
        if self.mode == Mode::Plain {
            let filter = filter.to_lowercase();
            let width = self.feed.pen.width;
            let rows = rows.into_iter().map(|row| row.line);
            let rows = rows.filter(|line| line.to_string().to_lowercase().contains(&filter));
            let rows = rows.flat_map(|line| wrap(line, width, "".into(), "  ".into()));
            return self.feed.block(rows.collect());
        }
        let pager = Pager::new(title, rows).with_filter(filter);
        let pager = if start == Start::End { pager.at_end() } else { pager };
        self.menus.push(Menu::Page { pager, opens });
    }

    pub fn menu_key(&mut self, key: Keystroke) {
        let (Some(mut menu), event) = (self.menus.pop(), key.event()) else { return };
        // A question behind the menu has not been seen yet.
        self.ask.iter_mut().for_each(|ask| ask.arming = Arming::new(Instant::now()));
        let done = match &mut menu {
            Menu::Page { pager, opens } => match (pager.key(event), &*opens) {
                (PagerAction::Close, _) => return,
                (PagerAction::Open(id), Opens::Evidence(rows)) => {
                    let row = rows[id].clone();
                    self.menus.push(menu);
                    self.show_evidence(&row)
                }
                (PagerAction::Open(id), Opens::Tools(tools)) => self.show(&tools[id]),
                (PagerAction::Open(id), Opens::Help(topics)) => self.help(&topics[id]),
                _ => return self.menus.push(menu),
            },
            Menu::Pick { picker, among: Among::Sessions(ids) }
                if let Some(done) =
                    picker.selected().and_then(|at| self.session_key(event, &ids[at])) =>
            {
                done
            }
            Menu::Pick { picker, among } => match (picker.key(event), &*among) {
                (PickerAction::None, among) => {
                    if let (Among::Themes(_), Some(index)) = (among, picker.selected()) {
                        self.feed.pen.theme = Theme::ALL[index];
                    }
                    return self.menus.push(menu);
                }
                (PickerAction::Cancel, _) => return self.abandon(menu),
                (PickerAction::Pick(index), Among::Themes(_)) => {
                    self.theme(Theme::ALL[index].name())
                }
                (PickerAction::Pick(index), Among::Models(ids)) => self.model(&ids[index]),
                (PickerAction::Pick(index), Among::Efforts(all)) => self.set_effort(all[index]),
                (PickerAction::Pick(index), Among::Points(all)) => self.preview_rewind(all, index),
                (PickerAction::Pick(index), Among::Rewindings(point, all)) => {
                    self.confirm_rewind(point.clone(), all[index], key)
                }
                (PickerAction::Pick(index), Among::Sessions(ids)) => {
                    self.resume(&ids[index], key.into_typed().into_grantor("/resume"))
                }
                (PickerAction::Pick(index), Among::Providers(found)) => {
                    self.pick_provider(found, index)
                }
                (PickerAction::Pick(index), Among::Profiles) => self.pick_profile(index, key),
                (PickerAction::Pick(index), Among::Settings(all)) => self.edit_setting(&all[index]),
                (PickerAction::Pick(index), Among::PluginOrders(all)) => {
                    self.plugins(&all[index], key.into_typed().into_grantor("/plugins"))
                }
            },
            Menu::Address(field) if event.code == KeyCode::Enter => {
                self.enter_address(field.text.trim())
            }
            Menu::Value(key, field) if event.code == KeyCode::Enter => {
                let value = Some(field.text.trim()).filter(|it| !it.is_empty());
                self.change_setting(&format!("{key} {}", value.unwrap_or("default")))
            }
            Menu::Login(_) if event.code == KeyCode::Esc => return,
            Menu::Login(login) => match login.key(event) {
                Some(stored) => self.logged_in(stored),
                None => return self.menus.push(menu),
            },
            Menu::Address(_) | Menu::Value(..) | Menu::Waiting(_) if event.code == KeyCode::Esc => {
                return;
            }
            Menu::Address(field) | Menu::Value(_, field) => {
                field.key(event);
                return self.menus.push(menu);
            }
            Menu::Waiting(_) => return self.menus.push(menu),
        };
        self.report(done);
    }

    /// Takes back a preview.
    pub fn abandon(&mut self, menu: Menu) {
        if let Menu::Pick { among: Among::Themes(before), .. } = menu {
            self.feed.pen.theme = before;
        }
        self.ask.iter_mut().for_each(|ask| ask.arming = Arming::new(Instant::now()));
    }

    /// Whether a menu that was waiting for a result is still there to receive it.
    pub fn stop_waiting(&mut self) -> bool {
        self.menus.pop_if(|menu| matches!(menu, Menu::Waiting(_))).is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Top,
    End,
}
