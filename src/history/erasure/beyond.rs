//! Where a session's content went that erasure cannot follow.

use vouchsafe_broker::journal::{ContentReader, Reading};
use vouchsafe_policy::Action;

use crate::history::{NoteChange, Record, load};

/// No record tells of these.
pub const ALWAYS: &str = "Bundles, reports and backups, and a collector that is sent content.";

/// In words that repeat from session to session, so that each is said once. `is_named` says whether
/// another session is erased too.
pub fn places(
    reading: &Reading,
    content: &ContentReader,
    is_named: impl Fn(&str) -> bool,
) -> Vec<String> {
    let mut places = Vec::new();
    let mut workspace = String::new();
    for line in reading.entries.iter().filter_map(|it| load(it, content, |_| false)) {
        places.push(match line.record {
            Record::Session(header) => {
                workspace = header.ground.workspace.to_string();
                let Some(parent) = header.forked_from.filter(|it| !is_named(&it.session)) else { continue };
                format!("Session {} has the originals of what a fork copied.", parent.session)
            }
            Record::Request { provider, host, .. } => {
                format!("The provider {provider} at {host} was sent the conversation.")
            }
            Record::Collector { host, .. } => format!("The collector at {host} was sent the content."),
            Record::Client(_) => {
                "The program that drove a session was sent its results.".to_owned()
            }
            Record::Exported { path, .. } => format!("The conversation was exported to {path}."),
            Record::Memory { change: NoteChange::Added, note, .. } => {
                format!("Note {note} of {workspace} stays until `/memory forget {note}`.")
            }
            Record::Decision(ruling)
                if ruling.permits() && matches!(ruling.request.action, Action::Write(_) | Action::Command(_)) =>
            {
                format!("What was written stays in {workspace}, its commits, the marks on those and its sandbox's HOME.")
            }
            _ => continue,
        });
    }
    places
}
