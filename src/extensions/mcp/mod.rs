//! The MCP servers of a session. One whose tools are pinned is advertised from its pin, and none
//! starts until it is used.

mod connection;
mod definition;
mod login;
mod recipe;
mod server;
mod summary;
mod unseen;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Broker, Consent, DefinitionDir, Origin, Refusal};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::clip;
use vouchsafe_policy::{AbsPath, Verdict};

pub use self::connection::Hosting;
use self::definition::{Definition, Place};
use self::login::LoginStep;
use self::recipe::{Recipe, tool_id};
use self::server::dismiss;
use self::summary::how_to_pin;
use super::{Loaded, lock};
use crate::config::{Dirs, Pin, PinFile};
use crate::extensions::DefinitionFile;
use crate::history::Logged;
use crate::mcp_client::Catalog;
use crate::mcp_client::oauth::LoginOptions;

pub(super) use self::definition::load;
pub use self::server::Server;
pub use self::summary::{State, Summary};

/// Some providers refuse a request with over 128 tools, and vouchsafe has its own.
const MAX_OFFERED: usize = 110;

pub struct Servers {
    dirs: Dirs,
    workspace: AbsPath,
    loaded: Mutex<Loaded<Arc<Server>>>,
    /// An editor's, in the shape of an `mcp.json`.
    offered: Mutex<Option<String>>,
    /// What the person has been warned of.
    told: Mutex<BTreeSet<String>>,
}

/// What a person can do to a server while a turn runs. Neither widens anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ServerOrder {
    Stop,
    /// Ends the calls that wait for it, and lets the turn go on.
    Cancel,
}

/// A server as it stands.
pub struct ServerStatus {
    pub server: Arc<Server>,
    pub state: State,
    pub pin: Option<Arc<Pin>>,
}

impl ServerStatus {
    /// The name that the model calls this tool of the server by.
    pub fn tool_id(&self, tool: &str) -> String {
        tool_id(&self.server.definition.name, tool)
    }

    fn tool_ids(&self) -> Vec<String> {
        self.pin
            .iter()
            .flat_map(|it| it.catalog.offered())
            .map(|(it, _)| self.tool_id(it))
            .collect()
    }
}

impl Servers {
    pub(super) fn new(dirs: &Dirs, workspace: &AbsPath) -> Self {
        let (loaded, offered, told) = Default::default();
        Self { dirs: dirs.clone(), workspace: workspace.clone(), loaded, offered, told }
    }

    /// They count from the next refresh, after those of every file.
    pub fn offer(&self, file: String) {
        *lock(&self.offered) = Some(file);
    }

    /// An editor may have found them in the repository, so they are inert until that is trusted.
    fn offered(&self, broker: &Broker) -> Option<DefinitionFile> {
        let file = lock(&self.offered).clone()?;
        let trusted = broker.log().state().authority.trusts_workspace();
        let text = trusted.then_some(file).ok_or("they count only in a trusted workspace".into());
        let definition_dir = DefinitionDir { origin: Origin::Editor, root: self.workspace.clone() };
        Some(DefinitionFile { definition_dir, path: "the editor's settings".into(), text })
    }

    fn places(&self) -> [&AbsPath; 2] {
        [&self.workspace, &self.dirs.home]
    }

    /// A server whose definition has changed or gone is stopped.
    pub(super) fn refresh(&self, broker: &Broker, files: &[DefinitionFile]) {
        let files = &Vec::from_iter(files.iter().cloned().chain(self.offered(broker)));
        let mut loaded = lock(&self.loaded);
        let server = |definition: &Definition| {
            let known = loaded.items.iter().find(|it| it.definition == *definition);
            known.cloned().unwrap_or_else(|| {
                let Definition { definition_dir, name, .. } = definition;
                let file = PinFile::new(&self.dirs, &self.workspace, &definition_dir.origin, name);
                Arc::new(Server::new(definition.clone(), file, self.dirs.clone()))
            })
        };
        let fresh = load(files).map(server);
        for old in std::mem::replace(&mut *loaded, fresh.clone()).items {
            if !fresh.items.iter().any(|it| Arc::ptr_eq(it, &old)) {
                old.stop();
            }
        }
        drop(loaded);
        fresh.items.iter().for_each(|server| self.examine(broker, server));
    }

