//! A checkout of a session's own, and bringing its changes home.
//!
//! Git runs confined for each step, as under `vouchsafe run`. A repository's hooks and filters are
//! its own code, and `vouchsafe undo` can then take an applied change back.

use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Answer, Grantor, Lifetime, Offer, Streams};
use vouchsafe_common::own_files::{read_json, write_json};
use vouchsafe_common::paths::{resolve, without_dots};
use vouchsafe_policy::{AbsPath, Action, Protected};

use super::launch::new_id;
use super::{Attendance, AuthorityFlags, Event, Launch, SessionError, Sink, run_program};
use crate::config::UsageError;
use crate::config::discovery::matching;

/// It is kept in vouchsafe's state, where no session can change it.
const RECORD: &str = "worktree.json";

/// `$1` is the new directory and `$2` its branch. It prints the commit, and where in the checkout
/// the launch was.
const CREATE: &str = r#"git rev-parse -q --verify HEAD >/dev/null || { echo 'This is no git repository with a commit.' >&2; exit 1; }
git worktree add -q -b "$2" "$1" HEAD >&2
git rev-parse HEAD --show-prefix"#;

/// `$1` is the base. It prints the tree of all that is there now, and then the patch.
const COLLECT: &str = r#"cp -p "$(git rev-parse --git-path index)" "$TMPDIR/index"
export GIT_INDEX_FILE=$TMPDIR/index
git add -A >&2
tree=$(git write-tree); echo "$tree"
git -c core.quotePath=false diff-tree -p --binary "$1" "$tree""#;

/// Git changes all of the files or none.
const APPLY: &str = r#"cd "$(git rev-parse --show-toplevel)"; git apply --whitespace=nowarn"#;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    pub name: String,
    pub top: AbsPath,
    /// The directory that it was launched from, and the same place in the worktree.
    pub origin: AbsPath,
    workspace: AbsPath,
    /// The commit that it started from, or the tree that was last applied.
    base: String,
}

/// All that a worktree holds beyond its base, committed or not. Ignored files are left out.
pub struct Changes {
    tree: String,
    pub patch: Vec<u8>,
}

impl Worktree {
    /// `by` answers for the protected files that the commit brings.
    #[expect(clippy::disallowed_methods, reason = "makes the worktree's directory")]
    pub fn create(origin: &Launch, by: Grantor) -> Result<Self, SessionError> {
        let name = new_id()?;
        let folder = origin.workspace.file_name().unwrap_or_default().to_string_lossy();
        let place = folder_of_all(origin).join(format!("{folder}-{name}"));
        vouchsafe_common::disk::make_private(&place)?;
        let top = resolve(&place).map_err(UsageError::from_cause)?;
        let mut launch = for_git(origin, &origin.workspace);
        launch.flags.grants.push(format!("write:{top}"));
        let branch = format!("vouchsafe/{name}");
        let printed = git(&launch, CREATE, &[top.as_str(), &branch], &[], Some((top.clone(), by)));
        let printed = printed.inspect_err(|_| drop(std::fs::remove_dir(&top)))?;
        let printed = printed.to_str_lossy();
        let (base, inside) =
            printed.trim_end_matches('\n').split_once('\n').unwrap_or((printed.trim(), ""));
        // A directory that git does not track is not in the new checkout.
        let workspace =
            resolve(&top.join(inside)).ok().filter(|it| top.contains(it) && it.is_dir());
        let workspace = workspace.unwrap_or_else(|| top.clone());
        let worktree =
            Self { name, top, origin: origin.workspace.clone(), workspace, base: base.to_owned() };
        worktree.store(origin)?;
        Ok(worktree)
    }

    /// Those that were launched from this directory's checkout, or the one that it is in.
    #[expect(clippy::disallowed_methods, reason = "reads vouchsafe's own state")]
    pub fn all_for(place: &Launch) -> Vec<Self> {
        let tops = matching(&folder_of_all(place), "*").into_iter().flat_map(|it| resolve(&it));
        let records = tops.map(|top| place.dirs.workspace_state(&top).join(RECORD));
        let all = records.filter_map(|it| read_json::<Option<Self>>(&it).ok().flatten());
        let top_of = |dir: &AbsPath| place.dirs.checkout_above(dir).unwrap_or_else(|| dir.clone());
        let here = top_of(&place.workspace);
        all.filter(|it| top_of(&it.origin) == here || it.top == here).collect()
    }

    #[expect(clippy::disallowed_methods, reason = "keeps vouchsafe's own state")]
    fn store(&self, launch: &Launch) -> Result<(), UsageError> {
        write_json(&launch.dirs.workspace_state(&self.top).join(RECORD), self)
    }

