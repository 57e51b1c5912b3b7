//! The open journal of a live session, with the folds kept in step.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use serde::Deserialize;
use serde_json::value::RawValue;
use vouchsafe_journal::{ContentReader, ContentRef, Entry, Error, Store, Writer};
use vouchsafe_policy::{Change, Expansion, Scope};

use super::{Conversation, Header, Label, Line, Record, State, masking, part};
use super::{Point, Rewind, Rewound, Run, Who};
use crate::provider::ModelInfo;
use crate::redact::Masker;

type Observer = Box<dyn Fn(&Line) + Send>;

pub struct Log {
    store: Store,
    writer: Writer,
    state: State,
    conversation: Conversation,
    /// The context of each subagent that is running.
    threads: HashMap<String, Conversation>,
    /// The long results that were kept whole, by operation.
    kept: HashMap<String, (ContentRef, Label)>,
    image_bytes: u64,
    requested: Requested,
    observer: Option<Observer>,
    masker: Arc<Masker>,
}

/// When this process last sent the conversation to its model.
#[derive(Clone, Copy, Debug, Default)]
pub struct Requested {
    pub conversation: Option<SystemTime>,
    /// Pings included.
    pub any: Option<SystemTime>,
}

#[derive(Deserialize)]
struct Tagged<'a> {
    kind: &'a str,
    #[serde(borrow)]
    body: &'a RawValue,
}

impl Log {
    pub fn create(store: Store, id: &str, header: &Header, masker: Masker) -> Result<Self, Error> {
        Ok(Self::new(store.create(id, header)?, store, State::new(id, header), masker))
    }

    /// Goes on from another session's state, in a store that will be thrown away.
    pub fn rehearse(store: Store, state: State, masker: Masker) -> Result<Self, Error> {
        Ok(Self::new(store.create(&state.id, &serde_json::Map::new())?, store, state, masker))
    }

    /// Reopens a session, which must verify, and returns its lines too.
    pub fn resume(store: Store, id: &str, masker: Masker) -> Result<(Self, Vec<Line>), Error> {
        let (writer, entries) = store.open(id)?;
        let reader = store.content(id)?;
        let unreadable = |seq| Error::InvalidRecord(format!("record {seq} needs a newer build"));
        let lines = entries.iter().map(|entry| {
            load(entry, &reader, |name| !part::is_bulky(name)).ok_or_else(|| unreadable(entry.seq))
        });
        let lines: Vec<Line> = lines.collect::<Result<_, _>>()?;
        let state = State::fold(id, &lines[..1]).ok_or_else(|| unreadable(0))?;
        let mut log = Self::new(writer, store, state, masker);
        entries.iter().zip(&lines).for_each(|(entry, line)| log.fold(entry, line));
        if lines.iter().any(|line| matches!(line.record, Record::Rewind(_))) {
            log.conversation = Conversation::of(&lines);
        }
        Ok((log, lines))
    }

    fn new(writer: Writer, store: Store, state: State, masker: Masker) -> Self {
        let ((conversation, threads, kept, requested), masker) =
            (Default::default(), Arc::new(masker));
        Self {
            store,
            writer,
            state,
            conversation,
            threads,
            kept,
            requested,
            image_bytes: 0,
            observer: None,
            masker,
        }
    }

    /// Calls `observer` with each record from now on.
    pub fn observe(&mut self, observer: impl Fn(&Line) + Send + 'static) {
        self.observer = Some(Box::new(observer));
    }

    /// Secrets in the content are masked here, before it is stored, shown or sent to a model.
    /// The record is durable only after the next [`Log::commit`].
    pub fn append(&mut self, record: Record, content: &[(&str, &[u8])]) -> Result<(), Error> {
        let invalid = |error: serde_json::Error| Error::InvalidRecord(error.to_string());
        let json = serde_json::to_string(&record).map_err(invalid)?;
        let Tagged { kind, body } = serde_json::from_str(&json).map_err(invalid)?;
        let masked =
            content.iter().map(|(name, it)| (*name, masking::mask(&self.masker, name, it)));
        let masked: Vec<_> = masked.collect();
        let content: Vec<_> = masked.iter().map(|(name, bytes)| (*name, &**bytes)).collect();
        let entry = self.writer.append(kind, &body, &content)?;
        let shown = content.iter().filter(|(name, _)| !part::is_bulky(name));
        let content = shown.map(|(name, bytes)| ((*name).to_owned(), bytes.to_vec())).collect();
        let line = Line { seq: entry.seq, record, content, text_bytes: text_bytes(&entry) };
        self.fold(&entry, &line);
        if let (Record::Request { operation, .. }, None) = (&line.record, line.thread()) {
            let now = Some(SystemTime::now());
            if !super::is_aside(operation) {
                self.requested = Requested { conversation: now, any: now };
            } else if super::is_warming(operation) {
                self.requested.any = now;
            }
        }
        if let Some(observer) = &self.observer {
            observer(&line);
        }
        Ok(())
    }