    /// Finds what would keep it from starting.
    fn examine(&self, broker: &Broker, server: &Server) {
        let definition = &server.definition;
        let prospect = || {
            if definition.disabled {
                return Err((State::Disabled, format!("{} disables it", definition.path)));
            }
            let unfit = |why: String| (State::Unconfigured, why);
            let recipe = definition.recipe(self.places(), |it| broker.declared_variable(it));
            let recipe = recipe.map_err(unfit)?;
            let prospect = broker.process_prospect(&recipe.process);
            let (decision, pending) = prospect.map_err(|why| unfit(why.to_string()))?;
            if decision.verdict == Verdict::Deny {
                let why = format!("rule `{}` ({}) denies it", decision.rule, decision.source);
                return Err((State::Disabled, why));
            }
            Ok((recipe, pending.map(|it| it.flag())))
        };
        let prospect = prospect();
        let unseen = match &prospect {
            Ok((Recipe { process, place: Place::Local { argv, cwd, .. } }, _)) => {
                unseen::grants(broker, process, argv, cwd.as_deref())
            }
            _ => BTreeSet::new(),
        };
        server.load_pin();
        let mut life = server.life();
        life.unseen = unseen;
        (life.recipe, life.approval, life.bar) = match prospect {
            Ok((recipe, approval)) => (Some(recipe), approval, None),
            Err(bar) => (None, None, Some(bar)),
        };
        let barred = life.bar.is_some();
        drop(life);
        if barred {
            server.disconnect("it may no longer run");
        }
    }

    /// In the order of their definition directories, then of their names.
    pub fn statuses(&self, broker: &Broker) -> Vec<ServerStatus> {
        let round = broker.log().state().totals.rounds;
        let mut room = MAX_OFFERED;
        let stand = |server: Arc<Server>| {
            let mut state = server.state(round);
            let pin = server.life().pin_for(&server.definition).cloned();
            if let (State::Ready | State::Running, Some(pin)) = (state, &pin) {
                match room.checked_sub(pin.catalog.offered().count()) {
                    Some(left) => room = left,
                    None => state = State::CrowdedOut,
                }
            }
            ServerStatus { server, state, pin }
        };
        let servers = lock(&self.loaded).items.clone();
        servers.into_iter().map(stand).collect()
    }

    /// Records the pins that the next request will advertise.
    pub fn inherit_pins(&self, broker: &Broker) -> Result<(), Refusal> {
        // The prompt that comes next ends `Unhealthy`.
        let offered = |state: State| state.can_start() || state == State::Unhealthy;
        for ServerStatus { server, state, pin } in self.statuses(broker) {
            let Some(pin) = pin.filter(|_| offered(state)) else { continue };
            let Definition { definition_dir, name, .. } = &server.definition;
            if !broker.inherit_tools(&definition_dir.origin, name, &pin.digest)? {
                // Its file has changed since it was read, so the person is asked again.
                server.life().pin = None;
            }
        }
        Ok(())
    }

    pub(super) fn report(&self, broker: &Broker) -> Loaded<Summary> {
        let statuses = self.statuses(broker);
        let items = statuses.iter().map(|it| Summary::of(it, broker)).collect();
        Loaded { items, problems: lock(&self.loaded).problems.clone() }
    }

    /// What a person should hear of, once.
    pub fn warnings(&self, broker: &Broker) -> Vec<String> {
        let Loaded { items, problems } = self.report(broker);
        let problems = problems.iter().map(|it| format!("an MCP server is left out: {it}"));
        let now: BTreeSet<_> = items.iter().filter_map(Summary::warning).chain(problems).collect();
        let told = std::mem::replace(&mut *lock(&self.told), now.clone());
        let mut untold: BTreeSet<_> = now.difference(&told).cloned().collect();
        let is_untold = |it: &Summary| it.warning().is_some_and(|it| untold.contains(&it));
        let is_new = |it: &Summary| it.state == State::New && it.origin != Origin::Editor;
        let new: Vec<_> = items.iter().filter(|it| is_new(it) && is_untold(it)).collect();
        if new.len() > 1 {
            untold.retain(|warning| new.iter().all(|it| it.warning().as_ref() != Some(warning)));
            let names = Vec::from_iter(new.iter().map(|it| it.name.as_str())).join(", ");
            untold.insert(format!("MCP servers {names} are new. {}", how_to_pin("NAME")));
        }
        untold.into_iter().collect()
    }

