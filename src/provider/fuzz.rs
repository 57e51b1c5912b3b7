//! In each wire format, a stream means the same however it is cut into pieces, each call has an id
//! of its own, and no call whose arguments break off can run.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::wire::Reader;
use super::{Block, Choice, Completion, Endpoint};

static ENDPOINTS: LazyLock<[Endpoint; 3]> = LazyLock::new(|| {
    ["openai-compatible", "anthropic", "openai"].map(|provider| {
        let [provider, base_url, model] =
            [provider, "http://127.0.0.1:1/v1", "m"].map(|text| Some(text.to_owned()));
        let key = |name: &str| (name == "VOUCHSAFE_API_KEY").then(|| "made-up-key".to_owned());
        Endpoint::resolve(&Choice { provider, base_url, model, effort: None }, &key).unwrap()
    })
});

/// Without the ids of its calls, since those that are missing are made up at random.
fn read(endpoint: &Endpoint, input: &[u8], piece: usize) -> Option<Completion> {
    let mut reader = Reader::new(endpoint);
    input.chunks(piece).try_for_each(|bytes| reader.feed(bytes, &mut |_| {})).ok()?;
    let mut completion = reader.finish("", &mut |_| {}).ok()?;
    let mut ids = HashSet::new();
    for block in &mut completion.reply.blocks {
        let Block::Call(call) = block else { continue };
        assert!(!call.id.is_empty() && ids.insert(std::mem::take(&mut call.id)));
        let arguments = serde_json::from_str::<serde::de::IgnoredAny>(&call.arguments);
        assert!(call.cut_off || !arguments.is_err_and(|error| error.is_eof()));
    }
    Some(completion)
}

pub fn check(input: &[u8]) {
    for endpoint in ENDPOINTS.iter() {
        assert_eq!(read(endpoint, input, usize::MAX), read(endpoint, input, 1 + input.len() % 13));
    }
}
