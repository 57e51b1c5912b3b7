//! What a hook is told.

use serde_json::{Value, json};
use vouchsafe_broker::redact::Audience;
use vouchsafe_broker::{Broker, Labelled};
use vouchsafe_common::text::clip;

use crate::history::Logged;
use crate::provider::Message;

/// Of a result, a prompt or an answer.
const MAX_TOLD: usize = 256 << 10;

/// The model's last words, for a hook.
pub fn answer_for_hook(broker: &Broker) -> String {
    let answer = match broker.log().conversation().messages.last() {
        Some(Message::Exchange { reply, .. }) => reply.text(),
        _ => String::new(),
    };
    for_hook(broker, &answer)
}

/// Text for a hook, with its secrets masked.
pub fn for_hook(broker: &Broker, text: &str) -> String {
    clip(&broker.masker().mask_text(text.to_owned(), Audience::Record), MAX_TOLD)
}

/// A hook's input. It is not given a result that is quarantined or may hold a secret file, so it can
/// neither keep one nor pass one on.
pub fn hook_input(
    broker: &Broker,
    mut event: Value,
    result: Option<&Labelled<Result<String, String>>>,
) -> Labelled<Vec<u8>> {
    let mut drawn_on = Labelled::own(());
    if let Some(result) = result {
        let label = result.label();
        let withheld = label.secret || (!label.untrusted.is_empty() && broker.quarantines());
        let is_ok = result.examine(Result::is_ok);
        let text =
            result.examine(|(Ok(text) | Err(text))| (!withheld).then(|| for_hook(broker, text)));
        // A subagent's turn.
        if event["event"] == "after-turn" {
            event["end"] = json!(if is_ok { "finished" } else { "failed" });
            event["answer"] = json!(text);
        }
        event["result"] = json!({"ok": is_ok, "trust": label.trust(), "text": text});
        if !withheld {
            drawn_on = result.as_ref().map(drop);
        }
    }
    event["sessionId"] = json!(broker.log().state().id);
    event["workspace"] = json!(broker.ground().workspace);
    drawn_on.map(|()| format!("{event}\n").into_bytes())
}
