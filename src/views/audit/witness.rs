//! `audit verify --witness`: journals set against the heads that a witness kept.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use vouchsafe_broker::JournalError;
use vouchsafe_broker::journal::{Agreement, Head, HeadLine, PublicKey, Store};
use vouchsafe_common::text::{Inert, count};

use crate::views::row;

/// One machine: the keys that speak for it, and the journals that it has.
pub struct Signer {
    pub keys: Vec<PublicKey>,
    pub sessions: BTreeMap<String, Store>,
    /// Where its latest ledger is.
    pub store: Option<Store>,
    /// When those journals were copied, unless they are the machine's own.
    pub exported: Option<Timestamp>,
}

/// How far a machine's clock may be ahead of this one's.
const SKEW: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Testimony {
    /// How many different heads a trusted key had signed.
    heads: usize,
    /// How many it had not. They count for nothing.
    ignored: usize,
    pub(super) findings: Vec<Finding>,
    pub(super) witnessed: Vec<Witnessed>,
    pub(super) unwitnessed: Vec<String>,
    /// The sessions that began or went on after their machine's latest bundle.
    pub(super) after_export: BTreeSet<String>,
    retired_keys: Vec<PublicKey>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Finding {
    pub session_id: String,
    problem: Problem,
    pub sequence: u64,
}

impl fmt::Display for Finding {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = match self.problem {
            Problem::Rewritten => "was rewritten at or before",
            Problem::Truncated => "ends too soon: the witness saw",
            Problem::Deleted => "is gone: the witness saw it reach",
        };
        write!(to, "{} {what} record {}", self.session_id, self.sequence)
    }
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
enum Problem {
    Rewritten,
    Truncated,
    Deleted,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Witnessed {
    pub session_id: String,
    /// The last record that the witness vouches for.
    pub through: u64,
    /// Whether that is the journal's last.
    pub whole: bool,
}

impl Testimony {
    pub fn of(heads: &[HeadLine], mut signers: Vec<Signer>) -> Result<Self, JournalError> {
        let mut testimony = Self::default();
        // No machine can claim another's key as one that it had before.
        let listed: Vec<_> = signers.iter().flat_map(|it| it.keys.clone()).collect();
        for Signer { keys, sessions, store, .. } in &mut signers {
            let ledger = store.iter().map(|store| store.retired_keys(None));
            let journals = sessions.iter().map(|(id, store)| store.retired_keys(Some(id)));
            for key in ledger.chain(journals).collect::<Result<Vec<_>, _>>()?.concat() {
                if !listed.contains(&key) && !keys.contains(&key) {
                    keys.push(key);
                    testimony.retired_keys.push(key);
                }
            }
        }
        let keys =
            signers.iter().enumerate().flat_map(|(n, it)| it.keys.iter().map(move |k| (n, k)));
        let keys: Vec<_> = keys.collect();
        let mut seen = BTreeMap::<_, Vec<(Head, bool)>>::new();
        let latest_time = Timestamp::now() + SKEW;
        let mut last = HashMap::new();
        for line in heads {
            // A session's heads mostly share a key, which saves trying the whole roster on each.
            let mut likely_first = last.get(&line.session).into_iter().chain(&keys);
            let Some(&(signer, key)) = likely_first.find(|(_, key)| line.is_by(key)) else {
                testimony.ignored += 1;
                continue;
            };
            last.insert(&line.session, (signer, key));
            // A date in the future would excuse a deletion for as long as it lasted.
            let times = signers[signer].exported.zip(line.sent);
            let is_later =
                times.is_some_and(|(exported, sent)| exported < sent && sent < latest_time);
            seen.entry((signer, line.session.as_str())).or_default().push((line.head, is_later));
            testimony.heads += 1;
        }
        for (&(signer, id), heads) in &mut seen {
            heads.sort_by_key(|(head, _)| head.seq);
            testimony.compare(id, signers[signer].sessions.get(id), heads)?;
        }
        for (signer, Signer { sessions, .. }) in signers.iter().enumerate() {
            let unseen = sessions.keys().filter(|id| !seen.contains_key(&(signer, id.as_str())));
            testimony.unwitnessed.extend(unseen.cloned());
        }
        Ok(testimony)
    }

    /// Each head comes with whether it was sent after the journals were copied.
    fn compare(
        &mut self,
        id: &str,
        store: Option<&Store>,
        heads: &[(Head, bool)],
    ) -> Result<(), JournalError> {
        let session_id = id.to_owned();
        // Each head, and after it a record that only shows whether the journal goes on.
        let pair =
            |(head, _): &(Head, bool)| [*head, Head { seq: head.seq.saturating_add(1), ..*head }];
        let asked: Vec<_> = heads.iter().flat_map(pair).collect();
        let agreement = match store {
            Some(store) => store.agreement(id, &asked)?,
            None => vec![Agreement::Shorter; asked.len()],
        };
        let mut witnessed = None;
        let mut lacking = None;
        for (&(head, is_later), agreement) in heads.iter().zip(agreement.chunks(2)) {
            match agreement[0] {
                Agreement::Holds => {
                    witnessed = Some((head.seq, agreement[1] == Agreement::Shorter))
                }
                Agreement::Shorter if is_later => drop(self.after_export.insert(id.to_owned())),
                Agreement::Shorter => lacking = Some(head.seq),
                Agreement::Differs => {
                    let problem = Problem::Rewritten;
                    self.findings.push(Finding { session_id, problem, sequence: head.seq });
                    return Ok(());
                }
            }
        }
        let problem = if store.is_some() { Problem::Truncated } else { Problem::Deleted };
        match (lacking, witnessed) {
            (Some(sequence), _) => self.findings.push(Finding { session_id, problem, sequence }),
            (None, Some((through, whole))) => {
                self.witnessed.push(Witnessed { session_id, through, whole })
            }
            (None, None) => self.unwitnessed.extend(store.map(|_| session_id)),
        }
        Ok(())
    }

    pub fn agrees(&self) -> bool {
        self.findings.is_empty()
    }
}

/// Another verification's view, with the witness's word added.
pub struct WithWitness<V> {
    pub view: V,
    pub testimony: Testimony,
}

impl<V: Serialize> Serialize for WithWitness<V> {
    fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut all = serde_json::to_value(&self.view).map_err(serde::ser::Error::custom)?;
        all["verified"] = (all["verified"] == true && self.testimony.agrees()).into();
        all["witness"] =
            serde_json::to_value(&self.testimony).map_err(serde::ser::Error::custom)?;
        all.serialize(to)
    }
}

impl<V: fmt::Display> fmt::Display for WithWitness<V> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Testimony {
            heads,
            ignored,
            findings,
            witnessed,
            unwitnessed,
            after_export,
            retired_keys,
        } = &self.testimony;
        if !findings.is_empty() {
            writeln!(to, "FAILED: the witness contradicts {}.", count(findings.len(), "session"))?;
            findings
                .iter()
                .try_for_each(|it| writeln!(to, "  {}", Inert::line(&it.to_string())))?;
            writeln!(to, "\nWithout the witness, the result would be:")?;
        }
        writeln!(to, "{}", self.view)?;
        if findings.is_empty() && witnessed.is_empty() {
            writeln!(
                to,
                "The witness saw none of this, so a holder of the key could have changed it."
            )?;
        }
        row(to, "Witness's heads", [format!("{heads}, and {ignored} by no trusted key")])?;
        let whole = witnessed.iter().filter(|it| it.whole).count();
        row(to, "Witnessed whole", [count(whole, "session")])?;
        let partly = witnessed.iter().filter(|it| !it.whole);
        let said = |it: &Witnessed| format!("{}, up to record {}", it.session_id, it.through);
        row(to, "Witnessed in part", partly.map(said))?;
        row(to, "No witness saw", unwitnessed)?;
        row(to, "After the export", after_export)?;
        row(to, "Retired keys", retired_keys)
    }
}
