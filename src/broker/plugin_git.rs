//! Fetching with git, which runs as a guest: it sees an empty folder and the one place named.

use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::time::Duration;

use cap_std::fs::Dir;
use rustix::fs::{CWD, OFlags};
use vouchsafe_policy::{Action, NetFacts, Scope};

use super::gate::Showing;
use super::plugin::{Errand, Fetched, Wish, unusable};
use super::target::{open_directory, open_regular};
use super::{Detail, Guest, Labelled, Origin, Refusal};
use crate::config::plugins::{MAX_FILES, Mode, Place, Repository, Tree, refusal, submodule};
use crate::sandbox::Access;
use crate::text::clip;

const SCRIPT: &str = include_str!("plugin_git.sh");
const PATIENCE: Duration = Duration::from_secs(180);

impl Errand<'_> {
    pub(super) fn fetch_with_git(
        &self,
        from: &Repository,
        wish: Wish<'_>,
    ) -> Result<Fetched, Refusal> {
        let (call, source) = (&self.call, wish.source);
        let scope = match from.place() {
            Place::Local(path) => self.read_folder(path, Scope::Read(path.clone()))?.redeem(),
            Place::Remote(host) if wish.named => Scope::Net(host.clone()),
            Place::Remote(host) => {
                let detail = Detail::Purpose(format!("{source}, which a marketplace lists"));
                let showing = |_: &_| Showing { detail, notes: Vec::new() };
                let action = Action::Net(NetFacts::by_name(host.clone()));
                call.authorize(action, Scope::Net(host.clone()), showing, |it, _, _| it)?.redeem()
            }
        };
        let failed = |why| unusable(source, why);
        let scratch = self.store.scratch().map_err(failed)?;
        let script = scratch.root.join("fetch");
        std::fs::write(&script, SCRIPT).map_err(failed)?;
        let (script, most) = (script.to_string_lossy(), (MAX_FILES + 1).to_string());
        let only = wish.only.unwrap_or_default();
        let argv = ["bash", &script, from.url(), from.reference(), from.folder(), &most, only];
        let git = Guest {
            grants: vec![scope.to_string()],
            directory: Some((scratch.root.clone(), Access::ReadWrite)),
            ..Guest::new("git/fetch", Origin::User, argv.map(String::from).to_vec())
        };
        let ran = call.broker.guest(&git, call.cancel)?.run(Labelled::nothing(), PATIENCE)?.value;
        let left = open_directory(CWD, &scratch.root, OFlags::RDONLY).map_err(failed)?;
        // A listing that is past a limit says more than the failure that it led to.
        let fetched = left.exists("blobs").then(|| gather(&left)).transpose();
        match fetched {
            _ if call.cancel.is_cancelled() => Err(Refusal::Cancelled),
            Ok(Some(fetched)) if ran.succeeded() => Ok(fetched),
            Err(why) => Err(failed(why)),
            Ok(_) => {
                let said = [vec![ran.end(), clip(ran.stderr.trim(), 400)], ran.notes].concat();
                Err(Refusal::Failed(format!("git did not fetch {source}: {}", said.join("\n"))))
            }
        }
    }
}

/// What git left is as untrusted as the repository.
fn gather(left: &Dir) -> io::Result<Fetched> {
    let open = |name| open_regular(left, Path::new(name)).map(|(file, _)| BufReader::new(file));
    let garbled = || io::Error::other("git gave a listing that cannot be read");
    let commit = io::read_to_string(open("commit")?.take(64))?.trim().to_owned();
    hex::decode(&commit).map_err(|_| garbled())?;
    let (mut tree, mut blobs) = (Tree::default(), open("blobs")?);
    for line in open("listing")?.split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        let (facts, path) = line.split_once('\t').ok_or_else(garbled)?;
        let [mode, _, _, size] = facts.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(garbled());
        };
        let mode = [Mode::File, Mode::Program, Mode::Link].into_iter().find(|it| it.code() == mode);
        let mode = mode.ok_or_else(|| submodule(path))?;
        let size = size.parse().map_err(|_| refusal(path, "is missing from the repository"))?;
        blobs.skip_until(b'\n')?;
        tree.add(path, mode, size, &mut blobs)?;
        blobs.skip_until(b'\n')?;
    }
    Ok(Fetched { tree, commit: Some(commit) })
}
