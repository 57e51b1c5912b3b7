//! `audit verify --witness`: journals set against the heads that a witness kept.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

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
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Testimony {
    /// How many different heads a trusted key had signed.
    heads: usize,
    /// How many it had not. They count for nothing.
    ignored: usize,
    findings: Vec<Finding>,
    witnessed: Vec<Witnessed>,
    unwitnessed: Vec<String>,
    retired_keys: Vec<PublicKey>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
struct Finding {
    session_id: String,
    problem: Problem,
    sequence: u64,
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
struct Witnessed {
    session_id: String,
    /// The last record that the witness vouches for.
    through: u64,
    /// Whether that is the journal's last.
    whole: bool,
}

impl Testimony {
    pub fn of(heads: &[HeadLine], mut signers: Vec<Signer>) -> Result<Self, JournalError> {
        let mut testimony = Self::default();
        // No machine can claim another's key as one that it had before.
        let listed: Vec<_> = signers.iter().flat_map(|it| it.keys.clone()).collect();
        for Signer { keys, sessions, store } in &mut signers {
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
        let mut seen = BTreeMap::<_, Vec<Head>>::new();
        let mut last = HashMap::new();
        for line in heads {
            // A session's heads mostly share a key, which saves trying the whole roster on each.
            let mut likely_first = last.get(&line.session).into_iter().chain(&keys);
            let Some(&(signer, key)) = likely_first.find(|(_, key)| line.is_by(key)) else {
                testimony.ignored += 1;
                continue;
            };
            last.insert(&line.session, (signer, key));
            seen.entry((signer, line.session.as_str())).or_default().push(line.head);
            testimony.heads += 1;
        }
        for (&(signer, id), heads) in &mut seen {
            heads.sort_by_key(|it| it.seq);
            testimony.compare(id, signers[signer].sessions.get(id), heads)?;
        }
        for (signer, Signer { sessions, .. }) in signers.iter().enumerate() {
            let unseen = sessions.keys().filter(|id| !seen.contains_key(&(signer, id.as_str())));
            testimony.unwitnessed.extend(unseen.cloned());
        }
        Ok(testimony)
    }

    fn compare(
        &mut self,
        id: &str,
        store: Option<&Store>,
        heads: &[Head],
    ) -> Result<(), JournalError> {
        let Some(&last) = heads.last() else { return Ok(()) };
        let session_id = id.to_owned();
        let Some(store) = store else {
            self.findings.push(Finding {
                session_id,
                problem: Problem::Deleted,
                sequence: last.seq,
            });
            return Ok(());
        };
        let next = Head { seq: last.seq.saturating_add(1), ..last };
        let mut agreement = store.agreement(id, &[heads, &[next]].concat())?;
        let whole = agreement.pop() == Some(Agreement::Shorter);
        let (problem, sequence) = match agreement.iter().position(|it| *it != Agreement::Holds) {
            Some(at) if agreement[at] == Agreement::Differs => (Problem::Rewritten, heads[at].seq),
            Some(_) => (Problem::Truncated, last.seq),
            None => {
                self.witnessed.push(Witnessed { session_id, through: last.seq, whole });
                return Ok(());
            }
        };
        self.findings.push(Finding { session_id, problem, sequence });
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
        let Testimony { heads, ignored, findings, witnessed, unwitnessed, retired_keys } =
            &self.testimony;
        if !findings.is_empty() {
            writeln!(to, "FAILED: the witness contradicts {}.", count(findings.len(), "session"))?;
            for Finding { session_id, problem, sequence } in findings {
                let what = match problem {
                    Problem::Rewritten => "was rewritten at or before",
                    Problem::Truncated => "ends too soon: the witness saw",
                    Problem::Deleted => "is gone: the witness saw it reach",
                };
                writeln!(to, "  {} {what} record {sequence}", Inert::line(session_id))?;
            }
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
        row(to, "Retired keys", retired_keys)
    }
}
