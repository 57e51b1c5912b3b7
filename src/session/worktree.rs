//! A checkout of a session's own, and bringing its changes home.
//!
//! Git runs confined for each step, as under `vouchsafe run`. A repository's hooks and filters are
//! its own code, and `vouchsafe undo` can then take an applied change back.

use std::collections::BTreeSet;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Answer, Broker, Grantor, Lifetime, Offer, Streams};
use vouchsafe_common::own_files::{read_json, write_json};
use vouchsafe_common::paths::{moved, resolve, without_dots};
use vouchsafe_policy::{AbsPath, Action, Cause, Protected};

use super::launch::new_id;
use super::program::run_and_look;
use super::{Attendance, AuthorityFlags, Event, Launch, SessionError, Sink};
use crate::config::discovery::matching;
use crate::config::{Dirs, UsageError};

/// It is kept in vouchsafe's state, where no session can change it.
const RECORD: &str = "worktree.json";

/// `$1` is the new directory and `$2` its branch. It prints the commit, and where in the checkout
/// the launch was.
const CREATE: &str = r#"git rev-parse -q --verify HEAD >/dev/null || { echo 'Git finds no commit here to start from.' >&2; exit 1; }
git worktree add -q -b "$2" "$1" HEAD >&2
git rev-parse HEAD --show-prefix"#;

/// `$1` is the base. It prints the tree of all that is there now, the repositories in it that
/// changed, each of these with a NUL after it, one more NUL, and then the patch. A patch cannot
/// carry what a repository holds, so those are left as they were.
const COLLECT: &str = r#"cd "$(git rev-parse --show-toplevel)"
cp -p "$(git rev-parse --git-path index)" "$TMPDIR/index"
export GIT_INDEX_FILE=$TMPDIR/index
nested=()
while IFS= read -rd '' path; do
  [[ $path != */ ]] || nested+=("${path%/}")
done < <(git ls-files -z --others --exclude-standard)
while IFS= read -rd '' change && IFS= read -rd '' path; do
  [[ $change != :??????' 160000 '* ]] || nested+=("$path")
