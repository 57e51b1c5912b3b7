//! The person's git settings for one checkout, as their own git finds them.
//!
//! Which key signs, and which program runs, is never taken from the command that asks.

use std::io;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use bstr::ByteSlice;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use vouchsafe_common::cancel::Cancel;
use vouchsafe_policy::Host;

use super::program::run;
use crate::egress::{Secret, host_of};
use crate::host::Launcher;

pub(crate) struct PersonGit {
    settings: Vec<Setting>,
    /// Whether the repository's own settings are believed too.
    is_trusted: bool,
}

struct Setting {
    is_of_repository: bool,
    key: String,
    value: String,
}

impl PersonGit {
    /// Listing its settings makes git run no program of the repository's.
    pub fn read(
        launcher: &Launcher,
        dir: &Path,
        is_trusted: bool,
        cancel: &Cancel,
    ) -> io::Result<Self> {
        let mut git = launcher.command("git");
        let listed = run(
            git.arg("-C")
                .arg(dir)
                .args(["config", "--list", "--show-scope", "-z"])
                .current_dir("/"),
            &[],
            cancel,
        )?;
        if !listed.has_succeeded {
            return Err(io::Error::other(
                "git cannot list your settings; it must be 2.26 or later",
            ));
        }
        let fields: Vec<_> = listed.output.split_str("\0").map(|it| it.to_str_lossy()).collect();
        let settings = fields.chunks_exact(2).map(|entry| {
            let (key, value) = entry[1].split_once('\n').unwrap_or((&entry[1], "true"));
            let is_of_repository = !["system", "global", "command"].contains(&&*entry[0]);
            Setting { is_of_repository, key: key.to_owned(), value: value.to_owned() }
        });
        Ok(Self { settings: settings.collect(), is_trusted })
    }

    fn believed(&self) -> impl DoubleEndedIterator<Item = &Setting> {
        self.settings.iter().filter(|it| self.is_trusted || !it.is_of_repository)
    }

    /// The last value of any of these keys, which are in lower case.
    pub fn get(&self, keys: &[&str]) -> Option<&str> {
        self.believed().rfind(|it| keys.contains(&&*it.key)).map(|it| it.value.as_str())
    }

    /// Each of `section.*.name`, with what the star stands for.
    fn all<'a>(
        &'a self,
        section: &'a str,
        name: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.settings.iter().filter_map(move |it| {
            let middle = it.key.strip_prefix(section)?.strip_suffix(name)?.strip_prefix('.')?;
            Some((middle.strip_suffix('.').unwrap_or(middle), it.value.as_str()))
        })
    }

    /// Of its remotes and submodules.
    pub fn written_addresses(&self) -> impl Iterator<Item = &str> {
        let keys = [("remote", "url"), ("remote", "pushurl"), ("submodule", "url")];
        keys.into_iter()
            .flat_map(|(section, name)| self.all(section, name))
            .map(|(_, address)| address)
    }

    /// An address, and all that `insteadOf` may make of it.
    pub fn spellings(&self, address: &str) -> Vec<String> {
        let rewrites = self.all("url", "insteadof").chain(self.all("url", "pushinsteadof"));
        let rewritten =
            rewrites.filter_map(|(new, old)| Some(format!("{new}{}", address.strip_prefix(old)?)));
        rewritten.chain([address.to_owned()]).collect()
    }

    pub fn has_helper(&self) -> bool {
        self.believed().any(|it| {
            it.key.starts_with("credential.") && it.key.ends_with(".helper") && !it.value.is_empty()
        })
    }

    /// A login that the settings themselves hold, as a CI job's checkout leaves one.
    pub fn login_for(&self, host: &Host) -> Option<Secret> {
        let for_host = |address: &str| {
            Url::parse(address).ok().filter(|it| host_of(it).as_ref() == Some(host))
        };
        // Each as it is written: joined to a command's own address, a login could come to be another host's.
        let bases = self
            .all("url", "insteadof")
            .chain(self.all("url", "pushinsteadof"))
            .map(|(base, _)| base);
        let in_address = self.written_addresses().chain(bases).find_map(|address| {
            let url = for_host(address)
                .filter(|it| it.password().is_some() || it.username().len() >= 20)?;
            let [user, value] = [url.username(), url.password().unwrap_or_default()]
                .map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
            Some(Secret { user: Some(user), value })
        });
        in_address.or_else(|| {
            let mut headers =
                self.all("http", "extraheader").filter(|(address, _)| for_host(address).is_some());
            headers.find_map(|(_, header)| {
                let (start, encoded) = header.rsplit_once(' ')?;
                let login = BASE64_STANDARD.decode(encoded).ok();
                let login = login.filter(|_| start.eq_ignore_ascii_case("authorization: basic"))?;
                let (user, value) = login.to_str().ok()?.split_once(':')?;
                Some(Secret { user: Some(user.to_owned()), value: value.to_owned() })
            })
        })
    }
}
