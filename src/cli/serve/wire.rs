//! JSON-RPC, one message a line. What is no message is answered here, and the peer can go on.

use std::io::{self, BufRead, Read};

use bstr::ByteSlice;
use serde::Serialize;
use serde_json::{Value, json};
use vouchsafe_common::text::bytes_without_bom;

use crate::cli::output;

const MAX_LINE: usize = 16 << 20;
/// How much of each end of a longer line is searched for its id.
const END: usize = 256;
const PARSE_ERROR: i32 = -32700;
const INVALID_REQUEST: i32 = -32600;

/// It fails only when the peer has gone, which the end of its input then reports.
pub fn send(message: &impl Serialize) {
    output::event(message);
}

pub fn refuse(id: &Value, why: &str) {
    send(&error(id, INVALID_REQUEST, why));
}

fn error(id: &Value, code: i32, message: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
}

/// The objects on standard input, until it ends.
pub fn messages() -> impl Iterator<Item = Value> {
    let mut input = io::stdin().lock();
    let lines = std::iter::from_fn(move || next(&mut input, MAX_LINE));
    lines.filter_map(|line| line.inspect_err(send).ok())
}

/// The next message, or the error that answers it.
fn next(input: &mut impl BufRead, most: usize) -> Option<Result<Value, Value>> {
    let mut read = |line: &mut Vec<u8>| {
        input.by_ref().take(most as u64 + 1).read_until(b'\n', line).ok().filter(|it| *it > 0)
    };
    loop {
        let mut line = Vec::new();
        if read(&mut line)? > most && !line.ends_with(b"\n") {
            let start = line[..END.min(most)].to_vec();
            while !line.ends_with(b"\n") {
                line.drain(..line.len().saturating_sub(END));
                if read(&mut line).is_none() {
                    break;
                }
            }
            let id = id_at_an_end(&start, &line[line.len().saturating_sub(END)..]);
            let why = format!("a message may have {} MiB at most", MAX_LINE >> 20);
            return Some(Err(error(&id.unwrap_or_default(), INVALID_REQUEST, &why)));
        }
        let line = bytes_without_bom(&line).trim();
        return Some(match serde_json::from_slice(line) {
            _ if line.is_empty() => continue,
            Ok(message @ Value::Object(_)) => Ok(message),
            Ok(_) => Err(error(&Value::Null, INVALID_REQUEST, "a message is one JSON object")),
            Err(why) => Err(error(&Value::Null, PARSE_ERROR, &format!("not JSON: {why}"))),
        });
    }
}

/// Peers write the id before the parameters or after them. Without it, one would wait for ever.
fn id_at_an_end(start: &[u8], end: &[u8]) -> Option<Value> {
    const ID: &str = r#""id"\s*:\s*(-?\d+|"[^"\\]*")\s*"#;
    const OTHER: &str = r#""(?:jsonrpc|method)"\s*:\s*"[^"\\]*"\s*"#;
    let find = |pattern: String, text: &[u8]| {
        let found = regex::bytes::Regex::new(&pattern).ok()?.captures(text)?;
        serde_json::from_slice(&found[1]).ok()
    };
    find(format!(r"^\s*\{{\s*(?:{OTHER},\s*)*{ID},"), start)
        .or_else(|| find(format!(r",\s*{ID}(?:,\s*{OTHER})*\}}\s*$"), end))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn all(text: &str) -> Vec<Result<Value, Value>> {
        let mut input = text.as_bytes();
        std::iter::from_fn(|| next(&mut input, 64)).collect()
    }

    #[test]
    fn line_endings_a_mark_and_blank_lines_change_nothing() {
        assert_eq!(all("\u{feff}{\"a\":1}\r\n\r\n \n{}"), [Ok(json!({"a": 1})), Ok(json!({}))]);
    }

    #[test]
    fn a_long_line_is_refused_under_its_own_id_and_the_next_is_read() {
        let params = format!(r#""params":{{"text":"{}","id":9}}"#, "x".repeat(500));
        for (line, id) in [
            (format!(r#"{{"jsonrpc":"2.0","id":"a",{params}}}"#), json!("a")),
            (format!(r#"{{{params},"id":7,"jsonrpc":"2.0"}}"#), json!(7)),
            (format!("{{{params}}}"), Value::Null),
        ] {
            let [Err(refusal), Ok(_)] = &all(&format!("{line}\n{{}}\n"))[..] else { panic!() };
            assert_eq!(refusal["id"], id);
        }
    }
}
