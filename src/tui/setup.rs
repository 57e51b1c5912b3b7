//! The start of a session: a greeting, the first run's set-up, and the trust question.

use vouchsafe_broker::{Grant, Lifetime};
use vouchsafe_policy::Profile;

use super::app::App;
use super::draw::{Choice as Row, Mode, Picker, Role};
use super::mailbox::Mail;
use super::menu::{Among, Field, Menu};
use crate::config::{Env, Settings, store_profile};
use crate::history::Line;
use crate::keyboard::Keystroke;
use crate::provider::{Choice, Client, Endpoint};
use crate::session::{Request, Retention, SessionError, trust_is_settled};

const PROFILES: [(Profile, &str); 2] = [
    (Profile::Manual, "ask before each edit and command"),
    (Profile::Assisted, "edit and run sandboxed commands unasked"),
];

/// Each local server, with the variables that it takes its own address from.
const LOCAL_SERVERS: [(&str, &str, &str); 2] =
    [("ollama", "OLLAMA_HOST", "11434"), ("llama.cpp", "LLAMA_ARG_PORT", "8080")];

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Provider,
    Profile,
    Trust,
}

/// A local server that answered.
pub struct Found {
    provider: &'static str,
    base_url: String,
    models: Vec<String>,
}

impl App {
    pub fn greet(&mut self, earlier: &[Line]) {
        let pen = self.feed.pen;
        let place = match self.launch.workspace.strip_prefix(&self.launch.dirs.home) {
            Ok(inside) => format!("~/{}", inside.display()),
            Err(_) => self.launch.workspace.to_string(),
        };
        let title =
            vec![pen.span(Role::Strong, crate::BUILD), pen.span(Role::Dim, &format!("  {place}"))];
        self.feed.print(pen.marked(Role::Accent, "◈", title));
        self.feed.print(pen.marked(
            Role::Dim,
            " ",
            vec![pen.span(Role::Dim, "/help lists commands, ? lists keys")],
        ));
        self.feed.gap();
        self.feed.restore(earlier);
        if self.state.cut_short {
            let told = "The last turn was cut short. The outcome of a call with no result is \
                        unknown, and it is not run again.";
            self.feed.note(Role::Warn, told);
        }
        let brings_the_model = self.seat.as_ref().is_none_or(|seat| seat.needs_a_model());
        if let (true, Ok(Some(moving))) = (brings_the_model, self.models.announce_move(earlier)) {
            self.feed.note(Role::Warn, &moving);
        }
        self.sit_down();
        self.take_mail();
        if brings_the_model {
            self.use_model();
        }
        if let Some(tour) = &mut self.tour {
            self.feed.block(pen.markdown(&std::mem::take(&mut tour.opening)));
        } else if !Settings::path(&self.launch.dirs).exists() {
            self.steps.extend([Step::Provider, Step::Profile]);
        } else if !self.models.is_set() {
            self.feed.note(Role::Warn, &self.models.advice());
        }
        if let Some(retention) = Retention::of(&self.settings, &self.launch.dirs) {
            let open = self.session.id.clone();
            self.mailbox.post.later(move || Some(Mail::Retention(retention.sweep(&open))));
        }
        self.steps.push_back(Step::Trust);
        if self.mode == Mode::Plain {
            self.feed.block(self.footer());
        }
    }

    pub fn advance_setup(&mut self) {
        while self.ask.is_none() && self.menus.is_empty() && self.lacks_input().is_none() {
            match self.steps.pop_front() {
                None => return,
                Some(Step::Provider) => match self.models.endpoint() {
                    Some(endpoint) => {
                        let key =
                            endpoint.key_source().map(|it| format!(", with the key from {it}"));
                        let found = format!(
                            "Using {}{}. /model changes the model.",
                            endpoint.provider_id(),
                            key.unwrap_or_default()
                        );
                        self.feed.note(Role::Good, &found);
                    }
                    None if self.models.lacks_a_key() => {
                        self.feed.note(Role::Warn, &self.models.advice())
                    }
                    None => self.look_for_providers(),
                },
                Some(Step::Profile) => self.offer_profiles(),
                Some(Step::Trust) => {
                    // The set-up has been offered, so the next launch goes straight here.
                    if self.tour.is_none() && !Settings::path(&self.launch.dirs).exists() {
                        let stored = Settings::store(&self.launch.dirs, &[], |_| Ok(()));
                        self.report(stored.map_err(Into::into));
                    }
                    if !trust_is_settled(&self.state.authority) {
                        self.ask_trust();
                    }
                }
            }
        }
    }

