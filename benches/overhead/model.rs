//! A scripted Chat Completions server on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

pub struct Model {
    listener: TcpListener,
    connection: Option<BufReader<TcpStream>>,
}

impl Model {
    pub fn new(listener: TcpListener) -> Self {
        Self { listener, connection: None }
    }

    /// The body of the next request for a completion. It lists no models.
    pub fn request(&mut self) -> Result<Vec<u8>> {
        loop {
            match self.any_request()? {
                body if body.is_empty() => self.send("HTTP/1.1 404 Not Found", "")?,
                body => return Ok(body),
            }
        }
    }

    /// A connection that closes without one means the agent has gone.
    fn any_request(&mut self) -> Result<Vec<u8>> {
        if let Some(open) = &mut self.connection
            && open.fill_buf().map_or(true, <[u8]>::is_empty)
        {
            self.connection = None;
        }
        let connection = match &mut self.connection {
            Some(open) => open,
            none => {
                let (stream, _) = self.listener.accept()?;
                stream.set_nodelay(true)?;
                none.insert(BufReader::new(stream))
            }
        };
        let (mut line, mut length) = (String::new(), 0);
        while line != "\r\n" {
            line.clear();
            ensure!(connection.read_line(&mut line)? > 0, "the agent ended before its script");
            if let Some(value) = line.to_ascii_lowercase().strip_prefix("content-length:") {
                length = value.trim().parse()?;
            }
        }
        let mut body = vec![0; length];
        connection.read_exact(&mut body)?;
        Ok(body)
    }

    pub fn call_bash(&mut self, id: usize, command: &str) -> Result<()> {
        self.call(id, "bash", json!({ "command": command }))
    }

    pub fn call(&mut self, id: usize, tool: &str, arguments: Value) -> Result<()> {
        let function = json!({ "name": tool, "arguments": arguments.to_string() });
        let call = json!({ "index": 0, "id": format!("call_{id}"), "function": function });
        self.reply(json!({ "tool_calls": [call] }), "tool_calls")
    }

    pub fn hang_up(&mut self) {
        self.connection = None;
    }

    pub fn finish(&mut self) -> Result<()> {
        self.reply(json!({ "content": "Done." }), "stop")
    }

    /// Refuses the request as too long, which teaches the agent its window.
    pub fn overflow(&mut self, window: u64) -> Result<()> {
        let message = format!("This model's maximum context length is {window} tokens.");
        let body = json!({ "error": { "message": message } }).to_string();
        self.send("HTTP/1.1 400 Bad Request\r\ncontent-type: application/json", &body)
    }

    fn reply(&mut self, delta: Value, reason: &str) -> Result<()> {
        let chunk = json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }] });
        let body = format!("data: {chunk}\n\ndata: [DONE]\n\n");
        self.send("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream", &body)
    }

    fn send(&mut self, head: &str, body: &str) -> Result<()> {
        let response = format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
        if let Some(connection) = &mut self.connection {
            connection.get_mut().write_all(response.as_bytes())?;
        }
        Ok(())
    }
}
