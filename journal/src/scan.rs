//! Parses and hashes a journal's lines ahead of the walk, on two threads. It passes no verdict: it
//! stops at anything unusual, and the walk goes on from there a line at a time.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};

use jiff::Timestamp;
use serde::de::IgnoredAny;

use crate::content::{ContentRef, Span};
use crate::hash::{Hash, unhex};
use crate::record::{self, Claims, Record, SEAL_LEN, Seal, kind};

/// Below the longest line, so no line that fits in a block is too long.
const BLOCK: usize = 256 << 10;
/// How many blocks the second thread is given at once, and how many may wait in all.
const HANDED: usize = 3;
const WAITING: usize = 8;

/// A well-formed record.
pub(crate) struct Line {
    pub seq: u64,
    pub prev: Hash,
    pub hash: Hash,
    pub seal: Option<Seal>,
    /// Without the newline.
    pub len: usize,
    pieces: Range<usize>,
    erases: Vec<Span>,
}

struct Block {
    bytes: Vec<u8>,
    /// Where the last whole line in `bytes` ends.
    end: usize,
    lines: Vec<Line>,
    pieces: Vec<ContentRef>,
    /// Whether `lines` accounts for everything up to `end`.
    whole: bool,
}

/// Gives `take` each line in order, until it returns false or a line is not a record. The reader is
/// left somewhere past that point.
pub(crate) fn lines(
    mut journal: impl Read,
    mut take: impl FnMut(&Line, Claims) -> io::Result<bool>,
) -> io::Result<()> {
    thread::scope(|scope| {
        // In the order of the file. `None` stands for a block that the second thread has.
        let mut queue: VecDeque<Option<Block>> = VecDeque::new();
        let mut spare = Vec::<Block>::new();
        let mut carried = Vec::new();
        let mut second = None;
        let mut more = true;
        while more || !queue.is_empty() {
            if more {
                let mut block = spare.pop().unwrap_or_else(Block::new);
                more = block.fill(&mut journal, &mut carried)?;
                let has_room = more && queue.iter().filter(|it| it.is_none()).count() < HANDED;
                match has_room.then(|| &*second.get_or_insert_with(|| start(scope))) {
                    Some(Some((send, _))) => {
                        send.send(block).map_err(|_| io::Error::other("a thread has failed"))?;
                        queue.push_back(None);
                    }
                    _ => queue.push_back(Some(block.scanned())),
                }
            }
            loop {
                let must_wait = !more || queue.len() >= WAITING;
                let ready = match (queue.front_mut(), &second) {
                    (Some(None), Some(Some((_, done)))) if must_wait => {
                        Some(done.recv().map_err(io::Error::other)?)
                    }
                    (Some(None), Some(Some((_, done)))) => done.try_recv().ok(),
                    (front, _) => front.and_then(Option::take),
                };
                let Some(block) = ready else { break };
                queue.pop_front();
                for line in &block.lines {
                    let pieces = &block.pieces[line.pieces.clone()];
                    if !take(line, Claims { seq: line.seq, pieces, erases: &line.erases })? {
                        return Ok(());
                    }
                }
                if !block.whole {
                    return Ok(());
                }
                spare.push(block);
            }
        }
        Ok(())
    })
}

/// With no thread to spare, it is only slower.
fn start<'scope>(scope: &'scope Scope<'scope, '_>) -> Option<(Sender<Block>, Receiver<Block>)> {
    let ((send, given), (give_back, done)) = (mpsc::channel::<Block>(), mpsc::channel());
    let work = move || given.iter().try_for_each(|it| give_back.send(it.scanned()).ok());
    thread::Builder::new().spawn_scoped(scope, work).ok().map(|_| (send, done))
}

impl Block {
    fn new() -> Self {
        Self { bytes: vec![0; BLOCK], end: 0, lines: Vec::new(), pieces: Vec::new(), whole: false }
    }

    /// Takes whole lines, carries the start of the next, and says whether more may follow.
    fn fill(&mut self, journal: impl Read, carried: &mut Vec<u8>) -> io::Result<bool> {
        let mut source = carried.as_slice().chain(journal);
        let mut filled = 0;
        while filled < BLOCK {
            match source.read(&mut self.bytes[filled..]) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        let end = memchr::memrchr(b'\n', &self.bytes[..filled]).map_or(0, |at| at + 1);
        *carried = self.bytes[end..filled].to_vec();
        self.end = end;
        Ok(filled == BLOCK && end > 0)
    }

    fn scanned(mut self) -> Self {
        self.lines.clear();
        self.pieces.clear();
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', &self.bytes[..self.end]) {
            let Some(line) = scan(&self.bytes[start..end], &mut self.pieces) else { break };
            self.lines.push(line);
            start = end + 1;
        }
        self.whole = start == self.end;
        self
    }
}

