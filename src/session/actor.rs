//! The thread that owns a session. Work runs beside it, one piece at a time, so that it can still
//! take a grant or an interrupt.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, Sender};
use std::thread::{self, Scope};
use std::time::Duration;

use vouchsafe_broker::{Broker, Console, Grant, Grantor, JournalError, Lifetime};
use vouchsafe_common::cancel::Cancel;

use super::ports::Ports;
use super::servers::refused;
use super::work::no_model;
use super::{
    Event, Launch, Live, Message, Request, SessionError, Sink, Work, memory, orders, tools,
};
use crate::agent::{Controls, Metered, Turn};
use crate::config::WorkspaceState;
use crate::config::{Notebook, Progressed};
use crate::extensions::Extensions;
use crate::history::{Logged, Record, Summary, part};
use crate::provider::Model;

pub(super) struct Actor {
    pub launch: Launch,
    pub broker: Console,
    pub extensions: Extensions,
    pub side: super::side::Side,
    pub controls: Controls,
    pub courier: crate::outbox::Courier,
    pub max_requests: u32,
    pub sink: Sink,
    pub own: Sender<Message>,
}

/// What changes as requests arrive.
#[derive(Default)]
struct Desk {
    model: Option<Arc<dyn Model>>,
    waiting: VecDeque<Work>,
    running: Option<Cancel>,
    pinger: Pinger,
    prompted: bool,
    ports: Ports,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Pinger {
    #[default]
    Ready,
    /// What runs is a ping, which gives way to any work.
    Pinging,
    /// It could not even record why it stopped.
    Broken,
}

impl Actor {
    pub fn serve(self, messages: Receiver<Message>) -> Result<(), JournalError> {
        if let Some(problem) = self.broker.probe()?.problem {
            self.warn(format!("commands will be refused: {problem}"));
        }
        thread::scope(|scope| {
            let mut desk = Desk::default();
            loop {
                let idle = desk.running.is_none() && desk.pinger == Pinger::Ready;
                let due = idle.then(|| self.until_ping()).flatten();
                let look = self.look_for_ports(&mut desk.ports, desk.running.is_some());
                let wait = due.into_iter().chain(look).min().unwrap_or(Duration::MAX);
                let message = match messages.recv_timeout(wait) {
                    Ok(message) => message,
                    Err(_) if Some(wait) != due => continue,
                    Err(_) => match self.start_ping(&mut desk, scope) {
                        Ok(()) => continue,
                        failed => Message::Pinged(failed),
                    },
                };
                match message {
                    Message::Request(request) => {
                        let handled = self.handle(request, &mut desk);
                        let followed = self.side.follow(&self.broker).map_err(Into::into);
                        if let Err(error) = followed.and(handled) {
                            (self.sink)(Event::Refused(error));
                        }
                    }
                    Message::WorkOver(end) => {
                        desk.running = None;
                        self.courier.nudge();
                        let warnings = self.extensions.warnings(&self.broker);
                        warnings.into_iter().for_each(|warning| self.warn(warning));
                        (self.sink)(Event::WorkOver(end));
                    }
                    Message::Pinged(end) => {
                        desk.pinger = if end.is_ok() { Pinger::Ready } else { Pinger::Broken };
                        desk.running = None;
                        self.courier.nudge();
                        end.unwrap_or_else(|error| (self.sink)(Event::Refused(error)));
                    }
                    Message::Tools(to) => drop(
                        to.send(tools::list(&self.broker, &self.extensions).map_err(Into::into)),
                    ),
                    Message::Settle(done) => {
                        self.review();
                        drop(done.send(self.broker.log().commit().map_err(Into::into)));
                    }
                    Message::Jobs(to) => drop(to.send(self.broker.job_views())),
                    Message::Extensions(to) => {
                        let refreshed = self.extensions.refresh(&self.broker);
                        let report = refreshed.map(|()| self.extensions.report(&self.broker));
                        drop(to.send(report.map_err(Into::into)));
                    }
                    Message::Preview(point, to) => drop(to.send(
                        crate::undo::preview_rewind(&self.broker, &point).map_err(Into::into),
                    )),
                    Message::Close => break,
                }
                if let Err(error) = self.start_next(&mut desk, scope) {
                    (self.sink)(Event::WorkOver(Err(error)));
                }
            }
            desk.running.iter().for_each(Cancel::cancel);
        });
        let id = self.broker.log().state().id.clone();
        let side_closed = self.side.abandon();
        self.extensions.servers.close();
        self.broker.close().and(side_closed)?;
        // Made now, so that no listing has to read this journal.
        Summary::of(&self.launch.dirs.store().glance(&id)?);
        Ok(())
    }

