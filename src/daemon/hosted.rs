//! A session actor in the daemon, with its room.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};

use serde_json::Value;
use vouchsafe_common::text::shell_quote;
use vouchsafe_sandbox::TierChoice;

use super::report::Row;
use super::room::Room;
use super::wire::Attach;
use super::{lock, refuse};
use crate::config::{Settings, UsageError};
use crate::provider::{Choice, Client, Model};
use crate::session::{
    Attendance, AuthorityFlags, Event, Launch, Live, Query, Request, Session, SessionError,
};

pub struct Hosted {
    pub id: String,
    /// As the client that opened it gave it. Its environment is only ever in memory.
    pub launch: Launch,
    /// It was loaded for its pin, with no environment. Attaching opens it afresh.
    pub dormant: bool,
    session: RwLock<Option<Session>>,
    room: Arc<Mutex<Room>>,
}

impl Hosted {
    pub fn open(launch: Launch, dormant: bool) -> Result<Self, SessionError> {
        let room = Arc::<Mutex<Room>>::default();
        let shared = Arc::clone(&room);
        let most = launch.settings()?.most_requests();
        let sink = Arc::new(move |event| lock(&shared).event(event));
        let session = Session::start(&launch, Attendance::Attended, most, sink)?;
        lock(&room).inbox = Some(session.inbox().clone());
        Ok(Self { id: session.id.clone(), launch, dormant, session: Some(session).into(), room })
    }

    pub fn room(&self) -> MutexGuard<'_, Room> {
        lock(&self.room)
    }

    pub fn require_place(&self, launch: &Launch) -> Result<(), SessionError> {
        let id = &self.id;
        let place = &self.launch.workspace;
        if *place == launch.workspace {
            return Ok(());
        }
        let advice = format!("start vouchsafe with -C {}", shell_quote(place.as_str()));
        Err(refuse(format!("session {id} belongs to {place}; {advice}")))
    }

    /// A flag that would go unheeded could be one that narrows, so it must be what is in use. What a
    /// person can change is compared with the session as it is now, and not as it was opened.
    pub fn require_same_flags(&self, attach: &Attach) -> Result<(), SessionError> {
        fn other<T: PartialEq>(given: &Option<T>, used: &Option<T>) -> bool {
            given.is_some() && given != used
        }
        fn more<T: PartialEq>(given: &[T], used: &[T]) -> bool {
            given.iter().any(|it| !used.contains(it))
        }
        let AuthorityFlags {
            trust,
            add_dirs,
            grants,
            vouches,
            mode,
            profile,
            policy,
            sandbox,
            approvals,
            extensions,
        } = &attach.launch.flags;
        let used = &self.launch.flags;
        let model = &attach.model;
        let room = self.room();
        let chosen = room.model.as_ref().unwrap_or(model);
        let now = room.state.as_ref().ok_or(SessionError::Crashed)?;
        let trusted = now.authority.trust_of_path(&self.launch.workspace);
        let differences = [
            ("--trust or --no-trust", other(trust, &Some(trusted))),
            ("--add-dir", more(add_dirs, &used.add_dirs)),
            ("--grant", more(grants, &used.grants)),
            ("--vouch", more(vouches, &used.vouches)),
            ("--approve", more(approvals, &used.approvals)),
            ("--allow-extension", more(extensions, &used.extensions)),
            ("--mode", other(mode, &Some(now.authority.mode))),
            ("--profile", other(profile, &Some(now.authority.profile()))),
            ("--policy", other(policy, &used.policy)),
            ("--sandbox", *sandbox != TierChoice::Strongest && *sandbox != used.sandbox),
            ("--max-turns or --max-usd", more(&attach.launch.allowances, &now.budget.allowances())),
            ("--provider", other(&model.provider, &chosen.provider)),
            ("--base-url", other(&model.base_url, &chosen.base_url)),
            ("--model", other(&model.model, &chosen.model)),
            ("--effort", other(&model.effort, &chosen.effort)),
        ];
        let Some((flag, _)) = differences.iter().find(|(_, differs)| *differs) else {
            return Ok(());
        };
        Err(refuse(format!(
            "session {0} is live, and does not run with this {flag}. Attach without it, or end \
             the session first with `vouchsafe daemon close {0}`",
            self.id
        )))
    }

    pub fn query(&self, query: Query) -> Result<Value, SessionError> {
        let session = self.session.read().unwrap_or_else(PoisonError::into_inner);
        let closed = || SessionError::Hosted("the session has been closed".to_owned());
        session.as_ref().ok_or_else(closed)?.answer(query)
    }

    /// The key comes from the environment that the session was opened with, or from a stored login.
    pub fn use_model(&self, choice: Choice) -> Result<(), SessionError> {
        // The person may have added the provider since the session was opened.
        let settings = Settings::load(&self.launch.dirs)?;
        let endpoint = self.launch.access(&settings).endpoint(&choice).map_err(|why| {
            UsageError(format!("The session keeps the environment that it was opened with: {why}"))
        })?;
        let model = Arc::new(Client::configured(endpoint, &settings));
        let mut room = self.room();
        let shared = Arc::clone(&self.room);
        let Some(inbox) = room.inbox.clone() else { return Ok(()) };
        inbox.send(Request::UseModel(model.clone()));
        room.model = Some(choice);
        std::thread::Builder::new().spawn(move || match model.describe() {
            Ok(info) => inbox.send(Request::NoteModel(info)),
            Err(why) => {
                lock(&shared).event(Event::Live(Live::Warning { message: why.to_string() }))
            }
        })?;
        Ok(())
    }

    /// Interrupts its work, and returns once its journal is durable.
    pub fn close(&self, why: &str) -> Result<(), SessionError> {
        self.room().clear(why);
        let session = self.session.write().unwrap_or_else(PoisonError::into_inner).take();
        session.map_or(Ok(()), Session::close)
    }

    pub fn parked_row(&self) -> Row {
        let name = self.room().state.as_ref().and_then(|state| state.name.clone());
        Row::parked(&self.id, &self.launch.workspace, name)
    }

    pub fn row(&self) -> Row {
        let row = self.parked_row();
        let room = self.room();
        let state = room.phase();
        let jobs = room.jobs();
        let clients = room.clients();
        Row { state, jobs, clients, dormant: self.dormant, ..row }
    }
}
