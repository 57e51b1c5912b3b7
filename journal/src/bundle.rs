//! Sessions packed for another machine: a tar archive that starts with a signed manifest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::content::Contents;
use crate::error::{At, Error, Problem, Result};
use crate::files::{self, Place};
use crate::head::Head;
use crate::key::{Domain, PublicKey};
use crate::ledger::Ledger;
use crate::record::{self, FORMAT, MAX_LINE};
use crate::store::{self, Store};
use crate::verification::Verification;

/// The most bytes in a bundle.
pub const MAX_BUNDLE: u64 = 8 << 30;
/// Archivers fill the last block, which is 10 KiB unless they are told otherwise.
const MAX_PADDING: u64 = 1 << 20;
const MANIFEST: &str = "manifest.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Manifest {
    pub format: u64,
    pub public_key: PublicKey,
    pub created: Timestamp,
    pub content: Contents,
    /// The last authentic record of each session.
    pub sessions: BTreeMap<String, Option<Head>>,
    /// These were all the sessions on disk, so any other in the ledger was deleted.
    #[serde(default)]
    pub whole: bool,
    /// The ledger's last authentic record.
    pub ledger: Option<Head>,
    /// The length of each further entry.
    pub files: BTreeMap<String, u64>,
}

/// A bundle whose manifest a trusted key signed, unpacked.
#[derive(Debug)]
pub struct Bundle {
    pub manifest: Manifest,
    /// For reading only.
    pub store: Store,
}

impl Store {
    /// Packs these sessions and the ledger. A damaged session goes in as it is, as evidence.
    pub fn bundle(
        &self,
        ids: &[String],
        content: Contents,
        to: &mut dyn Write,
    ) -> Result<Manifest> {
        let key = self.key()?;
        let mut manifest = Manifest {
            format: FORMAT,
            public_key: key.public(),
            created: Timestamp::now(),
            content,
            sessions: BTreeMap::new(),
            whole: false,
            ledger: None,
            files: BTreeMap::new(),
        };
        let mut heads = BTreeMap::new();
        let mut gather = |place: &Place, content| {
            // In the reverse of the order of writing, as a session may be open.
            if let Some(head) = files::read_small(&place.head)? {
                manifest.files.insert(self.name(&place.head), head.len() as u64);
                heads.insert(self.name(&place.head), head);
            }
            let found = store::findings(place, &key.public(), content)?;
            let whole = found.verification.damage.is_none().then_some(found.verified.offset);
            let pack = (content == Contents::Included).then(|| (place.pack(), None));
            for (path, length) in [(place.journal(), whole)].into_iter().chain(pack) {
                if let Some(file) = files::open_if_present(&path).at(&path)? {
                    let length = length.map_or_else(|| files::length(&file), Ok).at(&path)?;
                    manifest.files.insert(self.name(&path), length);
                }
            }
            Ok::<_, Error>(found.verification.head)
        };
        // The ledger first, so that it names no close that the copy of a session lacks.
        manifest.ledger = gather(&self.ledger_place(), Contents::LeftOut)?;
        for id in ids {
            manifest.sessions.insert(id.clone(), gather(&self.existing(id)?, content)?);
        }
        manifest.whole = self.sessions()?.iter().all(|id| manifest.sessions.contains_key(id));

        let mut signed = serde_json::to_vec(&manifest).map_err(refuse)?;
        record::seal(&mut signed, 0, &key, Domain::Bundle);
        // Each entry has a header block, and is padded to a block.
        let bytes: u64 = manifest.files.values().map(|it| it + 1024).sum();
        if signed.len() > MAX_LINE || bytes + 2 * MAX_LINE as u64 > MAX_BUNDLE {
            return Err(refuse(
                "it would be over 8 GiB or 25,000 sessions; export fewer at a time",
            ));
        }
        let mut archive = tar::Builder::new(to);
        let out = Path::new("the bundle");
        let mut add = |name: &str, length: u64, bytes: &mut dyn Read| {
            let mut header = tar::Header::new_ustar();
            header.set_size(length);
            header.set_mode(0o600);
            header.set_mtime(manifest.created.as_second().unsigned_abs());
            let mut bytes = bytes.take(length);
            archive.append_data(&mut header, name, &mut bytes).at(out)?;
            if bytes.limit() == 0 { Ok(()) } else { Err(Error::Disturbed(name.into())) }
        };
        add(MANIFEST, signed.len() as u64, &mut signed.as_slice())?;
        for (name, length) in &manifest.files {
            let path = self.root.join(name);
            match heads.get(name) {
                Some(head) => add(name, *length, &mut head.as_slice())?,
                None => add(name, *length, &mut File::open(&path).at(&path)?)?,
            }
        }
        archive.finish().at(out)?;
        Ok(manifest)
    }

    fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_string_lossy().into_owned()
    }
}

