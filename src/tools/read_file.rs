use bstr::ByteSlice;
use serde::Deserialize;
use vouchsafe_broker::redact::has_placeholder;
use vouchsafe_broker::window::{MAX_LINE, MAX_RESULT, RECALL_PREFIX};
use vouchsafe_common::text::without_bom;

use super::parameters::Kind;
use super::{Call, Category, Definition, Means, Order, Outcome, Tool, parse};
use crate::provider::{BadImage, ImageFacts};

pub const TOOL: Definition = Definition {
    name: "read_file",
    description: "Read a text file, each line after its number and a tab, or see an image.",
    parameters: &[
        ("path", Kind::Text, "Absolute, or from the workspace"),
        ("offset?", Kind::Integer, "First line, from 1"),
        ("limit?", Kind::Integer, "Most lines"),
    ],
    category: Category::Read,
    order: Order::Concurrent,
    parse: parse::<ReadFile>,
};

const NOT_UTF8: &str = "[The file is not UTF-8, and \u{fffd} stands for its other bytes. \
                        edit_file keeps them; write_file would lose them.]";

const SECRET_IN_IMAGE: &str = "The image holds a secret as text, perhaps in its metadata.";

const CR_LINES: &str = "[Its lines end in a carriage return alone, so the tools see one line.]\n";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ReadFile {
    path: String,
    offset: Option<usize>,
    limit: Option<usize>,
}

impl Tool for ReadFile {
    fn summary(&self) -> String {
        self.path.clone()
    }

    fn run(self: Box<Self>, call: &Call<'_>, _: Means<'_>) -> Outcome {
        if let Some(operation) = self.path.strip_prefix(RECALL_PREFIX) {
            return Ok(call
                .recall(operation)?
                .standing_for(|bytes| self.bare(bytes))
                .map(|bytes| self.page(wrapped(&bytes.to_str_lossy()))));
        }
        let file = call.read(&self.path)?.read()?;
        match file.examine(|bytes| ImageFacts::of(bytes)) {
            Ok(None) | Err(BadImage::Damaged) => {}
            // A mask has broken the image.
            Ok(Some(_)) if file.examine(|bytes| has_placeholder(bytes)) => {
                return Ok(file.map(|_| Err(SECRET_IN_IMAGE.to_owned())));
            }
            Ok(Some(facts)) => return Ok(file.into_picture(format!("[{facts}]"))),
            Err(bad) => return Ok(file.map(|_| Err(bad.to_string()))),
        }
        Ok(file.standing_for(|bytes| self.bare(bytes)).map(|bytes| {
            if bytes.contains(&0) {
                let size = bytes.len();
                return Err(format!(
                    "It is binary or UTF-16 ({size} bytes); inspect it with bash."
                ));
            }
            let page = self.page(without_bom(&bytes.to_str_lossy()).lines())?;
            let page = if vouchsafe_common::text::has_cr_lines(&bytes) {
                format!("{CR_LINES}{page}")
            } else {
                page
            };
            Ok(if bytes.is_utf8() { page } else { format!("{NOT_UTF8}\n{page}") })
        }))
    }
}

impl ReadFile {
    /// The lines that were asked for, exactly as they are and however many.
    fn bare(&self, bytes: &[u8]) -> Vec<u8> {
        let lines = bytes.lines_with_terminator().skip(self.offset.unwrap_or(1).saturating_sub(1));
        bstr::concat(lines.take(self.limit()))
    }

    fn limit(&self) -> usize {
        self.limit.filter(|limit| *limit > 0).unwrap_or(usize::MAX)
    }

    fn page<'a>(&self, lines: impl Iterator<Item = &'a str> + Clone) -> Result<String, String> {
        let total = lines.clone().count();
        let first = self.offset.unwrap_or(1).max(1);
        if total == 0 {
            return Ok("[The file is empty]".to_owned());
        }
        if first > total {
            return Err(format!("The offset is past the end: the last line is {total}."));
        }
        let mut page = String::new();
        let mut last = 0;
        for (number, line) in (1..).zip(lines).skip(first - 1).take(self.limit()) {
            let end = line.floor_char_boundary(MAX_LINE);
            if page.len() + end > MAX_RESULT {
                break;
            }
            page += &format!("{number}\t{}", &line[..end]);
            if end < line.len() {
                page +=
                    &format!(" [line cut: {} more bytes; bash can show them]", line.len() - end);
            }
            page.push('\n');
            last = number;
        }
        if last < total {
            page +=
                &format!("[Lines {first}-{last} of {total}. Continue with offset {}]", last + 1);
        }
        Ok(page)
    }
}

/// Splits long lines, so that paging reaches every byte of a kept result.
fn wrapped(text: &str) -> impl Iterator<Item = &str> + Clone {
    text.lines().flat_map(|line| {
        let mut rest = Some(line);
        std::iter::from_fn(move || {
            let (piece, after) = rest?.split_at(rest?.floor_char_boundary(MAX_LINE));
            rest = Some(after).filter(|after| !after.is_empty());
            Some(piece)
        })
    })
}
