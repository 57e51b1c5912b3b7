//! `vouchsafe mcp serve`: the brokered tools for an outside agent, with nobody to ask.

use base64::prelude::{BASE64_STANDARD, Engine};
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ClientJsonRpcMessage, ContentBlock,
    Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
    ServerJsonRpcMessage, SubscriptionFilter, Tool, ToolAnnotations,
};
use rmcp::service::{RequestContext, ServerInitializeError, SubscriptionContext};
use rmcp::transport::Transport;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::sync::lock;

use super::wire;
use crate::cli::exit::{Exit, Failure};
use crate::cli::{output, progress, signals};
use crate::config::{SessionKind, UsageError};
use crate::history::{Client, Line, Protocol, Record, Status, part};
use crate::session::{
    Attendance, Event, Inbox, Launch, Request, Served, ServedRequest, ServedTool, Session,
    SessionError, Work,
};
use crate::tools::Category;

/// Calls run one at a time, in the order in which they came. This many can be under way or waiting.
const MAX_CALLS: usize = 64;

pub fn run(launch: &Launch, tainted: bool) -> Result<Exit, Failure> {
    launch.admit_managed_files()?;
    let settings = launch.settings()?;
    let stop = Cancel::new()?;
    let stopping = stop.clone();
    signals::catch()?.on_first(move || stopping.cancel());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    let under_way = Arc::new(UnderWay::default());
    let follower = Arc::clone(&under_way);
    let sink = Arc::new(move |event| follower.follow(event));
    let session = Session::start_as(SessionKind::Served, launch, Attendance::Unattended, 0, sink)?;
    let sweeping = super::sweep(settings, &launch.dirs, &session.id);
    super::greet_a_terminal("an MCP client");
    let server = Server {
        inbox: session.inbox().clone(),
        client: Client { protocol: Protocol::Mcp, tainted },
        instructions: format!(
            "These tools work in {}. Each call is checked against a policy and recorded, and \
             commands run in a sandbox. Nobody can be asked through this server: a denial names \
             the launch flag that would lift it, which only the person can add.",
            launch.workspace
        ),
        under_way,
        turn: Default::default(),
        places: Semaphore::new(MAX_CALLS),
        tools: watch::Sender::default(),
        stop: stop.clone(),
    };
    let served = runtime.block_on(async {
        let running = rmcp::serve_server(server, Stdio::open(stop.clone())).await?;
        drop(running.waiting().await);
        Ok(())
    });
    session.close()?;
    drop(sweeping.map(std::thread::JoinHandle::join));
    match served {
        _ if stop.is_cancelled() => Ok(Exit::Interrupted),
        Ok(()) | Err(ServerInitializeError::ConnectionClosed(_)) => Ok(Exit::Done),
        Err(ServerInitializeError::ExpectedInitializeRequest(_)) => {
            Err(UsageError("the client did not begin with `initialize`".to_owned()).into())
        }
        Err(other) => Err(UsageError::from_cause(other).into()),
    }
}

/// What the session has said about the errand that it is running.
#[derive(Default)]
struct Account {
    outcomes: Vec<Line>,
    served: Served,
}

type Waiter = oneshot::Sender<Result<Account, SessionError>>;

#[derive(Default)]
struct UnderWay(Mutex<Option<(Account, Waiter)>>);

impl UnderWay {
    fn begin(&self, waiter: Waiter) {
        *lock(&self.0) = Some((Account::default(), waiter));
    }

    fn follow(&self, event: Event) {
        let mut served_request = lock(&self.0);
        match (event, served_request.as_mut()) {
            (Event::Live(live), _) => {
                progress::of_live(&live).iter().for_each(|it| output::error(it))
            }
            (Event::Refused(why), _) => output::error(&why.to_string()),
            (Event::Recorded(line), Some((account, _))) => {
                account.outcomes.extend(matches!(line.record, Record::Outcome(_)).then_some(line));
            }
            (Event::Served(served), Some((account, _))) => account.served = served,
            (Event::WorkOver(end), _) => {
                if let Some((account, waiter)) = served_request.take() {
                    drop(waiter.send(end.map(|_| account)));
                }
            }
            _ => {}
        }
    }
}

impl Account {
    /// What a model would be told, from the same record.
    fn result(&self) -> Option<CallToolResult> {
        self.outcomes.iter().find_map(|line| {
            let Record::Outcome(outcome) = &line.record else { return None };
            self.served.operation.as_ref().filter(|it| **it == outcome.operation)?;
            let shown = if outcome.facts.quarantined { part::REFERENCE } else { part::TEXT };
            let mut content = vec![ContentBlock::text(line.text(shown)?)];
            content.extend(line.shown_picture().map(|(facts, bytes)| {
                ContentBlock::image(BASE64_STANDARD.encode(bytes), facts.media_type())
            }));
            Some(match outcome.status {
                Status::Done => CallToolResult::success(content),
                _ => CallToolResult::error(content),
            })
        })
    }
}

