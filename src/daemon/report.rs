//! What `vouchsafe daemon` and `/clients` show.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use vouchsafe_common::text::{Inert, count};
use vouchsafe_policy::AbsPath;

use super::attest::Identity;
use crate::views::{Held, Sessions, row, token};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub status: Status,
    pub rows: Rows,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub running: bool,
    pub pid: Option<u32>,
    pub build: Option<String>,
    pub started_at: Option<Timestamp>,
    pub socket: String,
    pub loaded: usize,
    pub pinned: usize,
    pub clients: usize,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rows {
    pub sessions: Vec<Row>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub session_id: String,
    pub name: Option<String>,
    pub workspace_root: AbsPath,
    pub state: Phase,
    pub pinned: bool,
    /// It was loaded for its pin alone, so it has no key and runs nothing.
    pub dormant: bool,
    pub jobs: usize,
    pub clients: Vec<Client>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Phase {
    Streaming,
    /// For a person's answer.
    Waiting,
    Idle,
    /// Only its journal is left, and attaching loads it again.
    Parked,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Client {
    #[serde(flatten)]
    pub identity: Identity,
    pub role: Role,
    pub attached_at: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    Owner,
    /// It can take over.
    Watcher,
    Observer,
}

pub struct Clients<'a>(pub &'a [Client]);

impl Row {
    pub(super) fn parked(id: &str, workspace: &AbsPath, name: Option<String>) -> Self {
        Self {
            session_id: id.to_owned(),
            name,
            workspace_root: workspace.clone(),
            state: Phase::Parked,
            pinned: false,
            dormant: false,
            jobs: 0,
            clients: Vec::new(),
        }
    }

    pub fn is_loaded(&self) -> bool {
        self.state != Phase::Parked
    }

    pub fn facts(&self) -> String {
        let some = |number, noun| (number > 0).then(|| count(number, noun));
        let facts = [
            Some(token(&self.state)),
            self.pinned.then(|| "pinned".to_owned()),
            self.dormant.then(|| "dormant".to_owned()),
            some(self.jobs, "job"),
            some(self.clients.len(), "client"),
        ];
        facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

impl Sessions {
    pub fn add_live(&mut self, rows: &[Row]) {
        for it in &mut self.sessions {
            // A parked session that is open has been resumed outside the daemon.
            let held = rows.iter().find(|row| row.session_id == it.session_id);
            let held = held.filter(|row| row.is_loaded() || !it.open);
            it.live = held.map(|row| Held { row: serde_json::json!(row), facts: row.facts() });
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        row(to, "Daemon", [if self.running { "running" } else { "not running" }])?;
        if self.running {
            row(to, "Process", self.pid)?;
            row(to, "Build", &self.build)?;
            row(to, "Started", self.started_at.map(|at| format!("{at:.0}")))?;
        }
        row(to, "Socket", [&self.socket])?;
        row(to, "Sessions", [format!("{} loaded, {} pinned", self.loaded, self.pinned)])?;
        row(to, "Clients", [self.clients])
    }
}

impl fmt::Display for Rows {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        for it in &self.sessions {
            let name = it.name.as_ref().map(|name| format!("  [{name}]")).unwrap_or_default();
            let facts = format!("{}, in {}", it.facts(), it.workspace_root);
            writeln!(to, "{}{}\n    {}", it.session_id, Inert::line(&name), Inert::line(&facts))?;
            for client in &it.clients {
                writeln!(to, "    {}: {}", token(&client.role), client.identity)?;
            }
        }
        if self.sessions.is_empty() {
            writeln!(to, "The daemon holds no session. `vouchsafe --attach` starts one.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Clients<'_> {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|Client { identity, role, attached_at }| {
            let own =
                if identity.pid as u32 == std::process::id() { ", this terminal" } else { "" };
            row(to, &token(role), [format!("{identity}, since {attached_at:.0}{own}")])
        })
    }
}
