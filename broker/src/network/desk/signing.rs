//! Has the person's own signer sign a commit or a tag of their own identity, and nothing else.

use std::fs;
use std::io;

use bstr::ByteSlice;
use gix_index::hash::Kind;
use gix_object::{CommitRef, TagRef};
use vouchsafe_journal::Hash;
use vouchsafe_policy::{CredentialFacts, Signed};

use super::wire::Frame;
use super::{Desk, failed};
use crate::credentials::program::{Printed, run};
use crate::refusal::Refusal;
use crate::setup::git::DEFAULT_KEY;
use crate::workspace::git::path_value;

/// What a well-formed object is, and its committer or tagger as `Name <address>`.
pub(crate) fn examine(object: &[u8]) -> Option<(Signed, String)> {
    let (head, _message) = object.split_once_str("\n\n")?;
    let first = head.lines().next()?;
    let hash = Kind::from_hex_len(first.len() - first.find_byte(b' ')? - 1)?;
    // With a second of these, a reader could take it for another person's.
    let is_single =
        |name: &str| head.lines().filter(|line| line.starts_with_str(name)).count() == 1;
    let (kind, signer) = match CommitRef::from_bytes(object, hash) {
        Ok(commit) if is_single("committer") && is_single("author") => {
            (Signed::Commit, commit.committer().ok()?)
        }
        Err(_) if is_single("tagger") => {
            (Signed::Tag, TagRef::from_bytes(object, hash).ok()?.tagger().ok()??)
        }
        _ => return None,
    };
    (!object.contains(&0))
        .then(|| (kind, format!("{} <{}>", signer.name.trim().as_bstr(), signer.email)))
}