struct Server {
    inbox: Inbox,
    client: Client,
    instructions: String,
    under_way: Arc<UnderWay>,
    /// Held for the whole of an errand, so that an interrupt can reach no other. It keeps the
    /// client's name as it was last recorded.
    turn: tokio::sync::Mutex<Option<String>>,
    places: Semaphore,
    tools: watch::Sender<Vec<ServedTool>>,
    stop: Cancel,
}

impl Server {
    async fn run(
        &self,
        served_request: ServedRequest,
        context: &RequestContext<RoleServer>,
    ) -> Result<Account, ErrorData> {
        let failed = |why: &dyn std::fmt::Display| ErrorData::internal_error(why.to_string(), None);
        let _place = (self.places.try_acquire())
            .map_err(|_| failed(&format!("not run: {MAX_CALLS} calls are waiting already")))?;
        let given_up = || async {
            tokio::select! { () = context.ct.cancelled() => {}, () = self.stop.cancelled() => {} }
        };
        let mut recorded = tokio::select! {
            biased;
            () = given_up() => return Err(failed(&"not run: it was cancelled")),
            turn = self.turn.lock() => turn,
        };
        let said = context.client_info();
        let name = super::client_name(said.as_ref().map(|it| (&*it.name, &*it.version)));
        if recorded.replace(name.clone()).as_ref() != Some(&name) {
            self.inbox.send(Request::Client { client: self.client, name });
        }
        let (waiter, mut over) = oneshot::channel();
        self.under_way.begin(waiter);
        self.inbox.send(Request::Work(Work::Serve(served_request)));
        let over = tokio::select! {
            over = &mut over => over,
            () = given_up() => {
                self.inbox.send(Request::Interrupt);
                over.await
            }
        };
        let mut account = over.map_err(|it| failed(&it))?.map_err(|it| failed(&it))?;
        let tools = std::mem::take(&mut account.served.tools);
        if *self.tools.borrow() != tools {
            let is_news = !self.tools.send_replace(tools).is_empty();
            // A client that names its version in each request hears of changes through `listen`.
            if is_news && context.meta.protocol_version().is_none() {
                drop(context.peer.notify_tool_list_changed().await);
            }
        }
        Ok(account)
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        )
        .with_server_info(Implementation::new("vouchsafe", env!("CARGO_PKG_VERSION")))
        .with_instructions(&self.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        // A long command must not hold the list up. Its end brings the list up to date.
        let is_busy = self.turn.try_lock().is_err();
        if !is_busy || self.tools.borrow().is_empty() {
            self.run(ServedRequest::List, &context).await?;
        }
        Ok(ListToolsResult::with_all_items(self.tools.borrow().iter().map(advertised).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::Object(request.arguments.unwrap_or_default()).to_string();
        let served_request = ServedRequest::Call { name: request.name.into(), arguments };
        let result = self.run(served_request, &context).await?.result();
        Ok(result
            .ok_or_else(|| ErrorData::internal_error("the call left no outcome", None))?
            .into())
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut tools = self.tools.subscribe();
        loop {
            tokio::select! {
                Ok(()) = tools.changed() => drop(context.sink().notify_tool_list_changed().await),
                () = context.cancelled() => return Ok(()),
                () = self.stop.cancelled() => return Ok(()),
            }
        }
    }
}

fn advertised(tool: &ServedTool) -> Tool {
    let schema = tool.parameters.as_object().cloned().unwrap_or_default();
    let reads = matches!(tool.category, Category::Read | Category::Skill);
    Tool::new(tool.name.clone(), tool.description.clone(), schema)
        .annotate(ToolAnnotations::new().read_only(reads))
}

/// The standard streams, which can be pipes, sockets or files.
struct Stdio {
    messages: mpsc::Receiver<ClientJsonRpcMessage>,
    stop: Cancel,
}

impl Stdio {
    fn open(stop: Cancel) -> Self {
        let (sender, messages) = mpsc::channel(1);
        std::thread::spawn(move || {
            for message in wire::messages() {
                match ClientJsonRpcMessage::deserialize(&message) {
                    Ok(message) => drop(sender.blocking_send(message)),
                    // To answer an error with an error could go on for ever.
                    Err(_) if message.get("error").is_some() => {}
                    Err(_) => wire::refuse(&message["id"], "that is no MCP message"),
                }
            }
        });
        Self { messages, stop }
    }
}

impl Transport<RoleServer> for Stdio {
    type Error = Infallible;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = Result<(), Infallible>> + Send + 'static {
        wire::send(&message);
        std::future::ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        tokio::select! { message = self.messages.recv() => message, () = self.stop.cancelled() => None }
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
