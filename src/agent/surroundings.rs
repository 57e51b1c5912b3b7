//! What the model is told of the day and the repository, which would otherwise cost it a command.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use vouchsafe_broker::Broker;
use vouchsafe_broker::workspace::Progress;
use vouchsafe_common::text::count;

use crate::history::Logged;

/// In an untrusted workspace any other name is the repository's text, and could steer the model.
const USUAL_BRANCHES: [&str; 5] = ["main", "master", "trunk", "develop", "dev"];
const MAX_BRANCH: usize = 80;

/// These seldom change between prompts.
pub fn current(broker: &Broker) -> String {
    let today = Timestamp::now().to_zoned_datetime(TimeZone::system()).date();
    let Some(Progress { branch, unfinished }) = broker.workspace().progress() else {
        return format!("Date: {today}\nGit: this is no repository.\n");
    };
    let is_trusted = broker.log().state().authority.trusts_workspace();
    let may_name = |name: &str| {
        let is_plain = |it: char| it.is_ascii_alphanumeric() || "-_./".contains(it);
        USUAL_BRANCHES.contains(&name)
            || (is_trusted && name.len() <= MAX_BRANCH && name.chars().all(is_plain))
    };
    let place = match branch {
        Some(name) if may_name(&name) => format!("on branch {name}"),
        Some(_) => "on a branch".to_owned(),
        None => "on no branch".to_owned(),
    };
    let unfinished = unfinished.map(|it| format!(", in the middle of a {it}")).unwrap_or_default();
    format!("Date: {today}\nGit: {place}{unfinished}.\n")
}

/// This changes with nearly every turn, so it is told once.
pub fn at_the_start(broker: &Broker) -> String {
    match broker.workspace().touched_files() {
        None => String::new(),
        Some(0) => "At the start, no tracked file had unstaged changes.\n".to_owned(),
        Some(files) => {
            let files = count(files, "tracked file");
            format!("At the start, {files} seemed to have unstaged changes.\n")
        }
    }
}
