//! Fetching and installing plugins. No tool leads here: every way in takes the session's console.

use std::time::Duration;

use vouchsafe_broker::record::OwnRule;
use vouchsafe_broker::{
    Broker, Call, Consent, Console, Detail, ExtensionProcess, Grantor, JournalError, Labelled,
    Named, Origin, Refusal,
};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::clip;
use vouchsafe_policy::{Decision, Scope, Verdict};
use vouchsafe_sandbox::Access;

use crate::config::UsageError;
use crate::config::plugins::{
    Fetched, Installed, Pin, Place, Repository, Source, Staged, Store, put,
};
use crate::history::{Logged, PluginChange, PluginFact, Record, Status, Who, part};

const PATIENCE: Duration = Duration::from_secs(180);

/// A person's order that fetches something, from its start to its recorded outcome.
pub struct Download<'a> {
    call: Call<'a>,
    console: &'a Console,
    by: &'a Grantor,
    store: &'a Store,
}

/// What to take from a source.
#[derive(Clone, Copy)]
pub struct Wish<'a> {
    pub source: &'a Source,
    /// Only this file at its top, in any letter case.
    pub only: Option<&'a str>,
    /// A person named its host. One that only an index names is asked about.
    pub named: bool,
}

/// The denial, if any, that keeps this plugin from being installed or loaded.
pub fn denial(broker: &Broker, name: &str) -> Option<Decision> {
    let action = Named::Plugin { name: name.to_owned(), digest: None }.action();
    Some(broker.prospect(action)).filter(|it| it.verdict == Verdict::Deny)
}

/// Records what a check of a copy against its pin found.
pub fn note_pin(broker: &Broker, pin: &Pin, matches: bool) -> Result<(), JournalError> {
    let change = if matches { PluginChange::Loaded } else { PluginChange::Altered };
    note(broker, change, pin, OwnRule::Pin.into())
}

/// Any change but an installation. `change` gives what it did, and to which.
pub fn change_plugins(
    console: &Console,
    store: &Store,
    staged: Option<Staged>,
    by: &Grantor,
    change: impl FnOnce(&mut Installed) -> Result<(PluginChange, Pin), UsageError>,
) -> Result<(), Refusal> {
    store.edit(staged, |installed| {
        let (change, pin) = change(installed)?;
        note(console, change, &pin, by.who())?;
        Ok(console.log().commit()?)
    })
}

fn note(broker: &Broker, change: PluginChange, pin: &Pin, by: Who) -> Result<(), JournalError> {
    let fact = PluginFact { change, name: pin.name.clone(), digest: pin.digest, by };
    let source = pin.source.to_string();
    broker.log().append(Record::Plugin(fact), &[(part::SUMMARY, source.as_bytes())])
}

impl Download<'_> {
    /// Gives the outcome's status and text. That text goes to no model, so it taints nothing.
    pub fn run(
        console: &Console,
        summary: String,
        store: &Store,
        by: &Grantor,
        cancel: &Cancel,
        work: impl FnOnce(&Download<'_>) -> Result<String, Refusal>,
    ) -> Result<(Status, String), JournalError> {
        let call = console.call(console.next_operation(), "plugin", summary, cancel);
        let download = Download { call, console, by, store };
        // No name is known yet, so only a rule against all extensions can apply.
        let any = Named::Plugin { name: "*".to_owned(), digest: None };
        let permit = download.call.ask_for(any, Detail::Path, Some(download.consent()));
        let done = permit.and_then(|_permit| work(&download));
        let ended = match &done {
            Ok(text) => (Status::Done, text.clone()),
            Err(why @ Refusal::Denied(_)) => (Status::Denied, why.to_string()),
            Err(why @ Refusal::Invalid(_)) => (Status::Invalid, why.to_string()),
            Err(why) => (Status::Failed, why.to_string()),
        };
        download.call.finish_saying(done)?;
        console.log().commit().map(|()| ended)
    }

    fn consent(&self) -> Consent {
        self.console.consent(self.by)
    }

    pub fn fetch(&self, wish: Wish<'_>) -> Result<Fetched, Refusal> {
        let path = match wish.source {
            Source::Folder(path) => path,
            Source::Git(repository) => return self.fetch_with_git(repository, wish),
        };
        let folder = self.call.read_folder(path, &self.consent())?.open();
        let fetched = folder.and_then(|it| Fetched::from_folder(&it, wish.only));
        Ok(fetched.map_err(|why| wish.source.unusable(why))?)
    }

    /// Git runs as an extension's program: it sees an empty folder and the one place named.
    fn fetch_with_git(&self, from: &Repository, wish: Wish<'_>) -> Result<Fetched, Refusal> {
        let call = &self.call;
        let source = wish.source;
        let scope = match from.place() {
            Place::Local(path) => {
                drop(call.read_folder(path, &self.consent())?);
                Scope::Read(path.clone())
            }
            Place::Remote(host) if wish.named => Scope::Net(host.clone()),
            Place::Remote(host) => {
                let detail = Detail::Purpose(format!("{source}, which a marketplace lists"));
                call.ask_for(Named::Host(host.clone()), detail, None)?.approver();
                Scope::Net(host.clone())
            }
        };
        let failed = |why| Refusal::from(source.unusable(why));
        let scratch = self.store.scratch().map_err(failed)?;
        let argv = scratch.git_command(from, wish.only).map_err(failed)?;
        let git = ExtensionProcess {
            grants: vec![scope.to_string()],
            directory: Some((scratch.root.clone(), Access::ReadWrite)),
            ..ExtensionProcess::new("git/fetch", Origin::User, argv)
        };
        let permit = call.broker().process(&git, call.cancel())?;
        let ran = permit.run(Labelled::own(Vec::new()), PATIENCE)?.examine(Clone::clone);
        // A listing that is past a limit says more than the failure that it led to.
        match scratch.fetched() {
            _ if call.cancel().is_cancelled() => Err(Refusal::Cancelled),
            Ok(Some(fetched)) if ran.succeeded() => Ok(fetched),
            Err(why) => Err(failed(why)),
            Ok(_) => {
                let said = [vec![ran.end(), clip(ran.stderr.trim(), 400)], ran.notes].concat();
                Err(Refusal::Failed(format!("git did not fetch {source}: {}", said.join("\n"))))
            }
        }
    }

    /// Puts `review` to the person, unless a `flag` has given their consent. The order itself is no
    /// answer, as they had not seen the plugin then. `replaces` is the version that it is compared with.
    pub fn install(
        &self,
        staged: Staged,
        pin: Pin,
        review: String,
        flag: Option<&Grantor>,
        replaces: Option<&Pin>,
    ) -> Result<(), Refusal> {
        let pin = Pin { digest: staged.digest, ..pin };
        let plugin = Named::Plugin { name: pin.name.clone(), digest: Some(pin.digest) };
        let consent = flag.map(|by| self.console.consent(by));
        let by = self.call.ask_for(plugin, Detail::Plugin(review), consent)?.approver();
        let by = by.ok_or_else(|| Refusal::denied("Only a person installs a plugin."))?;
        self.store.edit(Some(staged), |installed| {
            if installed.plugins.iter().find(|it| it.name == pin.name) != replaces {
                return Err(Refusal::Failed(format!("{} changed while you looked.", pin.name)));
            }
            put(&mut installed.plugins, pin.clone())?;
            let change = replaces.map_or(PluginChange::Installed, |_| PluginChange::Updated);
            note(self.console, change, &pin, by)?;
            Ok(self.console.log().commit()?)
        })
    }
}
