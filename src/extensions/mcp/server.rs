//! One server's life: starting it, comparing its tools with the pin, calling it, and its failures.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use serde_json::{Map, Value};
use vouchsafe_broker::{Call, Consent, Labelled, Refusal};
use vouchsafe_common::sync::{lock, lock_unless};
use vouchsafe_common::text::clip;
use vouchsafe_policy::{Mode, Trust};

use super::State;
use super::connection::{Connection, Hosting};
use super::definition::{Definition, Place};
use super::login::{Login, LoginStep, advice};
use super::recipe::Recipe;
use crate::config::{Dirs, Pin, PinFile};
use crate::mcp_client::{Catalog, ENDED, Lapse, Silence};

/// This many failures with no answered call between them quarantine it.
const MAX_FAILURES: u32 = 3;
/// For a program that has closed its output, to learn how it ended.
const LAST_WORDS: Duration = Duration::from_secs(2);
/// For a program whose input has been closed, to save its work and end.
const PARTING: Duration = Duration::from_secs(1);

pub struct Server {
    pub definition: Definition,
    file: PinFile,
    dirs: Dirs,
    life: Mutex<Life>,
    /// Held while it starts and its tools are put to a person.
    starting: Mutex<()>,
    /// It ends the calls in flight, and lasts until they are over.
    interrupted: AtomicBool,
    pub(super) calls: AtomicUsize,
}

#[derive(Default)]
pub(super) struct Life {
    pub recipe: Option<Recipe>,
    /// What keeps it from starting, whatever it would do.
    pub bar: Option<(State, String)>,
    /// The flag for the approval that a project's server lacks.
    pub approval: Option<String>,
    pub pin: Option<Arc<Pin>>,
    /// With the mode and trust that its sandbox was made for.
    pub connection: Option<(Arc<Connection>, (Mode, Trust))>,
    /// What it last listed.
    pub listed: Option<Arc<Catalog>>,
    pub stopped: bool,
    pub login_step: LoginStep,
    pub failures: u32,
    /// The latest failure, which may quote the server, and its round. The model never reads it.
    pub trouble: Option<(String, u64)>,
    /// The grants for the paths that its command line names and it cannot see.
    pub unseen: BTreeSet<String>,
    /// The connections that it was refused before that failure.
    refused: Vec<String>,
}

impl Life {
    /// The pin, if it was made for this definition.
    pub fn pin_for(&self, definition: &Definition) -> Option<&Arc<Pin>> {
        self.pin.as_ref().filter(|it| it.definition == definition.digest())
    }

    /// What its sandbox keeps from it, each with the grant that would lift that.
    pub fn lacks(&self) -> Vec<String> {
        let unseen = self.unseen.iter().map(|grant| {
            format!("Its command line names a path that it cannot see. Adding {grant} to its grants lifts that.")
        });
        let refused = match self.connection.as_ref().and_then(|(it, _)| it.program()) {
            Some(program) => program.network_notes(),
            None => self.refused.iter().filter(|_| self.trouble.is_some()).cloned().collect(),
        };
        unseen.chain(refused).collect()
    }
}

impl Server {
    pub(super) fn new(definition: Definition, file: PinFile, dirs: Dirs) -> Self {
        let (life, starting, interrupted, calls) = Default::default();
        Self { definition, file, dirs, life, starting, interrupted, calls }
    }

