//! The open journal of a live session, with the fold of its authority kept in step.

use std::any::Any;
use std::collections::HashMap;
use std::ops::Deref;
use std::sync::{Arc, MutexGuard};

use serde::Deserialize;
use serde_json::value::RawValue;
use vouchsafe_common::text::token;
use vouchsafe_journal::{ContentReader, ContentRef, Entry, Error, Store, Writer};
use vouchsafe_policy::{Change, Expansion, Scope};

use super::fold::AuthorityState;
use super::header::Header;
use super::kinds::{Annotation, Content, Record, Step, parse, unreadable};
use super::outcome::Label;
use super::{masking, part};
use crate::redact::Masker;

/// Folds the records into something that gives no authority, such as the model's context.
pub trait Follower: Any + Send {
    /// It is called with the journal locked. `content` is masked, and lacks the bulky parts.
    fn follow(&mut self, entry: &Entry, content: Content);
}

pub struct Log {
    store: Store,
    writer: Writer,
    state: AuthorityState,
    /// The long results that were kept whole, by operation.
    long_results: HashMap<String, (ContentRef, Label)>,
    image_bytes: u64,
    masker: Arc<Masker>,
    follower: Option<Box<dyn Follower>>,
}

/// A session's journal as those outside the broker get it. It stays locked while this lasts.
pub struct Journal<'a>(pub(crate) MutexGuard<'a, Log>);

/// A record in the two parts that the journal stores.
#[derive(Deserialize)]
pub struct Tagged<'a, Kind> {
    pub kind: Kind,
    #[serde(borrow)]
    pub body: &'a RawValue,
}

impl Log {
    pub fn create(store: Store, id: &str, header: &Header, masker: Masker) -> Result<Self, Error> {
        Ok(Self::new(
            Writer::create(&store, id, header)?,
            store,
            AuthorityState::new(id, header),
            masker,
        ))
    }

    /// Goes on from another session's state, in a store that will be thrown away.
    pub fn dry_run(store: Store, state: AuthorityState, masker: Masker) -> Result<Self, Error> {
        Ok(Self::new(
            Writer::create(&store, &state.id, &serde_json::Map::new())?,
            store,
            state,
            masker,
        ))
    }

    /// Reopens a session, which must verify, and returns its entries too.
    pub fn resume(store: Store, id: &str, masker: Masker) -> Result<(Self, Vec<Entry>), Error> {
        let (writer, entries) = Writer::open(&store, id)?;
        let reader = store.content(id)?;
        let first = entries.first().map(Record::bearing_on_authority).transpose()?.flatten();
        let Some(Record::Session(header)) = first else { return Err(unreadable(0)) };
        let mut log = Self::new(writer, store, AuthorityState::new(id, &header), masker);
        for entry in &entries {
            let content = content_of(entry, &reader, |name| AuthorityState::PARTS.contains(&name));
            log.fold(entry, Record::bearing_on_authority(entry)?.as_ref(), &content);
        }
        Ok((log, entries))
    }

    fn new(writer: Writer, store: Store, state: AuthorityState, masker: Masker) -> Self {
        Self {
            store,
            writer,
            state,
            long_results: HashMap::new(),
            image_bytes: 0,
            masker: Arc::new(masker),
            follower: None,
        }
    }

    /// The record is durable only after the next [`Log::commit`].
    pub(crate) fn append(
        &mut self,
        record: Record,
        content: &[(&str, &[u8])],
    ) -> Result<(), Error> {
        let invalid = |error: serde_json::Error| Error::InvalidRecord(error.to_string());
        let json = serde_json::to_string(&record).map_err(invalid)?;
        let Tagged { kind, body } = serde_json::from_str(&json).map_err(invalid)?;
        self.write(kind, body, Some(&record), content)
    }

    pub fn annotate(
        &mut self,
        kind: Annotation,
        body: &RawValue,
        content: &[(&str, &[u8])],
    ) -> Result<(), Error> {
        let name = token(&kind);
        // A thread's steps share one kind, and a forged start would change its limits on resume.
        if kind == Annotation::Thread
            && !matches!(parse(&name, body.get()), Some(Record::Thread { step: Step::Later, .. }))
        {
            return Err(Error::InvalidRecord("only the broker starts a thread".to_owned()));
        }
        self.write(&name, body, None, content)
    }

