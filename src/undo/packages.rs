//! Installed packages and caches go back with the directory that held them. No account lists their
//! files, so each is renamed whole.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use vouchsafe_broker::restore::{self, Return, Sight, Step};
use vouchsafe_broker::workspace::{MovedPackages, Version};
use vouchsafe_common::disk::{self, Kind};
use vouchsafe_common::paths::moved;
use vouchsafe_policy::AbsPath;
use vouchsafe_sandbox::gitfiles::roles::shapes_a_repository;

use super::plan::{Left, Plan};

fn is_directory(side: Option<Version>) -> bool {
    side.is_some_and(|it| it.is_directory())
}

impl Plan {
    pub(super) fn return_packages(&mut self, moves: &[&MovedPackages]) {
        let mut seen = HashSet::new();
        for first in moves.iter().filter(|it| seen.insert(it.directory)) {
            // Under another name it is an ordinary directory, whose later moves are listed.
            let made = self.work.steps.iter().filter(|(_, step)| is_directory(step.now));
            let noted = moves.iter().filter(|it| it.directory == first.directory).map(|it| &*it.to);
            let place = noted.chain(made.map(|(path, _)| &**path)).find(|it| first.is_at(it));
            if let Some(Ok(from)) = place.filter(|it| *it != first.from).map(AbsPath::new)
                && let Ok(to) = AbsPath::new(&first.from)
            {
                let carried = BTreeMap::new();
                self.add_return(Return { from, to, undoes: (*first).clone(), carried });
            }
        }
    }

    #[expect(clippy::disallowed_methods, reason = "sees whether a name is free")]
    fn add_return(&mut self, mut packages: Return) {
        let steps = &self.work.steps;
        // Its files are then listed under both names, and go back one by one.
        let is_listed = steps.contains_key(&packages.from) && steps.contains_key(&packages.to);
        if is_listed || !packages.to.parent().is_some_and(|it| self.will_be_a_directory(it)) {
            return;
        }
        let is_free = match restore::look(&packages.to, false) {
            Sight::Is(now) => now.is_none() || self.replaces(&packages.to) && !is_directory(now),
            Sight::Behind(blocker) => self.replaces(&blocker),
        };
        let obstacle = match () {
            () if self.edited.iter().any(|it| it.starts_with(&packages.from)) => Some(Left::Edited),
            () if packages.to.file_name().is_some_and(shapes_a_repository) => Some(Left::Unjudged),
            () => (!is_free).then_some(Left::NameTaken),
        };
        // If it stays, so do its files, which are the only copy.
        let carried = self.steps_carried_by(&packages).into_iter();
        packages.carried = carried.filter_map(|it| self.work.steps.remove_entry(&it)).collect();
        match obstacle {
            Some(why) => drop(self.left.insert(packages.from.to_path_buf(), why)),
            None => self.work.packages.push(packages),
        }
    }

    /// One that the turn made and moved away again is no place to go back to.
    fn will_be_a_directory(&self, dir: &Path) -> bool {
        match AbsPath::new(dir).ok().and_then(|it| self.work.steps.get(&it)) {
            Some(step) => is_directory(step.wanted),
            None => disk::is(dir, Kind::Directory),
        }
    }

    /// A file that is listed under both names, as a protected one is, has steps of its own.
    #[expect(clippy::disallowed_methods, reason = "compares files with their kept versions")]
    fn steps_carried_by(&self, Return { from, to, .. }: &Return) -> Vec<AbsPath> {
        let steps = &self.work.steps;
        let beneath = |top: &AbsPath, other: &AbsPath| -> Vec<(&AbsPath, &Step, AbsPath)> {
            let within = steps.range(top.clone()..).filter(|(path, _)| top.contains(path));
            let twin = |path: &Path| AbsPath::new(moved(path, top, other)?).ok();
            within.filter_map(|(path, step)| Some((path, step, twin(path)?))).collect()
        };
        let leaving = beneath(from, to).into_iter().filter(|(_, step, twin)| {
            step.wanted.is_none() && (is_directory(step.now) || !steps.contains_key(twin))
        });
        let arriving = beneath(to, from).into_iter().filter(|(_, step, twin)| {
            let is_read = step.wanted.is_some_and(|it| it.digest().is_some());
            step.now.is_none()
                && (is_directory(step.wanted) || !steps.contains_key(twin))
                && matches!(restore::look(twin, is_read), Sight::Is(it) if Version::same(it, step.wanted))
        });
        leaving.chain(arriving).map(|(path, ..)| path.clone()).collect()
    }
}
