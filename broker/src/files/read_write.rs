//! Reading and writing one file.

use std::io::{self, Write as _};
use std::path::Path;

use bstr::ByteSlice;
use cap_tempfile::TempFile;
use vouchsafe_common::disk::{self, Stat};
use vouchsafe_common::paths::{resolve, without_dots};
use vouchsafe_common::target::{Target, read_at_most};
use vouchsafe_common::text::unified_diff;
use vouchsafe_journal::Hash;
use vouchsafe_policy::{Action, Cause, FileFacts};
use vouchsafe_sandbox::gitfiles::credentials::{with_credentials, without_credentials};
use vouchsafe_sandbox::write_gate::runs_nothing_new;

use super::{changes, fidelity};
use crate::gate::call::{Call, file_label};
use crate::gate::permit::{Permit, Showing};
use crate::labelled::{Evidence, Labelled};
use crate::person::grantor::Consent;
use crate::person::question::Detail;
use crate::record::part;
use crate::redact::Audience;
use crate::refusal::Refusal;
use crate::state::Broker;
use crate::workspace::Opened;

/// The largest file that is read or replaced whole.
pub const MAX_FILE: u64 = 32 << 20;

pub struct Read<'a> {
    /// A failure to find the file is kept until after the decision, so that a denied call learns
    /// nothing about what exists.
    target: io::Result<Target>,
    facts: FileFacts,
    broker: &'a Broker,
}

pub struct Write<'a> {
    broker: &'a Broker,
    change: io::Result<Replacement>,
    facts: FileFacts,
    /// Why what it writes is untrusted, if it is.
    untrusted: Option<Cause>,
}

#[derive(Debug)]
struct Replacement {
    target: Target,
    old: Option<Vec<u8>>,
    new: Vec<u8>,
}

impl<'a> Call<'a> {
    pub(crate) fn find(&self, path: &str) -> Result<(FileFacts, io::Result<Target>), Refusal> {
        let ground = &self.broker.ground;
        let written = ground.workspace.expand(path, &ground.home);
        self.note_links(&written);
        let path = resolve(&written).map_err(|error| Refusal::Invalid(error.to_string()))?;
        // A person who typed a name answered for that file, not for wherever a link leads.
        if *path != without_dots(&written) {
            self.launch.take();
        }
        let target = Target::locate(&path);
        Ok((self.broker.facts(path, target.as_ref().ok().and_then(Target::identity)), target))
    }

