//! In-toto statements in a DSSE envelope, which other tools can verify too.

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};
use serde::{Deserialize, Serialize};
use vouchsafe_common::text::bytes_without_bom;

use crate::error::{Error, Result};
use crate::key::PublicKey;
use crate::store::Store;

/// The most bytes in an envelope.
pub const MAX_ENVELOPE: u64 = 32 << 20;
/// Each is checked against the whole payload, for each trusted key.
const MAX_SIGNATURES: usize = 8;
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

/// It has no `keyid`, since tools differ on what that is and refuse one that is not theirs.
#[derive(Serialize, Deserialize)]
struct Signature {
    sig: String,
}

/// What DSSE signs. No other message that this key signs starts with these words.
fn message(payload: &[u8]) -> Vec<u8> {
    let start = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len());
    [start.as_bytes(), payload].concat()
}

impl Store {
    /// The envelope as one line of JSON.
    pub fn sign_envelope(&self, statement: &[u8]) -> Result<Vec<u8>> {
        let sig = BASE64_STANDARD.encode(self.key()?.sign_whole(&message(statement)));
        let envelope = Envelope {
            payload_type: PAYLOAD_TYPE.to_owned(),
            payload: BASE64_STANDARD.encode(statement),
            signatures: vec![Signature { sig }],
        };
        let line = serde_json::to_vec(&envelope).ok().filter(|it| it.len() < MAX_ENVELOPE as usize);
        let too_large = Error::Envelope("it would be over 32 MiB; attest a shorter range");
        Ok([&line.ok_or(too_large)?[..], b"\n"].concat())
    }
}

/// The statement, and which of the `trusted` keys signed it. Nothing in it is read before that.
pub fn open_envelope(bytes: &[u8], trusted: &[PublicKey]) -> Result<(Vec<u8>, PublicKey)> {
    if bytes.len() as u64 > MAX_ENVELOPE {
        return Err(Error::Envelope("it is over 32 MiB"));
    }
    let malformed = || Error::Envelope("it is no DSSE envelope that holds an in-toto statement");
    let envelope = serde_json::from_slice::<Envelope>(bytes_without_bom(bytes)).ok();
    let Envelope { payload, signatures, .. } = envelope
        .filter(|it| it.payload_type == PAYLOAD_TYPE && it.signatures.len() <= MAX_SIGNATURES)
        .ok_or_else(malformed)?;
    // DSSE allows either alphabet.
    let decode =
        |text: &str| BASE64_STANDARD.decode(text).or_else(|_| BASE64_URL_SAFE.decode(text));
    let statement = decode(&payload).map_err(|_| malformed())?;
    let message = message(&statement);
    let signatures: Vec<_> = signatures.iter().filter_map(|it| decode(&it.sig).ok()).collect();
    let signer =
        trusted.iter().find(|key| signatures.iter().any(|it| key.signed_whole(&message, it)));
    let unsigned = Error::Envelope("no trusted key signed it, or it was changed afterwards");
    Ok((statement, *signer.ok_or(unsigned)?))
}
