//! A large download that carries a credential, beside the same through a tunnel.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::{fs, thread};

use anyhow::{Context, Result};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::fixture::{Fixture, require, time_in_rotation};
use crate::samples::compare;

const MEGABYTE: usize = 1_000_000;
const ROUNDS: usize = 9;
const TOKEN: &str = "made-up-benchmark-4c19e0b7";

pub fn run() -> Result<()> {
    require("curl", "curl")?;
    let fixture = Fixture::new(20)?;
    let (authority, config) = certificates()?;
    let authority_file = fixture.work.join("authority.pem");
    fs::write(&authority_file, authority)?;
    let [tunnelled, opened] = [listen(&config)?, listen(&config)?];
    vouchsafe_common::disk::make_private(&fixture.state())?;
    let table = format!("[credentials.files]\nhost = \"localhost:{opened}\"\nenv = \"TOKEN\"\n");
    fs::write(fixture.state().join("config.toml"), table)?;
    let download = |grant: &str, port: u16, megabytes: usize, then: &str| {
        let script = format!(
            "curl -sSf --noproxy '' -H \"Authorization: Bearer $TOKEN\" -o got https://localhost:{port}/{megabytes}; \
             [ $(stat -c %s got) = {} ]; rm got; {then}",
            megabytes * MEGABYTE
        );
        let mut command = fixture.vouchsafe();
        command
            .env("TOKEN", TOKEN)
            .env("CURL_CA_BUNDLE", &authority_file)
            .stderr(std::process::Stdio::null());
        command.args([
            "run",
            "--grant",
            grant,
            "--",
            "sh",
            "-ec",
            &format!("cd $TMPDIR; {script}"),
        ]);
        command
    };
    let commands = [
        download("credential:files", opened, 200, ""),
        download(&format!("net:localhost:{tunnelled}"), tunnelled, 200, ""),
    ];
    let [with_credential, tunnel] = time_in_rotation(commands, ROUNDS)?;
    compare("downloading 200 MB with a credential", &with_credential, "through a tunnel", &tunnel);
    for megabytes in [2, 200] {
        let mut command =
            download("credential:files", opened, megabytes, "echo done; read _ || true");
        let piped = std::process::Stdio::piped;
        let mut child = command.stdin(piped()).stdout(piped()).spawn()?;
        BufReader::new(child.stdout.take().context("no output")?).read_line(&mut String::new())?;
        let status = fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        let peak = status.lines().find_map(|it| it.strip_prefix("VmHWM:")).context("no peak")?;
        println!("  the broker's peak memory for {megabytes} MB: {}", peak.trim());
        child.wait()?;
    }
    Ok(())
}

fn certificates() -> Result<(String, Arc<ServerConfig>)> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "A benchmark's authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let own = CertificateParams::new(["localhost".to_owned()])?.signed_by(&key, &authority)?;
    #[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(
            vec![own.der().clone()],
            PrivatePkcs8KeyDer::from(key.serialize_der()).into(),
        )?;
    Ok((authority.pem(), config.into()))
}

/// Gives its port.
fn listen(config: &Arc<ServerConfig>) -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    let config = Arc::clone(config);
    let mut noise = vec![0; MEGABYTE];
    getrandom::fill(&mut noise).ok().context("no randomness")?;
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|it| drop(serve(it, &config, &noise)))
    });
    Ok(port)
}

/// The path is the number of megabytes.
fn serve(client: TcpStream, config: &Arc<ServerConfig>, noise: &[u8]) -> Result<()> {
    let mut client = StreamOwned::new(ServerConnection::new(Arc::clone(config))?, client);
    let lines = BufReader::new(&mut client).lines().map_while(Result::ok);
    let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let megabytes: usize =
        head.first().and_then(|it| it.split([' ', '/']).nth(2)).context("no path")?.parse()?;
    write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", megabytes * noise.len())?;
    (0..megabytes).try_for_each(|_| client.write_all(noise))?;
    Ok(client.flush()?)
}