    fn fold(&mut self, entry: &Entry, line: &Line) {
        self.state.apply(line);
        self.conversation.apply(line);
        if let Some(id) = line.thread() {
            self.threads.entry(id.to_owned()).or_default().apply_in_thread(line);
        }
        self.threads.retain(|id, _| self.state.threads.get(id).is_some_and(|it| it.running));
        self.masker.lift(self.state.authority.sensitive_transfer());
        if let Record::Authority { change, .. } = &line.record
            && let Change::Expand(Expansion { scope: Scope::Env(name), .. }) = change
        {
            self.masker.add_variable(name);
        }
        self.image_bytes += entry.content.get(part::IMAGES).map_or(0, |it| it.len);
        if let (Record::Outcome(outcome), Some(full)) =
            (&line.record, entry.content.get(part::FULL))
        {
            self.kept.insert(outcome.operation.clone(), (full.clone(), outcome.label.clone()));
        }
    }

    /// Takes the context back to `point`. It is read from the journal, since what a summary
    /// replaced is not kept in memory.
    pub fn rewind(&mut self, point: &Point, by: Who) -> Result<(), Error> {
        self.commit()?;
        let lines = super::read(&self.store, &self.state.id, |_, name| !part::is_bulky(name))?;
        let (mut gone, turn, from) = (Rewound::of(&lines), point.turn, point.from);
        gone.add(Run(from, self.state.seq));
        let context = Conversation::without(&gone, &lines);
        let rewind = Rewind { turn, from, estimated_tokens: context.tokens(), by };
        self.append(Record::Rewind(rewind), &[])?;
        self.conversation = context;
        Ok(())
    }

    /// Records the model, unless it is the one last recorded.
    pub fn note_model(&mut self, info: &ModelInfo) -> Result<(), Error> {
        if self.state.model.as_ref() == Some(info) {
            return Ok(());
        }
        self.append(Record::Model(info.clone()), &[])
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        self.writer.commit()
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// How much of changed files' contents the session has kept.
    pub fn image_bytes(&self) -> u64 {
        self.image_bytes
    }

    pub fn requested(&self) -> Requested {
        self.requested
    }

    pub fn masker(&self) -> &Arc<Masker> {
        &self.masker
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// A running subagent's context, or with `None` the main one.
    pub fn context(&self, thread: Option<&str>) -> &Conversation {
        static ENDED: LazyLock<Conversation> = LazyLock::new(Conversation::default);
        thread.map_or(&self.conversation, |id| self.threads.get(id).unwrap_or(&ENDED))
    }

    /// The whole of a result that was shown as a window.
    pub fn recall(&self, operation: &str) -> Option<(Vec<u8>, Label)> {
        let (content, label) = self.kept.get(operation)?;
        Some((self.store.content(&self.state.id).ok()?.get(content).ok()?, label.clone()))
    }
}

/// Reads a stored entry with the `wanted` parts of its content, leaving out any that are erased or
/// damaged. `None` if its body is not what its kind calls for.
pub fn load(entry: &Entry, reader: &ContentReader, wanted: impl Fn(&str) -> bool) -> Option<Line> {
    use vouchsafe_journal::kind::{ERASED, KEY_ROTATED, RECOVERED};
    let record = match entry.kind.as_str() {
        ERASED
        | RECOVERED
        | KEY_ROTATED
        | super::fork::OMITTED
        | super::lab::TRIAL
        | super::lab::PROMOTED => Record::Other(entry.kind.clone()),
        kind => {
            let kind = serde_json::to_string(kind).ok()?;
            serde_json::from_str(&format!(r#"{{"kind":{kind},"body":{}}}"#, entry.body)).ok()?
        }
    };
    let parts = entry.content.iter().filter(|(name, _)| wanted(name));
    let content = parts.filter_map(|(name, at)| Some((name.clone(), reader.get(at).ok()?)));
    Some(Line { seq: entry.seq, record, content: content.collect(), text_bytes: text_bytes(entry) })
}

fn text_bytes(entry: &Entry) -> usize {
    let text =
        [part::REFERENCE, part::TEXT, part::REPLY].iter().find_map(|it| entry.content.get(*it));
    text.map_or(0, |it| it.len as usize)
}