    pub fn read(&self, path: &str) -> Result<Permit<Read<'a>>, Refusal> {
        let (facts, target) = self.find(path)?;
        let action = Action::Read(facts.clone());
        let broker = self.broker;
        self.permit(action, Read { target, facts, broker }, |_| Detail::Path)
    }

    /// Asks to give a file this content. It will not replace changes that the model has not seen.
    pub fn write(&self, path: &str, content: Vec<u8>) -> Result<Permit<Write<'a>>, Refusal> {
        if path.ends_with('/') {
            return Err(Refusal::Invalid("That names a directory; give a file in it.".to_owned()));
        }
        let (facts, target) = self.find(path)?;
        let seen = self.broker.log().state().seen_by(&self.operation, facts.path.as_str());
        self.replace(facts, target, seen, content)
    }

    /// Asks to read a file, and then to write what `change` makes of it. Reading comes first
    /// because whether an edit applies says something about the content. For the same reason,
    /// what `change` says of a misfit gets the file's label.
    pub fn edit(
        &self,
        path: &str,
        change: impl FnOnce(&[u8]) -> Result<Vec<u8>, String>,
    ) -> Result<Result<Permit<Write<'a>>, Labelled<String>>, Refusal> {
        let Labelled { value: old, label, evidence } = self.read(path)?.redeem().unmasked()?;
        let new = match change(&self.masker().mask(&old, Audience::Model)) {
            Ok(new) => new,
            Err(why) => {
                // With no digest, since the model has not been shown the whole file.
                let mut misfit = Labelled::new(why, label);
                misfit.evidence.facts = evidence.facts;
                return Ok(Err(misfit));
            }
        };
        let (facts, target) = self.find(path)?;
        self.replace(facts, target, Some(digest(&old)), new).map(Ok)
    }

    fn replace(
        &self,
        mut facts: FileFacts,
        target: io::Result<Target>,
        expected: Option<String>,
        new: Vec<u8>,
    ) -> Result<Permit<Write<'a>>, Refusal> {
        if new.len() as u64 > MAX_FILE {
            let most = MAX_FILE >> 20;
            return Err(Refusal::Invalid(format!("A file may have {most} MiB at most.")));
        }
        let change = target.and_then(|target| {
            let old = current(&target)?;
            let shown = old.clone().map(|real| self.broker.as_shown(&facts.path, real));
            // A placeholder gets its value only from a file that the model was let read.
            let read = match (&shown, expected) {
                (Some(shown), Some(expected)) if digest(shown) != expected => return Err(changed()),
                (Some(shown), Some(_)) => shown.as_slice(),
                _ => &[],
            };
            let new = self.masker().unmask(&new, read).map_err(io::Error::other)?;
            let held = old.as_deref().unwrap_or_default();
            let new = if shown == old { new } else { with_credentials(held, &new) };
            self.masker().refuse_stand_in(&new, held).map_err(io::Error::other)?;
            match &old {
                Some(old) => {
                    fidelity::keeps_encoding(old, &new)?;
                    let file = Stat::of(target.open_file()?)?;
                    fidelity::has_one_name(&file, self.broker.workspace.copies())?;
                }
                None => fidelity::has_no_look_alike(&target)?,
            }
            Ok(Replacement { target, old, new })
        });
        // As for a command, a change that runs nothing new is an ordinary one.
        if let Ok(Replacement { old, new, .. }) = &change
            && facts.protected.is_some()
            && !self.broker.guarded.contains(&facts.path)
            && self.broker.workspace.judges_by_settings(&facts.path)
            && runs_nothing_new(&facts.path, old.as_slice(), new)
        {
            facts.protected = None;
        }
        // The diff goes to the person alone, with nothing masked.
        let showing = |change: &io::Result<Replacement>| match change {
            Ok(change) => Showing::of(Detail::Diff(change.diff())),
            Err(error) => Showing {
                detail: Detail::Path,
                notes: vec![format!("It will fail: {error}.")],
                ..Showing::default()
            },
        };
        let action = Action::Write(facts.clone());
        let broker = self.broker;
        let quarantined = self.contact.carries().then_some(Cause::Quarantined);
        self.authorize(action, change, showing, |change, authority, _| {
            let untrusted = quarantined.or(authority.tainted().then_some(Cause::Tainted));
            Write { broker, change, facts, untrusted }
        })
    }
}

impl Broker {
    /// Git's settings are shown without their credentials.
    pub(crate) fn as_shown(&self, path: &Path, real: Vec<u8>) -> Vec<u8> {
        let shown = self.workspace.holds_credentials(path).then(|| without_credentials(&real));
        shown.flatten().unwrap_or(real)
    }
}

impl Permit<Read<'_>> {
    /// Secrets are masked while the file is still whole.
    pub fn read(self) -> Result<Labelled<Vec<u8>>, Refusal> {
        let read = self.redeem();
        let broker = read.broker;
        Ok(read.unmasked()?.map(|bytes| broker.masker.mask(&bytes, Audience::Model).into_owned()))
    }
}

impl Permit<Read<'_>> {
    /// For a file that a person named. Secrets in it are masked when it is attached.
    pub fn read_for_person(self, by: &Consent) -> Result<Labelled<Vec<u8>>, Refusal> {
        Ok(self.redeem().unmasked()?.endorsed(by))
    }
}

impl Read<'_> {
    pub(crate) fn unmasked(self) -> Result<Labelled<Vec<u8>>, Refusal> {
        let Self { target, facts, broker } = self;
        let shown = broker.shown(&facts.path);
        let bytes = target
            .and_then(|target| read_at_most(target.open_file()?, MAX_FILE))
            .map_err(|error| Refusal::Failed(format!("Cannot read {shown}: {error}.")))?;
        let bytes = broker.as_shown(&facts.path, bytes);
        let label = file_label(&facts, broker.sources_of_file(&facts.path));
        let file = label.origin.clone();
        let mut read = note_file(Labelled::new((), label), file, &bytes);
        let mut opened = Opened::of(&[&facts.path]);
        broker.workspace.identify(&mut opened, &[]);
        let Evidence { facts, content, .. } = &mut read.evidence;
        facts.file_id = opened.ids.first().cloned();
        facts.linked = !opened.other_names.is_empty() || !opened.linked_beyond.is_empty();
        if facts.linked {
            content.push((part::OPENED, serde_json::to_vec(&opened).unwrap_or_default()));
        }
        Ok(read.map(|()| bytes))
    }
}

