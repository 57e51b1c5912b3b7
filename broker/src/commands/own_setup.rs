//! Gives a command the person's own set-up, with stand-ins for their credentials.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use vouchsafe_common::disk;
use vouchsafe_common::sync::lock;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::Checkout;
use vouchsafe_sandbox::gitfiles::config::read_config;
use vouchsafe_sandbox::{Access, Mount, MountKind, Plan};

use super::view::View;
use crate::setup::{Authorities, Setup};
use crate::state::Broker;

/// In a home. pnpm writes this path into `node_modules`, and refuses to work with another there.
const PNPM_STORE: &str = ".local/share/pnpm/store";
/// Yarn writes the path of each package there into `.pnp.cjs`.
const YARN_FOLDER: &str = ".yarn/berry";
/// Git follows a chain of borrowed stores this far.
const MAX_BORROWED: usize = 6;

impl Broker {
    /// It is read again once one of its files has changed.
    pub(crate) fn setup(&self) -> Arc<Setup> {
        let known = &mut *lock(&self.commands.setup);
        known.take_if(|it| !it.is_current());
        Arc::clone(known.get_or_insert_with(|| {
            let setup = Setup::read(
                &self.env,
                &self.ground,
                self.toolchains(),
                &self.masker,
                &self.launcher(self.env.clone()),
            );
            for credential in &setup.found {
                credential.mask_in(&self.masker);
                self.credentials.add(credential.clone());
            }
            setup.into()
        }))
    }

    /// Gives a note if git will miss a store that it borrows from.
    pub(crate) fn add_setup(&self, setup: &Setup, line: &str, view: &mut View) -> Option<String> {
        view.exposure.git_files = Arc::clone(&setup.git_files);
        let is_in_reach =
            |path: &Path| view.exposure.roots.iter().any(|it| path.starts_with(&it.path));
        view.plan.mounts.extend(setup.mounts.iter().filter(|it| !is_in_reach(&it.at)).cloned());
        let stand_ins =
            self.credentials.variables().map(|(name, stand_in)| (name.into(), stand_in.into()));
        // A variable that is granted keeps its real value.
        for (name, value) in stand_ins.chain(setup.env.iter().cloned()) {
            // `gh` would prefer the stand-in to it.
            let takes_its_place = |known: &OsString| {
                *known == name
                    || name == "GH_TOKEN"
                        && known == "GITHUB_TOKEN"
                        && self.credentials.variables().all(|it| it.0 != "GH_TOKEN")
            };
            if !view.plan.env.iter().any(|(known, _)| takes_its_place(known)) {
                view.plan.env.push((name, value));
            }
        }
        let checkout = Checkout::around(&self.ground.workspace);
        let top = checkout.as_ref().map_or(&*self.ground.workspace, |it| &it.top);
        let uses = |program: &str, files: [&str; 2]| {
            let dirs = [top, &self.ground.workspace];
            line.contains(program)
                || dirs.iter().any(|dir| files.iter().any(|it| disk::exists(&dir.join(it))))
        };
        if uses("pnpm", ["pnpm-lock.yaml", "pnpm-workspace.yaml"]) {
            let variables = ["npm_config_store_dir", "pnpm_config_store_dir"];
            self.pnpm_store(setup).inspect(|it| self.keep_path(it, &variables, &mut view.plan));
        }
        if uses("yarn", [".pnp.cjs", ".yarnrc.yml"]) {
            self.keep_path(
                &self.ground.home.join(YARN_FOLDER),
                &["YARN_GLOBAL_FOLDER"],
                &mut view.plan,
            );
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

    /// Where the person's own pnpm would keep this workspace's packages.
    fn pnpm_store(&self, setup: &Setup) -> Option<PathBuf> {
        let home = &self.ground.home;
        let by_variable = |name, rest| Some(Path::new(self.env.get(name)?).join(rest));
        let usual = by_variable("PNPM_HOME", "store")
            .or_else(|| by_variable("XDG_DATA_HOME", "pnpm/store"));
        // For a project on another disk, it makes a store there.
        let device = |path: &Path| disk::stat(path).map(|it| it.id.device);
        let is_beside = device(&self.ground.workspace) == device(home);
        setup
            .pnpm_store
            .clone()
            .or(is_beside.then(|| usual.unwrap_or_else(|| home.join(PNPM_STORE))))
    }

    /// Has a tool use a directory of the private home's by the path that the person's own has. If it
    /// recorded the private one, the person's tool would fail, or load code from there.
    fn keep_path(&self, path: &Path, variables: &[&str], plan: &mut Plan) {
        let is_in_reach = plan
            .mounts
            .iter()
            .any(|it| matches!(it.kind, MountKind::Host { .. }) && path.starts_with(&it.at));
        if let Ok(place) = path.strip_prefix(&*self.ground.home) {
            plan.recorded_places.extend(place.to_str().filter(|_| !is_in_reach).map(str::to_owned));
            plan.env.extend(variables.iter().map(|name| (name.into(), path.into())));
        }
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
