//! An extension's list of tools reaches the model only as a person saw it.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Deserialize;
use vouchsafe_common::own_files::read_json;
use vouchsafe_policy::{AbsPath, Action};

use crate::authority::grant::Grant;
use crate::dirs::Dirs;
use crate::gate::call::Call;
use crate::gate::permit::Showing;
use crate::person::grantor::{Consent, Grantor, Lifetime};
use crate::person::question::Detail;
use crate::record::{Approval, Origin};
use crate::refusal::Refusal;
use crate::state::Broker;

/// The part of a pin's file that the broker reads.
#[derive(Default, Deserialize)]
struct Pinned {
    digest: String,
}

impl Dirs {
    /// A project's or an editor's server is pinned for one workspace. Both names have been checked.
    pub fn pin_file(&self, workspace: &AbsPath, origin: &Origin, server: &str) -> PathBuf {
        let directory = match origin {
            Origin::User => self.state.join("pins"),
            Origin::Plugin(name) => self.state.join("pins/plugins").join(name),
            Origin::Project => self.workspace_state(workspace).join("pins"),
            Origin::Editor => self.workspace_state(workspace).join("pins/editor"),
        };
        directory.join(format!("{server}.json"))
    }
}

impl Broker {
    /// Records that the list with this digest, which a person pinned earlier, is about to reach
    /// the model. If that is not the one on disk, it records nothing and gives `false`.
    pub fn inherit_tools(
        &self,
        origin: &Origin,
        server: &str,
        digest: &str,
    ) -> Result<bool, Refusal> {
        if self.has_tools(server, digest) {
            return Ok(true);
        }
        let file = self.dirs.pin_file(&self.ground.workspace, origin, server);
        if !read_json(&file).is_ok_and(|pinned: Pinned| pinned.digest == digest) {
            return Ok(false);
        }
        self.note_tools(server, digest, &Grantor::kept())?;
        Ok(true)
    }

    fn has_tools(&self, server: &str, digest: &str) -> bool {
        self.log().state().approval(&approval_name(server)).is_some_and(|it| it.digest == digest)
    }

    fn note_tools(&self, server: &str, digest: &str, by: &Grantor) -> Result<(), Refusal> {
        if self.has_tools(server, digest) {
            return Ok(());
        }
        let approval = Approval {
            name: approval_name(server),
            digest: digest.to_owned(),
            parts: BTreeMap::new(),
        };
        Ok(self.grant_in(&mut self.log(), Grant::Approve(approval), by, Lifetime::Session)?)
    }
}

impl Call<'_> {
    /// Shows a person the list in `detail`, and records their yes durably.
    pub fn approve_tools(
        &self,
        server: &str,
        digest: &str,
        detail: Detail,
        consent: Option<Consent>,
    ) -> Result<(), Refusal> {
        self.launch.set(consent);
        let notes = vec![format!("Its digest is {digest}.")];
        let showing = |(): &()| Showing { detail, notes, ..Showing::default() };
        let action = Action::Catalog { name: server.to_owned() };
        let yes = self.authorize(action, (), showing, |(), _, it| it.approver().cloned())?;
        let who = yes.redeem().ok_or(Refusal::Cancelled)?;
        self.broker.note_tools(server, digest, &Grantor(who))?;
        Ok(self.broker.log().commit()?)
    }
}

fn approval_name(server: &str) -> String {
    [vouchsafe_policy::Change::TOOL_PIN, server].concat()
}
