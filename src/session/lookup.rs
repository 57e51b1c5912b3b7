//! Which session a person means, and whether it can go on here.

use vouchsafe_common::text::{Inert, clip, shell_quote};
use vouchsafe_policy::Ground;

use super::{Launch, SessionError};
use crate::config::{SessionKind, UsageError};
use crate::history::Header;
use crate::views::{Listed, Sessions};

const MAX_CANDIDATES: usize = 10;
/// Fewer characters of an id's random end would match by chance.
const MIN_END: usize = 4;

/// Which sessions a part of an id is matched against first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Among {
    All,
    Conversations,
}

impl Launch {
    /// Takes a whole id, else a name, else the start of an id or of its random end. This
    /// directory's names come before those of others.
    pub fn find_session(&self, given: &str, among: Among) -> Result<String, SessionError> {
        let store = self.dirs.store();
        let given = given.trim();
        let ids = store.sessions()?;
        if ids.iter().any(|id| id == given) {
            return Ok(given.to_owned());
        }
        let wanted = given.to_lowercase();
        let listed = Sessions::list(&store, None, "")?;
        let row = |id: &str| listed.sessions.iter().find(|it| it.session_id == id);
        let is_named =
            |it: &&Listed| it.name.as_ref().is_some_and(|it| it.to_lowercase() == wanted);
        let mut named: Vec<_> = listed.sessions.iter().filter(is_named).collect();
        prefer(&mut named, |it| it.workspace_root == self.workspace);
        let mut found: Vec<_> = named.iter().map(|it| &it.session_id).collect();
        if found.is_empty() && !wanted.is_empty() {
            found.extend(ids.iter().rev().filter(|id| is_part_of(&wanted, id)));
        }
        if among == Among::Conversations {
            prefer(&mut found, |id| row(id).is_some() || listed.unreadable.contains(id));
        }
        let given = Inert::line(&clip(given, 200)).to_string();
        let why = match found[..] {
            [only] => return Ok(only.clone()),
            [] => format!("there is no session `{given}`; `vouchsafe sessions --all` lists them"),
            _ => {
                let mut why = format!("`{given}` could be any of {} sessions:", found.len());
                for id in found.iter().take(MAX_CANDIDATES) {
                    let title = row(id).map(|it| clip(&it.title(), 60)).unwrap_or_default();
                    why += format!("\n  {id}  {title}").trim_end();
                }
                why + if found.len() > MAX_CANDIDATES { "\n  …" } else { "" }
            }
        };
        Err(UsageError(why).into())
    }
}

pub fn is_part_of(part: &str, id: &str) -> bool {
    let end = id.rsplit('-').next().filter(|_| part.len() >= MIN_END);
    id.starts_with(part) || end.is_some_and(|end| end.starts_with(part))
}

/// Keeps those that are preferred, if there are any.
fn prefer<T>(all: &mut Vec<T>, preferred: impl Fn(&T) -> bool) {
    if all.iter().any(&preferred) {
        all.retain(preferred);
    }
}

/// `header` must come from a verified journal.
pub(super) fn can_go_on(id: &str, header: &Header, ground: &Ground) -> Result<(), UsageError> {
    if header.purpose != SessionKind::Conversation {
        let why = "cannot be resumed or forked: only those that `vouchsafe sessions` lists can";
        return Err(UsageError(format!("session {id} {why}")));
    }
    is_here(id, header, ground)
}

pub(super) fn is_here(id: &str, header: &Header, ground: &Ground) -> Result<(), UsageError> {
    let place = &header.ground.workspace;
    let why = if *place != ground.workspace {
        format!("belongs to {place}; start vouchsafe with -C {}", shell_quote(place.as_str()))
    } else if header.ground != *ground {
        // Its rules keep the old places out of reach, and would leave the new ones open.
        "was recorded with another home or state directory; start a new session".to_owned()
    } else {
        return Ok(());
    };
    Err(UsageError(format!("session {id} {why}")))
}
