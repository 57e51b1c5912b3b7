//! Every effect that a model, a repository or an extension asks for crosses the broker.

mod files;
pub mod hooks;
mod images;
mod mcp;
mod plugins;
mod serve;
mod skills;
pub mod subagents;
mod tools;
