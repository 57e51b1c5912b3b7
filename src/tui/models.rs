//! Which model the session uses, and changing it.

use std::sync::Arc;

use super::Tour;
use super::app::App;
use super::draw::{Choice as Row, Picker, Role};
use super::mailbox::Mail;
use super::menu::{Among, Menu};
use crate::config::{Settings, UsageError};
use crate::history::Line;
use crate::provider::{Choice, Client, Endpoint, Model, SetupError};
use crate::session::{Launch, Request, SessionError, require_price};

pub struct Models {
    /// The launch flags, until a person changes the same thing from here.
    pub flags: Choice,
    current: Current,
}

enum Current {
    None,
    /// A provider is chosen, but has no key. `/login` can give it one.
    Keyless(SetupError),
    Served(Arc<Client>),
    Scripted(Arc<dyn Model>),
    /// The daemon has a key for it, and this terminal has none.
    Elsewhere,
}

impl Current {
    fn require_price(&self) -> Result<(), UsageError> {
        match self {
            Self::None | Self::Keyless(_) | Self::Elsewhere => Ok(()),
            Self::Served(client) => require_price(&**client),
            Self::Scripted(model) => require_price(&**model),
        }
    }
}

impl Models {
    pub fn new(
        flags: Choice,
        settings: &Settings,
        launch: &Launch,
        tour: Option<&Tour>,
    ) -> Result<Self, UsageError> {
        let current = match tour {
            Some(tour) => Current::Scripted(Arc::clone(&tour.model)),
            None => match launch.first_endpoint(settings, &settings.choice(flags.clone())) {
                Err(error @ SetupError::NoKey { .. }) => Current::Keyless(error),
                resolved => current(resolved, settings)?,
            },
        };
        if let Current::Served(client) = &current {
            client.endpoint().admit_effort_flag(flags.effort).map_err(UsageError::from_cause)?;
        }
        Ok(Self { flags, current })
    }

    pub fn require_price(&self) -> Result<(), UsageError> {
        self.current.require_price()
    }

    pub fn is_set(&self) -> bool {
        !matches!(self.current, Current::None | Current::Keyless(_))
    }

    pub fn lacks_a_key(&self) -> bool {
        matches!(self.current, Current::Keyless(_))
    }

    /// `None` when only the server can say.
    pub fn name(&self) -> Option<&str> {
        self.endpoint()?.model()
    }

    pub fn endpoint(&self) -> Option<&Endpoint> {
        match &self.current {
            Current::Served(client) => Some(client.endpoint()),
            Current::None | Current::Keyless(_) | Current::Scripted(_) | Current::Elsewhere => None,
        }
    }

    /// What to say before these records go to a provider that no flag named.
    pub fn announce_move(&self, earlier: &[Line]) -> Result<Option<String>, UsageError> {
        let unnamed = self.endpoint().filter(|_| !self.flags.names_an_endpoint());
        unnamed.map_or(Ok(None), |it| crate::session::announce_move(earlier, it.host()))
    }

    pub fn advice(&self) -> String {
        if let Current::Keyless(why) = &self.current {
            return format!("No model yet: {why}\n\nor type /login.");
        }
        "No model is set up. Type /model to choose one, /login PROVIDER to store a key, or export \
         ANTHROPIC_API_KEY, OPENAI_API_KEY or OPENROUTER_API_KEY and start again."
            .to_owned()
    }
}

pub fn only_scripted() -> UsageError {
    UsageError("The demo has only its scripted model.".into())
}

fn connect(choice: &Choice, settings: &Settings, launch: &Launch) -> Result<Current, UsageError> {
    current(launch.access(settings).endpoint(choice), settings)
}

/// Having no provider at all is no error here: the interface can go on without one.
fn current(
    resolved: Result<Endpoint, SetupError>,
    settings: &Settings,
) -> Result<Current, UsageError> {
    match resolved {
        Ok(endpoint) => Ok(Current::Served(Arc::new(Client::configured(endpoint, settings)))),
        Err(SetupError::NoProvider) => Ok(Current::None),
        Err(error) => Err(UsageError::from_cause(error)),
    }
}

impl App {
    pub fn use_model(&self) {
        let model: Arc<dyn Model> = match &self.models.current {
            Current::None | Current::Keyless(_) | Current::Elsewhere => return,
            Current::Served(client) => client.clone(),
            Current::Scripted(model) => model.clone(),
        };
        if let Some(seat) = &self.seat {
            return seat.client.use_model(self.choice());
        }
        self.send(Request::UseModel(model.clone()));
        let inbox = self.session.inbox().clone();
        self.mailbox.post.later(move || {
            let described = model.describe().map(|info| inbox.send(Request::NoteModel(info)));
            described.err().map(|error| Mail::Warning(error.to_string()))
        });
    }

