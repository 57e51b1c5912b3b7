//! `vouchsafe acp`: the agent inside an editor. One thread takes the editor's messages and every
//! session's events in turn. Nothing is ever asked of the editor but an answer to a question.

mod cards;
mod offered;
mod permission;
mod prompt;
mod thread;
mod updates;

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    AgentCapabilities, CancelNotification, CloseSessionRequest, Error, ErrorCode, Implementation,
    InitializeRequest, InitializeResponse, ListSessionsRequest, ListSessionsResponse,
    LoadSessionRequest, LoadSessionResponse, NewSessionRequest, NewSessionResponse,
    PromptCapabilities, PromptRequest, SessionCapabilities, SessionCloseCapabilities, SessionId,
    SessionInfo, SessionListCapabilities, SetSessionModeRequest,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use vouchsafe_common::text::{Inert, clip};

use self::thread::{Opening, Thread};
use super::wire;
use crate::cli::args::ModelArgs;
use crate::cli::exit::{Exit, Failure};
use crate::cli::{output, place, ready_model, signals};
use crate::session::{AuthorityFlags, Event, Launch, Live, Resume};
use crate::views::Sessions;

const MAX_SESSIONS: usize = 32;

enum Input {
    Message(Value),
    /// With the number of its session's opening, since an id can be opened again.
    Event(u64, Box<Event>),
    End(Exit),
}

pub fn run(flags: AuthorityFlags, model: ModelArgs) -> Result<Exit, Failure> {
    let (own, inputs) = channel();
    let signalled = own.clone();
    let reader = own.clone();
    signals::catch()?.on_first(move || drop(signalled.send(Input::End(Exit::Interrupted))));
    super::greet_a_terminal("an editor");
    std::thread::spawn(move || {
        wire::messages().for_each(|message| drop(reader.send(Input::Message(message))));
        drop(reader.send(Input::End(Exit::Done)));
    });
    let threads = HashMap::new();
    let mut agent = Agent { flags, model, own, editor: None, threads, opened: 0, sweep: None };
    let mut exit = Ok(loop {
        match inputs.recv().unwrap_or(Input::End(Exit::Failed)) {
            Input::Message(message) => agent.take(message),
            Input::Event(key, event) => {
                if let Some(thread) = agent.threads.get_mut(&key) {
                    thread.follow(*event);
                }
            }
            Input::End(exit) => break exit,
        }
    });
    agent.threads.values_mut().for_each(Thread::cancel);
    for thread in agent.threads.into_values() {
        exit = thread.close().map_err(Into::into).and(exit);
    }
    // The last head is sent as a session closes, and that can fail.
    for input in inputs.try_iter() {
        if let Input::Event(_, event) = input
            && let Event::Live(Live::Warning { message }) = *event
        {
            output::error(&message);
        }
    }
    drop(agent.sweep.map(JoinHandle::join));
    exit
}

struct Agent {
    flags: AuthorityFlags,
    model: ModelArgs,
    own: Sender<Input>,
    /// What it called itself in `initialize`.
    editor: Option<String>,
    threads: HashMap<u64, Thread>,
    opened: u64,
    sweep: Option<JoinHandle<()>>,
}

impl Agent {
    fn take(&mut self, mut message: Value) {
        let id = message["id"].take();
        let params = message["params"].take();
        match message["method"].as_str() {
            Some("session/cancel") if id.is_null() => {
                let asked = parse::<CancelNotification>(params);
                drop(asked.and_then(|it| self.thread(&it.session_id).map(Thread::cancel)));
            }
            Some("$/cancel_request") if id.is_null() => {
                let prompted = |it: &&mut Thread| it.is_answering(&params["requestId"]);
                self.threads.values_mut().filter(prompted).for_each(Thread::cancel);
            }
            Some(_) if id.is_null() => {}
            Some(method) => {
                if let Some(response) = self.request(method, params, &id).transpose() {
                    respond(&id, response);
                }
            }
            None if message.get("result").or(message.get("error")).is_some() => {
                self.threads.values_mut().for_each(|it| it.hear(&id, &message["result"]));
            }
            None => wire::refuse(&id, "that is neither a request nor a response"),
        }
    }

    /// `None` if the response comes when the turn ends.
    fn request(&mut self, method: &str, params: Value, id: &Value) -> Result<Option<Value>, Error> {
        Ok(Some(match method {
            "initialize" => json!(self.initialize(parse(params)?)),
            _ if self.editor.is_none() => {
                return Err(error(ErrorCode::InvalidRequest, "send `initialize` first"));
            }
            "session/new" => {
                let asked: NewSessionRequest = parse(params)?;
                let thread = self.open(&asked.cwd, Resume::No)?;
                offered::take(thread, &asked.mcp_servers, &asked.additional_directories);
                json!(NewSessionResponse::new(thread.id().to_owned()).modes(thread.modes()))
            }
            "session/load" => {
                let asked: LoadSessionRequest = parse(params)?;
                let stored = place(Some(&asked.cwd))?.dirs.store().sessions().map_err(failed)?;
                let known = stored.into_iter().find(|it| **it == *asked.session_id.0);
                let known = known.ok_or_else(|| unknown(&asked.session_id))?;
                self.close(&asked.session_id).transpose()?;
                let thread = self.open(&asked.cwd, Resume::Id(known))?;
                offered::take(thread, &asked.mcp_servers, &asked.additional_directories);
                json!(LoadSessionResponse::new().modes(thread.modes()))
            }
            "session/list" => json!(list(parse(params)?)?),
            "session/close" => {
                let CloseSessionRequest { session_id, .. } = parse(params)?;
                self.close(&session_id).ok_or_else(|| unknown(&session_id))??;
                json!({})
            }
            "session/set_mode" => {
                let asked: SetSessionModeRequest = parse(params)?;
                self.thread(&asked.session_id)?.set_mode(&asked.mode_id.0)?;
                json!({})
            }
            "session/prompt" => {
                let asked: PromptRequest = parse(params)?;
                self.thread(&asked.session_id)?.prompt(id, prompt::work(asked.prompt)?)?;
                return Ok(None);
            }
            other => {
                let why = format!("vouchsafe has no method `{}`", clip(other, 64));
                return Err(error(ErrorCode::MethodNotFound, why));
            }
        }))
    }

