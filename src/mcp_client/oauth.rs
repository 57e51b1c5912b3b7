//! Logging in to a server, and renewing that login. The server names the addresses, so each request
//! goes by a route that the caller has had the broker check.

use std::error::Error;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use reqwest::Url;
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use rmcp::transport::auth::{
    AuthorizationManager, AuthorizationMetadata, AuthorizationRequest, AuthorizationSession,
    CredentialStore, InMemoryCredentialStore, OAuthClientConfig, OAuthHttpClient,
    OAuthHttpClientFuture, OAuthHttpRequest,
};
use serde_json::{Value, json};
use tokio::sync::oneshot;
use vouchsafe_broker::egress::{self, Route};

use super::redirect::Redirect;

const ACCESS_TOKEN: &str = "/credentials/token_response/access_token";
const CLIENT_SECRET: &str = "/clientSecret";
/// As JSON pointers.
pub const SECRETS_IN_LOGIN: [&str; 3] =
    [ACCESS_TOKEN, "/credentials/token_response/refresh_token", CLIENT_SECRET];
const CLIENT_NAME: &str = "vouchsafe";
/// A token is renewed this long before it expires.
const MARGIN_S: i64 = 60;
const LIMIT: Duration = Duration::from_secs(20);
const MAX_ANSWER: usize = 1 << 20;

type Failure = Box<dyn Error + Send + Sync>;
pub type Router<'a> = &'a dyn Fn(&Url) -> Result<Route, String>;

/// What a person says when they log in.
#[derive(Clone)]
pub struct LoginOptions {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub client_metadata_url: Option<String>,
    pub scopes: Vec<String>,
    /// Where the browser comes back to. With 0 the kernel chooses.
    pub port: u16,
    /// Gets the page that the person is to open.
    pub show: fn(&Url),
}

pub fn access_token(login: &Value) -> Option<&str> {
    login.pointer(ACCESS_TOKEN)?.as_str()
}

pub fn is_due(login: &Value) -> bool {
    let credentials = &login["credentials"];
    let received = credentials["token_received_at"].as_i64();
    received.zip(credentials["token_response"]["expires_in"].as_i64()).is_some_and(|(at, lasts)| {
        jiff::Timestamp::now().as_second() - at >= lasts - MARGIN_S.min(lasts / 2)
    })
}

/// Runs the authorisation code flow with PKCE, and gives the login to store.
pub fn log_in(
    server: &Url,
    options: &LoginOptions,
    route: Router<'_>,
    is_private: fn(&Url) -> bool,
) -> Result<Value, String> {
    with_routes(route, async |http| {
        let (mut manager, store, metadata) = discover(server, http).await?;
        let flag = metadata.additional_fields.get("client_id_metadata_document_supported");
        let document = options.client_metadata_url.clone().filter(|_| flag == Some(&json!(true)));
        let scopes = match options.scopes.is_empty() {
            true => manager.select_initial_scopes(&[]).await,
            false => options.scopes.clone(),
        };
        let redirect = Redirect::listen(options.port).await?;
        // Registering here, and not in the session, tells us the secret that a renewal needs.
        let (client_id, secret) = match options.client_id.clone().or(document) {
            Some(id) => (id, options.client_secret.clone()),
            None => {
                let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();
                let client = manager.register_client(CLIENT_NAME, &redirect.url, &scopes).await;
                let client = client.map_err(|why| format!("{why}; it may need --client-id"))?;
                (client.client_id, client.client_secret)
            }
        };
        let request = AuthorizationRequest::new(&redirect.url).with_preregistered_client(client_id);
        let request = secret
            .iter()
            .fold(request.with_scopes(scopes), |it, secret| it.with_client_secret(secret));
        let session = AuthorizationSession::new(manager, request).await.map_err(|(_, why)| why)?;
        let page = Url::parse(session.get_authorization_url())?;
        if !matches!(page.scheme(), "https" | "http") || !is_private(&page) {
            return Err("its login page is not at an https:// address".into());
        }
        (options.show)(&page);
        session.handle_callback_url(redirect.wait(&page).await?.as_str()).await?;
        Ok(json!({"credentials": store.load().await?, "clientSecret": secret}))
    })
}

