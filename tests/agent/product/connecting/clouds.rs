//! Clouds, gateways and client certificates. The clouds' tools are stand-ins that print made-up keys.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use super::*;

#[test]
fn a_cloud_gets_the_credentials_of_its_own_tool_and_nothing_else_does() {
    let exported = json!({"Version": 1, "AccessKeyId": "AKIDMADEUP", "SecretAccessKey": TEAM_KEY});
    let bearer = format!("authorization: Bearer {TEAM_KEY}\r\n");
    let signed = "authorization: AWS4-HMAC-SHA256 Credential=AKIDMADEUP/";
    for (format, tool, prints, sent) in [
        ("bedrock", "aws", format!("{exported:#}"), signed),
        ("vertex", "gcloud", TEAM_KEY.to_owned(), &bearer),
        ("azure", "az", TEAM_KEY.to_owned(), &bearer),
    ] {
        let mut world = team(&format!("format = '{format}'"));
        world.write(world.home.join("bin").join(tool), "#!/bin/sh\nexit 1\n");
        world.sh("chmod +x ~/bin/*");
        world.env.insert("PATH", format!("{}/bin:/usr/bin:/bin", world.home.display()));
        world.env.insert("AWS_REGION", "eu-west-1".into());
        ask(&world, &[], []).exits(1).stderr.has("no credentials for the cloud").has("log");
        world.write(world.home.join("bin").join(tool), format!("#!/bin/sh\necho '{prints}'\n"));
        world.write("notes.txt", format!("seen {TEAM_KEY}"));
        ask(&world, &["--trust"], [read("notes.txt")]).exits(0);
        let request = world.model.requests().pop().unwrap();
        request.head.has(sent).lacks("x-api-key");
        assert_eq!(request.json()["model"].is_null(), format == "vertex");
        world.model.heard().has("seen ").lacks(TEAM_KEY);
        records(&world).lacks(TEAM_KEY);
    }
}

#[test]
fn bedrock_takes_an_api_key_before_access_keys() {
    let mut world = team("format = 'bedrock'");
    let keys = [("AWS_ACCESS_KEY_ID", "AKIDMADEUP"), ("AWS_SECRET_ACCESS_KEY", OTHER_KEY)];
    world.env.extend(keys.map(|(name, value)| (name, value.to_owned())));
    ask(&world, &[], []).exits(2).stderr.has("AWS_REGION");
    world.env.insert("AWS_REGION", "eu-west-1".into());
    ask(&world, &[], []).exits(0);
    last_head(&world).has("/eu-west-1/bedrock-mantle/aws4_request").lacks(OTHER_KEY);
    world.env.insert("AWS_BEARER_TOKEN_BEDROCK", TEAM_KEY.into());
    ask(&world, &[], []).exits(0);
    last_head(&world).has(&format!("Bearer {TEAM_KEY}"));
}

#[test]
fn a_table_with_a_clouds_name_and_an_address_keeps_its_own_format() {
    let world = World::new();
    let table = format!("[providers.azure]\nbase_url = '{}'\n", world.model.url());
    world.write(world.state.join("config.toml"), table);
    ask(&world, &["--provider", "azure"], []).exits(0);
    last_head(&world).has("POST /v1/chat/completions");
}

#[test]
fn a_gateway_in_a_variable_never_gets_a_stored_login() {
    let mut world = World::new();
    world.env.insert("ANTHROPIC_BASE_URL", world.model.url());
    log_in(&world, &["anthropic"], TEAM_KEY).exits(0).stdout.has("api.anthropic.com");
    ask(&world, &[], []).exits(2).stderr.has("ANTHROPIC_BASE_URL").has("never");
    assert!(world.model.requests().is_empty());
    world.env.insert("ANTHROPIC_AUTH_TOKEN", OTHER_KEY.into());
    ask(&world, &[], []).exits(0);
    last_head(&world).has(OTHER_KEY).lacks(TEAM_KEY);
}

/// Relays to the scripted model for a client whose certificate it trusts.
const MUTUAL_TLS: &str = "
import socket, ssl, sys
tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile='../authority.pem')
tls.load_cert_chain('../own.pem')
tls.verify_mode = ssl.CERT_REQUIRED
server = socket.create_server(('127.0.0.1', 0))
print(server.getsockname()[1], file=open('../port', 'w'), flush=True)
while True:
    try:
        with tls.wrap_socket(server.accept()[0], server_side=True) as client:
            model = socket.create_connection(('127.0.0.1', int(sys.argv[1])))
            client.settimeout(0.2)
            try:
                while data := client.recv(65536): model.sendall(data)
            except TimeoutError: pass
            client.sendall(model.makefile('rb').read())
    except OSError: pass
";

#[test]
fn a_client_certificate_is_presented_and_an_unknown_issuer_names_the_fix() {
    let mut world = World::new();
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(rcgen::DnType::CommonName, "A test's authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let own = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    let own = own.signed_by(&key, &authority).unwrap().pem() + &key.serialize_pem();
    world.write("../own.pem", own.replace('\n', "\r\n"));
    let stranger = rcgen::generate_simple_self_signed(["other".to_owned()]).unwrap().cert.pem();
    let stranger = world.write("../stranger.pem", stranger);
    let authority = world.write("../authority.pem", authority.pem());
    let model = world.model.url();
    let port = model.trim_end_matches("/v1").rsplit(':').next().unwrap();
    let _server = Process::start(world.command("python3").args(["-c", MUTUAL_TLS, port]));
    eventually("it listens", || world.has("../port") && world.read("../port").ends_with('\n'));
    let url = format!("https://127.0.0.1:{}/v1", world.read("../port").trim());

    configure(&world, &url, "client_cert = '~/own.pem'");
    world.env.insert("SSL_CERT_FILE", stranger.display().to_string());
    ask(&world, &[], []).exits(1).stderr.has("SSL_CERT_FILE");
    world.env.insert("SSL_CERT_FILE", authority.display().to_string());
    ask(&world, &[], []).exits(0);
    configure(&world, &url, "");
    ask(&world, &[], []).exits(1);
    assert_eq!(world.model.requests().len(), 1);
    configure(&world, &url, "client_cert = '~/authority.pem'");
    ask(&world, &[], []).exits(2).stderr.has("its unencrypted key");
}
