//! Commands use credentials that they never hold. The forge is a server of the test's own, and the
//! machine's proxy, which leads every name to it.

mod clients;
mod pushes;
mod requests;
mod signing;

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};

use crate::harness::*;

pub const TOKEN: &str = "made-up-walrus-5e81c7";
const FORGE: &[&str] = &["--grant", "credential:forge"];

pub struct Forge {
    pub world: World,
    /// Where it also listens on `localhost`.
    port: u16,
    server: Child,
}

impl std::ops::Deref for Forge {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Drop for Forge {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

impl Forge {
    pub fn new() -> Self {
        let mut world = World::new();
        let mut authority = CertificateParams::default();
        authority.distinguished_name.push(DnType::CommonName, "A test's authority");
        authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority =
            CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
        let key = KeyPair::generate().unwrap();
        let mut own = CertificateParams::new(
            ["forge.invalid", "other.invalid", "localhost"].map(String::from),
        )
        .unwrap();
        own.use_authority_key_identifier_extension = true;
        world.write("../../forge/certificate.pem", own.signed_by(&key, &authority).unwrap().pem());
        world.write("../../forge/key.pem", key.serialize_pem());
        world.write("../../forge/log", "");
        let authority = world.write("../../authority.pem", authority.pem()).display().to_string();
        world.write("request.py", include_str!("../../../samples/request.py"));

        let mut server = world.command("python3");
        server
            .args(["-c", include_str!("../../../samples/forge.py")])
            .arg(world.root.join("forge"))
            .arg(TOKEN);
        let mut server = server.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let ports = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        let (proxy, port) = ports.split_once(' ').unwrap();
        world.env.insert("ALL_PROXY", format!("http://127.0.0.1:{proxy}"));
        world.env.insert("NO_PROXY", "localhost,127.0.0.1".into());
        world.env.extend(["SSL_CERT_FILE", "GIT_SSL_CAINFO"].map(|it| (it, authority.clone())));
        world.env.insert("FORGE_TOKEN", TOKEN.into());
        Self { world, port: port.parse().unwrap(), server }
    }

    /// With the credential `forge`, for `forge.invalid`.
    fn allowing(rules: &[&str]) -> Self {
        let forge = Self::new();
        forge.configure(&format!(
            "host = \"forge.invalid\"\nenv = \"FORGE_TOKEN\"\nallow = {rules:?}"
        ));
        forge
    }

    fn configure(&self, table: &str) {
        self.sh("mkdir -pm700 ../../state");
        self.write("../../state/config.toml", format!("[credentials.forge]\n{table}\n"));
    }

    pub fn run(&self, flags: &[&str], script: &str) -> Output {
        self.vouchsafe(&[&["run", "--trust"], flags, &["--", "bash", "-ec", script]].concat())
    }

    /// The requests that brought the real token, since this was last asked.
    fn with_token(&self) -> Vec<String> {
        let log = self.read("../../forge/log");
        self.write("../../forge/log", "");
        log.lines().filter_map(|it| it.strip_prefix("token ")).map(str::to_owned).collect()
    }

    /// Nothing that is kept, that the provider was sent or that commands wrote holds the token, and
    /// every session replays.
    fn has_leaked_nothing(&self) {
        self.stored().lacks(TOKEN);
        self.model.heard().lacks(TOKEN);
        assert_eq!(self.sh(&format!("grep -rl {TOKEN} . || true")), "");
        self.vouchsafe(&["audit", "replay", "--all"]).exits(0);
    }
}

/// A command line that sends one request, with the stand-in.
fn request(line: &str) -> String {
    format!("python3 request.py forge.invalid '{line}' \"Authorization: Bearer $FORGE_TOKEN\"")
}
