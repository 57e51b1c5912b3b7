//! Fetching one URL. Each redirect is a request of its own.

use std::collections::BTreeSet;

use reqwest::Url;
use vouchsafe_common::sync::lock;
use vouchsafe_common::text::clip;
use vouchsafe_policy::{Host, Subject, Taint, Trust};

use super::hosts::Hosts;
use crate::egress::{Page, get, host_of};
use crate::gate::call::Call;
use crate::labelled::Labelled;
use crate::record::Label;
use crate::refusal::Refusal;

const MAX_URL: usize = 4_096;
const MAX_REDIRECTS: usize = 10;

impl Call<'_> {
    /// Once a host has been tried, even a failure is labelled: its words may be that host's.
    pub fn fetch(&self, url: &str) -> Result<Labelled<Result<Page, String>>, Refusal> {
        let (mut url, mut host) =
            target(None, url).map_err(|why| Refusal::Invalid(why.to_string()))?;
        let hosts = Hosts::new(self.caller(), self.cancel.clone(), 0);
        *lock(&hosts.objection) = self.contact.hooked.borrow_mut().objection.take();
        let mut route = hosts.route(&host, url.as_str(), None)?;
        let mut tried = BTreeSet::new();
        let mut reached = BTreeSet::new();
        let mut redirects = 0;
        let mut rule = None;
        let page = loop {
            tried.insert(host.clone());
            let page = match get(&url, &route, || hosts.holds(&route), self.cancel) {
                Ok(page) => page,
                Err(why) => break Err(format!("Cannot fetch from {host}: {why}.")),
            };
            reached.insert(host.clone());
            let Some(location) = &page.location else { break Ok(page) };
            redirects += 1;
            if redirects > MAX_REDIRECTS {
                break Err(format!("Gave up after {MAX_REDIRECTS} redirects."));
            }
            let unfollowed =
                |why| format!("Not following a redirect to {}. {why}", clip(location, 300));
            (url, host) = match target(Some(&url), location) {
                Ok(next) => next,
                Err(why) => break Err(unfollowed(why.to_string())),
            };
            route = match hosts.route(&host, url.as_str(), None) {
                Ok(route) => route,
                Err(journal @ Refusal::Journal(_)) => return Err(journal),
                Err(refusal) => {
                    rule = refusal.rule();
                    break Err(unfollowed(refusal.to_string()));
                }
            };
        };
        let untrusted = hosts.authority(|authority| {
            let subjects = tried.into_iter().map(Subject::Host);
            let untrusted = subjects.filter(|it| authority.trust_of(it) == Trust::Untrusted);
            untrusted.map(Taint::Subject).collect()
        });
        let label = Label { untrusted, ..Label::trusted(format!("net:{host}")) };
        let mut fetched = Labelled::new(page, label);
        fetched.evidence.facts.hosts = reached;
        fetched.evidence.sealing.rule = rule;
        Ok(fetched)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BadUrl {
    #[error("That is no URL: {0}. Start with https://.")]
    Malformed(<Url as std::str::FromStr>::Err),
    #[error("Only http and https URLs are fetched.")]
    Scheme,
    #[error("A URL has at most {MAX_URL} bytes.")]
    TooLong,
    #[error("A URL with a user name or password is not fetched.")]
    Login,
    #[error("The URL names no valid host and port.")]
    NoHost,
}

/// A URL that may be fetched, with the host that the gate judges.
pub fn target(base: Option<&Url>, text: &str) -> Result<(Url, Host), BadUrl> {
    let url = Url::options().base_url(base).parse(text).map_err(BadUrl::Malformed)?;
    match host_of(&url) {
        _ if !matches!(url.scheme(), "http" | "https") => Err(BadUrl::Scheme),
        _ if url.as_str().len() > MAX_URL => Err(BadUrl::TooLong),
        // It would also make the URL look as if it led to another host.
        _ if !url.username().is_empty() || url.password().is_some() => Err(BadUrl::Login),
        Some(host) => Ok((url, host)),
        None => Err(BadUrl::NoHost),
    }
}
