//! `/review` and `vouchsafe review`: gives the model a diff, and asks what is wrong with it.

use vouchsafe_broker::{Console, Finished, Grantor, Labelled, window, without_colour};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::text::{as_text, clip, shell_quote, some_of, tail};

use super::SessionError;
use crate::config::UsageError;

/// More than this is attached only in part.
const MAX_ATTACHED: usize = 256 << 10;

/// `$1` is the base, or empty. It prints the changes since then, files that git does not track
/// included. A repository's settings could have git print anything in place of a diff.
const SCRIPT: &str = r#"set -e; cd "$(git rev-parse --show-toplevel)"
show() { git -c core.quotePath=false diff --no-ext-diff --no-textconv --no-color "$@"; }
if [ -n "$1" ]; then from=$(git merge-base --end-of-options "$1" HEAD)
else from=$(git rev-parse -q --verify HEAD || git hash-object -t tree /dev/null); fi
show "$from" --
git ls-files -z --others --exclude-standard | while IFS= read -rd '' new; do
  show --no-index -- /dev/null "$new" || true
done"#;

const PROMPT: &str = "Review the attached diff as a careful maintainer would. Read the code around \
    each change before you judge it; you can read and search, and nothing else. Report only what the \
    change gets wrong: bugs, lost data, security faults, broken callers, missing tests. Give each \
    finding its severity, file and line, the case that goes wrong, and a fix, the worst first. If \
    you find nothing, say so, and say what you checked.";

/// The prompt, and the diff that goes with it. The person's order is the approval for running git.
pub fn prepare(
    console: &Console,
    base: Option<&str>,
    by: &Grantor,
    cancel: &Cancel,
    warn: impl FnOnce(String),
) -> Result<(String, Labelled<String>), SessionError> {
    let line = format!("set -- {}; {SCRIPT}", shell_quote(base.unwrap_or_default()));
    let subject = base.map_or("uncommitted changes".into(), |it| format!("changes since {it}"));
    let call = console.order("review", &subject, by, cancel);
    let operation = call.operation().to_owned();
    let ran = call.probe(&line);
    let diff = match &ran {
        Ok(ran) => match ran.examine(failure) {
            None => Ok(ran.as_ref().map(|it| attachable(it, &operation))),
            Some(why) => Err(why),
        },
        Err(refusal) => Err(refusal.to_string()),
    };
    call.finish(ran.map(Labelled::reported))?;
    let diff = diff.map_err(|why| UsageError(format!("There is no diff to review: {why}")))?;
    let left_out = left_out(console).unwrap_or_default();
    if diff.examine(|it| it.trim().is_empty()) {
        let advice =
            if base.is_none() { " Name a base, such as main, to review commits." } else { "" };
        let why = format!("There are no {subject} to review.{left_out}{advice}");
        return Err(UsageError(why).into());
    }
    if !left_out.is_empty() {
        warn(left_out.trim().to_owned());
    }
    let diff = diff.map(|diff| diff + &left_out);
    Ok((format!("Review the {subject}.\n\n{PROMPT}"), diff))
}

fn left_out(console: &Console) -> Option<String> {
    let top =
        console.authority().checkout_in_reach().unwrap_or(&console.ground().workspace).clone();
    let files = console.workspace().unseen_changes(&top);
    let names = some_of(files.iter().map(|it| console.shown(it)))?;
    Some(format!(" Secret files are left out of the review: {names}."))
}

fn failure(ran: &Finished) -> Option<String> {
    let (Ok(report) | Err(report)) = ran.report();
    (ran.exit_code != 0 || ran.limit.is_some()).then(|| clip(tail(&report, 1_000).trim(), 1_000))
}

fn attachable(ran: &Finished, operation: &str) -> String {
    let diff = as_text(&without_colour(&ran.output));
    if diff.len() <= MAX_ATTACHED {
        return diff;
    }
    // Whole lines, so that no secret is cut where the masker would not know it.
    let start = &diff[..diff.floor_char_boundary(MAX_ATTACHED)];
    let start = &start[..start.rfind('\n').map_or(0, |at| at + 1)];
    let next = start.lines().count() + 1;
    let whole = format!("{}{operation}", window::RECALL_PREFIX);
    format!("{start}[There is more. Use read_file with the path {whole}, from offset {next}]")
}
