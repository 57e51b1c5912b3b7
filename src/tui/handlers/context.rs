//! `/compact`, `/context pin` and `/rewind`.

use vouchsafe_broker::Grantor;
use vouchsafe_common::text::{Inert, clip, count};

use super::{App, Done, first_word, refuse, usage};
use crate::commands::Command;
use crate::history::{Pinning, Point};
use crate::keyboard::Keystroke;
use crate::session::{Request, Work};
use crate::tui::draw::{Choice, Picker, Role};
use crate::tui::menu::{Among, Menu};
use crate::undo::{OnEdit, Rewinding};

const MAX_FOCUS: usize = 2_000;

impl App {
    pub(super) fn compact(&mut self, focus: &str) -> Done {
        if focus.chars().count() > MAX_FOCUS {
            return Err(refuse(format!("A focus has at most {MAX_FOCUS} characters.")));
        }
        if !self.models.is_set() {
            return Err(refuse(self.models.advice()));
        }
        self.start_alone(Work::Compact { focus: focus.to_owned() })
    }

    pub(super) fn pin(&mut self, words: &str, by: Grantor) -> Done {
        let (verb, number) = first_word(words);
        let turn = (!number.is_empty()).then(|| number.parse()).transpose();
        let pinning = match (verb.as_str(), turn) {
            ("pin", Ok(turn)) => Pinning::Pin(turn),
            ("unpin", Ok(turn)) => Pinning::Unpin(turn),
            _ => return Err(usage(Command::Context)),
        };
        self.send(Request::Pin { pinning, by });
        Ok(())
    }

    pub(super) fn rewind(&mut self, words: &str) -> Done {
        let turn = (!words.is_empty()).then(|| words.parse::<u64>()).transpose();
        let turn = turn.map_err(|_| usage(Command::Rewind))?;
        self.require_idle()?;
        let points = Point::all(&self.launch.dirs.store(), &self.session.id)?;
        if let Some(turn) = turn {
            let index = points.iter().position(|it| it.turn == turn);
            let none =
                || refuse(format!("There is no turn {turn} to go back to. /rewind lists them."));
            return self.preview_rewind(&points, index.ok_or_else(none)?);
        }
        let last = points.len().checked_sub(1);
        let last = last.ok_or_else(|| refuse("There is no turn to rewind.".to_owned()))?;
        let choice = |it: &Point| Choice { label: format!("turn {}", it.turn), note: opening(it) };
        let choices = points.iter().map(choice).collect();
        let picker = Picker::new("Go back to before which prompt?", choices, last);
        self.menus.push(Menu::Pick { picker, among: Among::Points(points) });
        Ok(())
    }

    pub(in crate::tui) fn preview_rewind(&mut self, points: &[Point], index: usize) -> Done {
        let point = points[index].clone();
        let files = self.session.preview_rewind(point.clone())?;
        let turns = count(points.len() - index, "turn");
        self.feed.note(Role::Strong, &format!("Before turn {}: {}", point.turn, opening(&point)));
        self.feed.note(Role::Text, &format!("Would take {turns} out of the context"));
        files.text.lines().for_each(|line| self.feed.note(Role::Text, line));
        let taint = if self.state.authority.tainted() { "the taint, " } else { "" };
        let stays =
            format!("Nothing changes in {taint}the grants, git's commits or the journal's past.");
        self.feed.note(Role::Dim, &stays);

        let (on_edit, note) = match files.meets_edits {
            true => (OnEdit::Skip, "except those that someone else changed"),
            false => (OnEdit::Refuse, ""),
        };
        let mut offers = vec![(Rewinding::Conversation, "The conversation only", "")];
        if files.restores_any {
            offers.insert(0, (Rewinding::Both(on_edit), "The conversation and the files", note));
            offers.push((Rewinding::Files(on_edit), "The files only", note));
        }
        let choices = offers.iter().map(|(_, label, note)| Choice {
            label: (*label).to_owned(),
            note: (*note).to_owned(),
        });
        let picker = Picker::new("Rewind what?", choices.collect(), 0);
        let among = Among::Rewindings(point, offers.into_iter().map(|(what, ..)| what).collect());
        self.menus.push(Menu::Pick { picker, among });
        Ok(())
    }

    pub(in crate::tui) fn confirm_rewind(
        &mut self,
        point: Point,
        what: Rewinding,
        key: Keystroke,
    ) -> Done {
        let by = key.into_typed().into_grantor("/rewind");
        self.start_alone(Work::Rewind { point, what, by })
    }
}

fn opening(point: &Point) -> String {
    let prompt = point.prompt.as_deref().unwrap_or("(erased)");
    Inert::line(&clip(prompt, 100).replace('\n', " ")).to_string()
}
