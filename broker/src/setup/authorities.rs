//! Has commands trust the session's own certificate authority, beside all that the person trusts.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use tempfile::TempDir;
use vouchsafe_common::disk;
use vouchsafe_common::env::Env;
use vouchsafe_sandbox::{AUTHORITY_VARIABLES, Access, Mount, MountKind, Plan, Source, Tier};

use crate::egress::{Certificates, JAVA_OPTIONS, add_to};

const MOUNTED_AT: &str = "/run/vouchsafe/authorities";
const BUNDLE: &str = "bundle.pem";
const JAVA_STORE: &str = "bundle.jks";
const MAX_BUNDLE: u64 = 8 << 20;
#[rustfmt::skip]
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
/// For clients that read none of the variables that the person may have set.
const FURTHER_VARIABLES: [&str; 2] = ["YARN_HTTPS_CA_FILE_PATH", "CODEX_CA_CERTIFICATE"];

pub(crate) struct Authorities {
    pub certificates: Certificates,
    /// It holds no key.
    dir: TempDir,
    _in_use: File,
}

fn variables_of_files() -> impl Iterator<Item = &'static str> {
    AUTHORITY_VARIABLES
        .into_iter()
        .filter(|name| !name.ends_with("_DIR") && !name.ends_with("_CAPATH"))
}

impl Authorities {
    /// `named` are the files that the person's settings name.
    pub fn new(env: &Env, named: &[PathBuf], state: &Path) -> io::Result<Self> {
        let system = SYSTEM_BUNDLES.into_iter().map(Path::new).find(|it| it.exists());
        let by_variables = variables_of_files().filter_map(|name| env.get(name)).map(Path::new);
        let files =
            system.into_iter().chain(by_variables).chain(named.iter().map(PathBuf::as_path));
        let files: BTreeSet<_> = files.flat_map(Path::canonicalize).collect();
        let texts = files.iter().flat_map(|file| disk::read(file, MAX_BUNDLE));
        let certificates =
            Certificates::new(texts.flat_map(|text| only_certificates(&text)).collect())?;
        let (dir, in_use) = new_directory(&state.join("authorities"))?;
        fs::write(dir.path().join(BUNDLE), certificates.bundle())?;
        fs::write(dir.path().join(JAVA_STORE), certificates.java_store())?;
        Ok(Self { certificates, dir, _in_use: in_use })
    }

    /// Every JVM reads `JAVA_TOOL_OPTIONS`, and prints that it has, so it is set only `for_any_java`.
    pub fn add_to(&self, plan: &mut Plan, tier: Tier, for_any_java: bool) {
        let source = Source { path: self.dir.path().to_owned(), identity: None };
        let seen_at = if tier == Tier::Full { Path::new(MOUNTED_AT) } else { self.dir.path() };
        let kind = MountKind::Private { source, access: Access::ReadOnly };
        plan.mounts.push(Mount { at: MOUNTED_AT.into(), kind });
        for name in variables_of_files().chain(FURTHER_VARIABLES) {
            plan.env.retain(|(known, _)| known != name);
            plan.env.push((name.into(), OsString::from(seen_at.join(BUNDLE))));
        }
        let store = format!("-Djavax.net.ssl.trustStore={}", seen_at.join(JAVA_STORE).display());
        for name in JAVA_OPTIONS.into_iter().chain(for_any_java.then_some("JAVA_TOOL_OPTIONS")) {
            add_to(&mut plan.env, name, &store);
        }
    }
}

/// Some people keep a client's key in the same file.
fn only_certificates(text: &[u8]) -> Vec<u8> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let encode = |certificate: CertificateDer<'_>| {
        let lines: String =
            certificate.chunks(48).map(|it| BASE64_STANDARD.encode(it) + "\n").collect();
        format!("-----BEGIN CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
    };
    CertificateDer::pem_slice_iter(text).flatten().map(encode).collect::<String>().into_bytes()
}

/// It also removes those of sessions that died.
fn new_directory(all: &Path) -> io::Result<(TempDir, File)> {
    disk::make_private(all)?;
    let _one_at_a_time = disk::lock(all)?;
    for other in fs::read_dir(all)?.flatten().map(|it| it.path()) {
        if File::open(&other).is_ok_and(|it| it.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(other);
        }
    }
    let dir = tempfile::tempdir_in(all)?;
    let in_use = disk::lock(dir.path())?;
    Ok((dir, in_use))
}
