//! `/mcp`: each server's state, grants and tools.

use std::fmt;

use serde::Serialize;
use vouchsafe_common::text::{Inert, count};

use super::{left_out, row, token};
use crate::extensions::Loaded;
use crate::extensions::mcp::Summary;
use crate::mcp_client::Catalog;

#[derive(Serialize)]
pub struct Servers(pub Loaded<Summary>);

/// A server, and all that it would tell the model.
#[derive(Serialize)]
pub struct Listing {
    pub server: Summary,
    pub digest: String,
    #[serde(flatten)]
    pub catalog: Catalog,
}

impl fmt::Display for Servers {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Loaded { items, problems } = &self.0;
        if items.is_empty() {
            writeln!(
                to,
                "No MCP servers. They go under \"mcpServers\" in mcp.json beside your \
                 config.toml, or in a trusted project's .mcp.json."
            )?;
        }
        items.iter().try_for_each(|it| server(to, it))?;
        left_out(to, problems)
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(to, "{}", Inert::block(&self.catalog.to_string()))?;
        row(to, "Digest", [&self.digest])?;
        server(to, &self.server)
    }
}

fn server(to: &mut fmt::Formatter<'_>, it: &Summary) -> fmt::Result {
    let waiting =
        (it.calls_in_flight > 0).then(|| count(it.calls_in_flight, "call") + " in flight");
    let why = it.why.iter().flat_map(|it| it.lines()).map(str::to_owned);
    row(
        to,
        &it.name,
        [token(&it.state)].into_iter().chain(waiting).chain(why).chain(it.remedy.clone()),
    )?;
    row(to, &format!("  {}", token(&it.transport)), [&it.target].into_iter().chain(&it.settings))?;
    row(to, "  Defined by", [format!("{}, {}", it.origin, it.path)])?;
    row(to, "  Grants", &it.grants)?;
    if !it.lacks.is_empty() {
        row(to, "  Lacks", &it.lacks)?;
    }
    row(to, "  Results", [format!("{} ({})", it.trust, it.trust_subject)])?;
    if let Some(flag) = &it.approval {
        row(to, "  Approval", [format!("asked for when it starts, or given by {flag}")])?;
    }
    if let Some(digest) = &it.pinned_digest {
        row(to, "  Pinned", [digest])?;
        row(to, "  Tools", [it.tools.join(", ")])?;
    }
    if it.left_out_tools.is_empty() { Ok(()) } else { row(to, "  Left out", &it.left_out_tools) }
}
