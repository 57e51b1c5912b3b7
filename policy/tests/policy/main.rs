mod ceiling;
mod commands;
mod decisions;

mod extension_processes;
mod files;
mod network;
mod properties;
mod quarantine;
mod servers;

use vouchsafe_policy::*;

fn path(text: &str) -> AbsPath {
    text.parse().unwrap()
}

fn ground() -> Ground {
    let own_directories = vec![path("/home/u/.vouchsafe")];
    Ground { workspace: path("/home/u/repo"), home: path("/home/u"), own_directories }
}

fn layer(kind: LayerKind, text: &str) -> Layer {
    Layer::parse(text, kind, "policy.toml", &ground()).unwrap()
}

fn authority(user_policy: &str, changes: &[Change]) -> Authority {
    let policy = Policy { layers: vec![layer(LayerKind::User, user_policy)] };
    let mut authority = Authority::new(ground(), policy);
    changes.iter().for_each(|change| authority.apply(change));
    authority
}

fn read(text: &str) -> Action {
    Action::Read(FileFacts::by_name(path(text)))
}

fn write(text: &str) -> Action {
    Action::Write(FileFacts::by_name(path(text)))
}

fn net(host: &str) -> Action {
    Action::Net(NetFacts::by_name(host.parse().unwrap()))
}

fn command(authority: &Authority, text: &str) -> Action {
    Action::Command(CommandFacts::classify(&Script::parse(text), &authority.policy, None))
}

fn trust(text: &str, trust: Trust) -> Change {
    Change::Trust(TrustRule { subject: text.parse().unwrap(), trust })
}

fn grant(scope: &str) -> Change {
    Change::Expand(Expansion { id: "b1".into(), scope: scope.parse().unwrap(), expires_at: None })
}

fn request(action: Action) -> Request {
    Request::new(1_000, "tool", action)
}

/// The verdict and its rule, as `ask secret-file`.
fn ruling(authority: &Authority, action: Action) -> String {
    let decision = decide(authority, &request(action));
    format!("{} {}", decision.verdict, decision.rule)
}
