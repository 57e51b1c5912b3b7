//! Files that are secret by their names, and whose content shows that there is nothing to keep from
//! a command. To mask one would only break a build.

use std::path::Path;

use vouchsafe_common::disk;
use vouchsafe_common::text::utf8;
use vouchsafe_sandbox::is_of_certificates;

use super::git::Tracked;
use super::secret_values::{MAX_READ, holds_a_secret_value};

/// What is added to a secret file's name for the template that git has.
const TEMPLATES: [&str; 4] = ["example", "sample", "template", "dist"];
const SHORTEST_TOKEN: usize = 16;

pub(super) fn is_harmless(path: &Path, tracked: &mut Tracked) -> bool {
    tracked.is_as_in_index(path)
        || TEMPLATES.iter().any(|it| tracked.has_content_of(path, &path.with_added_extension(it)))
        || tracked.has_only_a_conflict(path)
        || has_only_settings(path)
        || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("pem"))
            && is_of_certificates(path)
}

/// Most of npm's files have nothing but settings, and npm silently does without one that it cannot read.
fn has_only_settings(path: &Path) -> bool {
    let is_plain = |bytes: Vec<u8>| {
        // Neither a password that is too common to be masked in a text, nor a token in an address.
        let may_be_a_login = |line: &str| {
            let mut path =
                line.split_once("://").into_iter().flat_map(|it| it.1.split('/').skip(1));
            line.trim_start_matches([' ', ';', '#', '"', '\'']).starts_with(['/', '_'])
                || path.any(|it| it.len() >= SHORTEST_TOKEN)
        };
        utf8(&bytes).is_ok_and(|it| !it.lines().any(may_be_a_login))
            && !holds_a_secret_value(&bytes)
    };
    path.ends_with(".npmrc") && disk::read(path, MAX_READ).is_ok_and(is_plain)
}