    /// The launch that `origin` would be, in the worktree. A path in a flag that leaves the
    /// workspace still leads where the person meant.
    pub fn launch(&self, origin: &Launch) -> Launch {
        let anchored = |path: &str| match path.starts_with("..") {
            true => without_dots(&origin.workspace.join(path)).to_string_lossy().into_owned(),
            false => path.to_owned(),
        };
        let scope = |scope: &String| match scope.split_once(':') {
            Some((kind, object)) => format!("{kind}:{}", anchored(object)),
            None => scope.clone(),
        };
        let flags = &origin.flags;
        let flags = AuthorityFlags {
            add_dirs: flags.add_dirs.iter().map(|it| anchored(it)).collect(),
            grants: flags.grants.iter().map(scope).collect(),
            policy: flags.policy.as_deref().map(anchored),
            ..flags.clone()
        };
        Launch { workspace: self.workspace.clone(), flags, ..origin.clone() }
    }

    pub fn changes(&self, place: &Launch) -> Result<Changes, SessionError> {
        let launch = for_git(&self.launch(place), &self.workspace);
        let printed = git(&launch, COLLECT, &[&self.base], &[], None)?;
        let (tree, patch) = printed.split_once_str("\n").unwrap_or_default();
        Ok(Changes { tree: tree.to_str_lossy().into_owned(), patch: patch.to_vec() })
    }

    /// `by` has seen the patch, and answers for the protected files in it.
    pub fn apply(&self, place: &Launch, changes: Changes, by: Grantor) -> Result<(), SessionError> {
        let top = place.dirs.checkout_above(&self.origin).unwrap_or_else(|| self.origin.clone());
        git(&for_git(place, &self.origin), APPLY, &[], &changes.patch, Some((top, by)))?;
        Ok(Self { base: changes.tree, ..self.clone() }.store(place)?)
    }
}

/// Beside vouchsafe's own directories, since no workspace may lie in those.
fn folder_of_all(launch: &Launch) -> PathBuf {
    let named = launch.env.get("XDG_DATA_HOME").map(Path::new).filter(|it| it.is_absolute());
    let data = named.map_or_else(|| launch.dirs.home.join(".local/share"), Path::to_owned);
    data.join("vouchsafe-worktrees")
}

/// It keeps what restricts the launch, and none of its grants.
fn for_git(launch: &Launch, workspace: &AbsPath) -> Launch {
    let AuthorityFlags { trust, policy, sandbox, .. } = launch.flags.clone();
    let flags = AuthorityFlags { trust, policy, sandbox, ..AuthorityFlags::default() };
    let launch = Launch::new(launch.dirs.clone(), launch.env.clone(), workspace.clone());
    Launch { flags, ..launch }
}

/// Gives what the script printed. `consent` answers for writes to the working tree at its path.
#[expect(clippy::disallowed_methods, reason = "holds git's input and output in files with no name")]
fn git(
    launch: &Launch,
    script: &str,
    arguments: &[&str],
    input: &[u8],
    consent: Option<(AbsPath, Grantor)>,
) -> Result<Vec<u8>, SessionError> {
    let mut streams = [tempfile::tempfile()?, tempfile::tempfile()?, tempfile::tempfile()?];
    streams[0].write_all(input)?;
    streams[0].rewind()?;
    let [stdin, stdout, stderr] = streams.each_ref().map(|it| it.try_clone().map(Into::into));
    let (signals, _never_sent) = io::pipe()?;
    let inherited =
        Streams::Inherited { stdio: [stdin?, stdout?, stderr?], signals: signals.as_fd() };
    let sink: Sink = Arc::new(move |event| {
        if let (Event::Question(question, answer), Some((tree, by))) = (event, &consent)
            && let Action::Write(file) = &question.request.action
            && tree.contains(&file.path)
            && !(file.protected == Some(Protected::Git) && file.path.iter().any(|it| it == ".git"))
        {
            let yes =
                Answer::Yes { offer: Offer::Once, lifetime: Lifetime::Session, by: by.again() };
            drop(answer.send(yes));
        }
    });
    let argv = ["bash", "-ec", script, "git"].iter().chain(arguments).map(Into::into).collect();
    let finished = run_program(launch, argv, inherited, Attendance::Attended, &sink)?;
    let mut printed = [Vec::new(), Vec::new()];
    for (stream, bytes) in streams[1..].iter_mut().zip(&mut printed) {
        stream.rewind()?;
        stream.read_to_end(bytes)?;
    }
    let [output, errors] = printed;
    match finished.report() {
        Ok(_) => Ok(output),
        Err(report) => Err(SessionError::Refused(format!("{}{report}", errors.to_str_lossy()))),
    }
}
