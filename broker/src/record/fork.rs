//! Starts a session from another's records. Each copy keeps its sequence number, so whatever refers
//! to one still holds, whatever its kind.

use vouchsafe_journal::kind::{ERASED, KEY_ROTATED, RECOVERED};
use vouchsafe_journal::{Authenticity, ContentError, Entry, Error, Problem, Store, Writer};

use super::header::{Header, Parent};
use super::part;

/// Stands in a fork for a record about its parent's files on disk.
pub const OMITTED: &str = "omitted";
/// What the parent did to files is for the parent to show and to undo.
const LEFT_BEHIND: [&str; 3] = [part::CHANGES, part::IMAGES, part::OUTPUT];

/// A verified session, ready to be copied.
pub struct Fork {
    /// The parent's, since the copies are folded from its ground and policy.
    header: Header,
    parent: Parent,
    entries: Vec<Entry>,
}

impl Fork {
    /// It does not change the parent, which may be open. What no signature covers is left out.
    pub fn of(store: &Store, id: &str) -> Result<Self, Error> {
        let reading = store.read(id)?;
        if let Some(damage) = reading.damage.iter().find(|it| it.problem != Problem::UnsignedTail) {
            return Err(Error::Damaged(*damage));
        }
        let mut entries = reading.entries;
        entries.retain(|entry| entry.authenticity == Authenticity::Verified);
        let header = entries.first().and_then(|first| first.body().ok());
        let unreadable = || Error::InvalidRecord("record 0 needs a newer build".to_owned());
        let (header, head) = header.zip(reading.verification.head).ok_or_else(unreadable)?;
        Ok(Self { header, parent: Parent { session: id.to_owned(), head }, entries })
    }

    pub fn header(&self) -> &Header {
        &self.header
    }

    /// The child appears whole, in one commit, or not at all. `launch` says who forks it, where
    /// and with which build. Whatever gives authority is the parent's.
    pub fn write(self, store: &Store, id: &str, launch: Header) -> Result<(), Error> {
        let Self { header, parent, entries } = self;
        let Header { build, user, host, ci, .. } = launch;
        let forked_from = Some(parent.clone());
        let header = Header { build, user, host, ci, forked_from, ..header };
        let reader = store.content(&parent.session)?;
        let mut child = Writer::create(store, id, &header)?;
        for entry in &entries[1..] {
            if [ERASED, RECOVERED, KEY_ROTATED].contains(&&*entry.kind) {
                child.append(OMITTED, &serde_json::json!({ "kind": entry.kind }), &[])?;
                continue;
            }
            let mut content = Vec::new();
            for (name, at) in entry.content.iter().filter(|it| !LEFT_BEHIND.contains(&&**it.0)) {
                match reader.get(at) {
                    Ok(bytes) => content.push((name.as_str(), bytes)),
                    Err(ContentError::Erased) => {}
                    Err(ContentError::Io { path, error }) => return Err(Error::Io { path, error }),
                    Err(ContentError::Damaged) => {
                        let seq = entry.seq;
                        let problem = Problem::ContentDamaged;
                        return Err(Error::Damaged(vouchsafe_journal::Damage { seq, problem }));
                    }
                }
            }
            let content: Vec<_> = content.iter().map(|(name, bytes)| (*name, &**bytes)).collect();
            child.append(&entry.kind, &entry.body, &content)?;
        }
        child.append("forked", &parent, &[])?;
        child.commit()
    }
}
