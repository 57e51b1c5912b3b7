//! The live area beneath the scrollback: what is arriving, a question or menu, the editor and the
//! footer.

use std::io;

use vouchsafe_common::text::{clip, count};
use vouchsafe_policy::{Mode as WorkMode, Profile};
use vouchsafe_sandbox::Tier;

use super::app::App;
use super::ask::Ask;
use super::cards::Pen;
use super::draw::{Mode, Role, Theme};
use super::editor::Styles;
use super::menu::Menu;
use super::offer::Offers;
use super::{Line, Span};
use crate::history::Band;

const JOB_ROWS: usize = 8;
const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];

impl App {
    pub fn draw(&mut self) -> io::Result<()> {
        let pen = self.feed.pen;
        let height = self.screen.size().1;
        let covered = self.ask.is_some() || !self.menus.is_empty();
        self.offers.iter_mut().for_each(if covered { Offers::hide } else { Offers::was_drawn });
        if let Some(Menu::Page { pager, .. }) = self.menus.last_mut() {
            return self.screen.overlay(|frame| pager.render(frame, pen.theme));
        }
        let rich = self.mode == Mode::Rich;
        let mut rows = Vec::new();
        if rich && self.ask.is_none() {
            rows.extend(self.attached_job());
            rows.extend(self.feed.unfinished());
            rows.extend(self.agent_rows());
            rows.drain(..rows.len().saturating_sub(height / 2));
            rows.extend(self.spinner());
            rows.extend(self.offer_rows());
            rows.extend(self.queue.iter().take(3).map(|queued| {
                let when = if queued.steers { "goes with the next request" } else { "queued" };
                let row = format!("  {when}: {}", clip(&queued.shown, pen.width));
                pen.one_line(vec![pen.span(Role::Dim, &row)])
            }));
        }
        let mut cursor = None;
        let mut beneath = Vec::new();
        if let Some(menu) = self.menus.last() {
            rows.extend(menu.lines(pen, if rich { height.saturating_sub(4) } else { 4 }));
        } else {
            rows.extend(self.ask.iter().flat_map(|ask| ask.lines(pen, self.mode)));
            // With a question open, an empty editor would only compete with it.
            if self.ask.is_none() || !self.editor.is_empty() {
                let style = |role| pen.theme.style(role);
                let [text, dim, accent, selected] =
                    [Role::Text, Role::Dim, Role::Accent, Role::Selected].map(style);
                let view = self.editor.view(
                    pen.width,
                    (height / 3).max(1),
                    &Styles { text, dim, accent, selected },
                );
                let rule = rich.then(|| Line::from(pen.span(Role::Dim, &"─".repeat(pen.width))));
                rows.extend(rule.clone());
                cursor = Some((view.cursor.0, rows.len() + view.cursor.1));
                rows.extend(view.rows);
                rows.extend(rule);
                beneath = view.menu;
            }
        }
        if rich {
            rows.extend(beneath);
            rows.extend(self.hint.iter().flat_map(|hint| pen.note(Role::Warn, hint)));
            rows.extend(self.footer());
        } else if let Some(hint) = self.hint.take() {
            self.feed.note(Role::Warn, &hint);
        }
        self.screen.draw(&self.feed.take_finished(), &rows, cursor)?;
        self.ask.iter_mut().filter(|_| self.menus.is_empty()).for_each(Ask::was_drawn);
        Ok(())
    }

    fn attached_job(&self) -> Vec<Line> {
        let (pen, Some(id)) = (self.feed.pen, &self.attached) else { return Vec::new() };
        let running =
            self.session.jobs().into_iter().find(|job| job.id == *id && job.ended.is_none());
        let Some(job) = running else { return Vec::new() };
        let heading = pen.span(Role::Accent, &format!("▸ {id} {}", clip(&job.command, pen.width)));
        let latest: Vec<_> = job.latest.lines().rev().take(JOB_ROWS).collect();
        let rows = latest
            .iter()
            .rev()
            .map(|line| pen.span(Role::Dim, &format!("  │ {}", clip(line, pen.width))));
        [heading].into_iter().chain(rows).map(|span| pen.one_line(vec![span])).collect()
    }

