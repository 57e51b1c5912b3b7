//! A frame is a big-endian `u32` and then that many bytes of JSON.

use std::io::{self, Read, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

pub const MAX_FRAME: usize = 32 << 20;
/// Until the versions are known to agree.
pub const MAX_HELLO: usize = 4 << 10;
const HEAD: usize = size_of::<u32>();
const CHUNK: usize = 16 << 10;

#[derive(Debug, thiserror::Error)]
pub enum FrameError {
    #[error("a frame of {length} bytes is over the limit of {most}")]
    Oversized { length: usize, most: usize },
    /// Serde's own words could quote a key from the frame.
    #[error("a frame is not a message of this version (near byte {})", .0.column())]
    Malformed(#[from] serde_json::Error),
    #[error("the connection ended")]
    Ended,
    #[error("no whole frame came in time")]
    Late,
    #[error("{0}")]
    Io(#[from] io::Error),
}

pub fn encode(message: &impl Serialize) -> Result<Vec<u8>, FrameError> {
    let mut frame = vec![0; HEAD];
    serde_json::to_writer(&mut frame, message)?;
    let length = within(frame.len() - HEAD, MAX_FRAME)?;
    frame[..HEAD].copy_from_slice(&(length as u32).to_be_bytes());
    Ok(frame)
}

/// The first message and the bytes that it took, or `None` until all of it has come. A length over
/// `most` is refused before any of its body is waited for.
pub fn decode<T: DeserializeOwned>(
    bytes: &[u8],
    most: usize,
) -> Result<Option<(T, usize)>, FrameError> {
    let Some((head, rest)) = bytes.split_first_chunk::<HEAD>() else { return Ok(None) };
    let length = within(u32::from_be_bytes(*head) as usize, most)?;
    let Some(body) = rest.get(..length) else { return Ok(None) };
    Ok(Some((serde_json::from_slice(body)?, HEAD + length)))
}

fn within(length: usize, most: usize) -> Result<usize, FrameError> {
    if length > most { Err(FrameError::Oversized { length, most }) } else { Ok(length) }
}

pub fn write(mut to: impl Write, message: &impl Serialize) -> Result<(), FrameError> {
    Ok(to.write_all(&encode(message)?)?)
}

pub struct Frames<R> {
    from: R,
    unread: Vec<u8>,
}

impl<R: Read> Frames<R> {
    pub fn new(from: R) -> Self {
        Self { from, unread: Vec::new() }
    }

    pub fn source(&self) -> &R {
        &self.from
    }

    pub fn next<T: DeserializeOwned>(&mut self, most: usize) -> Result<T, FrameError> {
        let mut chunk = [0; CHUNK];
        loop {
            if let Some((message, used)) = decode(&self.unread, most)? {
                self.unread.drain(..used);
                self.unread.shrink_to(2 * CHUNK);
                return Ok(message);
            }
            match self.from.read(&mut chunk) {
                Ok(0) => return Err(FrameError::Ended),
                Ok(length) => self.unread.extend(&chunk[..length]),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {
                    return Err(FrameError::Ended);
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Err(FrameError::Late);
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_is_decoded_only_once_it_is_whole() {
        let first = encode(&"one").unwrap();
        let second = encode(&"two").unwrap();
        for cut in 0..first.len() {
            assert!(decode::<String>(&first[..cut], MAX_FRAME).unwrap().is_none());
        }
        let both = [&first[..], &second].concat();
        assert_eq!(decode(&both, MAX_FRAME).unwrap(), Some(("one".to_owned(), first.len())));
        let mut frames = Frames::new(&both[..both.len() - 1]);
        assert_eq!(frames.next::<String>(MAX_FRAME).unwrap(), "one");
        assert!(matches!(frames.next::<String>(MAX_FRAME), Err(FrameError::Ended)));
    }

    #[test]
    fn a_length_over_the_limit_is_refused_from_its_head_alone() {
        assert!(decode::<String>(&9u32.to_be_bytes(), 9).unwrap().is_none());
        let refused = decode::<String>(&10u32.to_be_bytes(), 9);
        assert!(matches!(refused, Err(FrameError::Oversized { length: 10, most: 9 })));
    }

    #[test]
    fn silence_is_named() {
        let (ours, _theirs) = std::os::unix::net::UnixStream::pair().unwrap();
        ours.set_read_timeout(Some(std::time::Duration::from_millis(1))).unwrap();
        assert!(matches!(Frames::new(ours).next::<u8>(MAX_FRAME), Err(FrameError::Late)));
    }

    #[test]
    fn an_error_never_quotes_the_frame() {
        let error = decode::<u8>(&encode(&"made-up-key").unwrap(), MAX_FRAME).unwrap_err();
        assert!(!error.to_string().contains("made-up"), "{error}");
    }
}
