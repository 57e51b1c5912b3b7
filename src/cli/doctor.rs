//! `vouchsafe doctor`: what works on this machine, and how to fix what does not.

use std::fmt;
use std::path::Path;

use nix::unistd::{AccessFlags, access};
use serde::Serialize;
use vouchsafe_common::text::{Inert, count};
use vouchsafe_sandbox::{Confinement, Sandbox};

use super::args::ModelArgs;
use super::exit::{Exit, Failure};
use super::output::Format;
use crate::config::{Settings, UsageError, load_policy};
use crate::session::{Launch, OWN_PROGRAM, list_servers};
use crate::views::{Servers, confinement};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    build: &'static str,
    confinement: Confinement,
    enforcement_verified: bool,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    state: State,
    details: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum State {
    Ok,
    /// Something is missing, but the rest can be used.
    Note,
    Failed,
}

#[expect(clippy::disallowed_methods, reason = "probes the sandbox")]
pub fn run(place: &Launch, model: ModelArgs, format: Format) -> Result<Exit, Failure> {
    let found = Sandbox::start(Path::new(OWN_PROGRAM)).confinement();
    let check = |name, failure, result: Result<Vec<String>, UsageError>| match result {
        Ok(details) => Check { name, state: State::Ok, details },
        Err(why) => {
            Check { name, state: failure, details: why.0.lines().map(Into::into).collect() }
        }
    };
    let mut sandbox = confinement(&found);
    if found.verified {
        sandbox.insert(1, "the probe tried forbidden things, and each was refused".to_owned());
    }
    let state = if found.verified { State::Ok } else { State::Failed };
    let settings = place.settings();
    let config = vec![Settings::path(&place.dirs).display().to_string()];
    let ground = place.dirs.ground(place.workspace.clone());
    let admitted = ground.admit(&place.workspace).map_err(UsageError::from_cause);
    let policy =
        load_policy(&place.dirs, place.settings(), &ground, Default::default()).map(|loaded| {
            loaded.policy.layers.iter().map(|it| format!("{}: {}", it.kind, it.origin)).collect()
        });
    let checks = vec![
        Check { name: "sandbox", state, details: sandbox },
        check("config", State::Failed, settings.clone().map(|_| config)),
        check(
            "model",
            State::Note,
            model_details(place, &settings.cloned().unwrap_or_default(), model),
        ),
        check("policy", State::Failed, policy),
        check("mcp", State::Failed, servers(place)),
        check("journals", State::Failed, journals(place)),
        check("workspace", State::Note, admitted.map(|()| vec![place.workspace.to_string()])),
    ];
    let failed = checks.iter().any(|check| check.state == State::Failed);
    let enforcement_verified = found.verified;
    format.show(&Report {
        build: crate::BUILD,
        confinement: found,
        enforcement_verified,
        checks,
    })?;
    Ok(if failed { Exit::Failed } else { Exit::Done })
}

fn model_details(
    place: &Launch,
    settings: &Settings,
    flags: ModelArgs,
) -> Result<Vec<String>, UsageError> {
    let endpoint = super::endpoint(place, settings, flags)?;
    Ok(vec![
        format!("{} at {} (not contacted)", endpoint.provider_id(), endpoint.host()),
        format!("model {}", endpoint.model().unwrap_or("as the server reports it")),
        endpoint.key_source().map_or("no key".to_owned(), |source| format!("key from {source}")),
    ])
}

/// Starts none of them.
fn servers(place: &Launch) -> Result<Vec<String>, UsageError> {
    // The other checks say what keeps a launch from getting this far.
    let Ok(Servers(listed)) = list_servers(place) else {
        return Ok(vec!["not checked".to_owned()]);
    };
    let problems: Vec<_> = listed.problems.iter().map(ToString::to_string).collect();
    match problems.is_empty() {
        true => Ok(vec![count(listed.items.len(), "server")]),
        false => Err(UsageError(problems.join("\n"))),
    }
}

fn journals(place: &Launch) -> Result<Vec<String>, UsageError> {
    let state = &place.dirs.state;
    let nearest = state.ancestors().find(|it| it.exists()).unwrap_or(state);
    access(nearest, AccessFlags::W_OK).map_err(|error| {
        UsageError(format!(
            "cannot write to {}: {}; set VOUCHSAFE_HOME",
            nearest.display(),
            error.desc()
        ))
    })?;
    let store = place.dirs.store();
    let key = match store.public_key() {
        Ok(key) => format!("signing key {key}"),
        Err(_) if store.sessions().is_ok_and(|all| all.is_empty()) => {
            "the first session makes the signing key".to_owned()
        }
        Err(error) => return Err(UsageError::from_cause(error)),
    };
    Ok(vec![state.to_string(), key])
}

impl fmt::Display for Report {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(to, "{}", self.build)?;
        for Check { name, state, details } in &self.checks {
            let state = match state {
                State::Ok => "ok",
                State::Note => "note",
                State::Failed => "FAILED",
            };
            let mut lead = format!("{state:<7}{name:<10}");
            for detail in details {
                writeln!(to, "{lead:<17} {}", Inert::line(detail))?;
                lead.clear();
            }
        }
        Ok(())
    }
}