fn scan(line: &[u8], pieces: &mut Vec<ContentRef>) -> Option<Line> {
    let (first, (hash, seal)) = (pieces.len(), record::digest(line));
    let (seq, prev, erases) = match as_written(line, seal.is_some(), pieces) {
        Some((seq, prev)) => (seq, prev, Vec::new()),
        None => {
            let record = Record::parse(line)?;
            pieces.truncate(first);
            pieces.extend(record.pieces());
            (record.seq, record.prev, record.erases())
        }
    };
    pieces[first..].sort_unstable_by_key(|piece| piece.at);
    Some(Line { seq, prev, hash, seal, len: line.len(), pieces: first..pieces.len(), erases })
}

/// Reads a record that is laid out exactly as the writer does it, with nothing allocated. Whatever
/// it accepts, [`Record::parse`] accepts and reads the same way.
fn as_written(line: &[u8], sealed: bool, pieces: &mut Vec<ContentRef>) -> Option<(u64, Hash)> {
    let mut rest = Rest(str::from_utf8(line).ok()?);
    let seq = rest.past(r#"{"seq":"#)?.number()?;
    let prev = rest.past(r#","prev":""#)?.hash()?;
    rest.past(r#"","time":""#)?.word()?.parse::<Timestamp>().ok()?;
    rest.past(r#"","kind":""#)?.word().filter(|&name| name != kind::ERASED)?;
    rest.past(r#"","body":"#)?.object()?;
    if rest.past(r#","content":{"#).is_some() {
        let mut last = "";
        loop {
            // Names in rising order cannot repeat.
            last = rest.past("\"")?.word().filter(|&name| name > last)?;
            let at = rest.past(r#"":{"at":"#)?.number()?;
            let len = rest.past(r#","len":"#)?.number()?;
            let commitment = rest.past(r#","commitment":""#)?.hash()?;
            pieces.push(ContentRef { at, len, commitment });
            if rest.past("\"}")?.past(",").is_none() {
                break;
            }
        }
        rest.past("}")?;
    }
    (rest.0 == "}" || sealed && rest.0.len() == SEAL_LEN).then_some((seq, prev))
}

/// What is left of a line.
struct Rest<'a>(&'a str);

impl<'a> Rest<'a> {
    #[inline]
    fn past(&mut self, expected: &str) -> Option<&mut Self> {
        self.0 = self.0.strip_prefix(expected)?;
        Some(self)
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let (taken, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        Some(taken)
    }

    fn number(&mut self) -> Option<u64> {
        let digits = self.take(self.0.bytes().position(|byte| !byte.is_ascii_digit())?)?;
        digits.parse().ok().filter(|_| digits == "0" || !digits.starts_with('0'))
    }

    fn hash(&mut self) -> Option<Hash> {
        unhex(self.take(64)?.as_bytes()).map(Hash)
    }

    /// Up to a quote, or to anything else that a JSON string cannot hold as it is.
    fn word(&mut self) -> Option<&'a str> {
        self.take(self.0.bytes().position(|byte| matches!(byte, b'"' | b'\\' | ..b' '))?)
    }

    fn object(&mut self) -> Option<&'a str> {
        let mut values = serde_json::Deserializer::from_str(self.0).into_iter::<IgnoredAny>();
        values.next()?.ok()?;
        self.take(values.byte_offset()).filter(|text| text.starts_with('{'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_quick_reader_accepts_nothing_that_the_parser_refuses_or_reads_otherwise() {
        let hash = "1a".repeat(32);
        let signature = "2b".repeat(64);
        let piece = |name, at| format!(r#""{name}":{{"at":{at},"len":5,"commitment":"{hash}"}}"#);
        let start = format!(
            r#"{{"seq":10,"prev":"{hash}","time":"2026-01-02T03:04:05.6Z","kind":"erases","body":{{"é":[1,"\n"]}}"#
        );
        let a = piece("a", 0);
        let b = piece("b", 37);
        let full = format!(r#"{start},"content":{{{a},{b}}},"sig":"{signature}"}}"#);
        let is_accepted = |line: &[u8]| {
            let mut pieces = Vec::new();
            let quick = as_written(line, record::digest(line).1.is_some(), &mut pieces);
            if let Some(found) = quick {
                let text = String::from_utf8_lossy(line);
                let record = Record::parse(line).unwrap_or_else(|| panic!("{text}"));
                assert_eq!((record.seq, record.prev), found, "{text}");
                assert_ne!(record.kind, kind::ERASED);
                assert_eq!(Vec::from_iter(record.content.into_values()), pieces, "{text}");
            }
            quick.is_some()
        };
        for line in [format!("{start}}}"), full].map(String::into_bytes) {
            assert!(is_accepted(&line));
            for at in 0..line.len() {
                let (before, after) = line.split_at(at);
                is_accepted(&[before, &after[1..]].concat());
                for byte in b"\0\t \"\\,:{}[]+-.019abdeA\xff" {
                    is_accepted(&[before, &[*byte], after].concat());
                    is_accepted(&[before, &[*byte], &after[1..]].concat());
                }
            }
        }
    }
}
