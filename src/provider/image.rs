//! Pictures that a person attaches or the model reads, and what to send a model that takes none.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use imagesize::ImageType;
use serde::{Deserialize, Serialize};
use vouchsafe_broker::journal::Hash;

use super::{Message, ProviderError};

const MAX_BYTES: usize = 5 << 20;
const MAX_SIDE: usize = 8000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImageFormat {
    Png,
    Jpeg,
    Gif,
    Webp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImageFacts {
    pub format: ImageFormat,
    pub width: usize,
    pub height: usize,
    pub bytes: usize,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadImage {
    #[error("It starts like an image, but its header is damaged.")]
    Damaged,
    #[error("An image may have 5 MiB and 8,000 pixels a side at most; scale it down.")]
    TooLarge,
}

impl ImageFormat {
    /// By whole signatures, so that a text which begins with "GIF" stays a text.
    fn of(bytes: &[u8]) -> Option<Self> {
        Some(match imagesize::image_type(bytes).ok()? {
            ImageType::Png => Self::Png,
            ImageType::Jpeg => Self::Jpeg,
            ImageType::Gif if bytes.contains(&0) => Self::Gif,
            ImageType::Webp if bytes.contains(&0) => Self::Webp,
            _ => return None,
        })
    }

    fn name(self) -> &'static str {
        match self {
            Self::Png => "png",
            Self::Jpeg => "jpeg",
            Self::Gif => "gif",
            Self::Webp => "webp",
        }
    }
}

impl ImageFacts {
    /// `None` if the bytes are no image, whatever their file is called.
    pub fn of(bytes: &[u8]) -> Result<Option<Self>, BadImage> {
        let Some(format) = ImageFormat::of(bytes) else { return Ok(None) };
        if bytes.len() > MAX_BYTES {
            return Err(BadImage::TooLarge);
        }
        let size = imagesize::blob_size(bytes).map_err(|_| BadImage::Damaged)?;
        match (size.width, size.height) {
            (0, _) | (_, 0) => Err(BadImage::Damaged),
            (width @ ..=MAX_SIDE, height @ ..=MAX_SIDE) => {
                Ok(Some(Self { format, width, height, bytes: bytes.len() }))
            }
            _ => Err(BadImage::TooLarge),
        }
    }

    pub fn media_type(&self) -> String {
        format!("image/{}", self.format.name())
    }

    /// Providers count about a token for 750 pixels, and scale a large image down first.
    pub fn tokens(&self) -> u64 {
        self.width.saturating_mul(self.height).div_ceil(750).clamp(85, 4800) as u64
    }
}

impl fmt::Display for ImageFacts {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { format, width, height, bytes } = self;
        let format = format.name().to_uppercase();
        let size = bytes.div_ceil(1024);
        write!(to, "{format} image, {width}x{height}, {size} KiB")
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    pub name: String,
    pub facts: ImageFacts,
    digest: Hash,
    base64: Arc<str>,
}

impl Image {
    pub fn new(name: &str, facts: ImageFacts, bytes: &[u8]) -> Self {
        let digest = Hash::of(bytes);
        let base64 = BASE64_STANDARD.encode(bytes).into();
        Self { name: name.to_owned(), facts, digest, base64 }
    }

    /// The words that go with it, and stand for it where only text will do.
    pub fn caption(&self) -> String {
        format!("[Attached: {} ({}).]", self.name, self.facts)
    }

    pub(super) fn media_type(&self) -> String {
        self.facts.media_type()
    }

    pub(super) fn base64(&self) -> &str {
        &self.base64
    }

    pub(super) fn data_url(&self) -> String {
        format!("data:{};base64,{}", self.media_type(), self.base64)
    }
}

/// The images that one model would not take. The history keeps them for the next.
#[derive(Clone, Default)]
pub(super) struct Withheld(HashSet<[u8; 32]>);

impl Withheld {
    /// Withholds every image in the messages, and has a warning if that changes anything.
    pub fn extend(&mut self, messages: &[Message], error: &ProviderError) -> Option<String> {
        let new = messages.iter().filter_map(|message| match message {
            Message::Image(image) if self.0.insert(image.digest.0) => Some(&*image.name),
            _ => None,
        });
        let names = new.collect::<Vec<_>>().join(", ");
        (!names.is_empty()).then(|| {
            format!(
                "the model did not take {names} ({}), and answered without seeing it. The history \
                 keeps every image, for a model that takes them",
                error.reason()
            )
        })
    }

    pub fn applied<'a>(&self, messages: &'a [Message]) -> Cow<'a, [Message]> {
        if self.0.is_empty() {
            return messages.into();
        }
        let told = |message: &Message| match message {
            Message::Image(image) if self.0.contains(&image.digest.0) => Message::User(format!(
                "{}\nIt could not be sent to you. Say so, and do not guess what it shows.",
                image.caption()
            )),
            other => other.clone(),
        };
        messages.iter().map(told).collect()
    }
}

/// Servers refuse an image in any words, and some with the status of a fault or a wrong address.
pub(super) fn may_be_refused(error: &ProviderError) -> bool {
    match error {
        ProviderError::Rejected { .. } => true,
        ProviderError::Busy { detail, .. } | ProviderError::WrongAddress { detail } => {
            let detail = detail.to_lowercase();
            ["image", "multimodal"].iter().any(|word| detail.contains(word))
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gif(width: u16, height: u16) -> Vec<u8> {
        [&b"GIF89a"[..], &width.to_le_bytes(), &height.to_le_bytes(), &[0; 8]].concat()
    }

    #[test]
    fn each_format_is_known_by_its_content() {
        let png = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x03\0\0\0\x02\x08\x02\0\0\0";
        let jpeg = b"\xff\xd8\xff\xc0\0\x0b\x08\0\x02\0\x03\x01\x01\x11\0\xff\xd9";
        let webp = b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0\0\0\0\0\x02\0\0\x01\0\0";
        for (bytes, name) in
            [(&png[..], "PNG"), (jpeg, "JPEG"), (&gif(3, 2), "GIF"), (webp, "WEBP")]
        {
            let facts = ImageFacts::of(bytes).unwrap().unwrap();
            assert_eq!(facts.to_string(), format!("{name} image, 3x2, 1 KiB"));
        }
        assert_eq!(ImageFacts::of(b"GIF89a is a file format.\n"), Ok(None));
        assert_eq!(ImageFacts::of(&png[..14]), Err(BadImage::Damaged));
    }

    #[test]
    fn the_limits_are_exact() {
        let mut largest = gif(8000, 8000);
        largest.resize(MAX_BYTES, 0);
        assert!(ImageFacts::of(&largest).unwrap().is_some());
        largest.push(0);
        assert_eq!(ImageFacts::of(&largest), Err(BadImage::TooLarge));
        assert_eq!(ImageFacts::of(&gif(1, 8001)), Err(BadImage::TooLarge));
        assert_eq!(ImageFacts::of(&gif(0, 1)), Err(BadImage::Damaged));
    }
}
