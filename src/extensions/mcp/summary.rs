//! How a server stands, for the views and for the model.

use std::sync::atomic::Ordering::SeqCst;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::redact::Audience;
use vouchsafe_broker::{Broker, Origin};
use vouchsafe_common::text::token;
use vouchsafe_policy::{Subject, Trust};

use super::definition::Place;
use super::{MAX_OFFERED, ServerStatus};
use crate::history::Logged;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    /// Nobody has seen its tools.
    New,
    /// Its tools are pinned, and the first call starts it.
    Ready,
    Running,
    /// It lists something other than its pin.
    Changed,
    /// It failed since the latest prompt.
    Unhealthy,
    Quarantined,
    Stopped,
    Disabled,
    Unconfigured,
    CrowdedOut,
}

impl State {
    pub(super) fn can_start(self) -> bool {
        matches!(self, Self::New | Self::Ready | Self::Running | Self::Changed)
    }

    /// In fixed words, so the model may read it.
    pub fn advice(self, name: &str) -> String {
        let said = match self {
            Self::New => "has tools that no person has seen yet",
            Self::Ready => "starts when one of its tools is called",
            Self::Running => "is running",
            Self::Changed => {
                "has changed its tools, so they are withdrawn until a person has seen them"
            }
            Self::Unhealthy => "failed, and is tried again after the next prompt",
            Self::Quarantined => "failed repeatedly, and is quarantined",
            Self::Stopped => "was stopped by the person",
            Self::Disabled => "is disabled",
            Self::Unconfigured => "is not set up",
            Self::CrowdedOut => {
                &format!("is left out, since servers offer {MAX_OFFERED} tools in all")
            }
        };
        format!("The MCP server {name} {said}.")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub name: String,
    pub state: State,
    /// Why it cannot be used, or how it last failed. It may quote the server.
    pub why: Option<String>,
    /// What its sandbox keeps from it, each with the grant that would lift that.
    #[serde(default)]
    pub lacks: Vec<String>,
    /// What would mend its state.
    pub remedy: Option<String>,
    pub origin: Origin,
    pub path: String,
    pub transport: Transport,
    /// Its command line or address, as written.
    pub target: String,
    pub settings: Vec<String>,
    pub grants: Vec<String>,
    pub trust: Trust,
    /// What a trust rule names it by.
    pub trust_subject: Subject,
    /// The flag that approves a project's server as it now stands, if it lacks approval.
    pub approval: Option<String>,
    pub pinned_digest: Option<String>,
    pub tools: Vec<String>,
    pub left_out_tools: Vec<String>,
    pub calls_in_flight: usize,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transport {
    Stdio,
    Http,
}

impl Summary {
    pub(super) fn of(status: &ServerStatus, broker: &Broker) -> Self {
        let ServerStatus { server, state, pin } = status;
        let definition = &server.definition;
        let trust_subject = server.definition.subject();
        let trust = broker.log().state().authority.trust_of(&trust_subject);
        let masked = |text: String| broker.masker().mask_text(text, Audience::Record);
        let life = server.life();
        let name = &definition.name;
        let why = life.bar.as_ref().map(|it| &it.1).or(life.trouble.as_ref().map(|it| &it.0));
        let listed = life.listed.as_deref().or(pin.as_ref().map(|it| &it.catalog));
        let local = matches!(definition.place, Place::Local { .. });
        let lacks: Vec<_> = life.lacks().into_iter().map(masked).collect();
        let offered = definition.definition_dir.origin == Origin::Editor;
        let remedy = match state {
            State::New | State::Changed if offered => {
                Some("Ask for something that needs it, and you are shown its tools".to_owned())
            }
            State::Unhealthy | State::Quarantined if offered => Some(
                "It reaches only what its variable VOUCHSAFE_GRANTS lists, such as read:PATH,net:HOST"
                    .to_owned(),
            ),
            State::New | State::Changed => Some(how_to_pin(name)),
            State::Unhealthy if !lacks.is_empty() => Some(format!(
                "Its \"grants\" go in {}. /mcp restart {name} tries again",
                definition.path
            )),
            State::Unhealthy if local => Some(format!(
                "It reaches only its `grants`, such as read:PATH or net:HOST. /mcp restart {name} tries again"
            )),
            State::Unhealthy | State::Quarantined | State::Stopped => {
                Some(format!("/mcp restart {name} starts it again"))
            }
            State::CrowdedOut => Some("/mcp stop NAME makes room".to_owned()),
            State::Ready | State::Running | State::Disabled | State::Unconfigured => None,
        };
        Self {
            name: name.clone(),
            state: *state,
            why: why.cloned().map(masked),
            lacks,
            remedy,
            origin: definition.definition_dir.origin.clone(),
            path: definition.path.clone(),
            transport: if local { Transport::Stdio } else { Transport::Http },
            target: masked(definition.target()),
            settings: definition.settings().into_iter().map(masked).collect(),
            grants: life
                .recipe
                .as_ref()
                .map_or_else(|| definition.all_grants(), |it| it.process.grants.clone()),
            trust,
            trust_subject,
            approval: life.approval.clone(),
            pinned_digest: pin.as_ref().map(|it| it.digest.clone()),
            tools: status.tool_ids(),
            left_out_tools: listed.map(|it| it.left_out.clone()).unwrap_or_default(),
            calls_in_flight: server.calls.load(SeqCst),
        }
    }

    pub(super) fn warning(&self) -> Option<String> {
        let expected = match self.state {
            State::Running => self.lacks.is_empty(),
            state => matches!(state, State::Ready | State::Stopped | State::Disabled),
        };
        (!expected).then(|| self.in_a_sentence())
    }

    pub(super) fn in_a_sentence(&self) -> String {
        let why = self
            .why
            .iter()
            .map(|it| format!(": {}", it.trim_end_matches('.').replace('\n', " | ")));
        let advice = self.lacks.iter().chain(&self.remedy);
        let remedy = advice.map(|it| format!(". {}", it.trim_end_matches('.')));
        format!(
            "MCP server {} is {}{}",
            self.name,
            token(&self.state),
            String::from_iter(why.chain(remedy))
        )
    }
}

pub(super) fn how_to_pin(name: &str) -> String {
    format!(
        "/mcp start {name} shows its tools, and `vouchsafe mcp pin {name}` pins them for a script"
    )
}
