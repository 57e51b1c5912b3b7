//! A live session's journal, with the folds of its conversation kept in step.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::SystemTime;

use vouchsafe_broker::Broker;
use vouchsafe_broker::journal::kind::{ERASED, KEY_ROTATED, RECOVERED};
use vouchsafe_broker::journal::{ContentReader, Entry, Error, Store};
use vouchsafe_broker::record::{self, Annotation, Content, Follower, Journal, Tagged, upkeep};
use vouchsafe_broker::redact::Masker;

use super::{Conversation, Line, Point, Record, Rewind, Rewound, Run, State, Who, part};
use crate::provider::ModelInfo;

/// It follows the broker's log, under the same lock.
pub struct Transcript {
    state: State,
    conversation: Conversation,
    /// The context of each subagent that is running.
    threads: HashMap<String, Conversation>,
    requested: Requested,
    observer: Box<dyn Fn(Line) + Send>,
}

/// When this process last sent the conversation to its model.
#[derive(Clone, Copy, Debug, Default)]
pub struct Requested {
    pub conversation: Option<SystemTime>,
    /// Pings included.
    pub any: Option<SystemTime>,
}

/// The journal stays locked while this lasts.
pub struct Log<'a>(Journal<'a>);

pub trait Logged {
    fn log(&self) -> Log<'_>;
}

impl Logged for Broker {
    fn log(&self) -> Log<'_> {
        Log(self.journal())
    }
}

impl Transcript {
    /// Goes on from `state` with these stored `lines`, and calls `observer` with each later one.
    pub fn new(state: State, lines: &[Line], observer: impl Fn(Line) + Send + 'static) -> Self {
        let mut transcript = Self {
            state,
            conversation: Conversation::default(),
            threads: HashMap::new(),
            requested: Requested::default(),
            observer: Box::new(observer),
        };
        lines.iter().for_each(|line| transcript.fold(line));
        if lines.iter().any(|line| matches!(line.record, Record::Rewind(_))) {
            transcript.conversation = Conversation::of(lines);
        }
        transcript
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    fn fold(&mut self, line: &Line) {
        self.state.apply(line);
        self.conversation.apply(line);
        if let Some(id) = line.thread() {
            self.threads.entry(id.to_owned()).or_default().apply_in_thread(line);
        }
        self.threads.retain(|id, _| self.state.threads.get(id).is_some_and(|it| it.running));
    }
}

impl Follower for Transcript {
    fn follow(&mut self, entry: &Entry, content: Content) {
        let record = record_of(entry).unwrap_or_else(|| Record::Other(entry.kind.clone()));
        let line = Line { seq: entry.seq, record, content, text_bytes: text_bytes(entry) };
        self.fold(&line);
        if let (Record::Request { operation, .. }, None) = (&line.record, line.thread()) {
            let now = Some(SystemTime::now());
            if !super::is_aside(operation) {
                self.requested = Requested { conversation: now, any: now };
            } else if super::is_warming(operation) {
                self.requested.any = now;
            }
        }
        (self.observer)(line);
    }
}

impl Record {
    /// Hands it to `annotate` in the two parts that the broker takes. It fails for a kind that only
    /// the broker writes, since there is no such [`Annotation`].
    pub fn annotating(
        &self,
        annotate: impl FnOnce(Annotation, &serde_json::value::RawValue) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let invalid = |error: serde_json::Error| Error::InvalidRecord(error.to_string());
        let json = serde_json::to_string(self).map_err(invalid)?;
        let Tagged { kind, body } = serde_json::from_str(&json).map_err(invalid)?;
        annotate(kind, body)
    }
}

impl Log<'_> {
    /// The record is durable only after the next [`Log::commit`].
    pub fn append(&mut self, record: Record, content: &[(&str, &[u8])]) -> Result<(), Error> {
        record.annotating(|kind, body| self.0.annotate(kind, body, content))
    }

    pub fn commit(&mut self) -> Result<(), Error> {
        self.0.commit()
    }

    /// Takes the context back to `point`. It is read from the journal, since what a summary
    /// replaced is not kept in memory.
    pub fn rewind(&mut self, point: &Point, by: Who) -> Result<(), Error> {
        self.commit()?;
        let lines = super::read(self.store(), &self.state().id, |_, name| !part::is_bulky(name))?;
        let mut gone = Rewound::of(&lines);
        let turn = point.turn;
        let from = point.from;
        gone.add(Run(from, self.state().seq));
        let context = Conversation::without(&gone, &lines);
        let rewind = Rewind { turn, from, estimated_tokens: context.tokens(), by };
        self.append(Record::Rewind(rewind), &[])?;
        self.0.follower_mut::<Transcript>().expect(FOLLOWED).conversation = context;
        Ok(())
    }

    /// Records the model, unless it is the one last recorded.
    pub fn note_model(&mut self, info: &ModelInfo) -> Result<(), Error> {
        if self.state().model.as_ref() == Some(info) {
            return Ok(());
        }
        self.append(Record::Model(info.clone()), &[])
    }

    pub fn notify(&mut self, origin: &str, text: &str) -> Result<(), Error> {
        self.0.notify(origin, text)
    }

    fn transcript(&self) -> &Transcript {
        self.0.follower().expect(FOLLOWED)
    }

    pub fn state(&self) -> &State {
        &self.transcript().state
    }

    pub fn requested(&self) -> Requested {
        self.transcript().requested
    }

    pub fn masker(&self) -> &Arc<Masker> {
        self.0.masker()
    }

    pub fn store(&self) -> &Store {
        self.0.store()
    }

    pub fn conversation(&self) -> &Conversation {
        &self.transcript().conversation
    }

    /// A running subagent's context, or with `None` the main one.
    pub fn context(&self, thread: Option<&str>) -> &Conversation {
        static ENDED: LazyLock<Conversation> = LazyLock::new(Conversation::default);
        thread.map_or(self.conversation(), |id| self.transcript().threads.get(id).unwrap_or(&ENDED))
    }
}

const FOLLOWED: &str = "every session is opened with a transcript";

/// Reads a stored entry with the `wanted` parts of its content, leaving out any that are erased or
/// damaged. `None` if its body is not what its kind calls for.
pub fn load(entry: &Entry, reader: &ContentReader, wanted: impl Fn(&str) -> bool) -> Option<Line> {
    let record = record_of(entry)?;
    let content = record::content_of(entry, reader, wanted);
    Some(Line { seq: entry.seq, record, content, text_bytes: text_bytes(entry) })
}

fn record_of(entry: &Entry) -> Option<Record> {
    match entry.kind.as_str() {
        ERASED | RECOVERED | KEY_ROTATED | record::OMITTED | upkeep::TRIAL | upkeep::PROMOTED => {
            Some(Record::Other(entry.kind.clone()))
        }
        kind => record::parse(kind, entry.body.get()),
    }
}

fn text_bytes(entry: &Entry) -> usize {
    let text =
        [part::REFERENCE, part::TEXT, part::REPLY].iter().find_map(|it| entry.content.get(*it));
    text.map_or(0, |it| it.len as usize)
}