    /// Takes up the model that a session in the daemon has.
    pub fn follow_model(&mut self, in_use: Option<&Choice>) {
        match in_use {
            Some(choice) if *choice != self.choice() || !self.models.is_set() => {
                let here = connect(choice, &self.settings, &self.launch).ok();
                let here = here.filter(|it| matches!(it, Current::Served(_)));
                self.models =
                    Models { flags: choice.clone(), current: here.unwrap_or(Current::Elsewhere) };
            }
            None if matches!(self.models.current, Current::Elsewhere) => {
                self.models.current = Current::None;
            }
            _ => {}
        }
    }

    /// Stores the choice for later sessions too, if it can be used.
    pub fn choose(&mut self, choice: Choice) -> Result<(), SessionError> {
        let choice = self.settings.sources.settle(&choice)?;
        let effort = choice.effort.map(|effort| effort.as_str());
        let changes = [
            ("provider", choice.provider.as_deref()),
            ("base_url", choice.base_url.as_deref()),
            ("model", choice.model.as_deref()),
            ("effort", effort),
        ];
        let accept = |settings| {
            let current = connect(&choice, &settings, &self.launch)?;
            if self.state.budget.ceiling.is_some() {
                current.require_price()?;
            }
            Ok((settings, current))
        };
        (self.settings, self.models.current) =
            Settings::store(&self.launch.dirs, &changes, accept)?;
        self.models.flags = Choice::default();
        self.use_model();
        Ok(())
    }

    /// Stores these settings, and goes on with these flags over them.
    pub fn store_under(
        &mut self,
        flags: Choice,
        changes: &[(&str, Option<&str>)],
    ) -> Result<(), SessionError> {
        let accept = |settings: Settings| {
            Ok((connect(&settings.choice(flags.clone()), &settings, &self.launch)?, settings))
        };
        let (current, settings) = Settings::store(&self.launch.dirs, changes, accept)?;
        self.settings = settings;
        if !matches!(self.models.current, Current::Scripted(_)) {
            self.models.flags = flags;
            self.models.current = current;
            self.use_model();
        }
        Ok(())
    }

    /// Takes up a key that has changed.
    pub fn reconnect(&mut self) -> Result<(), SessionError> {
        self.models.current = connect(&self.choice(), &self.settings, &self.launch)?;
        self.use_model();
        Ok(())
    }

    pub fn choice(&self) -> Choice {
        self.settings.choice(self.models.flags.clone())
    }

    pub fn model(&mut self, id: &str) -> Result<(), SessionError> {
        if self.models.is_set() {
            self.settings.sources.require_unlocked("model")?;
        }
        match &self.models.current {
            Current::Scripted(_) => return Err(only_scripted().into()),
            Current::Keyless(_) => return Err(UsageError(self.models.advice()).into()),
            Current::Elsewhere => {
                let why = "This terminal has no key for the session's provider. /login stores one.";
                return Err(UsageError(why.into()).into());
            }
            Current::None => self.look_for_providers(),
            Current::Served(client) if id.is_empty() => {
                let client = Arc::clone(client);
                self.menus.push(Menu::Waiting("Asking the endpoint for its models (esc cancels)"));
                self.mailbox.post.later(move || {
                    Some(Mail::Models(client.models().map_err(|it| it.to_string())))
                });
            }
            Current::Served(_) => {
                let from_flags = self.models.flags.names_an_endpoint();
                self.choose(Choice { model: Some(id.to_owned()), ..self.choice() })?;
                self.feed.note(
                    Role::Good,
                    &format!("The model is {id}, from the next turn and in later sessions."),
                );
                if let Some(host) =
                    self.models.endpoint().filter(|_| from_flags).map(Endpoint::host)
                {
                    let said = format!("They will use this launch's provider too, at {host}.");
                    self.feed.note(Role::Warn, &said);
                }
            }
        }
        Ok(())
    }

    pub fn offer_models(&mut self, listed: Result<Vec<String>, String>) {
        match listed
            .and_then(|ids| if ids.is_empty() { Err("it lists none".into()) } else { Ok(ids) })
        {
            _ if !self.stop_waiting() => {}
            Err(why) => self.feed.note(
                Role::Bad,
                &format!("Cannot list the models: {why}. /model ID sets one by name."),
            ),
            Ok(ids) => {
                let in_use = self.models.name().or(self.state.model.as_ref().map(|it| &*it.model));
                let current = ids.iter().position(|id| Some(&**id) == in_use);
                let row = |(index, id): (usize, &String)| Row {
                    label: id.clone(),
                    note: if Some(index) == current { "in use" } else { "" }.to_owned(),
                };
                let picker = Picker::new(
                    "Choose a model",
                    ids.iter().enumerate().map(row).collect(),
                    current.unwrap_or(0),
                );
                self.menus.push(Menu::Pick { picker, among: Among::Models(ids) });
            }
        }
    }
}