    fn spinner(&self) -> Option<Line> {
        let pen = self.feed.pen;
        let elapsed = self.busy?.elapsed();
        let frame = SPINNER[(elapsed.as_millis() / 100) as usize % SPINNER.len()];
        let time = match elapsed.as_secs() {
            seconds @ ..60 => format!("{seconds}s"),
            seconds => format!("{}m {:02}s", seconds / 60, seconds % 60),
        };
        let esc = if self.lacks_input().is_none() { " · esc interrupts" } else { "" };
        Some(pen.one_line(vec![
            pen.span(Role::Accent, &format!("{frame} {}", self.feed.doing())),
            pen.span(Role::Dim, &format!(" {time}{esc}")),
        ]))
    }

    /// It takes more rows rather than leave anything out.
    pub fn footer(&self) -> Vec<Line> {
        let pen = self.feed.pen;
        let state = &self.state;
        let authority = &state.authority;
        let unusual = |when: bool, role| if when { role } else { Role::Dim };
        let model = self.models.name().or(state
            .model
            .as_ref()
            .filter(|_| self.models.is_set())
            .map(|it| &*it.model));
        let model = match model {
            Some(model) => (Role::Dim, clip(model, 32)),
            None if self.models.is_set() => (Role::Dim, "model unknown".to_owned()),
            None => (Role::Warn, "no model".to_owned()),
        };
        let sandbox = match state.confinement.as_ref().map(|confinement| confinement.tier) {
            Some(Tier::None) => (Role::Bad, "no sandbox".to_owned()),
            Some(tier) => (Role::Dim, format!("sandbox {}", crate::views::token(&tier))),
            None => (Role::Dim, "sandbox ?".to_owned()),
        };
        let taint =
            if authority.tainted() { (Role::Warn, "tainted") } else { (Role::Dim, "clean") };
        let cost = state.cost_usd().map_or("cost ?".to_owned(), |usd| format!("${usd:.2}"));
        let parts = [
            model,
            (unusual(authority.mode == WorkMode::Plan, Role::Accent), authority.mode.to_string()),
            (
                unusual(authority.profile() == Profile::FullAccess, Role::Bad),
                authority.profile().to_string(),
            ),
            sandbox,
            (taint.0, taint.1.to_owned()),
            context(state.context_percent(), pen.theme),
            (Role::Dim, cost),
        ];
        let running = self.running_jobs();
        let jobs = (running > 0).then(|| (Role::Accent, count(running, "job")));
        let verb = if self.lacks_input().is_none() { "steering" } else { "following" };
        let watched = self.watching.as_ref().map(|it| (Role::Accent, format!("{verb} {}", it.id)));
        let seat = self.seat.as_ref().map(|seat| seat.badge());
        joined(
            pen,
            parts
                .into_iter()
                .chain(jobs)
                .chain(watched)
                .chain(seat)
                .map(|(role, text)| pen.span(role, &text)),
        )
    }
}

fn context(percent: Option<u64>, theme: Theme) -> (Role, String) {
    let Some(percent) = percent else { return (Role::Dim, "ctx ?".to_owned()) };
    let band = Band::of(percent);
    let role = match band {
        Band::Green => Role::Good,
        Band::Amber | Band::Orange => Role::Warn,
        Band::Red => Role::Bad,
    };
    let named = band != Band::Green || theme == Theme::NoColour;
    let band = crate::views::token(&band);
    (role, if named { format!("ctx {percent}% {band}") } else { format!("ctx {percent}%") })
}

/// As many parts on each row as fit, none of them split.
fn joined(pen: Pen, parts: impl IntoIterator<Item = Span>) -> Vec<Line> {
    let between = pen.span(Role::Dim, " · ");
    let mut rows: Vec<Line> = Vec::new();
    for part in parts {
        match rows
            .last_mut()
            .filter(|row| row.width() + between.width() + part.width() <= pen.width)
        {
            Some(row) => row.spans.extend([between.clone(), part]),
            None => rows.push(pen.one_line(vec![part])),
        }
    }
    rows
}
