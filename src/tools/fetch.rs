use encoding_rs::{Encoding, UTF_8};
use html5gum::{DefaultEmitter, Token, Tokenizer};
use serde::Deserialize;
use vouchsafe_broker::{MAX_PAGE, Page, Url};
use vouchsafe_common::text::clip;

use super::parameters::Kind;
use super::{Call, Category, Definition, Means, Order, Outcome, Tool, parse};

pub const TOOL: Definition = Definition {
    name: "fetch",
    description: "Get a web page or file as text. A new host may need the person's approval.",
    parameters: &[("url", Kind::Text, "An http or https URL")],
    category: Category::Network,
    order: Order::Alone,
    parse: parse::<Fetch>,
};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Fetch {
    url: String,
}

impl Tool for Fetch {
    fn summary(&self) -> String {
        clip(&self.url, 4_096)
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        Ok(call.fetch(&self.url)?.map(|page| report(&page?)))
    }
}

fn report(page: &Page) -> Result<String, String> {
    let Page { url, status, body, .. } = page;
    let kind = page.content_type.to_ascii_lowercase();
    let charset = kind.split_once("charset=").and_then(|(_, rest)| rest.split(';').next());
    let encoding = charset.and_then(|it| Encoding::for_label(it.trim_matches('"').as_bytes()));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(body);
    let heading = format!("[{status} from {url}]");
    if text.contains('\0') || text.starts_with("%PDF-") {
        return Err(format!("{heading}\nIt is not text; download it with a command instead."));
    }
    let text = if kind.contains("html") { readable(&text, url) } else { text.into_owned() };
    let cut = page.cut.then(|| format!("\n[Cut off at {} MiB]", MAX_PAGE >> 20));
    let text = format!("{heading}\n{text}{}", cut.unwrap_or_default());
    if status.is_success() { Ok(text) } else { Err(text) }
}

/// A page's words, with its headings, lists, code and links marked as in Markdown. It works on
/// tokens, because building a tree takes quadratic time on a page that nests without end.
fn readable(html: &str, base: &Url) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut text = Text::default();
    for token in Tokenizer::new_with_emitter(html, emitter).flatten() {
        match token {
            // Links grow as they are made absolute.
            _ if text.written.len() > 2 * MAX_PAGE => return text.written + "\n[Cut off]",
            Token::StartTag(tag) => {
                let href = tag.attributes.get(b"href".as_slice());
                let href = href.map(|it| String::from_utf8_lossy(it));
                let link =
                    href.filter(|it| !it.starts_with('#')).and_then(|it| base.join(&it).ok());
                text.open(&tag.name, link.filter(|it| it.scheme().starts_with("http")));
            }
            Token::EndTag(tag) => text.close(&tag.name),
            Token::String(words) => text.words(&String::from_utf8_lossy(&words)),
            _ => {}
        }
    }
    text.written.trim().to_owned()
}

#[derive(Default)]
struct Text {
    written: String,
    hidden: bool,
    preformatted: bool,
    link: Option<Url>,
}

impl Text {
    fn open(&mut self, tag: &[u8], link: Option<Url>) {
        self.either_end(tag, true);
        match tag {
            [b'h', level @ b'1'..=b'6'] => {
                self.written += &format!("{} ", "#".repeat(usize::from(level - b'0')));
            }
            b"li" => self.written += "- ",
            b"td" | b"th" => self.written += "| ",
            b"a" if link.is_some() && !self.preformatted => {
                self.written.push('[');
                self.link = link;
            }
            _ => {}
        }
    }

    fn close(&mut self, tag: &[u8]) {
        self.either_end(tag, false);
        if let Some(link) = self.link.take_if(|_| tag == b"a") {
            self.written += &format!("]({link})");
        }
    }

    fn either_end(&mut self, tag: &[u8], opens: bool) {
        match tag {
            b"script" | b"style" | b"noscript" | b"iframe" => self.hidden = opens,
            b"pre" => {
                self.preformatted = opens;
                self.end_line();
                self.written += "```\n";
            }
            b"code" if !self.preformatted => self.written.push('`'),
            b"td" | b"th" => self.words(" "),
            [b'h', b'1'..=b'6'] | b"p" | b"title" | b"table" | b"blockquote" => {
                self.end_line();
                if !self.written.ends_with("\n\n") {
                    self.written.push('\n');
                }
            }
            b"br" | b"hr" | b"div" | b"li" | b"ul" | b"ol" | b"tr" | b"dt" | b"dd" | b"nav"
            | b"section" | b"article" | b"header" | b"footer" | b"summary" => self.end_line(),
            _ => {}
        }
    }

    fn end_line(&mut self) {
        self.written.truncate(self.written.trim_end_matches(' ').len());
        if !self.written.ends_with('\n') {
            self.written.push('\n');
        }
    }

    fn words(&mut self, words: &str) {
        for letter in words.chars().filter(|_| !self.hidden) {
            if self.preformatted || !letter.is_whitespace() {
                self.written.push(letter);
            } else if !self.written.ends_with([' ', '\n']) {
                self.written.push(' ');
            }
        }
    }
}
