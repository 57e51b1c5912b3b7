//! Reads the ref updates that start a git push.

use bstr::ByteSlice;
use gix_packetline::PacketLineRef;
use gix_packetline::decode::{Stream, streaming};

use super::BadRequest;

/// Each one costs a record, and maybe a question.
const MAX_UPDATES: usize = 1_000;
const MAX_START: usize = 1 << 20;
const MAX_REF: usize = 512;

/// An id is `None` where the ref does not exist.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RefUpdate {
    pub old: Option<String>,
    pub new: Option<String>,
    pub reference: String,
}

/// `None` if `start` does not yet hold them all. The server changes no other ref, and changes one
/// only if it is still at `old`.
pub fn ref_updates(start: &[u8]) -> Result<Option<Vec<RefUpdate>>, BadRequest> {
    let mut updates = Vec::new();
    let mut rest = start;
    loop {
        let line = match streaming(rest).map_err(|_| BadRequest::MalformedPush)? {
            Stream::Incomplete { .. } if start.len() > MAX_START => {
                return Err(BadRequest::LargePush);
            }
            Stream::Incomplete { .. } => return Ok(None),
            Stream::Complete { line: PacketLineRef::Flush, .. } => return Ok(Some(updates)),
            Stream::Complete { line: PacketLineRef::Data(line), bytes_consumed } => {
                rest = &rest[bytes_consumed..];
                line
            }
            Stream::Complete { .. } => return Err(BadRequest::MalformedPush),
        };
        // The client's capabilities follow a NUL.
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let (line, capabilities) = line.split_once_str("\0").unwrap_or((line, b""));
        if capabilities.contains_str("push-options") {
            return Err(BadRequest::PushExtras);
        }
        match line.to_str().unwrap_or_default().split(' ').collect::<Vec<_>>()[..] {
            ["shallow", id] if is_id(id) => {}
            ["push-cert"] => return Err(BadRequest::PushExtras),
            _ if updates.len() == MAX_UPDATES => return Err(BadRequest::LargePush),
            [old, new, name]
                if is_id(old) && is_id(new) && old.len() == new.len() && is_ref(name) =>
            {
                let [old, new] =
                    [old, new].map(|id| id.bytes().any(|it| it != b'0').then(|| id.into()));
                updates.push(RefUpdate { old, new, reference: name.to_owned() });
            }
            _ => return Err(BadRequest::MalformedPush),
        }
    }
}

fn is_id(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|it| matches!(it, b'0'..=b'9' | b'a'..=b'f'))
}

/// Git's own rules, as far as a name could otherwise pass for another.
fn is_ref(name: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.');
    name.starts_with("refs/")
        && name.len() <= MAX_REF
        && name.split('/').all(is_part)
        && !name.contains("..")
        && !name
            .contains(|it: char| it.is_control() || it.is_whitespace() || "~^:?*[\\".contains(it))
}

#[test]
fn every_update_is_read_and_anything_else_is_refused() {
    let [zero, one] = ["0", "1"].map(|it| it.repeat(40));
    let packet = |line: &str| format!("{:04x}{line}", line.len() + 4);
    let lines = [
        format!("shallow {one}\n"),
        format!("{zero} {one} refs/heads/a\0 report-status"),
        format!("{one} {zero} refs/tags/b\n"),
    ];
    let start = lines.map(|it| packet(&it)).concat() + "0000";
    let updates = ref_updates((start.clone() + "PACK").as_bytes()).unwrap().unwrap();
    assert_eq!(
        updates[0],
        RefUpdate { old: None, new: Some(one.clone()), reference: "refs/heads/a".into() }
    );
    assert_eq!((updates.len(), &updates[1].new), (2, &None));
    (0..start.len()).for_each(|end| assert_eq!(ref_updates(&start.as_bytes()[..end]), Ok(None)));
    for name in ["refs/heads/a/../main", "HEAD", "refs//main", "refs/heads/a b", "refs/a\nb"] {
        assert!(ref_updates(packet(&format!("{zero} {one} {name}")).as_bytes()).is_err(), "{name}");
    }
    for start in [
        "0001",
        "0003",
        "zzzz",
        "ffff",
        &packet("push-cert\0"),
        &packet(&format!("{zero} {one} refs/a\0push-options")),
    ] {
        assert!(ref_updates(start.as_bytes()).is_err(), "{start}");
    }
}
