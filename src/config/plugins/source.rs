//! Where a plugin or a marketplace comes from: a folder, or `URL#REF:FOLDER`.

use std::str::FromStr;
use std::{fmt, io};

use reqwest::Url;
use serde::{Deserialize, Serialize};
use vouchsafe_common::paths::resolve;
use vouchsafe_common::text::{Inert, clip};
use vouchsafe_policy::{AbsPath, Host};

use crate::config::UsageError;
use crate::config::address::host_and_port;

const MAX_SOURCE: usize = 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Source {
    /// As it is on disk, committed or not.
    Folder(AbsPath),
    Git(Repository),
}

/// Every part has been checked, so none can pass for an option or name a program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Repository {
    url: Url,
    place: Place,
    reference: String,
    folder: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Local(AbsPath),
    Remote(Host),
}

impl Repository {
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    pub fn place(&self) -> &Place {
        &self.place
    }

    pub fn reference(&self) -> &str {
        if self.reference.is_empty() { "HEAD" } else { &self.reference }
    }

    /// Empty for the top.
    pub fn folder(&self) -> &str {
        &self.folder
    }
}

impl Source {
    /// As a person writes it. A path starts at `from`, and with a `#` it names a git repository.
    pub fn written(text: &str, from: &AbsPath, home: &AbsPath) -> Result<Self, UsageError> {
        let text = admit(text.trim())?;
        let real = |path| resolve(&from.expand(path, home)).map_err(UsageError::from_cause);
        if is_address(text) {
            return match text.parse()? {
                Self::Git(Repository { place: Place::Local(path), reference, folder, .. }) => {
                    local_repository(&real(path.as_str())?, &format!("{reference}:{folder}"))
                }
                remote => Ok(remote),
            };
        }
        match text.split_once('#') {
            Some((path, within)) if !real(text)?.is_dir() => local_repository(&real(path)?, within),
            _ if text.ends_with(".git") => local_repository(&real(text)?, ""),
            _ => real(text).map(Self::Folder),
        }
    }

    /// What an entry of the index at this source names: a folder inside it, or a repository on a
    /// host. It can name nothing else on this machine.
    pub fn listed(&self, text: &str) -> Result<Self, UsageError> {
        if is_address(admit(text)?) {
            let source: Self = text.parse()?;
            let local = || bad(text, "an index cannot name a path outside itself");
            return source.host().is_some().then_some(source).ok_or_else(local);
        }
        let within = inner_folder(text)
            .filter(|_| !text.starts_with('~'))
            .ok_or_else(|| bad(text, "an index cannot name a path outside itself"))?;
        Ok(match self {
            Self::Folder(path) => {
                Self::Folder(AbsPath::new(path.join(within)).map_err(UsageError::from_cause)?)
            }
            Self::Git(repository) => {
                let folder = format!("{}/{within}", repository.folder).trim_matches('/').to_owned();
                Self::Git(Repository { folder, ..repository.clone() })
            }
        })
    }

    /// Whether they differ by no more than a ref.
    pub fn is_beside(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Git(one), Self::Git(other)) => {
                one.url == other.url && one.folder == other.folder
            }
            _ => self == other,
        }
    }

    pub fn unusable(&self, why: io::Error) -> UsageError {
        UsageError(match why.raw_os_error() {
            Some(libc::ELOOP) => format!("{self} cannot be used: a link leads it elsewhere."),
            Some(libc::ENOTDIR) => format!("{self} cannot be used: it is not a folder."),
            _ => format!("{self} cannot be used: {why}."),
        })
    }

    pub fn host(&self) -> Option<&Host> {
        match self {
            Self::Git(Repository { place: Place::Remote(host), .. }) => Some(host),
            _ => None,
        }
    }
}

/// Whether git would take it for anything but a path.
fn is_address(text: &str) -> bool {
    text.split(['/', '#']).next().is_some_and(|start| start.contains(':'))
}

fn admit(text: &str) -> Result<&str, UsageError> {
    if text.is_empty() || text.len() > MAX_SOURCE || Inert::line(text).to_string() != text {
        return Err(bad(text, &format!("a source is 1 to {MAX_SOURCE} visible characters")));
    }
    if text.starts_with('-') { Err(bad(text, "it looks like an option")) } else { Ok(text) }
}

fn bad(text: &str, why: &str) -> UsageError {
    UsageError(format!("`{}` cannot be used: {why}", Inert::line(&clip(text, 200))))
}

fn inner_folder(text: &str) -> Option<String> {
    let parts: Vec<_> = text.split('/').filter(|it| !["", "."].contains(it)).collect();
    (!text.starts_with('/') && !parts.contains(&"..")).then(|| parts.join("/"))
}

fn local_repository(path: &AbsPath, within: &str) -> Result<Source, UsageError> {
    let url = Url::from_file_path(&**path).map_err(|()| bad(path.as_str(), "it is no path"))?;
    format!("{url}#{within}").parse()
}

