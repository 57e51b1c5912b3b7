//! Subagents on the screen: their progress, and the one thread that is watched and steered.

use vouchsafe_common::text::{clip, count};

use super::Line;
use super::app::App;
use super::draw::Role;
use super::feed::Feed;
use super::work::Queued;
use crate::config::UsageError;
use crate::history::{self, Thread, thread_of};
use crate::keyboard::Typed;
use crate::session::{Live, Request, SessionError};
use crate::views::Item;

pub struct Watch {
    pub id: String,
    /// Draws the thread as the main feed draws the conversation, and hands its rows over.
    feed: Feed,
}

impl App {
    /// `/watch`. A name stands for that agent's latest thread, and none for the first that runs.
    pub(super) fn watch(&mut self, name: &str) -> Result<(), SessionError> {
        let threads = &self.state.threads;
        let name = name.to_lowercase();
        let of_agent = |it: &&Thread| it.agent.name == name;
        let found = match name.as_str() {
            "main" => None,
            "" if self.watching.is_some() => None,
            "" => Some(threads.running().next().or(threads.all.last())),
            id => Some(threads.get(id).or_else(|| {
                threads.running().find(of_agent).or_else(|| threads.all.iter().rfind(of_agent))
            })),
        };
        let none = || match threads.all.len() {
            0 => UsageError("Nothing has been delegated yet.".to_owned()),
            _ => UsageError("There is no such subagent. /workflows lists them.".to_owned()),
        };
        let id = found.map(|it| it.map(|it| it.id.clone()).ok_or_else(none)).transpose()?;
        self.switch_to(id)
    }

    /// Alt-Down and Alt-Up go round the main conversation and the subagents that run.
    pub(super) fn watch_next(&mut self, forward: bool) {
        let now = self.watching.as_ref().map(|it| &it.id);
        let open = self.state.threads.all.iter().filter(|it| it.running || Some(&it.id) == now);
        let ring: Vec<_> = [None].into_iter().chain(open.map(|it| Some(&it.id))).collect();
        if ring.len() == 1 {
            self.hint = Some("No subagent is running. /watch NAME shows one that ended.".into());
            return;
        }
        let at = ring.iter().position(|it| *it == now).unwrap_or(0);
        let next = ring[(at + if forward { 1 } else { ring.len() - 1 }) % ring.len()].cloned();
        let switched = self.switch_to(next);
        self.report(switched);
    }

    fn switch_to(&mut self, id: Option<String>) -> Result<(), SessionError> {
        let Some(id) = id else {
            self.leave_thread();
            return Ok(());
        };
        let mut feed = Feed::new(self.feed.pen.theme, self.feed.pen.width, self.mode);
        feed.show_reasoning = self.feed.show_reasoning;
        let stored = self.feed.archived.then(|| self.stored_items()).transpose()?;
        for item in stored.as_ref().unwrap_or(&self.feed.items) {
            match item {
                Item::Agent { agent, item } if *agent == id => feed.show(*item.clone()),
                _ => {}
            }
        }
        let running = self.state.threads.get(&id).is_some_and(|it| it.running);
        self.feed.gap();
        let heading = match running {
            true if self.lacks_input().is_some() => {
                format!("Watching {id}. /watch main goes back.")
            }
            true => format!("Watching {id}. Enter steers it, and /watch main goes back."),
            false => format!("{id}, which has ended:"),
        };
        self.feed.note(Role::Accent, &heading);
        self.feed.block(feed.take_finished());
        self.watching = running.then_some(Watch { id, feed });
        Ok(())
    }

    fn leave_thread(&mut self) {
        if self.watching.take().is_some() {
            self.feed.gap();
            self.feed.note(Role::Accent, "Back in the main conversation.");
        }
    }

    /// Words that are half typed for a subagent must not go to the main conversation unnoticed.
    pub(super) fn leave_ended_thread(&mut self) {
        let runs = |it: &Watch| self.state.threads.get(&it.id).is_some_and(|it| it.running);
        if self.editor.is_empty() && !self.watching.as_ref().is_some_and(runs) {
            self.leave_thread();
        }
    }

    pub(super) fn draw_record(&mut self, line: &history::Line) {
        self.feed.receipts.items(line).into_iter().for_each(|item| self.draw_item(item));
        self.leave_ended_thread();
    }

    pub(super) fn draw_item(&mut self, item: Item) {
        match (&mut self.watching, item) {
            (Some(watch), Item::Agent { agent, item }) if agent == watch.id => {
                watch.feed.set_width(self.feed.pen.width);
                watch.feed.asked_about.clone_from(&self.feed.asked_about);
                watch.feed.show(*item.clone());
                self.feed.print(watch.feed.take_finished());
                self.feed.items.push(Item::Agent { agent, item });
            }
            (_, item) => self.feed.show(item),
        }
    }

    pub(super) fn draw_live(&mut self, live: Live) {
        let thread = match &live {
            Live::Agent { agent, .. } => Some(agent.as_str()),
            Live::Output { operation_id, .. } => thread_of(operation_id),
            _ => None,
        };
        match (&mut self.watching, thread) {
            (Some(watch), Some(id)) if id == watch.id => {
                watch.feed.live(if let Live::Agent { event, .. } = live { *event } else { live });
                self.feed.print(watch.feed.take_finished());
            }
            (_, Some(_)) if matches!(live, Live::Output { .. }) => {}
            _ => self.feed.live(live),
        }
    }

    /// Enter, while a thread is watched.
    pub(super) fn steer(&mut self, text: String, attaches: bool, typed: Typed) {
        let Some(thread) = self.watching.as_ref().map(|it| it.id.clone()) else { return };
        let said = |app: &Self| app.state.threads.get(&thread).map(|it| it.steering.len());
        let before = said(self);
        let by = typed.into_grantor("enter");
        self.send_and_settle(Request::Steer { thread: thread.clone(), text: text.clone(), by });
        if said(self) == before {
            self.leave_thread();
            self.hand_back([Queued::text(text)]);
        } else if attaches {
            self.hint = Some("A subagent gets the words alone: @ attaches nothing here.".into());
        }
    }

    /// For the live area: what the watched thread is at, then a row for each that runs.
    pub(super) fn agent_rows(&self) -> Vec<Line> {
        let pen = self.feed.pen;
        let watched = self.watching.as_ref();
        let mut rows = watched.map(|it| it.feed.unfinished()).unwrap_or_default();
        rows.extend(self.state.threads.running().map(|it| {
            let mark = if watched.is_some_and(|watch| watch.id == it.id) { "●" } else { "○" };
            let doing = it.doing.as_ref().or(it.task.as_ref()).map_or("", String::as_str);
            let tokens = it.usage.input_tokens.saturating_add(it.usage.output_tokens);
            pen.one_line(vec![
                pen.span(Role::Accent, &format!("{mark} {}", it.id)),
                pen.span(Role::Dim, &format!(" {} · {tokens} tokens · ", count(it.calls, "call"))),
                pen.span(Role::Text, &clip(doing, pen.width)),
            ])
        }));
        if watched.is_none() && !rows.is_empty() {
            rows.push(pen.one_line(vec![pen.span(Role::Dim, "  alt+down watches one")]));
        }
        rows
    }
}
