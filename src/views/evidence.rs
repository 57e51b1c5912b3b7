//! The journal records behind one row of `activity`, with their content.

use std::fmt;

use vouchsafe_journal::{Entry, Store};

use super::{Row, token};
use crate::broker::JournalError;
use crate::text::Inert;

/// A longer piece of content is shown up to here.
const MAX_SHOWN: usize = 1 << 20;

pub struct Evidence(Vec<(Entry, Vec<(String, String)>)>);

impl Evidence {
    pub fn of(store: &Store, id: &str, row: &Row) -> Result<Self, JournalError> {
        let numbers = row.evidence_ref.trim_start_matches("journal:").split(',');
        let wanted: Vec<u64> = numbers.filter_map(|number| number.parse().ok()).collect();
        let reader = store.content(id)?;
        let entries = store.read(id)?.entries.into_iter().filter(|it| wanted.contains(&it.seq));
        let with_content = entries.map(|entry| {
            let parts = entry.content.iter().map(|(name, at)| {
                let text = match reader.get(at) {
                    Ok(bytes) if bytes.len() > MAX_SHOWN => {
                        let more = bytes.len() - MAX_SHOWN;
                        format!(
                            "{}\n[{more} more bytes]",
                            String::from_utf8_lossy(&bytes[..MAX_SHOWN])
                        )
                    }
                    Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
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

impl fmt::Display for Evidence {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (entry, parts) in &self.0 {
            let (kind, standing) = (Inert::line(&entry.kind), token(&entry.standing));
            writeln!(to, "Record {}: {kind}, {:.3}, {standing}", entry.seq, entry.time)?;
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
