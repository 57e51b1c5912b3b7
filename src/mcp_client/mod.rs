//! Speaks MCP to one server, over the pipes or the route that the broker gave. It decides nothing.
//!
//! Each link has a thread of its own, so a server that hangs or floods holds up nothing else. The
//! client declares no capability: sampling and elicitation are declined, and there are no roots.

mod catalog;
mod greeting;
pub mod oauth;
mod redirect;
mod transport;
mod trouble;

use std::collections::HashMap;
use std::error::Error;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::{ClientRequest, ProtocolVersion};
use rmcp::service::{Peer, PeerRequestOptions, ServiceError};
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, oneshot};
use vouchsafe_broker::egress::{self, Route};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::clip;

pub use self::catalog::{Catalog, Described, MAX_TOOLS, ToolFilter};
pub use self::oauth::SECRETS_IN_LOGIN;
pub use self::trouble::Lapse;

const MAX_MESSAGE: usize = 32 << 20;
const MAX_LIST: usize = 4 << 20;
const MAX_PAGES: usize = 100;
/// How many messages a server may send in a second.
const MAX_RATE: usize = 2_000;
const POLL: Duration = Duration::from_millis(25);
/// How long an HTTP server gets to hear that its session is over.
const FAREWELL: Duration = Duration::from_millis(300);
pub const ENDED: &str = "it ended";

pub enum Wire {
    Pipes { input: OwnedFd, output: OwnedFd },
    Http { url: Url, route: Box<Route>, headers: HashMap<HeaderName, HeaderValue> },
}

/// Why there is no answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Silence {
    Cancelled,
    /// The link is of no further use. The words may be the server's.
    Fault(String),
}

/// Asked while an answer is awaited. An error ends the wait.
pub type Patience<'a> = &'a dyn Fn() -> Result<(), Silence>;

/// Dropping it closes the connection.
pub struct McpClient {
    shared: Arc<Shared>,
    runtime: tokio::runtime::Handle,
    thread: Option<std::thread::JoinHandle<()>>,
}

struct Shared {
    closed: Cancel,
    fault: OnceLock<String>,
    lapse: OnceLock<Lapse>,
    peer: OnceLock<Peer<RoleClient>>,
    /// When this second began, and how many messages it has had.
    rate: Mutex<(Instant, usize)>,
    /// How often the server has said that its tools changed.
    announced: AtomicU64,
    relist: Notify,
    /// With the count of announcements that it takes in.
    listed: Mutex<Option<(u64, Arc<Catalog>)>>,
    news: Condvar,
}

impl Shared {
    /// The first reason stands.
    fn fail(&self, why: &str) {
        let _ = self.fault.set(clip(why, 400));
        self.closed.cancel();
        self.news.notify_all();
    }

    fn fail_with(&self, error: &(dyn Error + 'static)) {
        if let Some(lapse) = trouble::lapse(error) {
            let _ = self.lapse.set(lapse);
        }
        self.fail(&trouble::in_words(error));
    }

    /// Has the tools listed again.
    fn announce_change(&self) {
        self.announced.fetch_add(1, Ordering::SeqCst);
        self.relist.notify_one();
    }

    fn spend(&self, messages: usize) -> Option<()> {
        let mut rate = lock(&self.rate);
        if rate.0.elapsed() > Duration::from_secs(1) {
            *rate = (Instant::now(), 0);
        }
        rate.1 += messages;
        if rate.1 > MAX_RATE {
            self.fail("it sent a flood of messages");
        }
        (rate.1 <= MAX_RATE).then_some(())
    }
}

impl McpClient {
    /// Returns at once. The handshake is over when there is a [`Self::catalog`].
    pub fn open(wire: Wire, filter: ToolFilter) -> std::io::Result<Self> {
        let (fault, lapse, peer, announced, relist, listed, news) = Default::default();
        let closed = Cancel::new()?;
        let rate = Mutex::new((Instant::now(), 0));
        let shared =
            Arc::new(Shared { closed, fault, lapse, peer, rate, announced, relist, listed, news });
        let runtime = egress::runtime()?;
        let own = Arc::clone(&shared);
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("mcp".to_owned()).spawn(move || {
            match runtime.block_on(converse(wire, &filter, &own)) {
                Ok(()) => own.fail(ENDED),
                Err(error) => own.fail_with(&*error),
            }
            runtime.shutdown_background();
        })?;
        Ok(Self { shared, runtime: handle, thread: Some(thread) })
    }

