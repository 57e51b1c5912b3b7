//! Secrets that default settings keep from commands, file tools and the provider.

mod git_settings;
mod history;
mod process;
mod reflogs;
mod secret_files;
mod stashes;
mod substitutes;
mod toolchains;

use crate::harness::*;

/// It has no known shape, so only its place makes it a secret.
const PASSWORD: &str = "made-up-password-5d2e81";
