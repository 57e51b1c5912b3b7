//! The journal records behind one row of `activity`, with their content.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::fmt;

use serde::{Serialize, Serializer};
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Contents, Entry, Store};
use vouchsafe_broker::workspace::{Aftermath, Images, Opened, Version};
use vouchsafe_common::text::{Inert, count, unified_diff};

use super::{Row, token};
use crate::history::{Outcome, part};

/// A longer piece of content is shown up to here.
const MAX_SHOWN: usize = 1 << 20;

/// Records within this many bytes of the end are found without reading the rest.
const RECENT: u64 = 4 << 20;

pub struct Evidence(Vec<(Entry, Vec<(String, String)>)>);

impl Serialize for Evidence {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.0.iter().map(|(entry, parts)| {
            let content: BTreeMap<_, _> = parts.iter().cloned().collect();
            serde_json::json!({
                "seq": entry.seq, "time": entry.time, "kind": entry.kind, "hash": entry.hash,
                "authenticity": entry.authenticity, "body": entry.body, "content": content,
            })
        }))
    }
}

impl Evidence {
    pub fn of(store: &Store, id: &str, row: &Row) -> Result<Self, JournalError> {
        let wanted: Vec<_> = row.evidence().collect();
        let recent = store.read_recent(id, RECENT)?;
        let (entries, reader) = match recent.filter(|it| wanted.first() >= Some(&it.entries[0].seq))
        {
            Some(recent) => (recent.entries, recent.content),
            None => (store.read(id)?.entries, store.content(id)?),
        };
        let entries = entries.into_iter().filter(|it| wanted.contains(&it.seq));
        let with_content = entries.map(|entry| {
            let is_search = entry.body::<Outcome>().is_ok_and(|it| it.facts.command.is_none());
            let parts = entry.content.iter().map(|(name, at)| {
                let text = match reader.get(at) {
                    Ok(bytes)
                        if name == part::IMAGES && !entry.content.contains_key(part::DIFF) =>
                    {
                        let account =
                            entry.content.get(part::CHANGES).and_then(|it| reader.get(it).ok());
                        return (part::DIFF.to_owned(), diff(&account.unwrap_or_default(), &bytes));
                    }
                    Ok(bytes) if name == part::IMAGES => {
                        format!("[{} bytes of files' contents, for /diff and /undo]", bytes.len())
                    }
                    Ok(bytes) if name == part::PICTURE => {
                        format!("[an image of {} bytes]", bytes.len())
                    }
                    Ok(bytes) if name == part::CHANGES => changes(&bytes),
                    Ok(bytes) if name == part::OPENED => opened(&bytes, is_search),
                    Ok(bytes) if bytes.len() > MAX_SHOWN => {
                        let more = bytes.len() - MAX_SHOWN;
                        format!(
                            "{}\n[{more} more bytes]",
                            String::from_utf8_lossy(&bytes[..MAX_SHOWN])
                        )
                    }
                    Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
                    Err(_) if store.contents() == Contents::LeftOut => {
                        "[left out of the bundle]".to_owned()
                    }
                    Err(error) => format!("[{error}]"),
                };
                (name.clone(), text)
            });
            let parts = parts.collect();
            (entry, parts)
        });
        Ok(Self(with_content.collect()))
    }
}