    pub fn look_for_providers(&mut self) {
        self.menus
            .push(Menu::Waiting("Looking for Ollama and llama.cpp on this machine (esc skips)"));
        let env = self.launch.env.clone();
        self.mailbox.post.later(move || {
            Some(Mail::Servers(
                LOCAL_SERVERS.into_iter().filter_map(|it| probe(it, &env)).collect(),
            ))
        });
    }

    pub fn offer_providers(&mut self, found: Vec<Found>) {
        if !self.stop_waiting() {
            return;
        }
        let row = |label: &str, note: String| Row { label: label.to_owned(), note };
        let local = found.iter().map(|it| {
            row(
                it.provider,
                format!(
                    "{} at {}",
                    vouchsafe_common::text::count(it.models.len(), "model"),
                    it.base_url
                ),
            )
        });
        let others = [
            row("Another server", "any OpenAI-compatible address".to_owned()),
            row("No model for now", "look around, or store an API key with /login".to_owned()),
        ];
        let picker = Picker::new(
            "No API key is in the environment. Which model?",
            local.chain(others).collect(),
            0,
        );
        self.menus.push(Menu::Pick { picker, among: Among::Providers(found) });
    }

    pub fn pick_provider(&mut self, found: &[Found], index: usize) -> Result<(), SessionError> {
        match found.get(index) {
            Some(Found { provider, base_url, models }) => {
                let provider = Some((*provider).to_owned());
                let base_url = Some(base_url.clone());
                self.choose(Choice {
                    provider,
                    base_url,
                    model: models.first().cloned(),
                    effort: None,
                })?;
                if models.len() > 1 {
                    self.model("")?;
                }
            }
            None if index == found.len() => self.menus.push(Menu::Address(Field::default())),
            None => self.feed.note(Role::Dim, &self.models.advice()),
        }
        Ok(())
    }

    pub fn enter_address(&mut self, address: &str) -> Result<(), SessionError> {
        match self.choose(Choice { base_url: Some(address.to_owned()), ..Choice::default() }) {
            Ok(()) if self.models.is_set() => self.model(""),
            unusable => {
                self.menus.push(Menu::Address(Field { text: address.to_owned() }));
                unusable
            }
        }
    }

    /// Not offered if a flag or a policy file has settled it.
    fn offer_profiles(&mut self) {
        let policy = &self.state.authority.policy;
        let stored = policy.layers.iter().skip(1).any(|layer| layer.profile.is_some());
        if stored
            || self.launch.flags.profile.is_some()
            || policy.forbids(Profile::Assisted).is_some()
        {
            return;
        }
        let rows = PROFILES
            .map(|(profile, note)| Row { label: profile.to_string(), note: note.to_owned() });
        let picker = Picker::new("How much may the agent do without asking?", rows.into(), 0);
        self.menus.push(Menu::Pick { picker, among: Among::Profiles });
    }

    pub fn pick_profile(&mut self, index: usize, key: Keystroke) -> Result<(), SessionError> {
        let profile = PROFILES[index].0;
        let by = key.into_typed().into_grantor("set-up");
        store_profile(&self.launch.dirs, profile)?;
        self.send(Request::Grant {
            grants: vec![Grant::Profile(profile)],
            by,
            lifetime: Lifetime::Session,
        });
        self.settle()
    }
}

fn probe((provider, variable, port): (&'static str, &str, &str), env: &Env) -> Option<Found> {
    let given = env.text(variable).unwrap_or_else(|| port.to_owned());
    // Only the port is taken: the set-up looks at this machine and no other.
    let port = given
        .trim_end_matches('/')
        .rsplit(':')
        .next()
        .and_then(|it| it.parse::<u16>().ok())
        .or(port.parse().ok())?;
    let base_url = format!("http://127.0.0.1:{port}/v1");
    let choice = Choice {
        provider: Some(provider.to_owned()),
        base_url: Some(base_url.clone()),
        ..Choice::default()
    };
    // Whatever listens there is unknown as yet, so it is sent no key.
    let models = Client::new(Endpoint::resolve(&choice, &|_| None).ok()?).models().ok()?;
    (!models.is_empty()).then_some(Found { provider, base_url, models })
}
