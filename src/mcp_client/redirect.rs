//! The address on loopback that a browser comes back to after a login.

use std::io;
use std::net::Ipv4Addr;
use std::time::Duration;

use reqwest::Url;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

const LONGEST_LOGIN: Duration = Duration::from_mins(10);
/// A browser may open a connection and never use it.
const LONGEST_REQUEST: Duration = Duration::from_secs(2);
const MAX_REQUEST: u64 = 64 << 10;

pub(super) struct Redirect {
    listener: TcpListener,
    pub url: String,
}

impl Redirect {
    #[expect(clippy::disallowed_methods, reason = "waits for the person's browser")]
    pub async fn listen(port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
        let url = format!("http://{}/callback", listener.local_addr()?);
        Ok(Self { listener, url })
    }

    /// The address that the browser asked for. Only one with the `state` of `page` ends the wait.
    pub async fn wait(&self, page: &Url) -> io::Result<Url> {
        let state = field(page, "state");
        let returned = async {
            loop {
                let (stream, _) = self.listener.accept().await?;
                if let Ok(Ok(Some(url))) =
                    timeout(LONGEST_REQUEST, self.answer(stream, &state)).await
                {
                    return io::Result::Ok(url);
                }
            }
        };
        let late = |_| io::Error::other("the login was not approved in time");
        let url = timeout(LONGEST_LOGIN, returned).await.map_err(late)??;
        match field(&url, "error") {
            Some(error) => Err(io::Error::other(format!("the login was refused ({error})"))),
            None => Ok(url),
        }
    }

    async fn answer(
        &self,
        mut stream: TcpStream,
        state: &Option<String>,
    ) -> io::Result<Option<Url>> {
        let mut head = String::new();
        let mut reader = BufReader::new((&mut stream).take(MAX_REQUEST));
        while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head).await? > 0 {}
        let url =
            head.split(' ').nth(1).and_then(|path| Url::parse(&self.url).ok()?.join(path).ok());
        let url = url.filter(|url| field(url, "state") == *state);
        let (status, text) = match url {
            Some(_) => ("200 OK", "You can close this page, and go back to vouchsafe."),
            None => ("404 Not Found", "This is not the login that vouchsafe waits for."),
        };
        let head = format!("HTTP/1.1 {status}\r\ncontent-type: text/plain\r\nconnection: close");
        stream.write_all(format!("{head}\r\n\r\n{text}").as_bytes()).await?;
        Ok(url)
    }
}

fn field(url: &Url, name: &str) -> Option<String> {
    url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}
