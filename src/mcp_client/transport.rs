//! Messages over a program's pipes, and the limits on what any server may send unasked.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use futures_util::StreamExt;
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage, ServerNotification};
use rmcp::transport::Transport;
use tokio::io::AsyncWriteExt;
use tokio::net::unix::pipe;
use tokio::sync::mpsc;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};
use vouchsafe_common::text::bytes_without_bom;

use super::{MAX_MESSAGE, Shared};

/// A message that makes work for the client counts as this many.
const COSTLY: usize = 50;
const MAX_UNREAD: usize = 64;

pub(super) struct Pipes {
    lines: FramedRead<pipe::Receiver, AnyDelimiterCodec>,
    unread: mpsc::Sender<Vec<u8>>,
    shared: Arc<Shared>,
}

impl Pipes {
    pub fn new(input: OwnedFd, output: OwnedFd, shared: Arc<Shared>) -> io::Result<Self> {
        let mut input = pipe::Sender::from_owned_fd(input)?;
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), MAX_MESSAGE);
        let lines = FramedRead::new(pipe::Receiver::from_owned_fd(output)?, codec);
        let (unread, mut queue) = mpsc::channel::<Vec<u8>>(MAX_UNREAD);
        tokio::spawn(async move {
            while let Some(line) = queue.recv().await
                && input.write_all(&line).await.is_ok()
            {}
        });
        Ok(Self { lines, unread, shared })
    }
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let queued =
            serde_json::to_string(&message).map(|it| self.unread.try_send((it + "\n").into()));
        if let Ok(Err(mpsc::error::TrySendError::Full(_))) = queued {
            self.shared.fail("it stopped reading its input");
        }
        std::future::ready(queued.map(drop).map_err(Into::into))
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let line = match self.lines.next().await? {
                Ok(line) => line,
                Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
                    self.shared.fail(&format!("it sent a line of over {} MiB", MAX_MESSAGE >> 20));
                    return None;
                }
                Err(AnyDelimiterCodecError::Io(_)) => return None,
            };
            match serde_json::from_slice(bytes_without_bom(&line)) {
                Ok(message) => return Some(message),
                // Many servers log to their output by mistake.
                Err(_) => self.shared.spend(1 + (line.len() >> 12))?,
            }
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Counts every message, and passes on no notification: only a changed list matters.
pub(super) struct Metered<T>(pub T, pub Arc<Shared>);

impl<T: Transport<RoleClient>> Transport<RoleClient> for Metered<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        self.0.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        let Self(inner, shared) = self;
        loop {
            let Some(message) = inner.receive().await else {
                shared.fail(super::ENDED);
                return None;
            };
            match &message {
                JsonRpcMessage::Notification(it) => match it.notification {
                    ServerNotification::ToolListChangedNotification(_) => {
                        shared.spend(1)?;
                        shared.announce_change();
                    }
                    _ => shared.spend(1)?,
                },
                JsonRpcMessage::Request(_) => return shared.spend(COSTLY).map(|()| message),
                _ => return shared.spend(1).map(|()| message),
            }
        }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.0.close().await
    }
}
