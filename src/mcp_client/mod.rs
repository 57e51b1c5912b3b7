//! Speaks MCP to one server, over the pipes or the route that the broker gave. It decides nothing.
//!
//! Each link has a thread of its own, so a server that hangs or floods holds up nothing else. The
//! client declares no capability: sampling and elicitation are declined, and there are no roots.

mod catalog;
mod transport;

use std::collections::HashMap;
use std::error::Error;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};

use reqwest::Url;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::model::{
    CallToolRequest, CallToolRequestParams, ClientConfig, ClientRequest, Implementation,
    ProtocolVersion,
};
use rmcp::service::{Peer, PeerRequestOptions, ServiceError};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::{RoleClient, ServiceExt};
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, oneshot};
use vouchsafe_broker::egress::{self, Route};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::clip;

pub use self::catalog::{Catalog, Described, MAX_TOOLS};
use self::transport::{Metered, Pipes};

const MAX_MESSAGE: usize = 4 << 20;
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
    pub fn open(wire: Wire) -> std::io::Result<Self> {
        let (fault, peer, announced, relist, listed, news) = Default::default();
        let closed = Cancel::new()?;
        let rate = Mutex::new((Instant::now(), 0));
        let shared =
            Arc::new(Shared { closed, fault, peer, rate, announced, relist, listed, news });
        let runtime = egress::runtime()?;
        let own = Arc::clone(&shared);
        let handle = runtime.handle().clone();
        let thread = std::thread::Builder::new().name("mcp".to_owned()).spawn(move || {
            let ended = runtime.block_on(converse(wire, &own));
            own.fail(&ended.map_or_else(|error| in_words(&*error), |()| ENDED.to_owned()));
            runtime.shutdown_background();
        })?;
        Ok(Self { shared, runtime: handle, thread: Some(thread) })
    }

    pub fn fault(&self) -> Option<&str> {
        self.shared.fault.get().map(String::as_str)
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
        self.go_on(patience)?;
        let peer = self.shared.peer.get().ok_or_else(|| Silence::Fault(ENDED.to_owned()))?.clone();
        let asked = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let request = ClientRequest::CallToolRequest(CallToolRequest::new(asked));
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
                Err(error) => shared.fail(&in_words(&error)),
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

#[expect(clippy::disallowed_methods, reason = "dials the route that the broker permitted")]
async fn converse(wire: Wire, shared: &Arc<Shared>) -> Result<(), Box<dyn Error>> {
    let mut client = ClientConfig::default();
    client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    client.client_info = Implementation::new("vouchsafe", env!("CARGO_PKG_VERSION"));
    let greet = async {
        Ok::<_, Box<dyn Error>>(match wire {
            Wire::Pipes { input, output } => {
                let pipes = Pipes::new(input, output, Arc::clone(shared))?;
                client.serve(Metered(pipes, Arc::clone(shared))).await?
            }
            Wire::Http { url, route, headers } => {
                let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                    .custom_headers(headers)
                    .max_sse_event_size(MAX_MESSAGE)
                    .max_json_response_size(MAX_MESSAGE)
                    // A new session could list other tools, and a call must never be sent twice.
                    .reinit_on_expired_session(false);
                let http = StreamableHttpClientTransport::with_client(
                    egress::client(&url, &route)?,
                    settings,
                );
                client.serve(Metered(http, Arc::clone(shared))).await?
            }
        })
    };
    let mut service = tokio::select! {
        service = greet => service?,
        () = shared.closed.cancelled() => return Ok(()),
    };
    let _ = shared.peer.set(service.peer().clone());
    let ended = tokio::select! {
        ended = follow_list(service.peer(), shared) => ended,
        () = shared.closed.cancelled() => Ok(()),
    };
    let _ = service.close_with_timeout(FAREWELL).await;
    ended
}

async fn follow_list(peer: &Peer<RoleClient>, shared: &Shared) -> Result<(), Box<dyn Error>> {
    let info = peer.peer_info().ok_or("it did not say what it is")?;
    if info.capabilities.tools.is_none() {
        return Err("it offers no tools, and vouchsafe uses nothing else of a server".into());
    }
    loop {
        let seen = shared.announced.load(Ordering::SeqCst);
        let tools = list(peer).await?;
        let catalog = Catalog::of(info.instructions.as_deref().unwrap_or_default(), &tools)?;
        *lock(&shared.listed) = Some((seen, Arc::new(catalog)));
        shared.news.notify_all();
        shared.relist.notified().await;
        tokio::time::sleep(POLL).await;
    }
}

/// Untyped, so that one malformed tool does not spoil the list.
async fn list(peer: &Peer<RoleClient>) -> Result<Vec<Value>, Box<dyn Error>> {
    let mut tools = Vec::new();
    let mut params = json!({});
    let mut size = 0;
    for _ in 0..MAX_TOOLS {
        let request = serde_json::from_value(json!({"method": "tools/list", "params": params}))?;
        let mut page = json!(peer.send_request(request).await?);
        size += page.to_string().len();
        if size > MAX_MESSAGE {
            return Err(format!("its list of tools is over {} MiB", MAX_MESSAGE >> 20).into());
        }
        let Some(Value::Array(listed)) = page.get_mut("tools").map(Value::take) else {
            return Err("its list of tools is malformed".into());
        };
        tools.extend(listed);
        match page["nextCursor"].as_str() {
            _ if tools.len() > MAX_TOOLS => break,
            None | Some("") => return Ok(tools),
            Some(cursor) => params = json!({"cursor": cursor}),
        }
    }
    Err(format!("it lists over {MAX_TOOLS} tools").into())
}

/// The innermost cause, which names neither a Rust type nor a URL that may hold a token.
fn in_words(error: &(dyn Error + 'static)) -> String {
    use rmcp::service::ClientInitializeError as Greeting;
    use rmcp::transport::streamable_http_client::StreamableHttpError as Http;
    if let Some(Greeting::TransportError { error, .. }) = error.downcast_ref() {
        return in_words(&*error.error);
    }
    if let Some(ServiceError::TransportSend(error)) = error.downcast_ref() {
        return in_words(&*error.error);
    }
    match error.downcast_ref::<Http<reqwest::Error>>() {
        Some(Http::Client(cause)) => in_words(cause),
        Some(Http::AuthRequired(_)) => "it wants a login; give it a token in `headers`".to_owned(),
        _ => error.source().map_or_else(|| error.to_string(), in_words),
    }
}