    pub(super) fn warn(&self, message: String) {
        (self.sink)(Event::Live(Live::Warning { message }));
    }

    pub(super) fn turn<'a>(
        &'a self,
        broker: &'a Broker,
        model: &'a Metered<'a>,
        cancel: &'a Cancel,
        live: &'a (dyn Fn(Live) + Sync),
    ) -> Turn<'a> {
        let extensions = &self.extensions;
        let max_requests = self.max_requests;
        Turn { broker, extensions, model, cancel, max_requests, live, controls: &self.controls }
    }

    pub(super) fn notebook(&self) -> Notebook {
        Notebook::new(&self.launch.dirs, &self.launch.workspace)
    }

    /// Files also change outside vouchsafe, which ends marks and makes vouches lapse.
    pub(super) fn review(&self) {
        if let Err(why) = self.broker.review() {
            self.warn(why.to_string());
        }
    }

    fn handle(&self, request: Request, desk: &mut Desk) -> Result<(), SessionError> {
        match request {
            Request::Work(work) => {
                if desk.pinger == Pinger::Pinging {
                    desk.running.iter().for_each(Cancel::cancel);
                }
                desk.waiting.push_back(work);
            }
            Request::KeepWarm { warming, by } => {
                self.broker.log().append(Record::KeepWarm { warming, by: by.who() }, &[])?;
            }
            Request::Switch { switch, by } => self.switch(&switch, &by)?,
            Request::Interrupt => {
                let dropped = std::mem::take(&mut desk.waiting);
                if desk.pinger == Pinger::Pinging {
                    dropped.into_iter().for_each(|work| self.give_back(work));
                }
                desk.running.iter().for_each(Cancel::cancel);
            }
            Request::GiveWay(waits) => self.controls.gives_way.store(waits, Relaxed),
            Request::Rest => self.broker.rest(),
            Request::UseModel(model) => desk.model = Some(model),
            Request::NoteModel(info) => self.broker.log().note_model(&info)?,
            Request::Budget { allowance, by } => {
                self.launch.admit(&allowance)?;
                orders::set_budget(&self.broker, allowance, by.who())?;
            }
            Request::Client { client, name } => self.broker.note_client(client, &name)?,
            Request::NotePing(ping) => self.broker.log().append(Record::Ping(ping), &[])?,
            Request::Trace { capture, by } => {
                self.broker.log().append(Record::TraceNext { capture, by: by.who() }, &[])?
            }
            Request::Grant { grants, by, lifetime } => {
                let granted = grants.into_iter().try_for_each(|it| self.grant(it, &by, lifetime));
                self.broker.log().commit()?;
                granted?;
            }
            Request::TrustFiles { seen, by } => {
                if let changed @ 1.. = self.broker.trust_files(&seen, &by)? {
                    let files = vouchsafe_common::text::count(changed, "file");
                    self.warn(format!("still marked: {files} that changed since you looked"));
                }
                self.handle(Request::ReloadPolicy, desk)?;
            }
            Request::ReloadPolicy => {
                let now = self.broker.log().state().authority.clone();
                self.broker.reload_policy(
                    self.launch.again().policy(&now.ground, Some(&now), &[])?.policy,
                )?;
            }
            Request::Plugins { order, by } => self.switch_plugins(&order, &by)?,
            Request::Steer { thread, text, by } => {
                if !orders::steer(&self.broker, &thread, &text, &by)? {
                    return Err(SessionError::Refused(format!("Not sent: {thread} has ended.")));
                }
            }
            Request::OfferServers(file) => self.extensions.servers.offer(file),
            Request::Server { name, order } => {
                let servers = &self.extensions.servers;
                servers.order(&self.broker, name.as_deref(), order).map_err(refused)?;
            }
            Request::Pin { pinning, by } => orders::pin(&self.broker, pinning, &by)?,
            Request::Job { id, order, by } => {
                orders::order_job(&self.broker, &id, &order, by, &Cancel::new()?)?
            }
            Request::Export { path, by } => orders::export(&self.broker, &path, &by)?,
            Request::Memory { order, by } => {
                memory::change_notes(&self.broker, &self.notebook(), order, by)?
            }
            Request::Rename(name) => {
                let mut log = self.broker.log();
                log.append(Record::Named {}, &[(part::SUMMARY, name.as_bytes())])?;
                log.commit()?;
            }
        }
        Ok(())
    }

    fn grant(&self, grant: Grant, by: &Grantor, lifetime: Lifetime) -> Result<(), SessionError> {
        let before = self.broker.log().state().authority.clone();
        // Trust and reach decide which policy files count, so a bad file stops the grant.
        let reloaded =
            matches!(grant, Grant::Trust(_) | Grant::AddDirectory(_) | Grant::Expand { .. })
                .then(|| self.launch.again().policy(&before.ground, Some(&before), &[&grant]))
                .transpose()?;
        self.broker.grant(grant, by, lifetime)?;
        if let Some(loaded) = reloaded
            && self.broker.reload_policy(loaded.policy)?
        {
            loaded.warnings.into_iter().for_each(|warning| self.warn(warning));
        }
        Ok(())
    }

    fn start_next<'scope>(
        &'scope self,
        desk: &mut Desk,
        scope: &'scope Scope<'scope, '_>,
    ) -> Result<(), SessionError> {
        if desk.running.is_some() {
            return Ok(());
        }
        let Some(work) = desk.waiting.pop_front() else { return Ok(()) };
        self.controls.gives_way.store(false, Relaxed);
        // A client lists the tools each time that it starts, which is no use of the session.
        let lists = matches!(work, Work::Serve(super::ServedRequest::List));
        if !lists && !std::mem::replace(&mut desk.prompted, true) {
            let id = self.broker.log().state().id.clone();
            // An outside agent's calls are nothing that `--continue` could go on from.
            let served = matches!(work, Work::Serve(_));
            let progressed = if served { Progressed::Run } else { Progressed::Conversation };
            self.launch.dirs.note_session(&self.launch.workspace, &id, progressed)?;
        }
        let cancel = Cancel::new()?;
        let model = desk.model.clone();
        desk.running = Some(cancel.clone());
        scope.spawn(move || {
            let end = unless_it_panics(|| self.perform(work, model.as_deref(), &cancel));
            let _ = self.own.send(Message::WorkOver(end));
        });
        Ok(())
    }

    fn start_ping<'scope>(
        &'scope self,
        desk: &mut Desk,
        scope: &'scope Scope<'scope, '_>,
    ) -> Result<(), SessionError> {
        let model = desk.model.clone().ok_or_else(no_model)?;
        let cancel = Cancel::new()?;
        desk.running = Some(cancel.clone());
        desk.pinger = Pinger::Pinging;
        scope.spawn(move || {
            drop(self.own.send(Message::Pinged(unless_it_panics(|| self.ping(&*model, &cancel)))));
        });
        Ok(())
    }
}

/// A client that never heard of the end would wait for ever.
fn unless_it_panics<T>(work: impl FnOnce() -> Result<T, SessionError>) -> Result<T, SessionError> {
    let work = std::panic::AssertUnwindSafe(work);
    std::panic::catch_unwind(work).unwrap_or(Err(SessionError::Crashed))
}
