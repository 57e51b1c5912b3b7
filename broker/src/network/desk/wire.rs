//! What passes between the broker and vouchsafe's own program, where git runs that in the sandbox.
//!
//! The program sends one line of JSON and then its standard input. Frames come back.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const MAX_FRAME: usize = 8 << 20;

/// The command chooses all of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub directory: PathBuf,
    pub service: Service,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Service {
    /// The input is what git tells a credential helper.
    Login,
    /// The input is a commit or a tag.
    Sign {
        key: String,
    },
    Ssh {
        destination: String,
        port: Option<u16>,
        command: String,
        is_version_2: bool,
    },
}

pub enum Frame {
    Output(Vec<u8>),
    Errors(Vec<u8>),
    Exit(u8),
}

impl Frame {
    pub(super) fn write(&self, to: &mut impl Write) -> io::Result<()> {
        let (kind, bytes) = match self {
            Self::Output(bytes) => (b'o', &bytes[..]),
            Self::Errors(bytes) => (b'e', &bytes[..]),
            Self::Exit(code) => (b'x', std::slice::from_ref(code)),
        };
        to.write_all(&[&[kind], &(bytes.len() as u32).to_le_bytes()[..], bytes].concat())
    }

    pub fn read(from: &mut impl Read) -> io::Result<Self> {
        let mut head = [0; 5];
        from.read_exact(&mut head)?;
        let [kind, length @ ..] = head;
        let mut bytes = vec![0; (u32::from_le_bytes(length) as usize).min(MAX_FRAME)];
        from.read_exact(&mut bytes)?;
        match (kind, &bytes[..]) {
            (b'o', _) => Ok(Self::Output(bytes)),
            (b'e', _) => Ok(Self::Errors(bytes)),
            (b'x', [code]) => Ok(Self::Exit(*code)),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }
}

/// Not `io::copy`, whose `splice` keeps a pipe locked while it waits, and so stalls a conversation.
pub fn pump(mut from: impl Read, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut chunk = vec![0; 1 << 16];
    loop {
        match from.read(&mut chunk) {
            Ok(0) => return Ok(()),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            length => take(&chunk[..length?])?,
        }
    }
}