impl FromStr for Source {
    type Err = UsageError;

    fn from_str(text: &str) -> Result<Self, UsageError> {
        if admit(text)?.starts_with('/') {
            return AbsPath::new(text).map(Self::Folder).map_err(UsageError::from_cause);
        }
        let (address, within) = text.split_once('#').unwrap_or((text, ""));
        let (reference, folder) = within.split_once(':').unwrap_or((within, ""));
        let schemes = "git is given only https, http and file URLs. For any other, clone it \
                       yourself and name the folder";
        let url = Url::parse(address).map_err(|_| bad(address, schemes))?;
        let place = match url.scheme() {
            "file" => {
                let path = url.to_file_path().ok().and_then(|it| AbsPath::new(it).ok());
                Place::Local(path.ok_or_else(|| bad(address, "write it as file:///PATH"))?)
            }
            // It is not quoted, as it may hold a token.
            _ if url.password().is_some()
                || url.query().is_some()
                || (!url.username().is_empty() && url.scheme() != "ssh") =>
            {
                let why = "A source's URL is stored, so it cannot hold a login or a query. Clone a \
                           private repository yourself, and name the folder.";
                return Err(UsageError(why.to_owned()));
            }
            "https" | "http" => {
                let host = host_and_port(&url);
                let host = host.parse().ok().filter(|_| !host.contains('*'));
                Place::Remote(host.ok_or_else(|| bad(address, "it names no host"))?)
            }
            _ => return Err(bad(address, schemes)),
        };
        let plain = reference.chars().all(|it| it.is_ascii_alphanumeric() || "-_./+".contains(it));
        if !plain || reference.starts_with(['-', '+']) || reference.contains("..") {
            return Err(bad(
                reference,
                "a ref is the name of a branch or tag, or a whole commit id",
            ));
        }
        let folder = inner_folder(folder).ok_or_else(|| bad(folder, "it leaves the repository"))?;
        Ok(Self::Git(Repository { url, place, reference: reference.to_owned(), folder }))
    }
}

impl fmt::Display for Source {
    fn fmt(&self, to: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(path) => write!(to, "{path}"),
            Self::Git(Repository { url, reference, folder, .. }) => match (&**reference, &**folder)
            {
                ("", "") => write!(to, "{url}"),
                (_, "") => write!(to, "{url}#{reference}"),
                _ => write!(to, "{url}#{reference}:{folder}"),
            },
        }
    }
}

impl TryFrom<String> for Source {
    type Error = UsageError;

    fn try_from(text: String) -> Result<Self, UsageError> {
        text.parse()
    }
}

impl From<Source> for String {
    fn from(source: Source) -> Self {
        source.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &str) -> Result<Source, UsageError> {
        Source::written(text, &"/no/work".parse().unwrap(), &"/no/home".parse().unwrap())
    }

    #[test]
    fn a_source_reads_back_as_itself() {
        for (text, stored) in [
            ("./a", "/no/work/a"),
            ("~/a b", "/no/home/a b"),
            ("a b#v1", "file:///no/work/a%20b#v1"),
            ("../a.git", "file:///no/a.git"),
            ("file:///no/a#:b", "file:///no/a#:b"),
            ("HTTPS://Git.Invalid/a.git#v1:./b/c/", "https://git.invalid/a.git#v1:b/c"),
        ] {
            let source = written(text).unwrap();
            assert_eq!(source.to_string(), stored);
            assert_eq!(stored.parse::<Source>().unwrap(), source);
        }
    }

    #[test]
    fn a_source_that_could_steer_git_is_refused() {
        for text in [
            "", "--upload-pack=x", "ext::x", "fd::3", "git@git.invalid:a", "ssh://git.invalid/a",
            "git://git.invalid/a", "https://git.invalid/a#--all", "https://git.invalid/a#+a",
            "https://git.invalid/a#a b", "https://git.invalid/a#:../b",
            "https://git.invalid/a#:/b", "https://*.invalid/a", "https://git.invalid/a\nb",
            "file://git.invalid/a",
        ] {
            assert!(written(text).is_err(), "{text}");
        }
        let refusal = written("https://made-up-token@git.invalid/a").unwrap_err().0;
        assert!(refusal.contains("login") && !refusal.contains("made-up-token"));
    }

    #[test]
    fn an_index_names_only_its_own_folders_and_other_hosts() {
        let market = written("https://git.invalid/m#v1:sub").unwrap();
        assert_eq!(market.listed("./a").unwrap().to_string(), "https://git.invalid/m#v1:sub/a");
        assert!(market.listed("https://other.invalid/a").is_ok());
        for market in [market, written("./m").unwrap()] {
            for text in ["../a", "a/../../b", "/etc", "~/a", "file:///a", "FILE:/a"] {
                assert!(market.listed(text).is_err(), "{text}");
            }
        }
    }
}
