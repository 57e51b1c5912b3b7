//! What joins a prompt: the files that a person names with `@`, and what an editor embeds.

use crate::provider::ImageFacts;
use vouchsafe_broker::redact::Audience;
use vouchsafe_broker::{
    Broker, Console, Entry, EntryKind, Grantor, JournalError, Labelled, Refusal, Url,
};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::as_text;
use vouchsafe_policy::Verdict;

/// The most of a file that joins the conversation.
const MAX_ATTACHED: usize = 256 << 10;

const NOT_TEXT: &str = "It is binary or UTF-16, and not a PNG, JPEG, GIF or WebP image.";

pub struct Mention {
    pub uri: String,
    /// A link has none, and is not followed.
    pub text: Option<String>,
}

/// Attaches a file's text, an image or a directory's names as trusted. It adds no trust rule.
pub fn attach_path(
    console: &Console,
    path: &str,
    by: &Grantor,
    cancel: &Cancel,
) -> Result<(), JournalError> {
    let call = console.order("attach", path, by, cancel);
    let consent = console.consent(by);
    let ground = console.ground();
    let content = if ground.workspace.expand(path, &ground.home).is_dir() {
        let listed = call.search(path).and_then(|permit| permit.list());
        listed.map(|entries| entries.map(names).endorsed(&consent))
    } else {
        match call.read(path).and_then(|permit| permit.read_for_person(&consent)) {
            Ok(read) => match read.examine(|bytes| ImageFacts::of(bytes)) {
                Ok(Some(facts)) => {
                    return call.finish_attaching_picture(
                        read,
                        &facts.to_string(),
                        serde_json::json!(facts),
                    );
                }
                Ok(None) => {
                    Ok(read.map(|it| console.masker().mask(&it, Audience::Model).into_owned()))
                }
                Err(bad) => Err(Refusal::Failed(bad.to_string())),
            },
            refused => refused,
        }
    };
    let text = content.and_then(|read| match read.examine(Vec::len) {
        _ if read.examine(|bytes| bytes.contains(&0)) => Err(Refusal::Failed(NOT_TEXT.into())),
        0..=MAX_ATTACHED => Ok(read.map(|bytes| as_text(&bytes))),
        _ => Err(Refusal::Failed("It has more than 256 KiB; ask the model to read a part.".into())),
    });
    call.finish_attaching(text, Ok("Attached.".to_owned()))
}

/// An editor's text is as trusted as the file that it is said to be from.
pub fn attach_mention(
    broker: &Broker,
    Mention { uri, text }: Mention,
    cancel: &Cancel,
) -> Result<(), JournalError> {
    let Some(text) = text else {
        let note = format!("<{uri}> was not opened.");
        return broker.attach(Labelled::trusted("a link from the editor", note), cancel);
    };
    let call = broker.call(broker.next_operation(), "attach", uri.clone(), cancel);
    let url = Url::parse(&uri).ok().filter(|it| it.scheme() == "file");
    let path = url.and_then(|it| it.to_file_path().ok()).filter(|it| it.is_file());
    let text = format!("<{uri}>\n{}", as_text(text.as_bytes()));
    let content = match path.and_then(|it| call.inspect(it.to_str()?).ok()) {
        Some(file) if file.decision.verdict == Verdict::Deny => {
            let why = format!("Not attached: rule `{}` denies reading it.", file.decision.rule);
            return call.finish(Err(Refusal::denied(why)));
        }
        Some(file) => {
            let origin = format!("the editor's copy of {}", file.path);
            file.label_copy(origin, text)
        }
        None => Labelled::untrusted("a resource that the editor embedded", text),
    };
    broker.attach(content, cancel)
}

fn names(entries: Vec<Entry>) -> Vec<u8> {
    let slash = |it: &Entry| if it.kind == EntryKind::Directory { "/" } else { "" };
    entries.iter().flat_map(|it| [&it.name, slash(it), "\n"]).collect::<String>().into_bytes()
}
