//! What requests and errors become as they cross the daemon's socket.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use vouchsafe_broker::JournalError;

use super::{Attachment, Request, SessionError, Work};
use crate::config::UsageError;

impl<By> Request<By> {
    /// The same request, with each `by` exchanged.
    pub fn map_by<To>(self, to: &impl Fn(By) -> To) -> Request<To> {
        match self {
            Self::Work(work) => Request::Work(work.map_by(to)),
            Self::GiveWay(waits) => Request::GiveWay(waits),
            Self::Rest => Request::Rest,
            Self::Interrupt => Request::Interrupt,
            Self::UseModel(model) => Request::UseModel(model),
            Self::NoteModel(info) => Request::NoteModel(info),
            Self::NotePing(ping) => Request::NotePing(ping),
            Self::Budget { allowance, by } => Request::Budget { allowance, by: to(by) },
            Self::KeepWarm { warming, by } => Request::KeepWarm { warming, by: to(by) },
            Self::Switch { switch, by } => Request::Switch { switch, by: to(by) },
            Self::Trace { capture, by } => Request::Trace { capture, by: to(by) },
            Self::Grant { grants, by, lifetime } => Request::Grant { grants, by: to(by), lifetime },
            Self::TrustFiles { seen, by } => Request::TrustFiles { seen, by: to(by) },
            Self::ReloadPolicy => Request::ReloadPolicy,
            Self::Rename(name) => Request::Rename(name),
            Self::Client { client, name } => Request::Client { client, name },
            Self::OfferServers(file) => Request::OfferServers(file),
            Self::Server { name, order } => Request::Server { name, order },
            Self::Export { path, by } => Request::Export { path, by: to(by) },
            Self::Memory { order, by } => Request::Memory { order, by: to(by) },
            Self::Plugins { order, by } => Request::Plugins { order, by: to(by) },
            Self::Pin { pinning, by } => Request::Pin { pinning, by: to(by) },
            Self::Steer { thread, text, by } => Request::Steer { thread, text, by: to(by) },
            Self::Job { id, order, by } => Request::Job { id, order, by: to(by) },
        }
    }
}

impl<By> Work<By> {
    fn map_by<To>(self, to: &impl Fn(By) -> To) -> Work<To> {
        let attachment = |it| match it {
            Attachment::Text(text) => Attachment::Text(text),
            Attachment::Mention(mention) => Attachment::Mention(mention),
            Attachment::Paths { paths, by } => Attachment::Paths { paths, by: to(by) },
        };
        match self {
            Self::Check { by } => Work::Check { by: to(by) },
            Self::Prompt { text, attachments } => Work::Prompt {
                text,
                attachments: attachments.into_iter().map(attachment).collect(),
            },
            Self::Retest { id, by } => Work::Retest { id, by: to(by) },
            Self::Review { base, by } => Work::Review { base, by: to(by) },
            Self::Retry => Work::Retry,
            Self::Side { question } => Work::Side { question },
            Self::CloseSide => Work::CloseSide,
            Self::Serve(served_request) => Work::Serve(served_request),
            Self::StartServer { name, afresh } => Work::StartServer { name, afresh },
            Self::Shell { line, by } => Work::Shell { line, by: to(by) },
            Self::Plugins { order, by } => Work::Plugins { order, by: to(by) },
            Self::Compact { focus } => Work::Compact { focus },
            Self::Rewind { point, what, by } => Work::Rewind { point, what, by: to(by) },
            Self::Undo { direction, on_edit, by } => Work::Undo { direction, on_edit, by: to(by) },
        }
    }
}

/// An error keeps its words, its exit code and whether the session can go on.
#[derive(Serialize, Deserialize)]
enum Fault {
    Usage(String),
    Refused(String),
    Unverified(String),
    Fatal(String),
}

impl Serialize for SessionError {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let said = self.to_string();
        let fault = match self {
            Self::Usage(_) => Fault::Usage(said),
            Self::Io(_) | Self::Refused(_) => Fault::Refused(said),
            Self::Journal(JournalError::Damaged(damage)) => {
                Fault::Unverified(format!("{said}. {}", damage.recovery()))
            }
            Self::Journal(JournalError::Key(_)) | Self::LatestMissing(_) | Self::Unverified(_) => {
                Fault::Unverified(said)
            }
            Self::Journal(_) | Self::Hosted(_) | Self::Crashed => Fault::Fatal(said),
        };
        fault.serialize(to)
    }
}

impl<'de> Deserialize<'de> for SessionError {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(match Fault::deserialize(from)? {
            Fault::Usage(said) => UsageError(said).into(),
            Fault::Refused(said) => Self::Refused(said),
            Fault::Unverified(said) => Self::Unverified(said),
            Fault::Fatal(said) => Self::Hosted(said),
        })
    }
}
