//! What a hook's exit status and output ask for.

use serde::Deserialize;
use vouchsafe_broker::{Limit, Ran};
use vouchsafe_common::text::{clip, without_bom};

/// Blocks, with standard error as the reason.
const BLOCK: i32 = 2;
const MAX_WORDS: usize = 16 << 10;

/// There is no way to say yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stance {
    Ask,
    Block,
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Reply {
    pub decision: Option<Stance>,
    pub reason: String,
    /// For the model.
    pub text: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Fault {
    /// In words that the hook could not choose, so the model can be told.
    pub what: String,
    /// For the person.
    pub detail: String,
}

impl Reply {
    pub fn of(ran: &Ran) -> Result<Self, Fault> {
        let fault = |what: &str, detail: &str| {
            Err(Fault { what: what.to_owned(), detail: clip(detail.trim(), 400) })
        };
        let printed = without_bom(&ran.stdout).trim();
        let reply = match (&ran.limit, ran.exit_code) {
            (Some(Limit::Stopped(why) | Limit::Ended(why)), _) => {
                return fault("it was stopped", why);
            }
            (None, BLOCK) => Self {
                decision: Some(Stance::Block),
                reason: ran.stderr.clone(),
                ..Self::default()
            },
            (None, 0) if printed.starts_with('{') => match serde_json::from_str(printed) {
                Ok(reply) => reply,
                Err(error) => return fault("its reply is not valid", &error.to_string()),
            },
            // A decision that is lost among other output must not pass for silence.
            (None, 0) if printed.contains("\"decision\"") => {
                return fault("its reply is not valid", "print one JSON object and nothing else");
            }
            (None, 0) => Self::default(),
            _ => return fault(&ran.end(), ran.stderr.trim().lines().last().unwrap_or_default()),
        };
        let [reason, text] = [reply.reason, reply.text].map(|it| clip(it.trim(), MAX_WORDS));
        Ok(Self { decision: reply.decision, reason, text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn printing(stdout: &str) -> Result<Reply, Fault> {
        Reply::of(&Ran { stdout: stdout.to_owned(), ..Ran::default() })
    }

    #[test]
    fn a_reply_reads_the_same_with_a_byte_order_mark_and_crlf() {
        let clean = printing("{\"decision\": \"ask\",\n\"reason\": \"why\"}");
        assert_eq!(clean.as_ref().unwrap().decision, Some(Stance::Ask));
        assert_eq!(
            printing("\u{feff}\r\n{\"decision\": \"ask\",\r\n\"reason\": \"why\"}\r\n"),
            clean
        );
    }

    #[test]
    fn no_reply_allows_or_rewrites_and_none_is_lost_in_noise() {
        assert_eq!(printing("3 files formatted"), Ok(Reply::default()));
        for bad in [
            r#"{"decision": "allow"}"#, r#"{"arguments": {"command": "true"}}"#,
            r#"{"decision": "block""#, "checking\n{\"decision\": \"block\"}",
        ] {
            assert_eq!(printing(bad).unwrap_err().what, "its reply is not valid", "{bad}");
        }
    }
}
