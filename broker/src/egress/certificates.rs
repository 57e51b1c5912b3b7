//! The session's own certificate authority, whose key is only ever in memory, and the authorities
//! that the person trusts.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, OnceLock};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use sha1::{Digest, Sha1};
use vouchsafe_common::sync::lock;
use vouchsafe_policy::Host;

const HTTP_1: &[u8] = b"http/1.1";

pub struct Certificates {
    issuer: CertifiedIssuer<'static, KeyPair>,
    /// The person's authorities, as PEM.
    trusted: Vec<u8>,
    servers: Mutex<HashMap<String, Arc<ServerConfig>>>,
    client: OnceLock<Arc<ClientConfig>>,
}

/// A host's name, or its address with no brackets.
pub(super) fn bare_name(host: &Host) -> String {
    host.name().trim_matches(['[', ']']).to_owned()
}

fn provider() -> Arc<CryptoProvider> {
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    rustls::crypto::ring::default_provider().into()
}

impl Certificates {
    pub fn new(trusted: Vec<u8>) -> io::Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "vouchsafe, for one session");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let issuer = KeyPair::generate().and_then(|key| CertifiedIssuer::self_signed(params, key));
        let issuer = issuer.map_err(io::Error::other)?;
        Ok(Self { issuer, trusted, servers: Mutex::default(), client: OnceLock::new() })
    }

    /// All that a command is to trust, as PEM.
    pub fn bundle(&self) -> Vec<u8> {
        [self.issuer.pem().as_bytes(), &self.trusted].concat()
    }

    /// The same as a Java key store (JKS, version 2), which Java reads with no password.
    pub fn java_store(&self) -> Vec<u8> {
        const START: [u32; 2] = [0xfeed_feed, 2];
        const TRUSTED_ENTRY: u32 = 2;
        let short = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let all: Vec<_> = CertificateDer::pem_slice_iter(&self.bundle()).flatten().collect();
        let mut store: Vec<u8> =
            START.into_iter().chain([all.len() as u32]).flat_map(u32::to_be_bytes).collect();
        for (number, certificate) in all.iter().enumerate() {
            store.extend(TRUSTED_ENTRY.to_be_bytes());
            store.extend(short(&number.to_string()));
            // When it was added.
            store.extend(0_u64.to_be_bytes());
            store.extend(short("X.509"));
            store.extend((certificate.len() as u32).to_be_bytes());
            store.extend_from_slice(certificate);
        }
        // The format's checksum, under the password that Java's own store has.
        let password: Vec<_> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
        let sum = Sha1::digest([&password, &b"Mighty Aphrodite"[..], &store].concat());
        [&store, &sum[..]].concat()
    }

    /// For answering a command as this host.
    pub(super) fn server(
        &self,
        host: &Host,
    ) -> Result<Arc<ServerConfig>, Box<dyn std::error::Error>> {
        let name = bare_name(host);
        let servers = &mut *lock(&self.servers);
        if let Some(known) = servers.get(&name) {
            return Ok(Arc::clone(known));
        }
        let mut params = CertificateParams::new([name.clone()])?;
        params.distinguished_name.push(DnType::CommonName, "vouchsafe's proxy");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into())?;
        config.alpn_protocols = vec![HTTP_1.to_vec()];
        Ok(Arc::clone(servers.entry(name).or_insert(config.into())))
    }

    /// For reaching the real host. It does not trust the session's own authority.
    pub(super) fn client(&self) -> Result<Arc<ClientConfig>, rustls::Error> {
        if let Some(known) = self.client.get() {
            return Ok(Arc::clone(known));
        }
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&self.trusted).flatten());
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        let mut config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        config.alpn_protocols = vec![HTTP_1.to_vec()];
        Ok(Arc::clone(self.client.get_or_init(|| config.into())))
    }
}