/// One line for each thing that a call did to the tree.
fn changes(json: &[u8]) -> String {
    let Ok(all) = serde_json::from_slice::<Aftermath>(json) else {
        return String::from_utf8_lossy(json).into_owned();
    };
    let side = |version: Option<Version>| match version {
        Some(Version::File { mode, digest, .. }) => format!("{digest:.12} {mode:o}"),
        Some(Version::Stamped { mode, stamp }) => format!("{} bytes {mode:o}", stamp.size),
        Some(Version::Link { digest }) => format!("{digest:.12} link"),
        Some(Version::Unread { why }) => token(&why),
        Some(Version::Directory { .. }) | None => "none".to_owned(),
    };
    let mut lines =
        Vec::from_iter(all.unattributed.then(|| "unattributed: a job was running".into()));
    lines.extend(all.changed.iter().filter_map(|it| {
        let verb = it.effect()?.verb();
        let path = it.path.display();
        Some(format!("{verb} {path}  ({} -> {})", side(it.before), side(it.after)))
    }));
    lines.extend((all.unlisted() > 0).then(|| count(all.unlisted(), "more file")));
    lines.extend(
        all.ignored.iter().map(|(dir, n)| format!("{} in {dir}", count(*n, "ignored file"))),
    );
    lines.extend(all.withheld.iter().map(|it| {
        let kept = it.kept_at.as_ref().map(|at| format!(", kept at {}", at.display()));
        format!("withheld {}: {}{}", it.path.display(), it.what, kept.unwrap_or_default())
    }));
    lines
        .extend(all.instructions_changed.iter().map(|it| format!("instructions {}", it.display())));
    lines.extend(all.refs_removed.iter().map(|it| format!("removed {} ({})", it.name, it.id)));
    let logs = all.logs_shortened.iter().filter(|it| !it.with_ref);
    lines.extend(
        logs.map(|it| format!("removed {} from {}", count(it.entries, "line"), it.path.display())),
    );
    lines.extend(
        all.commits
            .iter()
            .map(|it| format!("{} commit {}", if it.older { "brought in" } else { "made" }, it.id)),
    );
    lines.extend(all.remarks.iter().cloned());
    // A name with a line break in it must not pass for two entries.
    lines.iter().chain(&all.problems).map(|line| format!("{}\n", Inert::line(line))).collect()
}

/// What a command did to each file whose text was kept.
fn diff(account: &[u8], images: &[u8]) -> String {
    let account: Aftermath = serde_json::from_slice(account).unwrap_or_default();
    let contents: HashMap<_, _> = Images::unpack(images).collect();
    let text = |side: Option<Version>| match side {
        None => Some(Cow::Borrowed("")),
        Some(version) => contents
            .get(&version.digest()?)
            .filter(|it| !it.contains(&0))
            .map(|it| String::from_utf8_lossy(it)),
    };
    let mut all = String::new();
    for changed in &account.changed {
        if all.len() > MAX_SHOWN {
            return all + "[the other files are not shown]";
        }
        if let Some((before, after)) = text(changed.before).zip(text(changed.after)) {
            all += &format!(
                "{}\n{}",
                Inert::line(&changed.path.to_string_lossy()),
                unified_diff(&before, &after)
            );
        }
    }
    all
}

fn opened(json: &[u8], is_search: bool) -> String {
    let Ok(Opened { files, directories, any, other_names, .. }) = serde_json::from_slice(json)
    else {
        return String::from_utf8_lossy(json).into_owned();
    };
    if any {
        return "It may have read any file within its reach.".to_owned();
    }
    let files = files.iter().map(|file| format!("\n{}", Inert::line(file)));
    let directories = directories.iter().map(|dir| format!("\nall in {}", Inert::line(dir)));
    let links = other_names.iter().map(|it| format!("\n{} (a hard link)", Inert::line(it)));
    let listed: String = files.chain(links).chain(directories).collect();
    if is_search {
        return format!("It found text in these:{listed}");
    }
    format!("It may have read installed packages, git's history and these:{listed}")
}

impl fmt::Display for Evidence {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (entry, parts) in &self.0 {
            let kind = Inert::line(&entry.kind);
            let authenticity = token(&entry.authenticity);
            writeln!(to, "Record {}: {kind}, {:.3}, {authenticity}", entry.seq, entry.time)?;
            writeln!(to, "  hash: {}", entry.hash)?;
            for (name, value) in entry.body::<serde_json::Map<_, _>>().unwrap_or_default() {
                writeln!(to, "  {}", Inert::line(&format!("{name}: {value}")))?;
            }
            for (name, text) in parts {
                writeln!(to, "  {}:", Inert::line(name))?;
                text.lines().try_for_each(|line| writeln!(to, "  │ {}", Inert::block(line)))?;
            }
            writeln!(to)?;
        }
        Ok(())
    }
}