    /// Call it before the broker closes, which would end them with no warning.
    pub fn close(&self) {
        let servers = lock(&self.loaded).items.clone();
        dismiss(&servers, "the session ended");
    }

    /// By its name, or by the id of one of its tools.
    fn find(&self, broker: &Broker, name: &str) -> Result<Arc<Server>, Refusal> {
        let named = |it: &ServerStatus| {
            it.server.definition.name.eq_ignore_ascii_case(name)
                || it.tool_ids().iter().any(|it| it == name)
        };
        let unknown = || {
            let problems = lock(&self.loaded).problems.clone();
            let problems: String =
                problems.iter().map(|it| format!("; one is left out: {it}")).collect();
            Refusal::Invalid(format!("there is no MCP server `{}`{problems}", clip(name, 64)))
        };
        Ok(self.statuses(broker).into_iter().find(named).ok_or_else(unknown)?.server)
    }

    /// With no name, it is for every server.
    pub fn order(
        &self,
        broker: &Broker,
        name: Option<&str>,
        order: ServerOrder,
    ) -> Result<(), Refusal> {
        let servers = match name {
            Some(name) => vec![self.find(broker, name)?],
            None => lock(&self.loaded).items.clone(),
        };
        servers.iter().for_each(|server| match order {
            ServerOrder::Stop => server.stop(),
            ServerOrder::Cancel => server.interrupt(),
        });
        Ok(())
    }

    /// Forgets a server's failures, starts it afresh and has its tools pinned. `name` is the
    /// server's, or the id of one of its tools. An error is for the person, and may quote the server.
    pub fn retest(&self, broker: &Broker, name: &str, cancel: &Cancel) -> Result<(), Refusal> {
        dismiss(&[self.find(broker, name)?], "the person restarted it");
        self.start(broker, name, cancel)
    }

    /// The same, but one that is running goes on.
    pub fn start(&self, broker: &Broker, name: &str, cancel: &Cancel) -> Result<(), Refusal> {
        let server = self.find(broker, name)?;
        server.reset();
        let ready = server.ready(Hosting { broker, cancel });
        ready.map(drop).map_err(|refusal| self.explained(broker, &server, refusal))
    }

    /// Has its next connection begin with a login in a browser.
    pub fn prepare_login(
        &self,
        broker: &Broker,
        name: &str,
        options: LoginOptions,
    ) -> Result<(), Refusal> {
        let server = self.find(broker, name)?;
        if let Place::Local { .. } = server.definition.place {
            return Err(Refusal::Invalid("only a server with a `url` has a login".to_owned()));
        }
        server.life().login_step = LoginStep::New(options);
        Ok(())
    }

    /// Starts it, and pins its tools if `pin` gives a grantor for what it lists.
    pub fn inspect(
        &self,
        broker: &Broker,
        name: &str,
        cancel: &Cancel,
        pin: impl FnOnce(&Catalog) -> Option<Consent>,
    ) -> Result<(Summary, Catalog), Refusal> {
        let server = self.find(broker, name)?;
        let host = Hosting { broker, cancel };
        let (_, catalog) =
            server.connect(host).map_err(|it| self.explained(broker, &server, it))?;
        if let Some(by) = pin(&catalog) {
            server.pin(host, &catalog, Some(by))?;
        }
        dismiss(std::slice::from_ref(&server), "its tools were listed");
        Ok((self.summary(broker, &server), Catalog::clone(&catalog)))
    }

    fn summary(&self, broker: &Broker, server: &Arc<Server>) -> Summary {
        let state = server.state(broker.log().state().totals.rounds);
        let pin = server.life().pin_for(&server.definition).cloned();
        Summary::of(&ServerStatus { server: Arc::clone(server), state, pin }, broker)
    }

    fn explained(&self, broker: &Broker, server: &Arc<Server>, refusal: Refusal) -> Refusal {
        let summary = self.summary(broker, server);
        match refusal {
            Refusal::Failed(_) if !summary.state.can_start() => {
                lock(&self.told).extend(summary.warning());
                Refusal::Failed(summary.in_a_sentence())
            }
            other => other,
        }
    }
}
