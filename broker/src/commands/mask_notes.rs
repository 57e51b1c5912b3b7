//! Tells the model which files were kept from a command.

use std::path::{Path, PathBuf};

use vouchsafe_common::paths::shown;
use vouchsafe_common::text::{clip, shell_quote};
use vouchsafe_sandbox::gitfiles::loose_id;
use vouchsafe_sandbox::gitfiles::masked::holds_objects;

const OBJECTS: &str = " Git's objects among them hold secret files that the person stashed or staged, \
    so `git gc` and `git fsck` fail here, as does a diff or a reset while one is staged; `git restore --staged FILE` unstages it. The repository is not damaged. If git misses any other \
    object, the person's own `git gc` mends that.";

/// The paths that were kept from a command.
pub struct Masks<'a> {
    pub workspace: &'a Path,
    pub paths: &'a [PathBuf],
}

impl<'a> Masks<'a> {
    pub fn named_in(&self, texts: [&str; 2]) -> Option<&'a PathBuf> {
        let is_named = |path: &&PathBuf| {
            let spellings = [Some(shown(self.workspace, path)), loose_id(path)];
            spellings.iter().flatten().any(|name| texts.iter().any(|it| names(it, name)))
        };
        // Git names an object only when it cannot read it.
        self.paths.iter().filter(is_named).min_by_key(|it| !holds_objects(it))
    }

    /// `secret` is the one to offer a grant for.
    pub fn note(&self, secret: Option<&PathBuf>) -> String {
        let list = self.list();
        let Some(file) = secret else {
            return format!(
                "Masked from commands, as a host socket or by a rule on reading: {list}"
            );
        };
        let flag = shell_quote(&format!("read:{}", shown(self.workspace, file)));
        let is_an_object = self.paths.iter().any(|it| holds_objects(it));
        let objects = if is_an_object { OBJECTS } else { "" };
        format!(
            "Rule `secret-file` masks {list} from commands.{objects} If one is needed, the narrowest grant is --grant {flag}"
        )
    }

    /// For masked files that are read as git has them.
    pub fn substitutes(&self) -> Option<String> {
        let flag = shell_quote(&format!("read:{}", shown(self.workspace, self.paths.first()?)));
        Some(format!(
            "Rule `secret-file`: commands see {} as git has it, without the person's changes, and \
             cannot change it. If those are needed, the narrowest grant is --grant {flag}",
            self.list()
        ))
    }

    pub fn for_question(&self) -> Option<String> {
        let list = self.list();
        let first = shown(self.workspace, self.paths.first()?);
        Some(format!("It cannot read {list}. /boundaries grant read:{first} would let it."))
    }

    fn list(&self) -> String {
        let first = self.paths.iter().take(3).map(|path| clip(&shown(self.workspace, path), 200));
        let first: Vec<_> = first.collect();
        first.join(", ") + if self.paths.len() > first.len() { " and others" } else { "" }
    }
}

/// Whether `text` has the whole name, and not `.env` as a part of `os.environ` or `process.env`.
fn names(text: &str, name: &str) -> bool {
    let joins = |it: char| it.is_alphanumeric() || it == '_' || it == '-';
    text.match_indices(name).any(|(at, _)| {
        let after = &text[at + name.len()..];
        !text[..at].ends_with(joins) && !after.trim_start_matches('.').starts_with(joins)
    })
}
