//! Passes on one client's requests, with a credential in each that the broker lends one to.

use std::cell::RefCell;

use http_body_util::BodyExt;
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Request, Response, StatusCode};
use vouchsafe_policy::Host;

use super::onward::{Onward, Outgoing, drop_hop_headers};
use super::purpose::{self, Payload};
use super::serve::Porter;
use super::{BadRequest, Certificates, Loan, NoConnection, Route, Want, echo, stand_in};

pub(super) type Answer = Response<Outgoing>;

/// Forges say that a private repository does not exist.
const NEEDS_LOGIN: [StatusCode; 3] =
    [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::NOT_FOUND];

pub(super) struct Exchange<'scope, 'env> {
    porter: Porter<'scope, 'env>,
    /// Present if the client speaks TLS, as its requests then must onward.
    certificates: Option<&'env Certificates>,
    /// Where its latest request went.
    route: RefCell<Option<Route>>,
    onward: RefCell<Option<Onward>>,
}

impl<'scope, 'env> Exchange<'scope, 'env> {
    pub fn new(porter: Porter<'scope, 'env>, certificates: Option<&'env Certificates>) -> Self {
        Self { porter, certificates, route: RefCell::default(), onward: RefCell::default() }
    }

    /// Whether the client may stay connected.
    pub fn holds(&self) -> bool {
        self.route.borrow().as_ref().is_none_or(|it| self.porter.gate.holds(it))
    }

    pub async fn answer(
        &self,
        host: Host,
        request: Request<Incoming>,
    ) -> Result<Answer, NoConnection> {
        let (mut head, body) = request.into_parts();
        self.route.take();
        // First, so that no header is judged that will not be sent.
        drop_hop_headers(&mut head.headers);
        let stand_ins = stand_in::find(&head.headers);
        if stand_ins.is_empty() {
            let route = self.porter.admit(host).await?;
            let response = self.send(route, Request::from_parts(head, body.boxed_unsync())).await?;
            return Ok(response.map(BodyExt::boxed_unsync));
        }
        if self.certificates.is_none() && !host.is_localhost() {
            return Err(self.refuse(&host, BadRequest::InTheClear));
        }
        let found = purpose::of(&head, body).await;
        let (purpose, payload) = found.map_err(|why| self.refuse(&host, why))?;
        let spare = payload.copy();
        let want = Want { host, stand_ins, purpose, may_try_without: spare.is_some() };
        let loan = self.porter.borrow(want.clone()).await?;
        let is_a_try = loan.secrets.is_empty();
        let answer = self.send_with(loan, head.clone(), payload).await?;
        let Some(payload) = spare.filter(|_| is_a_try && NEEDS_LOGIN.contains(&answer.status()))
        else {
            return Ok(answer);
        };
        let loan = self.porter.borrow(Want { may_try_without: false, ..want }).await?;
        if loan.secrets.is_empty() {
            return Ok(answer);
        }
        drop((answer, self.onward.take()));
        self.send_with(loan, head, payload).await
    }

    async fn send_with(
        &self,
        loan: Loan,
        mut head: Parts,
        payload: Payload,
    ) -> Result<Answer, NoConnection> {
        let Loan { route, secrets } = loan;
        if secrets.is_empty() {
            stand_in::remove(&mut head.headers);
            let response = self.send(route, Request::from_parts(head, payload.into_body())).await?;
            return Ok(response.map(BodyExt::boxed_unsync));
        }
        let spellings = stand_in::replace(&mut head.headers, &secrets);
        let spellings = spellings.map_err(|why| self.refuse(&route.host, why))?;
        // A compressed reply could not be searched for the credential.
        head.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        head.headers.remove(header::TE);
        let host = route.host.clone();
        let response = self.send(route, Request::from_parts(head, payload.into_body())).await?;
        if let (StatusCode::UNAUTHORIZED, Some(vault)) =
            (response.status(), self.porter.gate.vault())
        {
            secrets.iter().for_each(|(stand_in, _)| vault.note_rejected(stand_in));
        }
        if response.headers().get_all(header::CONTENT_ENCODING).iter().any(|it| it != "identity") {
            return Err(self.refuse(&host, BadRequest::Compressed));
        }
        Ok(echo::filter(response, &spellings).map(BodyExt::boxed_unsync))
    }

    async fn send(
        &self,
        route: Route,
        request: Request<Outgoing>,
    ) -> Result<Response<Incoming>, NoConnection> {
        self.route.replace(Some(route.clone()));
        // Over TLS a client has one host, and a new connection costs a handshake.
        if let Some(mut onward) = self.onward.take().filter(|_| self.certificates.is_some())
            && onward.is_ready().await
        {
            let response = onward.send(request).await.map_err(|_| NoConnection::Dropped);
            self.onward.replace(Some(onward));
            return response;
        }
        let onward = match self.certificates {
            Some(certificates) => Onward::secure(&route, certificates).await,
            None => Onward::plain(&route).await,
        };
        // It has been reached, even if it never answers.
        let mut onward = self.porter.report(&route, onward)?;
        let response = onward.send(request).await;
        self.onward.replace(Some(onward));
        self.porter.report(&route, response)
    }

    pub fn refuse(&self, host: &Host, why: BadRequest) -> NoConnection {
        let why = format!("A request to {host} was refused: {why}.");
        self.porter.gate.note(why.clone());
        NoConnection::Refused(why)
    }
}

/// An error closes the client's connection. That is how it learns to try again on a new one, when
/// the host has closed an idle one.
pub(super) fn or_refusal(answer: Result<Answer, NoConnection>) -> Result<Answer, NoConnection> {
    answer.or_else(|why| match why {
        NoConnection::Dropped => Err(why),
        NoConnection::Unreachable(..) => Ok(page(StatusCode::BAD_GATEWAY, &why.to_string())),
        _ => Ok(page(StatusCode::FORBIDDEN, &why.to_string())),
    })
}

pub(super) fn page(status: StatusCode, why: &str) -> Answer {
    let mut response =
        Response::new(Payload::Whole(Bytes::from(format!("vouchsafe: {why}\n"))).into_body());
    *response.status_mut() = status;
    let mut set =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    set(header::CONTENT_TYPE, "text/plain; charset=utf-8");
    if status == StatusCode::PROXY_AUTHENTICATION_REQUIRED {
        set(header::PROXY_AUTHENTICATE, "Basic realm=\"vouchsafe\"");
    }
    response
}