    pub(super) fn life(&self) -> MutexGuard<'_, Life> {
        lock(&self.life)
    }

    /// Another session or `vouchsafe mcp pin` may have pinned it. If that could not be kept, this
    /// session's pin stands.
    pub(super) fn load_pin(&self) {
        if let Some(pin) = self.file.load() {
            self.life().pin = Some(Arc::new(pin));
        }
    }

    pub(super) fn state(&self, round: u64) -> State {
        self.notice_end(round);
        let mut life = self.life();
        if let Some(latest) = life.connection.as_ref().and_then(|(it, _)| it.latest()) {
            life.listed = Some(latest);
        }
        let differs =
            |pin: &Pin| life.listed.as_ref().is_some_and(|it| !it.says_the_same(&pin.catalog));
        match life.pin_for(&self.definition) {
            _ if let Some((state, _)) = life.bar => state,
            _ if life.stopped => State::Stopped,
            _ if life.failures >= MAX_FAILURES => State::Quarantined,
            _ if life.trouble.as_ref().is_some_and(|(_, then)| *then == round) => State::Unhealthy,
            None => State::New,
            Some(pin) if differs(pin) => State::Changed,
            Some(_) if life.connection.is_some() => State::Running,
            Some(_) => State::Ready,
        }
    }

    /// It can fail between calls too.
    fn notice_end(&self, round: u64) {
        let connection = self.life().connection.clone();
        if let Some((connection, _)) = connection
            && let Some(why) = connection.fault()
            && self.calls.load(SeqCst) == 0
            && !self.retire_if_lapsed(&connection)
        {
            self.bury(&connection, why, round);
        }
    }

    fn bury(&self, connection: &Arc<Connection>, why: &str, round: u64) {
        if why == ENDED {
            connection.await_end(Instant::now() + LAST_WORDS);
        }
        let program = connection.program();
        let by_itself = program.and_then(|it| it.ended()).filter(|_| why == ENDED);
        let errors = program.map(|it| it.stderr()).unwrap_or_default();
        let advice = connection.client.lapse().map(|it| advice(&self.definition.name, it));
        let why = &format!("{why}{}", advice.unwrap_or_default());
        let trouble = [by_itself.as_deref().unwrap_or(why), &telling_lines(&errors)].join("\n");
        let mut life = self.life();
        // Vouchsafe stops a program whose authority has narrowed, which is no fault of its own.
        // This is settled before it is closed, since parallel calls can all end up here.
        if life.connection.take_if(|(it, _)| Arc::ptr_eq(it, connection)).is_some()
            && !program.is_some_and(|it| it.was_stopped())
        {
            life.failures += 1;
            life.trouble = Some((trouble.trim().to_owned(), round));
            life.refused = program.map(|it| it.network_notes()).unwrap_or_default();
        }
        drop(life);
        connection.close(why);
    }

    pub(super) fn interrupt(&self) {
        self.interrupted.store(self.calls.load(SeqCst) > 0, SeqCst);
    }

    pub(super) fn disconnect(&self, why: &str) {
        let connection = self.life().connection.take();
        connection.inspect(|(it, _)| it.close(why));
    }

    pub(super) fn stop(&self) {
        self.life().stopped = true;
        self.interrupt();
        self.disconnect("the person stopped it");
    }

    pub(super) fn reset(&self) {
        let mut life = self.life();
        life.stopped = false;
        life.failures = 0;
        life.trouble = None;
    }

    fn patience<'a>(&'a self, host: Hosting<'a>) -> impl Fn() -> Result<(), Silence> + 'a {
        let since = Instant::now();
        let limit = self.definition.limit;
        move || {
            if host.cancel.is_cancelled() || self.interrupted.load(SeqCst) {
                return Err(Silence::Cancelled);
            }
            let late = || Silence::Fault(format!("it gave no answer in {} s", limit.as_secs()));
            (since.elapsed() < limit).then_some(()).ok_or_else(late)
        }
    }

    fn unanswered(&self, host: Hosting<'_>, to: &Arc<Connection>, silence: Silence) -> Refusal {
        let Silence::Fault(why) = silence else { return Refusal::Cancelled };
        self.bury(to, &host.masked(why), host.round());
        self.gave_no_answer()
    }

    /// The failure of a login can quote the server, so the model is not told of it.
    fn not_started(&self, host: Hosting<'_>, place: &Place, refusal: Refusal) -> Refusal {
        let trouble = (host.masked(refusal.to_string()), host.round());
        self.life().trouble = (!matches!(refusal, Refusal::Cancelled)).then_some(trouble);
        match (place, refusal) {
            (Place::Remote { .. }, Refusal::Failed(_)) => self.gave_no_answer(),
            (_, refusal) => refusal,
        }
    }

    fn gave_no_answer(&self) -> Refusal {
        let name = &self.definition.name;
        Refusal::Failed(format!(
            "The MCP server {name} gave no answer. The person can see why with /mcp."
        ))
    }

    /// Drops a connection whose session or token has run out, if a new one may do better. The
    /// server has not acted on the request that it turned away.
    fn retire_if_lapsed(&self, connection: &Arc<Connection>) -> bool {
        let mut life = self.life();
        match connection.client.lapse() {
            Some(Lapse::Session) => {}
            Some(Lapse::Login) if connection.has_login => life.login_step = LoginStep::Renew,
            _ => return false,
        }
        life.connection.take_if(|(it, _)| Arc::ptr_eq(it, connection));
        true
    }

    /// Starts it if need be, and gives what it lists now.
    pub(super) fn connect(
        &self,
        host: Hosting<'_>,
    ) -> Result<(Arc<Connection>, Arc<Catalog>), Refusal> {
        let mut connection = self.connection(host)?;
        let mut listed = connection.catalog(&self.patience(host));
        if listed.is_err() && self.retire_if_lapsed(&connection) {
            connection = self.connection(host)?;
            listed = connection.catalog(&self.patience(host));
        }
        match listed {
            Ok(catalog) => Ok((connection, Arc::clone(self.life().listed.insert(catalog)))),
            Err(silence) => Err(self.unanswered(host, &connection, silence)),
        }
    }

    fn connection(&self, host: Hosting<'_>) -> Result<Arc<Connection>, Refusal> {
        let Definition { name, definition_dir, .. } = &self.definition;
        let state = self.state(host.round());
        if !state.can_start() {
            return Err(Refusal::Failed(state.advice(name)));
        }
        let terms = host.authority(|it| (it.mode, it.trust_of(&self.definition.subject())));
        let known = self.life().connection.clone();
        let connection = match known {
            Some((connection, made_for)) if made_for == terms => connection,
            _ => {
                self.disconnect("the mode or its trust changed");
                let Recipe { mut process, place } =
                    self.life().recipe.clone().ok_or(Refusal::Cancelled)?;
                // A project's approval would lapse with each change of trust.
                process.trusted =
                    terms.1 == Trust::Trusted && !definition_dir.origin.needs_approval();
                let permit = host.admit(&process)?;
                let connection = match &place {
                    Place::Local { .. } => Connection::start(permit, &self.definition),
                    Place::Remote { url, headers } => {
                        let step = std::mem::take(&mut self.life().login_step);
                        let login = Login { dirs: &self.dirs, server: name, step };
                        // Its clock starts after any login in a browser.
                        let clock = LazyCell::new(|| self.patience(host));
                        let filter = &self.definition.filter;
                        Connection::dial(permit, url, headers, filter, &login, &|| clock())
                    }
                };
                let connection = connection.map_err(|it| self.not_started(host, &place, it));
                let connection = Arc::new(connection?);
                let mut life = self.life();
                if life.stopped {
                    return Err(Refusal::Cancelled);
                }
                life.connection = Some((Arc::clone(&connection), terms));
                life.approval = None;
                connection
            }
        };
        Ok(connection)
    }

    /// Puts the catalog to a person, unless it is pinned.
    pub(super) fn pin(
        &self,
        host: Hosting<'_>,
        catalog: &Catalog,
        launch: Option<Consent>,
    ) -> Result<(), Refusal> {
        let before = self.life().pin.clone();
        let definition = self.definition.digest();
        // Resources that a server has gained are offered only once a person pins it again.
        let stands = |it: &Arc<Pin>| {
            it.definition == definition
                && it.catalog.says_the_same(catalog)
                && (launch.is_none() || it.catalog.has_resources == catalog.has_resources)
        };
        if before.as_ref().is_some_and(stands) {
            return Ok(());
        }
        let pin = Pin { definition, digest: catalog.digest(), catalog: catalog.clone() };
        host.pin(&self.definition, (&pin, before.as_deref()), &self.file, launch)?;
        self.life().pin = Some(Arc::new(pin));
        Ok(())
    }

    /// Running, with tools that a person has seen.
    pub fn ready(&self, host: Hosting<'_>) -> Result<(Arc<Connection>, Arc<Catalog>), Refusal> {
        self.notice_end(host.round());
        let _busy = Busy::with(self);
        self.prepare(host)
    }

    fn prepare(&self, host: Hosting<'_>) -> Result<(Arc<Connection>, Arc<Catalog>), Refusal> {
        let turn = lock_unless(&self.starting, || host.cancel.is_cancelled());
        let _turn = turn.ok_or(Refusal::Cancelled)?;
        let (connection, catalog) = self.connect(host)?;
        self.pin(host, &catalog, None)?;
        Ok((connection, catalog))
    }

    /// The result as the protocol has it, or the server's words for a refusal.
    pub fn call(
        &self,
        call: &Call<'_>,
        tool: &str,
        arguments: Map<String, Value>,
    ) -> Result<Labelled<Result<Value, String>>, Refusal> {
        let host = Hosting { broker: call.broker(), cancel: call.cancel() };
        let name = &self.definition.name;
        let permit = call.server_tool(name, tool, arguments)?;
        self.notice_end(host.round());
        let _busy = Busy::with(self);
        let (mut connection, catalog) = self.prepare(host)?;
        let send = |to: &Connection, catalog: &Catalog, tool: &str, arguments: Map<_, _>| {
            let patience = &self.patience(host);
            if catalog.is_resources_tool(tool) {
                Ok(to.client.resources(&arguments, patience))
            } else if catalog.tools.contains_key(tool) {
                Ok(to.client.call(tool, arguments, patience))
            } else {
                Err(Refusal::Failed(format!("The MCP server {name} no longer has that tool.")))
            }
        };
        let first = Arc::clone(&connection);
        let answer =
            permit.deliver(&first.peer, &self.definition.subject(), |tool, arguments| {
                let mut answer = send(&connection, &catalog, tool, arguments.clone())?;
                if answer.is_err() && self.retire_if_lapsed(&connection) {
                    let catalog;
                    (connection, catalog) = self.prepare(host)?;
                    answer = send(&connection, &catalog, tool, arguments)?;
                }
                answer.map_err(|silence| self.unanswered(host, &connection, silence))
            })??;
        let mut life = self.life();
        life.failures = 0;
        life.trouble = None;
        drop(life);
        // So that a change which it announced is known before the next request.
        let _ = connection.catalog(&self.patience(host));
        Ok(answer)
    }
}

