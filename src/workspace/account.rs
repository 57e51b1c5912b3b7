//! The account of what changed while a command ran.

use super::changes::{Changed, Unread, Version};
use super::copies::Copies;
use super::disk::Kind;
use super::index::{Index, Log};
use super::post::{Duty, Post};
use super::{Aftermath, git};

const MAX_CHANGED: usize = 100_000;
const MAX_IGNORED_DIRS: usize = 100;

impl Post {
    pub fn account(&self, duty: Duty, index: &Index, copies: &Copies, log: Log) -> Aftermath {
        let (unattributed, background) = (self.overlapped, duty == Duty::Job);
        let mut aftermath = Aftermath { unattributed, background, ..Aftermath::default() };
        let mut listed = Vec::new();
        for (path, mut sides) in self.delta.listed.iter().map(|(path, sides)| (path, *sides)) {
            // It may have been copied before a rule or a link made it secret.
            if self.sentry.facts.conceals(path, None) {
                let files = sides.iter_mut().flatten().filter(|it| !it.version.is_directory());
                files.for_each(|entry| *entry = Unread::Secret.into());
            }
            let [before, after] = sides.map(|side| side.map(|it| it.version));
            if before == after && !matches!(after, Some(Version::Unread { .. })) {
                aftermath
                    .touched
                    .extend(after.filter(|it| !it.is_directory()).map(|_| path.clone()));
                continue;
            }
            let changed = Changed { path: path.clone(), before, after };
            let is_file = changed.kind().is_some();
            aftermath.changed_total += usize::from(is_file);
            if listed.len() < MAX_CHANGED {
                listed.push(sides);
                aftermath.changed.push(changed);
            }
        }
        // Undo needs only the earlier side, so that comes first. A job's changes are never undone.
        for side in [0, 1].into_iter().filter(|_| !background) {
            for entry in listed.iter().filter_map(|sides| sides[side]) {
                aftermath.images.add(&entry.version, || copies.content(&entry));
            }
        }
        for (dir, count) in &self.delta.ignored {
            let dir =
                if aftermath.ignored.len() < MAX_IGNORED_DIRS { dir } else { &index.workspace };
            *aftermath.ignored.entry(dir.to_string_lossy().into_owned()).or_default() += count;
        }
        let instructions = log.before.into_iter().filter(|(path, before)| {
            let mut stats = index.get(path).into_iter().chain(before);
            stats.find(|stat| stat.kind != Kind::Directory).is_some_and(|stat| {
                self.sentry.reach.writes(path)
                    && !git::in_dot_git(path)
                    && self.sentry.is_instructions(index, path, stat.kind)
            })
        });
        let instructions = instructions.map(|(path, _)| path);
        aftermath.instructions_changed =
            instructions.chain(self.sentry.instructions_changed_by_link()).collect();
        aftermath.instructions_changed.sort();
        aftermath.instructions_changed.dedup();
        aftermath
    }
}
