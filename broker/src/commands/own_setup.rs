//! Gives a command the person's own set-up, with stand-ins for their credentials.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::config::read_config;
use vouchsafe_sandbox::{Access, Mount, Plan};

use super::view::View;
use crate::setup::{Authorities, Setup};
use crate::state::Broker;

/// In a home. pnpm writes this path into `node_modules`, and refuses to work with another there.
const PNPM_STORE: &str = ".local/share/pnpm/store";
/// Git follows a chain of borrowed stores this far.
const MAX_BORROWED: usize = 6;

impl Broker {
    /// It is read again once one of its files has changed.
    pub(crate) fn setup(&self) -> Arc<Setup> {
        let known = &mut *lock(&self.commands.setup);
        known.take_if(|it| !it.is_current());
        Arc::clone(known.get_or_insert_with(|| {
            let setup = Setup::read(&self.env, &self.ground, self.toolchains(), &self.masker);
            setup.found.iter().for_each(|it| self.credentials.add(it.clone(), &self.masker));
            setup.into()
        }))
    }

    /// Gives a note if git will miss a store that it borrows from.
    pub(crate) fn add_setup(&self, setup: &Setup, view: &mut View) -> Option<String> {
        view.exposure.git_files = Arc::clone(&setup.git_files);
        let is_in_reach =
            |path: &Path| view.exposure.roots.iter().any(|it| path.starts_with(&it.path));
        view.plan.mounts.extend(setup.mounts.iter().filter(|it| !is_in_reach(&it.at)).cloned());
        let stand_ins =
            self.credentials.variables().map(|(name, stand_in)| (name.into(), stand_in.into()));
        // A variable that is granted keeps its real value.
        for (name, value) in stand_ins.chain(setup.env.iter().cloned()) {
            if view.plan.env.iter().all(|(known, _)| *known != name) {
                view.plan.env.push((name, value));
            }
        }
        let checkout = Checkout::around(&self.ground.workspace);
        let top = checkout.as_ref().map_or(&*self.ground.workspace, |it| &it.top);
        if let Some(modules) = [top, &self.ground.workspace].into_iter().find(|it| uses_pnpm(it)) {
            self.keep_pnpm_store(modules, &mut view.plan);
        }
        let common = checkout?.common;
        // The repository's own setting would come before the global one that leads to the broker.
        if read_config(&common.join("config"))
            .is_ok_and(|it| it.last("core", "sshcommand").is_some())
        {
            view.plan
                .env
                .extend(setup.ssh_command.iter().map(|it| ("GIT_SSH_COMMAND".into(), it.into())));
        }
        let mut stores = borrowed_stores(&common.join("objects"));
        stores.retain(|it| !is_in_reach(it));
        // An untrusted repository could name any other, and one may hold what a rule hides.
        if !self.log().state().authority.trusts_workspace()
            || !view.exposure.rules.hidden.is_empty()
        {
            let store = stores.first()?.display();
            return Some(format!(
                "The repository borrows objects from {store}. The narrowest grant is --grant read:{store}"
            ));
        }
        stores.retain(|it| AbsPath::new(it).is_ok_and(|it| self.ground.admit(&it).is_ok()));
        view.plan
            .mounts
            .extend(stores.into_iter().map(|it| Mount::in_place(it, None, Access::ReadOnly)));
        None
    }

    /// The store is the private home's, at the path that the person's own has.
    fn keep_pnpm_store(&self, project: &Path, plan: &mut Plan) {
        let home = &self.ground.home;
        let by_variable = |name, rest| Some(Path::new(self.env.get(name)?).join(rest));
        let store = by_variable("PNPM_HOME", "store")
            .or_else(|| by_variable("XDG_DATA_HOME", "pnpm/store"));
        let store = store.unwrap_or_else(|| home.join(PNPM_STORE));
        // For a project on another disk, pnpm makes a store there.
        let device = |path: &Path| disk::stat(path).map(|it| it.id.device);
        let Some(place) = store.strip_prefix(home).ok().filter(|_| device(project) == device(home))
        else {
            return;
        };
        plan.recorded_places.extend(place.to_str().map(str::to_owned));
        plan.env.extend(
            ["npm_config_store_dir", "pnpm_config_store_dir"]
                .map(|name| (name.into(), store.clone().into())),
        );
    }

    /// `None` if the person has no credential that a command could come to use.
    pub(crate) fn authorities(
        &self,
        setup: &Setup,
        plan: &Plan,
    ) -> io::Result<Option<Arc<Authorities>>> {
        let is_needed = setup.has_git_helper
            || setup.has_own_authority()
            || !plan.gate.credentialed.is_empty()
            || !self.hosts_with_credentials().is_empty();
        let known = &mut *lock(&self.commands.authorities);
        if is_needed && known.is_none() {
            *known =
                Some(Authorities::new(&self.env, &setup.authorities, &self.dirs.state)?.into());
        }
        Ok(known.clone())
    }
}

fn uses_pnpm(dir: &Path) -> bool {
    ["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(|it| disk::exists(&dir.join(it)))
}

/// Only those that are named by their real paths, as `git clone --reference` names them. The write
/// gate asks before a command names one out of its reach.
fn borrowed_stores(objects: &Path) -> Vec<PathBuf> {
    let mut stores = vec![objects.to_owned()];
    let mut next = 0;
    while let Some(store) = stores.get(next).filter(|_| next < MAX_BORROWED) {
        let list = disk::read(&store.join("info/alternates"), 1 << 16).unwrap_or_default();
        let named =
            list.lines().flat_map(|it| it.to_path()).map(|it| PathBuf::from_iter(it.components()));
        stores.extend(named.filter(|it| {
            it.ends_with("objects") && it.canonicalize().is_ok_and(|real| real == *it)
        }));
        next += 1;
    }
    stores.split_off(1)
}
