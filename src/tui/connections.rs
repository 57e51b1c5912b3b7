//! `/connections`, `/models` and `/ping`.

use super::app::App;
use super::mailbox::Mail;
use super::menu::Menu;
use super::models::only_scripted;
use crate::config::UsageError;
use crate::provider::{Choice, Endpoint, Probe};
use crate::session::{Request, SessionError};
use crate::views::{Connections, Contacts, Models, Pinged};

pub enum Probed {
    Ping(Probe),
    /// With the model that requests ask for.
    Models(Probe, Option<String>),
}

impl App {
    pub fn connections(&mut self) -> Result<(), SessionError> {
        let access = self.launch.access(&self.settings);
        let contacts = Contacts::of(&self.stored()?)?;
        self.show(&Connections::of(&access, self.models.endpoint(), &contacts))
    }

    pub fn list_models(&mut self) -> Result<(), SessionError> {
        let endpoint = self.endpoint_of("")?;
        self.probe(move || Probed::Models(Probe::of(&endpoint), endpoint.model().map(Into::into)));
        Ok(())
    }

    pub fn ping(&mut self, provider: &str) -> Result<(), SessionError> {
        let endpoint = self.endpoint_of(provider)?;
        self.probe(move || Probed::Ping(Probe::of(&endpoint)));
        Ok(())
    }

    /// Whether this is no name at all, or that of the provider in use.
    pub fn means_current(&self, provider: &str) -> bool {
        let chosen = self.choice().provider;
        let current = self.models.endpoint().map(Endpoint::provider_id).or(chosen.as_deref());
        provider.is_empty() || current.is_some_and(|it| it.eq_ignore_ascii_case(provider))
    }

    fn endpoint_of(&self, provider: &str) -> Result<Endpoint, UsageError> {
        if self.tour.is_some() {
            return Err(only_scripted());
        }
        if self.means_current(provider) {
            return self.models.endpoint().cloned().ok_or_else(|| UsageError(self.models.advice()));
        }
        let choice = Choice { provider: Some(provider.to_owned()), ..Choice::default() };
        self.launch.access(&self.settings).endpoint(&choice).map_err(UsageError::from_cause)
    }

    fn probe(&mut self, work: impl FnOnce() -> Probed + Send + 'static) {
        self.menus.push(Menu::Waiting("Checking the provider (esc cancels)"));
        self.mailbox.post.later(move || Some(Mail::Probed(work())));
    }

    pub fn probed(&mut self, probed: Probed) {
        if self.stop_waiting() {
            let shown = self.show_probed(probed);
            self.report(shown);
            self.feed.gap();
        }
    }

    fn show_probed(&mut self, probed: Probed) -> Result<(), SessionError> {
        match probed {
            Probed::Ping(probe) => {
                self.send(Request::NotePing(probe.ping.clone()));
                self.session.settle()?;
                self.show(&Pinged::of(&probe))
            }
            Probed::Models(probe, named) => {
                self.session.settle()?;
                self.show(&Models::of(&probe, named.as_deref(), &Contacts::of(&self.stored()?)?))
            }
        }
    }
}
