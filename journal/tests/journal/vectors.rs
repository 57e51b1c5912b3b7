//! This crate and `verify.py`, which share no code, on the vectors in `tests/vectors`.

mod make;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tempfile::TempDir;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");
const INDEX: &str = "expected.jsonl";

static SHIPPED: LazyLock<PathBuf> = LazyLock::new(|| {
    let root = Path::new(CRATE).join("tests/vectors");
    if std::env::var_os("UPDATE_VECTORS").is_some() {
        make::all(&root);
    }
    root
});

/// One line of the index.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Vector {
    name: String,
    good: bool,
    records: u64,
    damage: Value,
    session: String,
    public_key: String,
}

impl Vector {
    fn all(root: &Path) -> Vec<Self> {
        let index = fs::read_to_string(root.join(INDEX)).unwrap();
        index.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    fn files(&self, root: &Path) -> [PathBuf; 3] {
        ["journal.jsonl", "head.json", "content.pack"].map(|it| root.join(&self.name).join(it))
    }

    fn rust_agrees(&self, root: &Path) -> Result<(), String> {
        let ([journal, head, pack], key) = (self.files(root), self.public_key.parse().unwrap());
        let (journal, head, pack) =
            (File::open(journal).unwrap(), fs::read(head).ok(), File::open(pack).ok());
        let found =
            vouchsafe_journal::verify(&self.session, &key, head.as_deref(), journal, pack).unwrap();
        let said = (found.damage.is_none(), found.records, json!(found.damage));
        let agrees = said == (self.good, self.records, self.damage.clone());
        agrees.then_some(()).ok_or_else(|| format!("{}: Rust says {said:?}", self.name))
    }

    fn python_agrees(&self, root: &Path) -> Result<(), String> {
        let [journal, head, pack] = self.files(root);
        let mut python = Command::new("/usr/bin/python3");
        // With these flags it can import nothing but the standard library.
        python.args(["-I", "-S"]).arg(Path::new(CRATE).join("verify.py"));
        python.args([&self.session, &self.public_key]).args([journal, head]);
        let said = python.args(pack.exists().then_some(pack)).output().expect("python3 is needed");
        let (word, code) = if self.good { ("good", 0) } else { ("bad", 4) };
        let agrees = said.status.code() == Some(code)
            && said.stdout == format!("{word}: {} vouched for\n", self.records).as_bytes();
        agrees.then_some(()).ok_or_else(|| format!("{}: Python says {said:?}", self.name))
    }
}

#[test]
fn both_verifiers_give_every_vector_its_expected_verdict() {
    let vectors = Vector::all(&SHIPPED);
    let verdicts =
        vectors.iter().flat_map(|it| [it.rust_agrees(&SHIPPED), it.python_agrees(&SHIPPED)]);
    let wrong: Vec<_> = verdicts.filter_map(Result::err).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn both_verifiers_dispute_a_good_vector_once_one_byte_of_any_file_changes() {
    let dir = TempDir::new().unwrap();
    let good = Vector::all(&SHIPPED).into_iter().find(|it| it.name == "good").unwrap();
    let agreeing = || [good.rust_agrees(dir.path()), good.python_agrees(dir.path())];
    fs::create_dir(dir.path().join("good")).unwrap();
    for (from, to) in good.files(&SHIPPED).iter().zip(good.files(dir.path())) {
        fs::copy(from, to).unwrap();
    }
    assert_eq!(agreeing(), [Ok(()), Ok(())]);
    for file in good.files(dir.path()) {
        let original = fs::read(&file).unwrap();
        let mut changed = original.clone();
        changed[40] ^= 1;
        fs::write(&file, changed).unwrap();
        assert!(agreeing().iter().all(Result::is_err), "{}", file.display());
        fs::write(&file, original).unwrap();
    }
}

#[test]
fn the_vectors_can_be_made_again_with_the_same_verdicts() {
    let dir = TempDir::new().unwrap();
    make::all(dir.path());
    let verdicts = |root| {
        Vec::from_iter(Vector::all(root).into_iter().map(|it| (it.name, it.records, it.damage)))
    };
    assert_eq!(verdicts(dir.path()), verdicts(&SHIPPED), "run again with UPDATE_VECTORS=1");
    Vector::all(dir.path()).iter().for_each(|it| it.rust_agrees(dir.path()).unwrap());
}

#[test]
fn every_problem_on_the_format_page_has_a_vector() {
    let page = fs::read_to_string(Path::new(CRATE).join("../docs/journal-format.md")).unwrap();
    let rows = page.lines().skip_while(|it| !it.starts_with("| Problem |"));
    let cells = rows.take_while(|it| !it.is_empty()).filter_map(|it| it.split('|').nth(1));
    let problems: Vec<_> = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect();
    assert!(problems.len() >= 12, "{problems:?}");
    let vectors = Vector::all(&SHIPPED);
    for problem in problems {
        assert!(vectors.iter().any(|it| it.damage["problem"] == problem), "{problem}");
    }
}

#[test]
fn the_second_verifier_stays_short() {
    assert!(include_str!("../../verify.py").lines().count() < 150);
}