/// The refresh token goes only to the issuer that gave it.
pub fn renew(server: &Url, login: &Value, route: Router<'_>) -> Result<Value, String> {
    with_routes(route, async |http| {
        let (mut manager, store, _) = discover(server, http).await?;
        store.save(serde_json::from_value(login["credentials"].clone())?).await?;
        if !manager.initialize_from_store().await? {
            return Err("the server now names another issuer".into());
        }
        let secret = login.pointer(CLIENT_SECRET).and_then(Value::as_str);
        if let Some(secret) = secret {
            let (client_id, _) = manager.get_credentials().await?;
            let client = OAuthClientConfig::new(client_id, server.as_str());
            manager.configure_client(client.with_client_secret(secret))?;
        }
        manager.refresh_token().await?;
        Ok(json!({"credentials": store.load().await?, "clientSecret": secret}))
    })
}

/// Asks the server who its issuer is.
async fn discover(
    server: &Url,
    http: Routed,
) -> Result<(AuthorizationManager, InMemoryCredentialStore, AuthorizationMetadata), Failure> {
    let challenge = http.challenge(server).await?;
    let store = InMemoryCredentialStore::new();
    let mut manager =
        AuthorizationManager::new_with_oauth_http_client(server.clone(), Arc::new(http)).await?;
    manager.set_credential_store(store.clone());
    let found = manager.resolve_metadata_from_challenge(challenge.as_deref()).await?;
    manager.set_metadata(found.metadata.clone());
    Ok((manager, store, found.metadata))
}

/// Runs `flow` on a thread of its own, while this one gets it its routes. A refused route is the
/// likeliest cause of a failure, and discovery would hide it by trying elsewhere.
fn with_routes(
    route: Router<'_>,
    flow: impl AsyncFnOnce(Routed) -> Result<Value, Failure> + Send,
) -> Result<Value, String> {
    let (asks, asked) = mpsc::channel();
    std::thread::scope(|scope| {
        let flow = scope.spawn(|| egress::runtime()?.block_on(flow(Routed(asks))));
        let mut refusal = None;
        for (url, answer) in asked {
            match route(&url) {
                Ok(route) => drop(answer.send(route)),
                Err(why) => drop(refusal.get_or_insert(why)),
            }
        }
        let outcome = flow.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        outcome.map_err(|error| refusal.unwrap_or_else(|| error.to_string()))
    })
}

/// An HTTP client that follows no redirect.
struct Routed(mpsc::Sender<(Url, oneshot::Sender<Route>)>);

impl Routed {
    #[expect(clippy::disallowed_methods, reason = "dials a route that the broker permitted")]
    async fn client(&self, url: &Url) -> Result<reqwest::Client, Failure> {
        let (answer, route) = oneshot::channel();
        self.0.send((url.clone(), answer)).or(Err("the login was given up"))?;
        let route = route.await?;
        Ok(egress::client(url, &route).map_err(|error| error.to_string())?)
    }

    /// What the server says to a request with no token.
    async fn challenge(&self, server: &Url) -> Result<Option<String>, Failure> {
        let ping = json!({"jsonrpc": "2.0", "id": 0, "method": "ping"}).to_string();
        let request = self.client(server).await?.post(server.clone()).body(ping).timeout(LIMIT);
        let request = request.header(CONTENT_TYPE, "application/json");
        let request = request.header(ACCEPT, "application/json, text/event-stream");
        let response = request.send().await.map_err(reqwest::Error::without_url)?;
        Ok(response.headers().get(WWW_AUTHENTICATE).and_then(|it| it.to_str().ok()).map(Into::into))
    }
}

impl OAuthHttpClient for Routed {
    fn execute(&self, asked: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let mut request = reqwest::Request::try_from(asked.request)?;
            *request.timeout_mut() = Some(LIMIT);
            let mut response = self.client(request.url()).await?.execute(request).await?;
            let mut answer = http::Response::new(Vec::new());
            *answer.status_mut() = response.status();
            *answer.headers_mut() = response.headers().clone();
            while let Some(chunk) = response.chunk().await? {
                answer.body_mut().extend(chunk);
                if answer.body().len() > MAX_ANSWER {
                    return Err("an answer was over 1 MiB".into());
                }
            }
            Ok(answer)
        })
    }
}
