//! `activity`: one row for each operation, however many records it took.

mod fold;
mod recent;
mod text;

use jiff::Timestamp;
use serde::Serialize;
use vouchsafe_policy::Host;

use self::recent::Partial;
pub use self::text::Order;
use super::Stored;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Activity {
    pub session_id: String,
    /// The latest rows, oldest first.
    pub records: Vec<Row>,
    pub truncated_count: usize,
    pub corrupt_count: usize,
    pub complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partial: Option<Partial>,
    /// That of the text form.
    #[serde(skip)]
    pub order: Order,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub sequence: u64,
    pub event_id: String,
    pub prompt_round_id: Option<String>,
    pub operation_id: String,
    /// The subagent whose operation it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    pub operation_class: Class,
    pub status: String,
    pub safe_summary: String,
    pub authority_revision: u64,
    /// The journal records behind this row, as `journal:SEQ,SEQ`.
    pub evidence_ref: String,
    pub timestamp: Timestamp,
    pub completeness: Completeness,
    pub decided_by: Option<String>,
    pub rule: Option<String>,
    /// The hosts that the call reached.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<Host>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recovery: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    Prompt,
    Authority,
    Boundary,
    Capability,
    Context,
    Remote,
    Effect,
    Health,
    Evidence,
}

/// Ordered from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Completeness {
    Complete,
    /// Its content was erased.
    Unavailable,
    /// No signature reaches it.
    NotAuthoritative,
    Corrupt,
}

impl Row {
    /// The numbers of the records behind it.
    pub fn evidence(&self) -> impl Iterator<Item = u64> {
        self.evidence_ref.split([':', ',']).filter_map(|number| number.parse().ok())
    }
}

impl Activity {
    /// A `limit` of 0 shows every row.
    pub fn of(stored: &Stored, limit: usize) -> Self {
        Self::fold(stored, limit, None)
    }

    fn fold(stored: &Stored, limit: usize, partial: Option<Partial>) -> Self {
        let mut records = fold::rows(stored, partial.is_some());
        let corrupt = records.iter().filter(|row| row.completeness == Completeness::Corrupt);
        let corrupt_count = corrupt.count();
        let truncated_count = if limit == 0 { 0 } else { records.len().saturating_sub(limit) };
        records.drain(..truncated_count);
        let complete = truncated_count == 0 && corrupt_count == 0 && partial.is_none();
        let session_id = stored.id.clone();
        Self {
            session_id,
            records,
            truncated_count,
            corrupt_count,
            complete,
            partial,
            order: Order::ByClass,
        }
    }
}
