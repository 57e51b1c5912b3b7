//! Copies the person's global git settings, file for file, so that git itself still weighs each
//! conditional include. What would need their keys leads to the broker instead.

use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use vouchsafe_common::disk;
use vouchsafe_common::paths::without_dots;
use vouchsafe_common::text::shell_quote;
use vouchsafe_policy::{is_secret_name, names_the_secret_itself};
use vouchsafe_sandbox::gitfiles::config::{Config, Key, MAX_CONFIG, render};
use vouchsafe_sandbox::gitfiles::credentials::without_credentials;

use super::scrub::{Fate, Scrubber, host_in};
use super::tools::real_place;
use crate::workspace::Sources;
use crate::workspace::git::{MOUNTED_AT, OWN_SETTINGS, is_command, path_value, scripts};

/// The first argument with which git runs vouchsafe in place of `ssh`, and as its credential helper.
pub const AS_SSH: &str = "--inside-ssh";
pub const AS_HELPER: &str = "--inside-login";
/// What git takes for the key that `gpg.ssh.defaultKeyCommand` gives.
pub(crate) const DEFAULT_KEY: &str = "ssh-default";

const MAX_FILES: usize = 100;
/// Each names a file that git only reads.
#[rustfmt::skip]
const FILES: [&str; 8] = [
    "core.attributesfile", "commit.template", "blame.ignorerevsfile", "mailmap.file", "diff.orderfile",
    "gpg.ssh.allowedsignersfile", "gpg.ssh.revocationfile", "format.signaturefile",
];
const DIRECTORIES: [&str; 2] = ["core.hookspath", "init.templatedir"];

#[derive(Default)]
pub(super) struct GitSettings {
    /// Each with its name in the directory at [`MOUNTED_AT`].
    pub files: Vec<(String, Vec<u8>)>,
    /// The hooks and scripts that the settings name.
    pub shown: Vec<PathBuf>,
    pub has_helper: bool,
}

struct Copier<'a, 'b> {
    copy: GitSettings,
    /// The files whose includes are being followed.
    open: Vec<PathBuf>,
    workspace: &'a Path,
    sources: &'a mut Sources,
    scrubber: &'a mut Scrubber<'b>,
}

/// `program` is vouchsafe's own.
pub(super) fn copy(
    program: Option<&Path>,
    workspace: &Path,
    sources: &mut Sources,
    scrubber: &mut Scrubber<'_>,
) -> GitSettings {
    let tops = match scrubber.env.get("GIT_CONFIG_GLOBAL") {
        Some(file) => vec![PathBuf::from(file)],
        None => vec![real_place(".config/git/config", scrubber), scrubber.home.join(".gitconfig")],
    };
    let attributes = real_place(".config/git/attributes", scrubber);
    let mut copier =
        Copier { copy: GitSettings::default(), open: Vec::new(), workspace, sources, scrubber };
    let mut top = Vec::from_iter(
        copier.plain_file(&attributes).map(|it| (Key::new("core", "attributesfile"), it.into())),
    );
    for file in tops {
        top.extend(
            copier.settings_file(&file).map(|name| (Key::new("include", "path"), name.into())),
        );
    }
    // Git reads the machine's own file itself, but a helper there is the person's too.
    let system = disk::read_through_links("/etc/gitconfig".as_ref(), MAX_CONFIG)
        .and_then(|it| Config::parse(&it));
    copier.copy.has_helper |= system.is_ok_and(|it| it.last("credential", "helper").is_some());
    top.extend(program.map(brokered).into_iter().flatten());
    copier.copy.files.push((OWN_SETTINGS.to_owned(), rendered(&top)));
    copier.copy
}

fn rendered(settings: &[(Key, BString)]) -> Vec<u8> {
    render(settings.iter().map(|(key, value)| (key, value)))
}

pub(super) fn ssh_command(program: &Path) -> String {
    format!("{} {AS_SSH}", shell_quote(&program.to_string_lossy()))
}

fn brokered(program: &Path) -> Vec<(Key, BString)> {
    let ssh = ssh_command(program);
    let program = program.to_string_lossy();
    let quoted = shell_quote(&program);
    let signers = ["openpgp", "x509", "ssh"].map(|format| {
        (
            Key { subsection: Some(format.into()), ..Key::new("gpg", "program") },
            program.as_ref().into(),
        )
    });
    let rest = [
        (Key::new("core", "sshcommand"), ssh.into()),
        (Key::new("ssh", "variant"), "ssh".into()),
        // An empty value takes back the helpers before it.
        (Key::new("credential", "helper"), "".into()),
        (Key::new("credential", "helper"), format!("!{quoted} {AS_HELPER}").into()),
    ];
    signers.into_iter().chain(rest).collect()
}

impl Copier<'_, '_> {
    fn add(&mut self, bytes: Vec<u8>) -> String {
        let name = format!("{OWN_SETTINGS}-{}", self.copy.files.len());
        self.copy.files.push((name.clone(), bytes));
        format!("{MOUNTED_AT}/{name}")
    }

