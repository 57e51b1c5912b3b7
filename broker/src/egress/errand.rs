//! Sorts a connection to the proxy's port by how it starts.

use std::io;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use vouchsafe_policy::Host;
use vouchsafe_sandbox::Errand;

use super::proxy::HEAD_WAIT;
use super::serve::Porter;
use super::{onward, opened, proxy};

impl Porter<'_, '_> {
    /// A failure closes the connection, which is all that a raw client can be told.
    pub(super) async fn receive(self, mut near: TcpStream) -> io::Result<()> {
        let mut is_recognised = false;
        loop {
            let Some(errand) = timeout(HEAD_WAIT, self.errand(&mut near)).await?? else {
                proxy::converse(self, near, is_recognised).await;
                return Ok(());
            };
            let vault = self.gate.vault().ok_or(io::ErrorKind::Unsupported)?;
            match errand {
                Errand::Proxy => is_recognised = true,
                Errand::Names => return vault.names().serve(near, &vault.router()).await,
                Errand::Ask(to) => {
                    let may = self.may_reach(vault.names().host_at(to)).await;
                    return near.write_all(&[if may { Errand::YES } else { 0 }]).await;
                }
                Errand::Carry(to) => return self.carry_to(vault.names().host_at(to), near).await,
                Errand::Desk => {
                    let near = near.into_std()?;
                    near.set_nonblocking(false)?;
                    self.aside(move || vault.attend_desk(near)).await;
                    return Ok(());
                }
            }
        }
    }

    /// It reads no further than the line's end.
    async fn errand(self, near: &mut TcpStream) -> io::Result<Option<Errand>> {
        let mut line = [0; Errand::MAX_LINE];
        let seen = near.peek(&mut line).await?;
        if seen == 0 || line[0] != Errand::MARK {
            return Ok(None);
        }
        // The line is written at once, and is far shorter than a segment.
        let end =
            line[..seen].iter().position(|it| *it == b'\n').ok_or(io::ErrorKind::InvalidData)?;
        near.read_exact(&mut line[..=end]).await?;
        let is_known = |password| self.gate.vault().is_some_and(|it| it.has_password(password));
        match Errand::parse(&line[..=end]) {
            Some((password, errand)) if is_known(password) => Ok(Some(errand)),
            _ => Err(io::ErrorKind::PermissionDenied.into()),
        }
    }

    async fn may_reach(self, host: Host) -> bool {
        match self.opening(&host) {
            Some(host) => self.screen(host).await.is_ok(),
            None => self.admit(host).await.is_ok(),
        }
    }

    async fn carry_to(self, host: Host, near: TcpStream) -> io::Result<()> {
        if let Some(host) = self.opening(&host) {
            opened::converse(self, host, near).await;
        } else if let Ok(route) = self.admit(host).await
            && let Ok(far) = self.report(&route, onward::tunnel(&route).await)
        {
            self.tunnel(&route, near, far).await;
        }
        Ok(())
    }
}