done < <(git diff-index -z "$1")
git add -A -- . "${nested[@]/#/:(exclude,literal)}" >&2
[ ${#nested[@]} = 0 ] || git reset -q "$1" -- "${nested[@]/#/:(literal)}" >&2
tree=$(git write-tree)
printf '%s\0' "$tree" "${nested[@]}" ''
git -c core.quotePath=false diff-tree -p --binary "$1" "$tree""#;

/// The arguments are the first commit and each tree that was applied. It prints the latest whose
/// changes have not been taken back out of this checkout.
const FIND_BASE: &str = r#"cd "$(git rev-parse --show-toplevel)"
trees=("$@"); at=$(($# - 1))
fits() { git diff-tree -p --binary "${trees[at - 1]}" "${trees[at]}" | git apply --check "$@" 2>/dev/null; }
while [ $at -gt 0 ] && { ! git cat-file -e "${trees[at]}" || { fits && ! fits --reverse; }; }; do
  at=$((at - 1))
done
echo "${trees[at]}""#;

/// Git changes all of the files or none.
const APPLY: &str = r#"cd "$(git rev-parse --show-toplevel)"; git apply --whitespace=nowarn"#;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Worktree {
    pub name: String,
    pub top: AbsPath,
    /// The directory that it was launched from, and the same place in the worktree.
    pub origin: AbsPath,
    pub workspace: AbsPath,
    /// The commit that it started from, and then each tree that was applied.
    bases: Vec<String>,
}

/// All that a worktree holds beyond its base, committed or not. Ignored files are left out.
pub struct Changes {
    base: String,
    tree: String,
    pub patch: Vec<u8>,
    /// Secret files and repositories that changed and are not in the patch, from the top.
    pub left_out: Vec<PathBuf>,
    /// The marked files, as they are named in the person's checkout.
    pub marked: Vec<(AbsPath, Cause)>,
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
        let printed = printed.inspect_err(|_| drop(std::fs::remove_dir(&top)))?.output;
        let printed = printed.to_str_lossy();
        let (base, inside) =
            printed.trim_end_matches('\n').split_once('\n').unwrap_or((printed.trim(), ""));
        // A directory that git does not track is not in the new checkout.
        let workspace =
            resolve(&top.join(inside)).ok().filter(|it| top.contains(it) && it.is_dir());
        let workspace = workspace.unwrap_or_else(|| top.clone());
        let bases = vec![base.to_owned()];
        let worktree = Self { name, top, origin: origin.workspace.clone(), workspace, bases };
        worktree.store(origin)?;
        Ok(worktree)
    }

    /// Those that were launched from this directory's checkout, or the one that it is in.
    pub fn all_for(place: &Launch) -> Vec<Self> {
        let tops = matching(&folder_of_all(place), "*").into_iter().flat_map(|it| resolve(&it));
        let all = tops.filter_map(|top| Self::at(&place.dirs, &top).ok().flatten());
        let here = top_of(&place.dirs, &place.workspace);
        all.filter(|it| it.origin_top(&place.dirs) == here || it.top == here).collect()
    }

    /// The one whose top this is.
    #[expect(clippy::disallowed_methods, reason = "reads vouchsafe's own state")]
    pub(super) fn at(dirs: &Dirs, top: &AbsPath) -> Result<Option<Self>, UsageError> {
        read_json(&dirs.workspace_state(top).join(RECORD))
    }

    pub(super) fn origin_top(&self, dirs: &Dirs) -> AbsPath {
        top_of(dirs, &self.origin)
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
        let base = self.base(place)?;
        let launch = for_git(&self.launch(place), &self.workspace);
        let Printed { output, unseen } = git(&launch, COLLECT, &[&base], &[], None)?;
        let (names, patch) = output.split_once_str("\0\0").unwrap_or_default();
        let mut names = names.split_str("\0");
        let tree = names.next().unwrap_or_default().to_str_lossy().into_owned();
        let secret = unseen.iter().flat_map(|it| it.strip_prefix(&self.top)).map(Path::to_owned);
        let left_out = names.map(|it| it.to_path_lossy().into_owned()).chain(secret).collect();
        Ok(Changes { base, tree, patch: patch.to_vec(), left_out, marked: self.marked(place)? })
    }

    /// What the person's checkout already has of this one.
    fn base(&self, place: &Launch) -> Result<String, SessionError> {
        if let [only] = &self.bases[..] {
            return Ok(only.clone());
        }
        let bases: Vec<_> = self.bases.iter().map(String::as_str).collect();
        let printed = git(&for_git(place, &self.origin), FIND_BASE, &bases, &[], None)?;
        Ok(printed.output.trim().to_str_lossy().into_owned())
    }

    fn marked(&self, place: &Launch) -> io::Result<Vec<(AbsPath, Cause)>> {
        let origin = self.origin_top(&place.dirs);
        let mut all = Vec::new();
        for workspace in BTreeSet::from([&self.workspace, &self.top]) {
            for file in for_git(place, workspace).marks().all()? {
                let path =
                    moved(&file.path, &self.top, &origin).and_then(|it| AbsPath::new(it).ok());
                all.extend(path.map(|path| (path, file.cause)));
            }
        }
        Ok(all)
    }

    /// `by` has seen the patch, and answers for the protected files in it.
    pub fn apply(
        &self,
        place: &Launch,
        changes: &Changes,
        by: Grantor,
    ) -> Result<(), SessionError> {
        let launch = for_git(place, &self.origin);
        let consent = Some((self.origin_top(&place.dirs), by));
        let apply = || git(&launch, APPLY, &[], &changes.patch, consent);
        launch.marks().marking(&changes.marked, apply)??;
        let earlier = self.bases.iter().take_while(|it| **it != changes.base);
        let bases = earlier.chain([&changes.base, &changes.tree]).cloned().collect();
        Ok(Self { bases, ..self.clone() }.store(place)?)
    }
}

fn top_of(dirs: &Dirs, dir: &AbsPath) -> AbsPath {
    dirs.checkout_above(dir).unwrap_or_else(|| dir.clone())
}

/// Beside vouchsafe's own directories, since no workspace may lie in those.
fn folder_of_all(launch: &Launch) -> PathBuf {
    let named = launch.env.get("XDG_DATA_HOME").map(Path::new).filter(|it| it.is_absolute());
    let data = named.map_or_else(|| launch.dirs.home.join(".local/share"), Path::to_owned);
    data.join("vouchsafe-worktrees")
}

/// It keeps what restricts the launch, and no grant but the one for objects that a rule withholds.
fn for_git(launch: &Launch, workspace: &AbsPath) -> Launch {
    let AuthorityFlags { trust, policy, sandbox, mut grants, .. } = launch.flags.clone();
    grants.retain(|scope| scope.starts_with("read:") && scope.ends_with(".git/objects"));
    let flags = AuthorityFlags { trust, policy, sandbox, grants, ..AuthorityFlags::default() };
    let launch = Launch::new(launch.dirs.clone(), launch.env.clone(), workspace.clone());
    Launch { flags, ..launch }
}

struct Printed {
    output: Vec<u8>,
    /// The secret files whose changes git could not see.
    unseen: Vec<PathBuf>,
}

/// Runs a script. `consent` answers for writes to the working tree at its path.
#[expect(clippy::disallowed_methods, reason = "holds git's input and output in files with no name")]
fn git(
    launch: &Launch,
    script: &str,
    arguments: &[&str],
    input: &[u8],
    consent: Option<(AbsPath, Grantor)>,
) -> Result<Printed, SessionError> {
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
    let top = top_of(&launch.dirs, &launch.workspace);
    let look = |broker: &Broker| broker.workspace().unseen_changes(&top);
    let (finished, unseen) = run_and_look(
        launch,
        crate::history::WORKTREE_TOOL,
        argv,
        inherited,
        Attendance::Attended,
        &sink,
        look,
    )?;
    let mut printed = [Vec::new(), Vec::new()];
    for (stream, bytes) in streams[1..].iter_mut().zip(&mut printed) {
        stream.rewind()?;
        stream.read_to_end(bytes)?;
    }
    let [output, errors] = printed;
    match finished.report() {
        Ok(_) => Ok(Printed { output, unseen }),
        Err(report) => Err(SessionError::Refused(format!("{}{report}", errors.to_str_lossy()))),
    }
}
