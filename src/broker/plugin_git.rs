//! Fetching with git, which runs as a guest: it sees an empty folder and the one place named.

use std::path::Path;
use std::time::Duration;

use rustix::fs::{CWD, OFlags};
use vouchsafe_common::text::clip;
use vouchsafe_policy::{Action, NetFacts, Scope};
use vouchsafe_sandbox::Access;

use super::plugin::{Errand, Wish};
use super::target::{open_directory, open_regular};
use super::{Detail, Guest, Labelled, Origin, Refusal};
use crate::config::plugins::{Fetched, Place, Repository};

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
                let action = Action::Net(NetFacts::by_name(host.clone()));
                call.permit(action, Scope::Net(host.clone()), |_| detail)?.redeem()
            }
        };
        let failed = |why| Refusal::from(source.unusable(why));
        let scratch = self.store.scratch().map_err(failed)?;
        let argv = scratch.git_command(from, wish.only).map_err(failed)?;
        let git = Guest {
            grants: vec![scope.to_string()],
            directory: Some((scratch.root.clone(), Access::ReadWrite)),
            ..Guest::new("git/fetch", Origin::User, argv)
        };
        let ran = call.broker.guest(&git, call.cancel)?.run(Labelled::nothing(), PATIENCE)?.value;
        let left = open_directory(CWD, &scratch.root, OFlags::RDONLY).map_err(failed)?;
        let open = |name: &str| open_regular(&left, Path::new(name)).map(|(file, _)| file);
        // A listing that is past a limit says more than the failure that it led to.
        let fetched = left.exists("blobs").then(|| Fetched::from_git(open)).transpose();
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
