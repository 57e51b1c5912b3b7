//! What a person can do to a tool, and how the tools stand.

use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Broker, Grantor, JournalError};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::clip;

use super::SessionError;
use super::actor::Actor;
use crate::config::UsageError;
use crate::extensions::Extensions;
use crate::history::{Logged, Record, part};
use crate::tools::{Category, Entry, ToolState, Toolbox};
use crate::views::Tools;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Switch {
    pub id: String,
    pub enabled: bool,
}

pub(super) fn list(broker: &Broker, extensions: &Extensions) -> Result<Tools, JournalError> {
    extensions.refresh(broker)?;
    let toolbox = Toolbox::of(broker, extensions);
    Ok(Tools::of(toolbox, broker.log().state()))
}

impl Actor {
    fn tool(&self, id: &str) -> Result<Entry, SessionError> {
        self.extensions.refresh(&self.broker)?;
        let found = Toolbox::of(&self.broker, &self.extensions).find(id).cloned();
        Ok(found.ok_or_else(|| UsageError(format!("There is no tool {}.", clip(id, 64))))?)
    }

    pub(super) fn switch(&self, switch: &Switch, by: &Grantor) -> Result<(), SessionError> {
        let tool = self.tool(&switch.id)?.recorded.to_owned();
        let enabled = switch.enabled;
        let mut log = self.broker.log();
        let record = Record::Tool { tool, enabled, by: by.who() };
        log.append(record, &[(part::SUMMARY, switch.id.as_bytes())])?;
        Ok(log.commit()?)
    }

    /// Tries what the tool rests on, changing nothing, and says what came of it.
    pub(super) fn retest(
        &self,
        id: &str,
        by: Grantor,
        cancel: &Cancel,
    ) -> Result<String, SessionError> {
        let broker = &self.broker;
        let entry = self.tool(id)?;
        let tried = match entry.category {
            Category::Command => match broker.probe_runtime("true", by, cancel)?.1 {
                Ok(finished) => finished.report().map(|_| "a command ran in the sandbox"),
                Err(why) => Err(why),
            },
            Category::Read | Category::Write => crate::views::probe_files(broker, by, cancel)?
                .map(|()| "the workspace can be listed"),
            Category::Mcp if entry.recorded == vouchsafe_broker::SERVER_TOOL => {
                match self.extensions.servers.retest(broker, id, cancel) {
                    Err(vouchsafe_broker::Refusal::Journal(error)) => return Err(error.into()),
                    Err(why) => Err(why.to_string()),
                    Ok(()) => Ok("its server started, with the tools that are pinned"),
                }
            }
            _ if entry.state != ToolState::Working => Err(entry.why.unwrap_or_default()),
            Category::Network => Ok("it is set up; no host was contacted"),
            _ => Ok("it is set up"),
        };
        broker.log().commit()?;
        let failed = |why| SessionError::Refused(format!("{id} failed its test: {why}"));
        tried.map(|how| format!("{id} passed: {how}.")).map_err(failed)
    }
}
