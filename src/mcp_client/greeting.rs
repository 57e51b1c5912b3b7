//! The opening of a connection, in whichever version of the protocol the server speaks.

use std::error::Error;
use std::sync::Arc;

use rmcp::RoleClient;
use rmcp::model::{ClientConfig, Implementation, ProtocolVersion};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RunningService};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use vouchsafe_broker::egress;

use super::transport::{Metered, Pipes};
use super::trouble::is_refusal_of_handshake;
use super::{MAX_MESSAGE, Shared, Wire};

type Service = RunningService<RoleClient, ClientConfig>;

/// `initialize` comes first, because an older server may hang or crash on anything else. One that
/// knows only the stateless protocol refuses it.
pub(super) async fn greet(wire: Wire, shared: &Arc<Shared>) -> Result<Service, Box<dyn Error>> {
    let refusal = match open(&wire, ClientLifecycleMode::Initialize, shared).await {
        Err(error) if is_refusal_of_handshake(&*error) => error,
        greeted => return greeted,
    };
    let preferred_versions = vec![ProtocolVersion::LATEST];
    open(&wire, ClientLifecycleMode::Discover { preferred_versions }, shared).await.or(Err(refusal))
}

#[expect(clippy::disallowed_methods, reason = "dials the route that the broker permitted")]
async fn open(
    wire: &Wire,
    mode: ClientLifecycleMode,
    shared: &Arc<Shared>,
) -> Result<Service, Box<dyn Error>> {
    let mut client = ClientConfig::default();
    if mode == ClientLifecycleMode::Initialize {
        client.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
    }
    client.client_info = Implementation::new("vouchsafe", env!("CARGO_PKG_VERSION"));
    Ok(match wire {
        Wire::Pipes { input, output } => {
            let pipes = Pipes::new(input.try_clone()?, output.try_clone()?, Arc::clone(shared))?;
            client.serve_with_lifecycle(Metered(pipes, Arc::clone(shared)), mode).await?
        }
        Wire::Http { url, route, headers } => {
            let settings = StreamableHttpClientTransportConfig::with_uri(url.as_str())
                .custom_headers(headers.clone())
                .max_sse_event_size(MAX_MESSAGE)
                .max_json_response_size(MAX_MESSAGE)
                // A new session could list other tools, which must be compared with the pin first.
                .reinit_on_expired_session(false);
            let http =
                StreamableHttpClientTransport::with_client(egress::client(url, route)?, settings);
            client.serve_with_lifecycle(Metered(http, Arc::clone(shared)), mode).await?
        }
    })
}
