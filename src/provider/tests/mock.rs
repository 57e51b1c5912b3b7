//! A scripted HTTP server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};
use std::thread;

pub enum Step {
    Send(String),
    SendAndClose(String),
    /// Says no more, and waits for the client to hang up.
    SendAndStall(String),
    /// Sends the head once and the body again and again, until the client hangs up.
    Repeat(String),
}

pub struct Seen {
    pub connection: usize,
    pub head: String,
    pub body: String,
}

pub struct Mock {
    pub url: String,
    pub requests: Receiver<Seen>,
    pub closed: Receiver<()>,
}

pub fn response(status: u16, headers: &str, body: &str) -> Step {
    Step::Send(format!(
        "HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}",
        body.len()
    ))
}

pub fn ok(body: &str) -> Step {
    response(200, "", body)
}

/// A chunked response without its last chunk.
pub fn unfinished(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n{:x}\r\n{body}\r\n", body.len())
}

#[expect(clippy::disallowed_methods, reason = "listens for a test")]
pub fn serve(script: impl IntoIterator<Item = Step>) -> Mock {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    let ((seen, requests), (close, closed)) = (channel(), channel());
    let mut script = Vec::from_iter(script).into_iter();
    thread::spawn(move || {
        for (connection, stream) in listener.incoming().enumerate() {
            let mut stream = BufReader::new(stream.unwrap());
            while let Some((head, body)) = request(&mut stream) {
                let _ = seen.send(Seen { connection, head, body });
                let Some(step) = script.next() else { return };
                let (Step::Send(bytes)
                | Step::SendAndClose(bytes)
                | Step::SendAndStall(bytes)
                | Step::Repeat(bytes)) = &step;
                let _ = stream.get_mut().write_all(bytes.as_bytes());
                match step {
                    Step::Send(_) => continue,
                    Step::SendAndClose(_) => {}
                    Step::Repeat(ref first) => {
                        let chunk = first.split_once("\r\n\r\n").unwrap().1;
                        while stream.get_mut().write_all(chunk.as_bytes()).is_ok() {
                            thread::sleep(std::time::Duration::from_millis(5));
                        }
                    }
                    Step::SendAndStall(_) => drop(stream.read_to_end(&mut Vec::new())),
                }
                break;
            }
            drop(stream);
            let _ = close.send(());
        }
    });
    Mock { url, requests, closed }
}

fn request(stream: &mut impl BufRead) -> Option<(String, String)> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        stream.read_line(&mut head).ok().filter(|&count| count > 0)?;
    }
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    stream.take(length.unwrap_or(0)).read_to_string(&mut body).ok()?;
    Some((head, body))
}