impl Permit<Write<'_>> {
    /// Replaces the file in one step or not at all, and says what it did.
    pub fn write(self) -> Result<Labelled<String>, Refusal> {
        let Write { broker, change, facts, untrusted } = self.redeem();
        let shown = broker.shown(&facts.path);
        let mut span = None;
        broker.record_jobs_changes();
        let was_public = broker.workspace.is_public(&facts.path);
        let (change, before, after) = change
            .and_then(|change| {
                span =
                    untrusted.map(|cause| broker.begin_marking(&facts.path, cause)).transpose()?;
                broker.marks.carry(&facts.path, &change.new)?;
                let (before, after) = change.apply()?;
                broker.marks.restamp(&facts.path, &change.new)?;
                Ok((change, before, after))
            })
            .map_err(|error| Refusal::Failed(format!("Cannot write {shown}: {error}.")))?;
        if was_public {
            broker.workspace.note_authored(&facts.path, after);
        }
        let verb = if change.old.is_some() { "Updated" } else { "Created" };
        let done = Labelled::own(format!("{verb} {shown}."));
        let mut done = note_file(done, facts.path.to_string(), &change.new);
        let contents = [change.old.as_deref(), Some(&change.new)];
        // A diff would put the old contents of a secret file in the journal.
        if !facts.secret {
            // Masked first, since a hunk can start in the middle of a key.
            let [old, new] =
                contents.map(|it| broker.masker.mask(it.unwrap_or_default(), Audience::Record));
            done.evidence.content.push((part::DIFF, diff(&old, &new).into_bytes()));
        }
        let new_dirs = change.target.missing.iter().count();
        let sides = [change.old.as_deref().zip(before), Some((&change.new[..], after))];
        let account =
            changes::of_write(&facts.path, sides, new_dirs, facts.secret, broker.room_for_images());
        broker.end_span(span, Some(&account));
        broker.record_changes(account, &mut done.evidence);
        Ok(done)
    }
}

impl Replacement {
    fn diff(&self) -> String {
        diff(self.old.as_deref().unwrap_or_default(), &self.new)
    }

    /// Gives the status of the file that was there, and of the new one.
    fn apply(&self) -> io::Result<(Option<Stat>, Stat)> {
        let now = self.target.afresh(self.target.make_parent()?);
        // A person may have taken minutes to answer, so the content is compared again.
        if current(&now)? != self.old {
            return Err(changed());
        }
        let mut staged = TempFile::new(&now.parent)?;
        let old = self.old.as_ref().map(|_| now.open_file()).transpose()?;
        let before = old.as_ref().map(Stat::of).transpose()?;
        if before.is_some_and(|it| it.mode & 0o222 == 0) {
            return Err(io::Error::other("it is read-only"));
        }
        old.iter().try_for_each(|old| disk::copy_metadata(old, staged.as_file()))?;
        staged.write_all(&self.new)?;
        staged.as_file().sync_data()?;
        let after = Stat::of(staged.as_file())?;
        staged.replace(&now.name).map(|()| (before, after))
    }
}

fn diff(old: &[u8], new: &[u8]) -> String {
    unified_diff(&old.to_str_lossy(), &new.to_str_lossy())
}

fn current(target: &Target) -> io::Result<Option<Vec<u8>>> {
    target.metadata.as_ref().map(|_| read_at_most(target.open_file()?, MAX_FILE)).transpose()
}

fn note_file<T>(mut result: Labelled<T>, path: String, bytes: &[u8]) -> Labelled<T> {
    result.evidence.facts.file = Some(path);
    result.evidence.content.push((part::DIGEST, digest(bytes).into_bytes()));
    result
}

fn digest(bytes: &[u8]) -> String {
    Hash::of(bytes).to_string()
}

fn changed() -> io::Error {
    io::Error::other("it has changed since it was read; read it again first")
}
