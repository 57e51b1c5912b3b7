//! `/login`. A key is taken by a menu, so that it never passes through the editor or its history.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use vouchsafe_common::cancel::Cancel;

use super::Line;
use super::app::App;
use super::cards::Pen;
use super::draw::Role;
use super::mailbox::Mail;
use super::menu::Menu;
use super::models::only_scripted;
use crate::config::{Settings, UsageError};
use crate::provider::{Choice, Endpoint, MAX_KEY, Method, Probe, ProviderError, Target};
use crate::session::SessionError;

pub enum Login {
    Key {
        target: Box<Target>,
        unseen: String,
    },
    /// The wait for a browser ends when this is dropped.
    Device(Cancel),
}

pub enum News {
    /// What became of trying the key that the provider has already.
    Checked(String),
    Approve(String),
    Ended(Outcome),
}

/// The provider, and what to tell the person.
type Outcome = Result<(String, String), UsageError>;

impl Drop for Login {
    fn drop(&mut self) {
        if let Self::Device(cancel) = self {
            cancel.cancel();
        }
    }
}

impl Login {
    pub fn lines(&self, pen: Pen) -> Vec<Line> {
        match self {
            Self::Key { target, unseen } => {
                let Target { provider, host, .. } = &**target;
                let state = if unseen.is_empty() { "type or paste it" } else { "enter stores it" };
                let ask = format!("Key for {provider} at {host} (unseen; {state}, esc cancels)");
                pen.note(Role::Strong, &ask)
            }
            Self::Device(_) => pen.note(Role::Dim, "Waiting for your approval (esc cancels)"),
        }
    }

    pub fn paste(&mut self, text: &str) {
        if let Self::Key { unseen, .. } = self {
            // One more than fits, so that it is refused and not cut.
            unseen.extend(text.chars().take((MAX_KEY + 1).saturating_sub(unseen.len())));
        }
    }

    pub fn key(&mut self, key: KeyEvent) -> Option<Outcome> {
        let Self::Key { target, unseen } = self else { return None };
        match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
            // A second Enter must not close it, or the key that follows would be a prompt.
            (KeyCode::Enter, _) if unseen.is_empty() => {}
            (KeyCode::Enter, _) => {
                return Some(target.store_key(unseen).map(|said| (target.provider.clone(), said)));
            }
            (KeyCode::Char('u'), true) => unseen.clear(),
            (KeyCode::Char(character), false) => self.paste(character.encode_utf8(&mut [0; 4])),
            (KeyCode::Backspace, _) => drop(unseen.pop()),
            _ => {}
        }
        None
    }
}

impl App {
    pub fn login(&mut self, provider: &str) -> Result<(), SessionError> {
        if self.tour.is_some() {
            return Err(only_scripted().into());
        }
        let named = Choice { provider: Some(provider.to_owned()), ..Choice::default() };
        let choice = if self.means_current(provider) { self.choice() } else { named };
        // The provider's table may have been written a moment ago.
        self.settings.providers = Settings::load(&self.launch.dirs)?.providers;
        let target = self.launch.access(&self.settings).target(&choice)?;
        if let Ok(endpoint) = self.launch.access(&self.settings).endpoint(&choice) {
            self.check_key(endpoint);
        }
        self.ask_for_login(target)
    }

    /// Nothing waits for this, or a key that is pasted at once would have nowhere to go.
    fn check_key(&mut self, endpoint: Endpoint) {
        self.mailbox.post.later(move || {
            let source = endpoint.key_source()?.to_string();
            let verdict = match Probe::of(&endpoint).models {
                Ok(_) => "works. Esc keeps it".to_owned(),
                Err(ProviderError::Auth { .. }) => "is refused".to_owned(),
                Err(error) => format!("could not be checked: {error}"),
            };
            Some(Mail::Login(News::Checked(format!("The present key, from {source}, {verdict}."))))
        });
    }

    fn ask_for_login(&mut self, target: Target) -> Result<(), SessionError> {
        if target.method() == Method::Key {
            let target = Box::new(target);
            let unseen = String::new();
            self.menus.push(Menu::Login(Login::Key { target, unseen }));
            return Ok(());
        }
        let cancel = Cancel::new()?;
        let post = self.mailbox.post.clone();
        self.menus.push(Menu::Login(Login::Device(cancel.clone())));
        self.mailbox.post.later(move || {
            let ended = target.approve_in_browser(&cancel, |pending| {
                post.send(Mail::Login(News::Approve(pending.instructions.clone())));
            });
            let ended = match ended {
                Err(ProviderError::Cancelled) => return None,
                ended => ended.map(|said| (target.provider, said)).map_err(UsageError::from_cause),
            };
            Some(Mail::Login(News::Ended(ended)))
        });
        Ok(())
    }

    pub fn login_news(&mut self, news: News) {
        match news {
            News::Checked(said) | News::Approve(said) => self.feed.note(Role::Strong, &said),
            News::Ended(outcome) => {
                self.menus.retain(|menu| !matches!(menu, Menu::Login(Login::Device(_))));
                let done = self.logged_in(outcome);
                self.report(done);
            }
        }
    }

    pub fn logged_in(&mut self, outcome: Outcome) -> Result<(), SessionError> {
        let (provider, said) = outcome?;
        self.feed.note(Role::Good, &said);
        if self.means_current(&provider) {
            self.reconnect()
        } else if !self.models.is_set() {
            self.choose(Choice {
                provider: Some(provider),
                effort: self.choice().effort,
                ..Choice::default()
            })
        } else {
            self.feed.note(Role::Dim, &format!("/settings provider {provider} switches to it."));
            Ok(())
        }
    }
}
