//! Reads the refs from git's reftable format.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use bstr::{BString, ByteSlice};
use vouchsafe_common::disk;

use super::refs::{MAX_LISTED, Value};

pub(super) const MAGIC: &[u8] = b"REFT";
/// Each name is written as a change to the one before, so a small table could fill memory.
const MAX_NAME: usize = 4096;
/// Another git can merge tables, and remove the old ones, between the list's reading and theirs.
const ATTEMPTS: usize = 5;

type Values = BTreeMap<BString, Value>;

pub(super) fn read(git_dir: &Path) -> io::Result<Values> {
    let dir = git_dir.join("reftable");
    for _ in 1..ATTEMPTS {
        match read_stack(&dir) {
            Err(error) if disk::is_gone(&error) => {}
            done => return done,
        }
    }
    read_stack(&dir)
}

/// The list names the tables oldest first, and a later one overrides an earlier.
fn read_stack(dir: &Path) -> io::Result<Values> {
    let malformed = || io::Error::new(io::ErrorKind::InvalidData, "a reftable is malformed");
    let mut values = Values::new();
    for name in disk::read(&dir.join("tables.list"), MAX_LISTED)?.lines() {
        if name.contains(&b'/') {
            return Err(malformed());
        }
        let table = disk::read(&dir.join(OsStr::from_bytes(name)), MAX_LISTED)?;
        apply(&table, &mut values).ok_or_else(malformed)?;
    }
    Ok(values)
}

/// What the start of a table says.
pub(super) struct Header {
    pub length: usize,
    pub id_length: usize,
}

impl Header {
    pub fn of(table: &[u8]) -> Option<Self> {
        match table.strip_prefix(MAGIC)?.first()? {
            1 => Some(Self { length: 24, id_length: 20 }),
            2 if table.get(24..28)? == b"sha1" => Some(Self { length: 28, id_length: 20 }),
            2 => Some(Self { length: 28, id_length: 32 }),
            _ => None,
        }
    }
}

/// A block ends with offsets of three bytes each, which are for searching, and their count.
pub(super) fn records_of(block: &[u8]) -> Option<&[u8]> {
    let (body, count) = block.split_last_chunk()?;
    body.get(..body.len().checked_sub(3 * usize::from(u16::from_be_bytes(*count)))?)
}

fn apply(table: &[u8], values: &mut Values) -> Option<()> {
    let header = Header::of(table)?;
    // The first block's length counts the file's header.
    let mut start = 0;
    let mut kind_at = header.length;
    while let Some([b'r', high, middle, low]) = table.get(kind_at..)?.first_chunk() {
        let end = start + u32::from_be_bytes([0, *high, *middle, *low]) as usize;
        apply_block(records_of(table.get(kind_at + 4..end)?)?, header.id_length, values)?;
        let padding = table.get(end..)?.iter().take_while(|byte| **byte == 0).count();
        start = end + padding;
        kind_at = start;
    }
    Some(())
}

fn apply_block(mut records: &[u8], id_length: usize, values: &mut Values) -> Option<()> {
    let mut name = BString::default();
    while !records.is_empty() {
        name.truncate(number(&mut records)?);
        let length_and_kind = number(&mut records)?;
        name.extend(records.split_off(..length_and_kind >> 3)?);
        let _update_index = number(&mut records)?;
        let value = match length_and_kind & 7 {
            _ if name.len() > MAX_NAME => return None,
            0 => None,
            // The second id of two is what a tag points at.
            ids @ (1 | 2) => {
                let ids = records.split_off(..ids * id_length)?;
                Some(Value::Object(hex::encode(&ids[..id_length])))
            }
            3 => {
                let length = number(&mut records)?;
                Some(Value::Symbolic(records.split_off(..length)?.into()))
            }
            _ => return None,
        };
        match value {
            Some(value) => values.insert(name.clone(), value),
            None => values.remove(&name),
        };
    }
    Some(())
}

/// Seven bits a byte, where each byte that goes on also adds one.
pub(super) fn number(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value = value.checked_add(usize::from(byte & 0x7f))?;
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Git wrote these, in blocks of 256 bytes. `refs` is what its `for-each-ref` said of them.
    #[test]
    fn a_stack_gives_the_refs_that_git_lists_and_a_cut_table_is_no_panic() {
        let sample = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples").canonicalize();
        let sample = sample.unwrap();
        let listed = |(name, value): (BString, Value)| match value {
            Value::Object(id) => format!("{id} {name}\n"),
            Value::Symbolic(target) => format!("{target} {name}\n"),
        };
        let found: String = read(&sample).unwrap().into_iter().map(listed).collect();
        assert_eq!(found, std::fs::read_to_string(sample.join("reftable/refs")).unwrap());

        let list = std::fs::read_to_string(sample.join("reftable/tables.list")).unwrap();
        let table = sample.join("reftable").join(list.lines().next().unwrap());
        let table = std::fs::read(table).unwrap();
        let malformed = |end: &usize| apply(&table[..*end], &mut Values::new()).is_none();
        assert!((0..table.len()).filter(malformed).count() > 256);
    }
}
