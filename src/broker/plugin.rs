//! Fetching and installing plugins. No tool leads here: every way in takes a [`Grantor`].

use vouchsafe_common::cancel::Cancel;
use vouchsafe_journal::Hash;
use vouchsafe_policy::{AbsPath, Action, Decision, Verdict};

use super::gate::Showing;
use super::target::Target;
use super::{Broker, Call, Detail, Grantor, Guest, JournalError, Origin, Permit, Refusal, lock};
use crate::config::UsageError;
use crate::config::plugins::{Fetched, Installed, Pin, Source, Staged, Store, put};
use crate::history::{PluginChange, PluginFact, Record, Status, Who, part};

/// A person's order that fetches something, from its start to its recorded outcome.
pub(crate) struct Errand<'a> {
    pub(super) call: Call<'a>,
    pub(super) by: &'a Grantor,
    pub(super) store: &'a Store,
}

/// What to take from a source.
#[derive(Clone, Copy)]
pub(crate) struct Wish<'a> {
    pub source: &'a Source,
    /// Only this file at its top, in any letter case.
    pub only: Option<&'a str>,
    /// A person named its host. One that only an index names is asked about.
    pub named: bool,
}

pub(crate) struct Installation<'a> {
    broker: &'a Broker,
    staged: Staged,
    pin: Pin,
    by: Option<Who>,
}

impl From<UsageError> for Refusal {
    fn from(error: UsageError) -> Self {
        Self::Invalid(error.0)
    }
}

fn action(name: &str, digest: Option<Hash>) -> Action {
    let digest = digest.map(|it| it.to_string());
    Action::Plugin { name: format!("plugin/{name}"), digest }
}

impl Broker {
    /// Gives the outcome's status and text. That text goes to no model, so it taints nothing.
    pub(crate) fn plugin_errand(
        &self,
        summary: String,
        store: &Store,
        by: &Grantor,
        cancel: &Cancel,
        work: impl FnOnce(&Errand<'_>) -> Result<String, Refusal>,
    ) -> Result<(Status, String), JournalError> {
        let errand =
            Errand { call: self.call(self.next_operation(), "plugin", summary, cancel), by, store };
        // No name is known yet, so only a rule against all extensions can apply.
        let permit = errand.call.authorize_all(vec![action("*", None)], by, &errand);
        let done = permit.and_then(|it| work(it.redeem()));
        let ended = match &done {
            Ok(text) => (Status::Done, text.clone()),
            Err(why @ Refusal::Denied(_)) => (Status::Denied, why.to_string()),
            Err(why @ Refusal::Invalid(_)) => (Status::Invalid, why.to_string()),
            Err(why) => (Status::Failed, why.to_string()),
        };
        errand.call.finish_saying(done)?;
        self.log().commit().map(|()| ended)
    }

    /// The denial, if any, that keeps this plugin from being installed or loaded.
    pub(crate) fn plugin_denial(&self, name: &str) -> Option<Decision> {
        Some(self.prospect(action(name, None))).filter(|it| it.verdict == Verdict::Deny)
    }

    /// A plugin's program runs only from a copy that still matches its pin.
    pub(super) fn require_pin(&self, guest: &Guest) -> Result<(), Refusal> {
        let (Origin::Plugin(name), Some((copy, _))) = (&guest.origin, &guest.directory) else {
            return Ok(());
        };
        let checked = lock(&self.plugin_stamps).check(copy);
        checked.map_err(|why| Refusal::Denied(format!("Not run: plugin {name}: {why}.")))
    }

    /// Records what a check of a copy against its pin found.
    pub(crate) fn note_pin(&self, pin: &Pin, matches: bool) -> Result<(), JournalError> {
        let change = if matches { PluginChange::Loaded } else { PluginChange::Altered };
        self.note_plugin(change, pin, Who::Rule("pin".to_owned()))
    }

    /// Any change but an installation. `change` gives what it did, and to which.
    pub(crate) fn change_plugins(
        &self,
        store: &Store,
        staged: Option<Staged>,
        by: &Grantor,
        change: impl FnOnce(&mut Installed) -> Result<(PluginChange, Pin), UsageError>,
    ) -> Result<(), Refusal> {
        store.edit(staged, |installed| {
            let (change, pin) = change(installed)?;
            self.note_plugin(change, &pin, by.who())?;
            Ok(self.log().commit()?)
        })
    }

    fn note_plugin(&self, change: PluginChange, pin: &Pin, by: Who) -> Result<(), JournalError> {
        let fact = PluginFact { change, name: pin.name.clone(), digest: pin.digest, by };
        let source = pin.source.to_string();
        self.log().append(Record::Plugin(fact), &[(part::SUMMARY, source.as_bytes())])
    }
}

impl<'a> Errand<'a> {
    pub fn fetch(&self, wish: Wish<'_>) -> Result<Fetched, Refusal> {
        let path = match wish.source {
            Source::Folder(path) => path,
            Source::Git(repository) => return self.fetch_with_git(repository, wish),
        };
        let failed = |why| wish.source.unusable(why);
        let target = Target::locate(path).map_err(failed)?;
        let target = self.read_folder(path, target)?.redeem();
        let fetched = target.open_directory().and_then(|it| Fetched::from_folder(&it, wish.only));
        Ok(fetched.map_err(failed)?)
    }

    pub(super) fn read_folder<E>(&self, path: &AbsPath, effect: E) -> Result<Permit<E>, Refusal> {
        let broker = self.call.broker;
        broker.ground.admit(path).map_err(|why| Refusal::Denied(why.to_string()))?;
        let read = Action::Read(broker.facts(path.clone(), None));
        self.call.authorize_all(vec![read], self.by, effect)
    }

    /// Puts `review` to the person, unless a flag has given their `consent`. The order itself is
    /// no answer, as they had not seen the plugin then.
    pub fn install(
        &self,
        staged: Staged,
        pin: Pin,
        review: String,
        consent: Option<Grantor>,
    ) -> Result<Permit<Installation<'a>>, Refusal> {
        self.call.launch.set(consent);
        let pin = Pin { digest: staged.digest, ..pin };
        let (broker, action) = (self.call.broker, action(&pin.name, Some(pin.digest)));
        let showing = |_: &Staged| Showing::of(Detail::Plugin(review));
        self.call.authorize(action, staged, showing, |staged, _, ruling| Installation {
            broker,
            staged,
            pin,
            by: ruling.approver().cloned(),
        })
    }
}

impl Permit<Installation<'_>> {
    /// `replaces` is the version that the person was shown it against.
    pub(crate) fn install(self, store: &Store, replaces: Option<&Pin>) -> Result<(), Refusal> {
        let Installation { broker, staged, pin, by } = self.redeem();
        let by = by.ok_or_else(|| Refusal::Denied("Only a person installs a plugin.".into()))?;
        store.edit(Some(staged), |installed| {
            if installed.plugins.iter().find(|it| it.name == pin.name) != replaces {
                return Err(Refusal::Failed(format!("{} changed while you looked.", pin.name)));
            }
            put(&mut installed.plugins, pin.clone())?;
            let change = replaces.map_or(PluginChange::Installed, |_| PluginChange::Updated);
            broker.note_plugin(change, &pin, by)?;
            Ok(broker.log().commit()?)
        })
    }
}
