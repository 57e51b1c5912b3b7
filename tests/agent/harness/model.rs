//! A scripted model on loopback. It speaks whichever wire format it is addressed in.

use std::collections::{HashMap, VecDeque};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::{Value, json};

use super::reply::{Reply, Wire, say};

pub struct Model {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    script: VecDeque<Reply>,
    /// By the task of the subagent that gets them.
    delegated: HashMap<String, VecDeque<Reply>>,
    requests: Vec<Request>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub wire: Wire,
    /// The request line and the headers.
    pub head: String,
    pub body: String,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = Arc::downgrade(&model.state);
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let Some(state) = state.upgrade() else { break };
                thread::spawn(move || serve(&stream, &state));
            }
        });
        model
    }

    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// As a policy or a record names it.
    pub fn host(&self) -> String {
        self.url().replace("http://", "").replace("/v1", "")
    }

    /// Sets the next replies, one to a request. After them the model says "Done."
    pub fn script(&self, replies: impl IntoIterator<Item = Reply>) {
        self.state.lock().unwrap().script = replies.into_iter().collect();
    }

    /// Sets the replies to the subagent with this task, however its requests fall among others.
    pub fn script_task(&self, task: &str, replies: impl IntoIterator<Item = Reply>) {
        self.state.lock().unwrap().delegated.insert(task.into(), replies.into_iter().collect());
    }

    /// Every request for a completion so far.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    /// The bodies of all the requests.
    pub fn heard(&self) -> String {
        self.requests().into_iter().map(|request| request.body).collect()
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // Wakes the listener, which then finds its state gone.
        self.state = Arc::default();
        let _ = TcpStream::connect(self.address);
    }
}

impl Request {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    /// Whether it comes from the subagent with this task.
    pub fn is_for(&self, task: &str) -> bool {
        self.body.contains("You are a subagent") && self.body.contains(task)
    }

    /// The tool results in the conversation, oldest first.
    pub fn results(&self) -> Vec<String> {
        let json = self.json();
        let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let messages = items(&json["messages"]);
        let blocks = messages.iter().flat_map(|message| items(&message["content"]));
        let results: Vec<_> = match self.wire {
            Wire::Chat => messages.iter().filter(|it| it["role"] == "tool").cloned().collect(),
            Wire::Messages => blocks.filter(|it| it["type"] == "tool_result").collect(),
            Wire::Responses => {
                let input = items(&json["input"]);
                return input.iter().filter_map(|it| Some(it["output"].as_str()?.into())).collect();
            }
        };
        results.iter().map(|it| it["content"].as_str().unwrap().to_owned()).collect()
    }
}

fn serve(mut stream: &TcpStream, state: &Mutex<State>) -> io::Result<()> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
    let length = head.to_lowercase().lines().find_map(|line| {
        line.strip_prefix("content-length:").and_then(|length| length.trim().parse().ok())
    });
    let body = io::read_to_string(reader.by_ref().take(length.unwrap_or(0)))?;
    let mut answer = |status: u16, kind: &str, body: &str| {
        let head = format!("HTTP/1.1 {status} Scripted\r\nconnection: close\r\nretry-after: 0");
        stream.write_all(format!("{head}\r\ncontent-type: {kind}\r\n\r\n{body}").as_bytes())
    };
    let wire = match head.split([' ', '?']).nth(1) {
        Some("/v1/chat/completions") => Wire::Chat,
        Some("/v1/messages" | "/v1/models/scripted:streamRawPredict") => Wire::Messages,
        Some("/v1/responses") => Wire::Responses,
        Some("/v1/models") => {
            let models = json!({ "data": [{ "id": "scripted", "context_length": 200_000 }] });
            return answer(200, "application/json", &models.to_string());
        }
        _ => return answer(404, "application/json", "{}"),
    };
    if wire == Wire::Responses
        && let Err(message) = super::responses::check(&serde_json::from_str(&body)?)
    {
        let error = json!({ "error": { "type": "invalid_request_error", "message": message } });
        return answer(400, "application/json", &error.to_string());
    }
    let (reply, serial) = {
        let mut state = state.lock().unwrap();
        let (State { script, delegated, requests }, request) =
            (&mut *state, Request { wire, head, body });
        let own = delegated.iter_mut().find(|(task, _)| request.is_for(task));
        requests.push(request);
        let reply = own.map_or(script, |(_, replies)| replies).pop_front();
        (reply.unwrap_or_else(|| say("Done.")), requests.len())
    };
    if let Reply::Held(_, barrier) = &reply {
        barrier.wait();
    }
    let (content, ending) = reply.body(wire, serial);
    match reply {
        Reply::Raw(status @ 300.., _) => answer(status, "application/json", &content)?,
        _ => answer(200, "text/event-stream", &(content + &ending))?,
    }
    if matches!(reply, Reply::Stalled(_)) {
        io::copy(&mut reader, &mut io::sink())?;
    }
    Ok(())
}