impl Desk<'_> {
    pub(super) fn sign(&self, wanted_key: &str, object: &[u8]) -> Result<u8, Refusal> {
        let not_signed = |why: &str| Refusal::denied(format!("Not signed: {why}."));
        let (kind, identity) =
            examine(object).ok_or_else(|| not_signed("it is no well-formed commit or tag"))?;
        if Some(&identity) != self.identity().as_ref() {
            return Err(not_signed(
                "its committer or tagger is not the person, as their settings name them",
            ));
        }
        let is_ssh = self.git.get(&["gpg.format"]) == Some("ssh");
        let key = match self.git.get(&["user.signingkey"]) {
            Some(key) if key.starts_with(['/', '~']) => {
                path_value(key.as_bytes(), &self.root, &self.lender.hosts.caller.broker.ground.home)
                    .display()
                    .to_string()
            }
            Some(key) => key.trim_start_matches("key::").to_owned(),
            None if is_ssh => DEFAULT_KEY.to_owned(),
            None => identity,
        };
        if key.trim() != wanted_key.trim() {
            return Err(not_signed("it asks for another key than the person's settings name"));
        }
        let facts = CredentialFacts::of_signing(kind);
        let subject = object
            .split_once_str("\n\n")
            .and_then(|(_, message)| message.lines().next())
            .unwrap_or_default();
        let subject = vouchsafe_common::text::clip(&subject.to_str_lossy(), 100);
        let origin = format!("your signing key, for \"{subject}\"");
        let summary = format!(" whose unsigned text has SHA-256 {}: {subject}", Hash::of(object));
        let _permitted = self.lender.authorize(facts, &origin, &summary)?.redeem();

        let signed = if is_ssh {
            self.sign_with_ssh(&key, object)
        } else {
            self.sign_with_gpg(&key, object)
        };
        let Printed { has_succeeded, output, errors } =
            signed.map_err(|why| failed(format!("Not signed: {why}")))?;
        self.reply(&Frame::Output(output))?;
        self.reply(&Frame::Errors(errors))?;
        Ok(u8::from(!has_succeeded))
    }

    fn identity(&self) -> Option<String> {
        let env = &self.lender.hosts.caller.broker.env;
        let part = |variable, keys: [&str; 2]| {
            env.text(variable).or_else(|| {
                keys.into_iter().find_map(|key| self.git.get(&[key])).map(str::to_owned)
            })
        };
        let name = part("GIT_COMMITTER_NAME", ["committer.name", "user.name"])?;
        let address = part("GIT_COMMITTER_EMAIL", ["committer.email", "user.email"])?;
        // Git trims these from a name's ends.
        let trimmed = |text: &str| text.trim_matches([' ', ',', ':', ';', '"', '\'']).to_owned();
        Some(format!("{} <{}>", trimmed(&name), trimmed(&address)))
    }

    fn signer(&self, keys: &[&str], usual: &str) -> std::process::Command {
        let program = self.git.get(keys).unwrap_or(usual);
        let mut command = match program.strip_prefix("~/") {
            Some(rest) => {
                self.launcher.command(self.lender.hosts.caller.broker.ground.home.join(rest))
            }
            None => self.launcher.command(program),
        };
        // A relative path in the settings must not lead to a file that a command wrote.
        command.current_dir("/");
        command
    }

    fn sign_with_gpg(&self, key: &str, object: &[u8]) -> io::Result<Printed> {
        let mut signer = match self.git.get(&["gpg.format"]) {
            Some("x509") => self.signer(&["gpg.x509.program"], "gpgsm"),
            _ => self.signer(&["gpg.program", "gpg.openpgp.program"], "gpg"),
        };
        run(signer.args(["--status-fd=2", "-bsau", key]), object, &self.lender.hosts.ended)
    }

    /// With files, as git gives them. Password managers' signers take nothing else.
    fn sign_with_ssh(&self, key: &str, object: &[u8]) -> io::Result<Printed> {
        let cancel = &self.lender.hosts.ended;
        let key = match self.git.get(&["gpg.ssh.defaultkeycommand"]).filter(|_| key == DEFAULT_KEY)
        {
            Some(line) => {
                let keys = run(
                    self.launcher.command("sh").args(["-c", line]).current_dir("/"),
                    &[],
                    cancel,
                )?
                .output;
                keys.lines()
                    .next()
                    .unwrap_or_default()
                    .to_str_lossy()
                    .trim_start_matches("key::")
                    .to_owned()
            }
            None => key.to_owned(),
        };
        // No command can reach vouchsafe's own directory, as one may the machine's `/tmp`.
        let dir = tempfile::tempdir_in(&*self.lender.hosts.caller.broker.dirs.state)?;
        let [key_file, unsigned, signature] =
            ["key", "object", "object.sig"].map(|it| dir.path().join(it));
        let mut signer = self.signer(&["gpg.ssh.program"], "ssh-keygen");
        signer.args(["-Y", "sign", "-n", "git", "-f"]);
        match key.starts_with('/') {
            true => signer.arg(key),
            false => fs::write(&key_file, key).map(|()| signer.arg(key_file).arg("-U"))?,
        };
        fs::write(&unsigned, object)?;
        let printed = run(signer.arg(unsigned), &[], cancel)?;
        Ok(Printed { output: fs::read(signature).unwrap_or_default(), ..printed })
    }
}

#[test]
fn only_a_well_formed_commit_or_tag_has_a_signer() {
    let id = "1".repeat(40);
    let commit = format!("tree {id}\nauthor A <a@x> 1 +0000\ncommitter C <c@x> 1 +0000\n\nText\n");
    let tag = format!("object {id}\ntype commit\ntag v1\ntagger T <t@x> 1 +0000\n\nText\n");
    assert_eq!(examine(commit.as_bytes()), Some((Signed::Commit, "C <c@x>".into())));
    assert_eq!(examine(tag.as_bytes()), Some((Signed::Tag, "T <t@x>".into())));
    let twice = commit.replace("\n\n", "\ncommitter D <d@x> 1 +0000\n\n");
    for other in [
        "",
        "I owe you\n\nmuch",
        "certificate version 0.1\n\n",
        &twice,
        &commit[5..],
        &(commit.clone() + "\0"),
    ] {
        assert_eq!(examine(other.as_bytes()), None, "{other}");
    }
}