    pub fn fault(&self) -> Option<&str> {
        self.shared.fault.get().map(String::as_str)
    }

    /// Set with the fault, if a new connection could cure it.
    pub fn lapse(&self) -> Option<&Lapse> {
        self.shared.lapse.get()
    }

    pub fn close(&self, why: &str) {
        self.shared.fail(why);
    }

    /// What the server last listed.
    pub fn latest(&self) -> Option<Arc<Catalog>> {
        lock(&self.shared.listed).as_ref().map(|(_, catalog)| Arc::clone(catalog))
    }

    /// What the server lists, with every change that it has announced so far.
    pub fn catalog(&self, patience: Patience<'_>) -> Result<Arc<Catalog>, Silence> {
        let wanted = self.shared.announced.load(Ordering::SeqCst);
        loop {
            self.go_on(patience)?;
            let listed = lock(&self.shared.listed);
            match &*listed {
                Some((seen, catalog)) if *seen >= wanted => return Ok(Arc::clone(catalog)),
                _ => drop(self.shared.news.wait_timeout(listed, POLL)),
            }
        }
    }

    /// The result as the protocol has it, or the server's words for a refusal.
    pub fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        patience: Patience<'_>,
    ) -> Result<Result<Value, String>, Silence> {
        let answer =
            self.ask("tools/call", json!({"name": tool, "arguments": arguments}), patience);
        // A stateless server announces no change unasked.
        let info = self.shared.peer.get().and_then(Peer::peer_info);
        if info.is_some_and(|it| it.protocol_version >= ProtocolVersion::NO_INITIALIZE) {
            self.shared.announce_change();
        }
        answer
    }

    /// Reads the resource at `uri`, or with none lists them. It answers in the shape of a tool.
    pub fn resources(
        &self,
        arguments: &Map<String, Value>,
        patience: Patience<'_>,
    ) -> Result<Result<Value, String>, Silence> {
        let given = |name| arguments.get(name).and_then(Value::as_str).filter(|it| !it.is_empty());
        if let Some(uri) = given("uri") {
            let read = self.ask("resources/read", json!({"uri": uri}), patience)?;
            return Ok(
                read.map(|mut read| json!({"content": read.get_mut("contents").map(Value::take)}))
            );
        }
        let cursor = given("cursor");
        let params = cursor.map_or(json!({}), |cursor| json!({"cursor": cursor}));
        let mut listed = match self.ask("resources/list", params, patience)? {
            Ok(listed) => listed,
            refusal => return Ok(refusal),
        };
        // Many servers have no templates, and refuse the question.
        if cursor.is_none()
            && let Ok(mut more) = self.ask("resources/templates/list", json!({}), patience)?
            && let (Some(listed), Some(templates)) =
                (listed.as_object_mut(), more.get_mut("resourceTemplates"))
        {
            listed.insert("resourceTemplates".to_owned(), templates.take());
        }
        if let Some(listed) = listed.as_object_mut() {
            listed.retain(|name, _| {
                ["resources", "resourceTemplates", "nextCursor"].contains(&name.as_str())
            });
        }
        Ok(Ok(json!({"structuredContent": listed})))
    }

    fn ask(
        &self,
        method: &str,
        params: Value,
        patience: Patience<'_>,
    ) -> Result<Result<Value, String>, Silence> {
        self.go_on(patience)?;
        let peer = self.shared.peer.get().ok_or_else(|| Silence::Fault(ENDED.to_owned()))?.clone();
        let request = request(method, params).map_err(|it| Silence::Fault(it.to_string()))?;
        let ((answer, answers), (_waiting, given_up)) =
            (std::sync::mpsc::channel(), oneshot::channel::<()>());
        let shared = Arc::clone(&self.shared);
        self.runtime.spawn(async move {
            let sent = peer.send_cancellable_request(request, PeerRequestOptions::no_options());
            let result = match sent.await {
                Ok(mut pending) => tokio::select! {
                    result = &mut pending.rx => result.unwrap_or(Err(ServiceError::TransportClosed)),
                    _ = given_up => return drop(pending.cancel(None).await),
                },
                Err(error) => Err(error),
            };
            match result {
                Ok(result) => drop(answer.send(Ok(json!(result)))),
                Err(ServiceError::McpError(refusal)) => drop(answer.send(Err(refusal.message.into()))),
                Err(error) => shared.fail_with(&error),
            }
        });
        loop {
            match answers.recv_timeout(POLL) {
                Ok(answer) => return Ok(answer),
                // A server may answer and end in one breath.
                Err(_) if let Err(silence) = self.go_on(patience) => {
                    return answers.try_recv().or(Err(silence));
                }
                Err(_) => {}
            }
        }
    }