    /// Secrets in the content are masked here, before it is stored, shown or sent to a model.
    fn write(
        &mut self,
        kind: &str,
        body: &RawValue,
        record: Option<&Record>,
        content: &[(&str, &[u8])],
    ) -> Result<(), Error> {
        let masked =
            content.iter().map(|(name, it)| (*name, masking::mask(&self.masker, name, it)));
        let masked: Vec<_> = masked.collect();
        let content: Vec<_> = masked.iter().map(|(name, bytes)| (*name, &**bytes)).collect();
        let entry = self.writer.append(kind, &body, &content)?;
        let small = content.iter().filter(|(name, _)| !part::is_bulky(name));
        let content = small.map(|(name, bytes)| ((*name).to_owned(), bytes.to_vec())).collect();
        self.fold(&entry, record, &content);
        if let Some(follower) = &mut self.follower {
            follower.follow(&entry, content);
        }
        Ok(())
    }

    fn fold(&mut self, entry: &Entry, record: Option<&Record>, content: &Content) {
        self.state.apply(entry.seq, record, content);
        self.masker.lift(self.state.authority.sensitive_transfer());
        // A granted variable is masked from here on, also after the grant has ended.
        if let Some(Record::Authority { change, .. }) = record
            && let Change::Expand(Expansion { scope: Scope::Env(name), .. }) = change
        {
            self.masker.add_variable(name);
        }
        self.image_bytes += entry.content.get(part::IMAGES).map_or(0, |it| it.len);
        if let (Some(Record::Outcome(outcome)), Some(full)) =
            (record, entry.content.get(part::FULL))
        {
            let kept = (full.clone(), outcome.label.clone());
            self.long_results.insert(outcome.operation.clone(), kept);
        }
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        self.writer.commit()
    }

    /// Commits, and puts the last record's hash into the ledger.
    pub(crate) fn close(&mut self) -> Result<(), Error> {
        self.writer.close(&self.store)
    }

    pub fn set_follower(&mut self, follower: impl Follower) {
        self.follower = Some(Box::new(follower));
    }

    /// `None` unless that is the type of the one that was set.
    pub fn follower<T: Follower>(&self) -> Option<&T> {
        (self.follower.as_deref()? as &dyn Any).downcast_ref()
    }

    pub fn state(&self) -> &AuthorityState {
        &self.state
    }

    pub fn masker(&self) -> &Arc<Masker> {
        &self.masker
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    /// How much of changed files' contents the session has kept.
    pub(crate) fn image_bytes(&self) -> u64 {
        self.image_bytes
    }

    /// The whole of a result that was shown as a window.
    pub(crate) fn recall(&self, operation: &str) -> Option<(Vec<u8>, Label)> {
        let (content, label) = self.long_results.get(operation)?;
        Some((self.store.content(&self.state.id).ok()?.get(content).ok()?, label.clone()))
    }
}

/// It gives no `&mut Log`, with which the whole log could be swapped for another.
impl Deref for Journal<'_> {
    type Target = Log;

    fn deref(&self) -> &Log {
        &self.0
    }
}

impl Journal<'_> {
    /// It is durable only after the next [`Journal::commit`].
    pub fn annotate(
        &mut self,
        kind: Annotation,
        body: &RawValue,
        content: &[(&str, &[u8])],
    ) -> Result<(), Error> {
        self.0.annotate(kind, body, content)
    }

    /// Tells the model something in vouchsafe's own words, to follow from here on.
    pub fn notify(&mut self, origin: &str, text: &str) -> Result<(), Error> {
        let label = Label::trusted(origin);
        let record = Record::Attachment { label, instructions: true, image: None };
        self.0.append(record, &[(part::TEXT, text.as_bytes())])
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        self.0.commit()
    }

    pub fn follower_mut<T: Follower>(&mut self) -> Option<&mut T> {
        (self.0.follower.as_deref_mut()? as &mut dyn Any).downcast_mut()
    }
}

/// The `wanted` parts of a stored entry's content, less any that are erased or damaged.
pub fn content_of(entry: &Entry, reader: &ContentReader, wanted: impl Fn(&str) -> bool) -> Content {
    let parts = entry.content.iter().filter(|(name, _)| wanted(name));
    parts.filter_map(|(name, at)| Some((name.clone(), reader.get(at).ok()?))).collect()
}
