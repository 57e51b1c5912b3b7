//! Tells the ignored files that somebody put there from those that a build or an installer made.

use std::path::Path;

use super::facts::is_cache;
use super::ignores::Ignores;
use super::suspects::is_for_credentials;

/// Builds fill these with copies of the sources, translations called `auth.json` among them.
#[rustfmt::skip]
const OUTPUT_DIRS: [&str; 16] = [
    "build", "dist", "out", "target", "bin", "obj", "lib", "public", "coverage", "vendor", ".next",
    ".nuxt", ".gradle", "_build", "_site", "htmlcov",
];

const COMPILED: [&str; 5] = ["js", "cjs", "mjs", "ts", "map"];

/// Deeper than this in an ignored directory lies what was built or installed, and not written by hand.
pub const MAX_DEPTH: usize = 2;

const DOCUMENT_ENDINGS: [&str; 11] =
    ["md", "txt", "rst", "html", "htm", "json", "yaml", "yml", "csv", "patch", "diff"];

pub fn is_ignored_and_handwritten(ignores: &mut Ignores, root: &Path, file: &Path) -> bool {
    let Some(dir) = file.parent() else { return false };
    let Some(top) = ignores.group(root, dir, true) else {
        return ignores.group(root, file, false).is_some();
    };
    let ignored: Vec<_> = dir.ancestors().take_while(|it| it.starts_with(&top)).collect();
    let is_output = |dir: &&Path| {
        is_cache(dir)
            || dir.extension().is_some_and(|it| it == "egg-info")
            || OUTPUT_DIRS.iter().any(|it| dir.ends_with(it))
    };
    // A compiler can be told to put the project's own sources in a directory of any name.
    let is_compiled = file.extension().is_some_and(|it| COMPILED.iter().any(|known| it == *known))
        && !is_for_credentials(dir);
    ignored.len() <= MAX_DEPTH && !ignored.iter().any(is_output) && !is_compiled
}

/// Whether it is a document that somebody has put aside, as a page that was fetched into `tmp/` is.
/// Other ignored files are what builds and tests write again and again.
pub fn is_ignored_document(ignores: &mut Ignores, root: &Path, file: &Path) -> bool {
    let ending = file.extension().unwrap_or_default();
    DOCUMENT_ENDINGS.iter().any(|it| ending.eq_ignore_ascii_case(it))
        && is_ignored_and_handwritten(ignores, root, file)
        && (ending == "md"
            || !ignores.group(root, file, false).is_some_and(|top| top != file && is_a_tools(&top)))
}

/// Whether an ignored directory is one that a tool fills and reads again, as `.svelte-kit` is.
fn is_a_tools(dir: &Path) -> bool {
    let name = dir.file_name().unwrap_or_default().to_string_lossy();
    let is_scratch = ["tmp", "temp", "scratch", "notes"].iter().any(|it| name.contains(it));
    name.starts_with('.') && !is_scratch
        || ["test-results", "cmake-build", "playwright-report"]
            .iter()
            .any(|it| name.starts_with(it))
}