/// Asks the servers to end, and ends those that have not within a moment.
pub(super) fn dismiss(servers: &[Arc<Server>], why: &str) {
    let open: Vec<_> = servers.iter().filter_map(|it| it.life().connection.take()).collect();
    open.iter().for_each(|(it, _)| it.hang_up(why));
    let deadline = Instant::now() + PARTING;
    for (connection, _) in open {
        connection.await_end(deadline);
        connection.close(why);
    }
}

struct Busy<'a>(&'a Server);

impl<'a> Busy<'a> {
    fn with(server: &'a Server) -> Self {
        server.calls.fetch_add(1, SeqCst);
        Self(server)
    }
}

impl Drop for Busy<'_> {
    fn drop(&mut self) {
        if self.0.calls.fetch_sub(1, SeqCst) == 1 {
            self.0.interrupted.store(false, SeqCst);
        }
    }
}

/// The end of a program's standard error, without the frames of a stack trace.
fn telling_lines(errors: &str) -> String {
    let lines = errors.lines().map(str::trim);
    let lines: Vec<_> =
        lines.filter(|it| it.contains(char::is_alphabetic) && !it.starts_with("at ")).collect();
    Vec::from_iter(lines[lines.len().saturating_sub(5)..].iter().map(|it| clip(it, 300))).join("\n")
}
