//! The editor's blocks as a prompt. Its text is only ever text: nothing here looks for `/`, `!` or
//! `@`, and nothing is opened.

use agent_client_protocol_schema::v1::{ContentBlock, EmbeddedResourceResource, Error, ErrorCode};

use super::error;
use crate::session::{Attachment, Mention, Work};

const MAX_TEXT: usize = 4 << 20;
const MAX_MENTIONS: usize = 100;
const MAX_URI: usize = 4_096;

pub fn work(blocks: Vec<ContentBlock>) -> Result<Work, Error> {
    let refuse = |why: &str| Err(error(ErrorCode::InvalidParams, why));
    let mut text = String::new();
    let mut attachments = Vec::new();
    let mut bytes = 0;
    let mut follows_text = false;
    for block in blocks {
        let mention = match block {
            ContentBlock::Text(said) => {
                text += if std::mem::replace(&mut follows_text, true) { "\n" } else { "" };
                text += &said.text;
                continue;
            }
            ContentBlock::ResourceLink(link) => Mention { uri: link.uri, text: None },
            ContentBlock::Resource(ref embedded)
                if let EmbeddedResourceResource::TextResourceContents(it) = &embedded.resource =>
            {
                Mention { uri: it.uri.clone(), text: Some(it.text.clone()) }
            }
            _ => return refuse("vouchsafe takes only text from an editor; remove the attachment"),
        };
        if mention.uri.len() > MAX_URI || mention.uri.contains(char::is_control) {
            return refuse("an address may have 4 KiB at most, on one line");
        }
        // It keeps its place in the sentence.
        text += &format!("<{}>", mention.uri);
        bytes += mention.text.as_ref().map_or(0, String::len);
        attachments.push(Attachment::Mention(mention));
        follows_text = false;
    }
    if text.trim().is_empty() {
        return refuse("the prompt is empty");
    }
    if text.len() + bytes > MAX_TEXT || attachments.len() > MAX_MENTIONS {
        return refuse("a prompt may have 4 MiB and 100 attachments at most");
    }
    Ok(Work::Prompt { text, attachments })
}