    fn go_on(&self, patience: Patience<'_>) -> Result<(), Silence> {
        match patience() {
            Err(Silence::Fault(why)) => self.close(&why),
            patient => patient?,
        }
        self.fault().map_or(Ok(()), |why| Err(Silence::Fault(why.to_owned())))
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        self.close("it was stopped");
        let _ = self.thread.take().map(std::thread::JoinHandle::join);
    }
}

async fn converse(
    wire: Wire,
    filter: &ToolFilter,
    shared: &Arc<Shared>,
) -> Result<(), Box<dyn Error>> {
    let mut service = tokio::select! {
        service = greeting::greet(wire, shared) => service?,
        () = shared.closed.cancelled() => return Ok(()),
    };
    let _ = shared.peer.set(service.peer().clone());
    let ended = tokio::select! {
        ended = follow_list(service.peer(), filter, shared) => ended,
        () = shared.closed.cancelled() => Ok(()),
    };
    let _ = service.close_with_timeout(FAREWELL).await;
    ended
}

fn request(method: &str, params: Value) -> serde_json::Result<ClientRequest> {
    serde_json::from_value(json!({"method": method, "params": params}))
}

async fn follow_list(
    peer: &Peer<RoleClient>,
    filter: &ToolFilter,
    shared: &Shared,
) -> Result<(), Box<dyn Error>> {
    let info = peer.peer_info().ok_or("it did not say what it is")?;
    let has_tools = info.capabilities.tools.is_some();
    let has_resources = info.capabilities.resources.is_some();
    if !has_tools && !has_resources {
        return Err("it offers no tools or resources, and vouchsafe uses nothing else".into());
    }
    loop {
        let seen = shared.announced.load(Ordering::SeqCst);
        let tools = if has_tools { list(peer, filter).await? } else { Vec::new() };
        let catalog = Catalog::of(info.instructions.as_deref().unwrap_or_default(), &tools)?;
        *lock(&shared.listed) = Some((seen, Arc::new(Catalog { has_resources, ..catalog })));
        shared.news.notify_all();
        shared.relist.notified().await;
        tokio::time::sleep(POLL).await;
    }
}

/// Untyped, so that one malformed tool does not spoil the list.
async fn list(peer: &Peer<RoleClient>, filter: &ToolFilter) -> Result<Vec<Value>, Box<dyn Error>> {
    let mut tools = Vec::new();
    let mut params = json!({});
    let mut size = 0;
    for _ in 0..MAX_PAGES {
        let mut page = json!(peer.send_request(request("tools/list", params)?).await?);
        size += page.to_string().len();
        if size > MAX_LIST {
            return Err(format!("its list of tools is over {} MiB", MAX_LIST >> 20).into());
        }
        let Some(Value::Array(listed)) = page.get_mut("tools").map(Value::take) else {
            return Err("its list of tools is malformed".into());
        };
        tools.extend(
            listed.into_iter().filter(|it| filter.admits(it["name"].as_str().unwrap_or_default())),
        );
        match page["nextCursor"].as_str() {
            _ if tools.len() > MAX_TOOLS => break,
            None | Some("") if tools.is_empty() && *filter != ToolFilter::default() => {
                return Err("includeTools and excludeTools leave none of its tools".into());
            }
            None | Some("") => return Ok(tools),
            Some(cursor) => params = json!({"cursor": cursor}),
        }
    }
    Err(format!(
        "it lists over {MAX_TOOLS} tools; choose among them with includeTools or excludeTools"
    )
    .into())
}