    fn read(&mut self, file: &Path) -> Option<Vec<u8>> {
        self.sources.add(file);
        self.scrubber.start_file(file, &["git"]);
        self.scrubber.read(file).filter(|_| self.copy.files.len() < MAX_FILES)
    }

    /// Gives where commands find it.
    fn plain_file(&mut self, file: &Path) -> Option<String> {
        let bytes = self.read(file)?;
        Some(self.add(bytes))
    }

    fn settings_file(&mut self, file: &Path) -> Option<String> {
        let bytes = self.read(file).filter(|_| self.open.len() < 10)?;
        let Ok(config) = Config::parse(&bytes) else {
            self.scrubber.leave_out("All", "it has a mistake");
            return None;
        };
        self.open.push(file.to_owned());
        let copies: Vec<_> = config
            .settings
            .into_iter()
            .filter_map(|(key, value)| self.setting(file, key, &value))
            .collect();
        self.open.pop();
        Some(self.add(rendered(&copies)))
    }

    fn setting(&mut self, file: &Path, mut key: Key, value: &[u8]) -> Option<(Key, BString)> {
        self.scrubber.start_file(file, &["git"]);
        let home = self.scrubber.home;
        let text = value.to_str_lossy();
        let subsection = key.subsection.take().map(|it| it.to_string());
        // A subsection can be an address with a login, so no note names it.
        let name = key.to_string();
        let full_name =
            Key { subsection: subsection.clone().map(Into::into), ..key.clone() }.to_string();
        let path = path_value(value, &file.with_file_name(""), home);
        let is_rooted = text.starts_with(['/', '~']);
        let copy = match (key.section.as_str(), key.name.as_str()) {
            ("include" | "includeif", "path") => self.settings_file(&path)?,
            ("credential", "helper") => {
                self.copy.has_helper |= !text.is_empty();
                return None;
            }
            ("gpg", "defaultkeycommand") => format!("echo key::{DEFAULT_KEY}"),
            ("gpg", "program")
            | ("core", "sshcommand" | "askpass" | "fsmonitor")
            | ("maintenance", _) => return None,
            ("http", "proxy" | "sslcert" | "sslkey" | "cookiefile")
            | ("sendemail" | "imap", _)
            | ("core", "gitproxy") => {
                self.scrubber
                    .leave_out(&name, "it would hand over a secret, or go around the proxy");
                return None;
            }
            ("http", "extraheader") => self.header(subsection.as_deref(), &text),
            ("http", "sslcainfo") => match self.scrubber.setting("sslcainfo", &text, None) {
                Fate::Kept(kept) => kept,
                Fate::Dropped => return None,
            },
            ("user", "signingkey") if is_rooted => path.display().to_string(),
            ("user", "signingkey") => text.into_owned(),
            _ if is_rooted && FILES.contains(&&*full_name) && !path.starts_with(self.workspace) => {
                self.plain_file(&path).unwrap_or_else(|| path.display().to_string())
            }
            _ if is_rooted
                && (FILES.contains(&&*full_name) || DIRECTORIES.contains(&&*full_name)) =>
            {
                self.sources.add(&path);
                self.copy.shown.push(path.clone());
                path.display().to_string()
            }
            _ => self.other(&key, &name, &text)?,
        };
        key.subsection = subsection.map(|it| match key.section.as_str() {
            "includeif" => condition(&it, file, home).into(),
            _ => self.scrubber.text(&name, &it).into(),
        });
        Some((key, copy.into()))
    }

    fn other(&mut self, key: &Key, name: &str, text: &str) -> Option<String> {
        if is_command(key, text.as_bytes()) {
            let home = self.scrubber.home;
            let named = scripts(text.replace("$HOME/", "~/").as_bytes(), home, home);
            self.copy.shown.extend(named.into_iter().filter(|it| it.is_file()));
        }
        let copy = self.scrubber.text(name, text);
        // What is left once the addresses have their stand-ins.
        let holds_a_secret = copy == text
            && without_credentials(format!("{} = {text}", key.name).as_bytes()).is_some();
        if holds_a_secret
            || key.section != "alias" && names_the_secret_itself(&key.name) && text.len() >= 12
        {
            self.scrubber.leave_out(name, "it holds a secret");
            return None;
        }
        Some(copy)
    }

    fn header(&mut self, address: Option<&str>, header: &str) -> String {
        match header.split_once(':') {
            Some((name, value)) if is_secret_name(name) || name.eq_ignore_ascii_case("cookie") => {
                format!(
                    "{name}: {}",
                    self.scrubber.in_header(name, address.and_then(host_in), value.trim())
                )
            }
            _ => self.scrubber.text("http.extraHeader", header),
        }
    }
}

/// A copy lies elsewhere, and a command may have another `HOME`.
fn condition(condition: &str, file: &Path, home: &Path) -> String {
    let Some((kind @ ("gitdir" | "gitdir/i"), glob)) = condition.split_once(':') else {
        return condition.to_owned();
    };
    match glob.split_once('/') {
        Some(("~", rest)) => format!("{kind}:{}/{rest}", home.display()),
        Some((".", rest)) => {
            format!("{kind}:{}/{rest}", without_dots(&file.with_file_name("")).display())
        }
        _ => condition.to_owned(),
    }
}
