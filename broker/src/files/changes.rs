//! Puts what a call changed into the journal.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use vouchsafe_common::disk::Stat;
use vouchsafe_common::sync::lock;
use vouchsafe_journal::Hash;

use crate::clock::now;
use crate::labelled::Evidence;
use crate::record::{Record, part};
use crate::refusal::JournalError;
use crate::running::control::Control;
use crate::state::{Broker, Console};
use crate::workspace::{Aftermath, Changed, Images, Unread, Version};

/// The most of files' contents that one session's journal keeps.
const MAX_SESSION_IMAGES: u64 = 1 << 30;

impl Broker {
    pub(crate) fn record_changes(&self, mut aftermath: Aftermath, evidence: &mut Evidence) {
        let images = std::mem::take(&mut aftermath.images).into_packed();
        if let Err(error) = self.keep_originals(&aftermath, &Images::unpack(&images).collect()) {
            aftermath
                .problems
                .push(format!("A secret that it removed cannot be kept for undo: {error}."));
        }
        evidence.spent = aftermath.spent.take();
        let aliased = std::mem::take(&mut aftermath.aliased);
        let found = std::mem::take(&mut aftermath.found);
        if let Some(mut opened) = aftermath.opened.take() {
            opened.add_all(&aliased);
            self.workspace.identify(&mut opened, &found);
            evidence.content.push((part::OPENED, serde_json::to_vec(&opened).unwrap_or_default()));
        }
        if aftermath == Aftermath::default() {
            return;
        }
        evidence.content.push((part::CHANGES, serde_json::to_vec(&aftermath).unwrap_or_default()));
        evidence.content.extend((!images.is_empty()).then_some((part::IMAGES, images)));
    }

    /// The journal's copies are masked. A file that has lost a secret is kept as it was too, or
    /// one password in it would keep all the rest from being put back.
    pub(crate) fn keep_originals(
        &self,
        account: &Aftermath,
        contents: &HashMap<Hash, &[u8]>,
    ) -> io::Result<()> {
        let content = |side: Option<Version>| contents.get_key_value(&side?.digest()?);
        for changed in account.all_changes() {
            let after = content(changed.after).map_or(&[][..], |(_, bytes)| bytes);
            if let Some((digest, before)) = content(changed.before)
                && self.masker.loses_a_secret(before, after)
            {
                self.workspace.copies().keep_original(*digest, before)?;
            }
        }
        Ok(())
    }

    /// How much of files' contents the journal can still take. The rest stay with the kept files.
    pub(crate) fn room_for_images(&self) -> u64 {
        MAX_SESSION_IMAGES.saturating_sub(self.log().image_bytes())
    }

    /// For a command that goes on. If the journal has failed, the session's next record says so.
    pub(crate) fn record_interim(&self, operation: &str, control: &Control, account: Aftermath) {
        self.mark_interim(control, &account);
        let mut earlier = lock(&control.interim);
        earlier.files_changed += account.changed_total;
        earlier.has_belated_refusal |= account.has_belated_refusal;
        earlier.withheld.extend(account.withheld.iter().cloned());
        drop(earlier);
        let _ = self.record_apart(operation, account);
    }

    fn record_apart(&self, operation: &str, account: Aftermath) -> Result<(), JournalError> {
        let files_changed = account.changed_total;
        let withheld = account.withheld.len();
        let mut evidence = Evidence::default();
        self.record_changes(account, &mut evidence);
        let content: Vec<_> =
            evidence.content.iter().map(|(name, bytes)| (*name, &bytes[..])).collect();
        if !content.is_empty() {
            let record =
                Record::Changes { operation: operation.to_owned(), files_changed, withheld };
            self.log().append(record, &content)?;
        }
        self.remove_spent(&evidence)
    }

    /// Call this once the record that `evidence` is for has been appended.
    pub(crate) fn remove_spent(&self, evidence: &Evidence) -> Result<(), JournalError> {
        if let Some(spent) = &evidence.spent {
            // Until then, those files are the only way back after a crash.
            self.log().commit()?;
            self.workspace.copies().remove(spent);
        }
        Ok(())
    }
}

impl Console {
    /// Records what commands did that were running when vouchsafe last ended.
    pub fn recover_changes(&self, recorded: &[&Aftermath]) -> Result<(), JournalError> {
        let roots = self.authority().reach(now()).into_iter().map(|it| it.path.to_path_buf());
        let accounts = self.workspace.recover(roots.collect(), recorded, self.room_for_images());
        accounts
            .into_iter()
            .try_for_each(|(operation, account)| self.record_apart(&operation, account))
    }
}

/// A file as a file tool found or left it.
pub(crate) type Side<'a> = Option<(&'a [u8], Stat)>;

/// The account of a file tool's write, which made the last `new_dirs` directories of its path.
pub(crate) fn of_write(
    path: &Path,
    sides: [Side; 2],
    new_dirs: usize,
    secret: bool,
    room: u64,
) -> Aftermath {
    let mut images = Images::with_room(room);
    let [before, after] = sides.map(|side| {
        let (bytes, stat) = side?;
        let version = match Version::file(bytes, &stat) {
            _ if secret => Unread::Secret.into(),
            version => version,
        };
        images.add(&version, || Some(bytes.to_vec()));
        Some(version)
    });
    let made = path.ancestors().skip(1).take(new_dirs).map(|dir| {
        let mode = vouchsafe_common::disk::stat(dir).map_or(0o755, |it| it.mode);
        Changed::new(dir, None, Some(Version::Directory { mode }))
    });
    let changed = made.chain([Changed::new(path, before, after)]).collect();
    Aftermath { changed, changed_total: 1, images, ..Aftermath::default() }
}