impl Bundle {
    /// Unpacks into the empty directory `into`. Nothing is written until one of the `trusted` keys
    /// is found to have signed the manifest, and no name in the archive is ever used as a path.
    pub fn unpack(file: &Path, trusted: &[PublicKey], into: PathBuf) -> Result<Self> {
        let missing = || Error::Io { path: file.into(), error: io::ErrorKind::NotFound.into() };
        let opened = files::open_if_present(file).at(file)?.ok_or_else(missing)?;
        if files::length(&opened).at(file)? > MAX_BUNDLE {
            return Err(refuse("it is over 8 GiB"));
        }
        let mut archive = tar::Archive::new(BufReader::with_capacity(64 << 10, opened));
        // Raw, so that long names and sparse files are refused and not expanded.
        let mut entries = archive.entries().map_err(not_a_bundle)?.raw(true);
        let mut first =
            entries.next().ok_or("empty").map_err(not_a_bundle)?.map_err(not_a_bundle)?;
        if *first.path_bytes() != *MANIFEST.as_bytes() || first.size() > MAX_LINE as u64 {
            return Err(not_a_bundle(()));
        }
        let mut signed = Vec::new();
        first.read_to_end(&mut signed).map_err(not_a_bundle)?;
        let manifest = authentic(&signed, trusted)?;

        let mut store = Store::new(into).trusting(manifest.public_key);
        store.contents = manifest.content;
        let places = manifest.sessions.keys().map(|id| store.place(id).map_err(refuse));
        let mut wanted = BTreeMap::new();
        for place in places.chain([Ok(store.ledger_place())]) {
            let place = place?;
            for path in [place.journal(), place.pack(), place.head] {
                let name = store.name(&path);
                wanted.extend(manifest.files.get(&name).map(|it| (name.into_bytes(), (path, *it))));
            }
        }
        for entry in entries {
            let mut entry = entry.map_err(|_| refuse("it is damaged"))?;
            let listed = wanted.remove(&*entry.path_bytes());
            let plain = entry.header().entry_type().is_file();
            let (path, length) = listed
                .filter(|(_, length)| plain && *length == entry.size())
                .ok_or_else(|| refuse("it holds something that its manifest does not list"))?;
            files::make_dir(files::parent(&path))?;
            if io::copy(&mut entry, &mut files::open_writable(&path)?).at(&path)? != length {
                return Err(refuse("it is cut short"));
            }
        }
        // A tar ends in zeros. Anything more would go unread, as a second bundle after it would.
        let rest = archive
            .into_inner()
            .take(MAX_PADDING + 1)
            .bytes()
            .collect::<io::Result<Vec<_>>>()
            .at(file)?;
        if rest.len() as u64 > MAX_PADDING || rest.iter().any(|it| *it != 0) {
            return Err(refuse("something follows its end; keep each bundle in a file of its own"));
        }
        if !wanted.is_empty() {
            return Err(refuse("it lacks a file that its manifest lists"));
        }
        for id in manifest.sessions.keys() {
            files::make_dir(&store.place(id)?.dir)?;
        }
        Ok(Self { manifest, store })
    }

    /// As [`Store::verify`], and the session must end where the manifest says.
    pub fn verify(&self, id: &str) -> Result<Verification> {
        Ok(ending_at(self.manifest.sessions.get(id).copied().flatten(), self.store.verify(id)?))
    }

    /// As [`Store::ledger`], and it must end where the manifest says. Any session that the bundle
    /// leaves out is `missing`.
    pub fn ledger(&self) -> Result<Ledger> {
        let mut ledger = self.store.ledger()?;
        ledger.verification = ledger.verification.map(|it| ending_at(self.manifest.ledger, it));
        Ok(ledger)
    }
}

fn ending_at(head: Option<Head>, mut found: Verification) -> Verification {
    if found.damage.is_none() && found.head != head {
        found.damage = Some(Problem::HeadMismatch.at(head.map_or(0, |it| it.seq)));
    }
    found
}

fn authentic(signed: &[u8], trusted: &[PublicKey]) -> Result<Manifest> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Claim {
        format: u64,
        public_key: PublicKey,
    }
    let Claim { format, public_key } = serde_json::from_slice(signed).map_err(not_a_bundle)?;
    if !trusted.contains(&public_key) {
        return Err(refuse(format!("it names the key {public_key}, which is not trusted")));
    }
    if !record::is_signed(signed, &public_key, Domain::Bundle) {
        return Err(refuse("its manifest was changed after it was signed"));
    }
    if format > FORMAT {
        return Err(Error::NewerFormat(format));
    }
    serde_json::from_slice(signed).map_err(not_a_bundle)
}

fn not_a_bundle<T>(_: T) -> Error {
    refuse("it does not start with a manifest, so it is damaged, compressed or no bundle")
}

fn refuse(why: impl ToString) -> Error {
    Error::Bundle(why.to_string())
}