    /// An editor that wants another version is told the one there is, and can leave.
    fn initialize(&mut self, asked: InitializeRequest) -> InitializeResponse {
        let said = asked.client_info.as_ref().map(|it| (&*it.name, &*it.version));
        self.editor = Some(super::client_name(said));
        let sessions = SessionCapabilities::new()
            .list(SessionListCapabilities::new())
            .close(SessionCloseCapabilities::new());
        let capabilities = AgentCapabilities::new()
            .load_session(true)
            .prompt_capabilities(PromptCapabilities::new().embedded_context(true))
            .session_capabilities(sessions);
        InitializeResponse::new(ProtocolVersion::V1)
            .agent_capabilities(capabilities)
            .agent_info(Implementation::new("vouchsafe", env!("CARGO_PKG_VERSION")))
    }

    /// Settings are read each time, so that a model that is set up meanwhile needs no restart.
    fn open(&mut self, directory: &Path, resume: Resume) -> Result<&mut Thread, Error> {
        if !directory.is_absolute() {
            return Err(error(ErrorCode::InvalidParams, "`cwd` must be an absolute path"));
        }
        if self.threads.len() >= MAX_SESSIONS {
            return Err(failed(format!("{MAX_SESSIONS} sessions are open already; close one")));
        }
        let flags = self.flags.clone();
        let allowances = self.model.allowances();
        let launch = Launch { resume, flags, allowances, ..place(Some(directory))? };
        launch.admit_managed_files().map_err(failed)?;
        let settings = launch.settings().map_err(failed)?;
        let (model, unnamed_host) =
            ready_model(&launch, settings, self.model.clone()).map_err(|why| {
                failed(format!(
                    "{why}\nRun `vouchsafe` in a terminal to set up a model, or add --provider and \
                     --model to the agent's arguments in the editor's settings."
                ))
            })?;
        self.opened += 1;
        let key = self.opened;
        let own = self.own.clone();
        let thread = Thread::open(Opening {
            launch: &launch,
            model: Arc::new(model),
            unnamed_host,
            most_requests: settings.most_requests(),
            editor: self.editor.clone().unwrap_or_default(),
            sink: Arc::new(move |event| drop(own.send(Input::Event(key, Box::new(event))))),
        });
        let thread = thread.map_err(Failure::from)?;
        if self.sweep.is_none() {
            self.sweep = super::sweep(settings, &launch.dirs, thread.id());
        }
        Ok(self.threads.entry(key).or_insert(thread))
    }

    fn thread(&mut self, id: &SessionId) -> Result<&mut Thread, Error> {
        self.threads.values_mut().find(|it| *it.id() == *id.0).ok_or_else(|| unknown(id))
    }

    /// `None` if it is not open.
    fn close(&mut self, id: &SessionId) -> Option<Result<(), Error>> {
        let (_, thread) = self.threads.extract_if(|_, it| *it.id() == *id.0).next()?;
        Some(thread.close().map_err(failed))
    }
}

fn list(asked: ListSessionsRequest) -> Result<ListSessionsResponse, Error> {
    let place = place(asked.cwd.as_deref())?;
    let within = asked.cwd.is_some().then_some(&place.workspace);
    let listed = Sessions::list(&place.dirs.store(), within, "").map_err(failed)?.sessions;
    let sessions = listed.into_iter().filter(|it| it.turns > 0).map(|it| {
        SessionInfo::new(it.session_id.clone(), it.workspace_root.to_path_buf())
            .title(it.title())
            .updated_at(it.updated_at.to_string())
    });
    Ok(ListSessionsResponse::new(sessions.collect()))
}

fn respond(id: &Value, response: Result<impl Serialize, Error>) {
    wire::send(&match response {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
    });
}

fn parse<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    serde_json::from_value(if params.is_null() { json!({}) } else { params }).map_err(|why| {
        error(ErrorCode::InvalidParams, format!("bad parameters: {}", clip(&why.to_string(), 300)))
    })
}

fn error(code: ErrorCode, why: impl ToString) -> Error {
    Error::new(code.into(), Inert::block(&why.to_string()).to_string())
}

fn failed(why: impl ToString) -> Error {
    error(ErrorCode::InternalError, why)
}

fn unknown(id: &SessionId) -> Error {
    error(ErrorCode::ResourceNotFound, format!("there is no session `{}` here", clip(&id.0, 64)))
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failed(failure.message)
    }
}
