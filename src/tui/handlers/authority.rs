//! The commands that change authority. Each hands its keystroke to the broker as the grantor.

use vouchsafe_broker::{Grant, Grantor, Lifetime, now};
use vouchsafe_common::paths::resolve;
use vouchsafe_common::text::count;
use vouchsafe_policy::{
    AbsPath, Capability, Invalid, LayerKind, Profile, Rule, Scope, Subject, Trust, TrustRule,
    Verdict,
};

use super::words::{expiry, keep_flag, on_off};
use super::{App, Done, first_word, refuse, usage};
use crate::commands::Command;
use crate::session::{Request, SessionError};
use crate::tui::draw::Role;
use crate::views::{Permissions, Vouched, expansion};

impl From<Invalid> for SessionError {
    fn from(invalid: Invalid) -> Self {
        refuse(invalid.0)
    }
}

impl App {
    pub(super) fn grant(&self, grant: Grant, by: Grantor, lifetime: Lifetime) -> Done {
        self.send(Request::Grant { grants: vec![grant], by, lifetime });
        Ok(())
    }

    fn path(&self, written: &str) -> Result<AbsPath, Invalid> {
        resolve(&self.launch.workspace.expand(written, &self.launch.dirs.home))
    }

    fn subject(&self, written: &str) -> Result<Subject, Invalid> {
        if written.starts_with("net:") || written.starts_with("extension:") {
            written.parse()
        } else {
            self.path(written).map(Subject::Path)
        }
    }

    pub(super) fn list(&mut self, entries: Vec<String>, none: &str) -> Done {
        if entries.is_empty() {
            self.feed.note(Role::Dim, none);
        }
        entries.iter().for_each(|entry| self.feed.note(Role::Text, &entry.replace('\n', "\\n")));
        Ok(())
    }

    /// The path is taken verbatim, unless only its trimmed form exists.
    pub(super) fn add_dir(&mut self, written: &str, by: Grantor) -> Done {
        let path = self.path(written).ok().filter(|path| path.exists());
        let path = path.map_or_else(|| self.path(written.trim()), Ok)?;
        self.grant(Grant::AddDirectory(path), by, Lifetime::Session)
    }

    pub(super) fn trust(&mut self, words: &str, by: Grantor) -> Done {
        let (authority, (written, lifetime)) = (&self.state.authority, keep_flag(words));
        match &*written.to_lowercase() {
            "" if lifetime == Lifetime::Workspace => Err(usage(Command::Trust)),
            "" => {
                let rules =
                    authority.trust_rules().map(|it| format!("{} {}", it.trust, it.subject));
                let taint = authority.taint.iter().map(|source| format!("tainted by {source}"));
                let marks = Some(authority.marks.len()).filter(|it| *it > 0);
                let marks =
                    marks.map(|it| format!("{}; see /trust changes", count(it, "marked file")));
                self.list(
                    rules.chain(taint).chain(marks).collect(),
                    "No trust rules, so everything is untrusted. /trust . trusts the workspace.",
                )
            }
            "conversation" if !authority.tainted() => {
                self.list(Vec::new(), "The conversation is not tainted.")
            }
            "conversation" => {
                let sources: Vec<_> = authority.taint.iter().cloned().collect();
                let grants = sources.iter().cloned().map(Grant::Endorse).collect();
                self.send(Request::Grant { grants, by, lifetime: Lifetime::Session });
                if self.require_room_to_ask().is_ok() {
                    self.ask_about_marks_among(&sources, None);
                }
                Ok(())
            }
            "changes" => self.trust_changes(),
            _ => {
                let subject = self.subject(written)?;
                let needs_rule = lifetime == Lifetime::Workspace
                    || authority.trust_of(&subject) == Trust::Untrusted;
                if let Subject::Path(path) = &subject
                    && self.trust_marked(path, &by)?
                    // A list of marked commits goes with its mark.
                    && (!needs_rule || path.starts_with(&self.launch.dirs.state))
                {
                    return Ok(());
                }
                self.grant(Grant::Trust(TrustRule { subject, trust: Trust::Trusted }), by, lifetime)
            }
        }
    }

    pub(super) fn untrust(&mut self, words: &str, by: Grantor) -> Done {
        let (written, lifetime) = keep_flag(words);
        let rule = TrustRule { subject: self.subject(written)?, trust: Trust::Untrusted };
        self.grant(Grant::Trust(rule), by, lifetime)
    }

    pub(super) fn vouch(&mut self, words: &str, by: Grantor) -> Done {
        match first_word(words) {
            _ if words.is_empty() => {
                let vouches = Vouched::all(&self.state).into_iter().map(|it| it.to_string());
                self.list(vouches.collect(), "No vouched commands. /vouch COMMAND adds one.")
            }
            (word, id) if word == "revoke" => self.revoke(id, by, Command::Vouch),
            // Only in front, because a command may well end in `--keep`.
            (word, command) if word == "--keep" => {
                self.grant(Grant::Vouch(command.to_owned()), by, Lifetime::Workspace)
            }
            _ => self.grant(Grant::Vouch(words.to_owned()), by, Lifetime::Session),
        }
    }

    fn revoke(&self, id: &str, by: Grantor, command: Command) -> Done {
        if id.is_empty() {
            return Err(usage(command));
        }
        self.grant(Grant::Revoke(id.to_owned()), by, Lifetime::Session)
    }

    pub(super) fn boundaries(&mut self, words: &str, by: Grantor) -> Done {
        let (verb, rest) = first_word(words);
        match (verb.as_str(), rest) {
            ("" | "list", "") => {
                let authority = &self.state.authority;
                let at = now();
                let listed = authority.expansions.iter().map(|it| {
                    let active = authority.active_expansions(at).any(|active| active.id == it.id);
                    format!("{} ({})", expansion(it), if active { "active" } else { "expired" })
                });
                self.list(
                    listed.collect(),
                    "No boundary expansions. /boundaries grant SCOPE adds one.",
                )
            }
            ("revoke", id) => self.revoke(id, by, Command::Boundaries),
            ("grant", rest) if !rest.is_empty() => {
                let (rest, kept_last) = keep_flag(rest);
                let (rest, expires_at) = match rest.rsplit_once(" --for") {
                    Some((rest, span)) => {
                        (rest, Some(expiry(span.trim_start_matches('=').trim())?))
                    }
                    None => (rest, None),
                };
                let (scope, lifetime) = keep_flag(rest);
                let lifetime = if kept_last == Lifetime::Workspace { kept_last } else { lifetime };
                let scope = Scope::parse_with(scope, |path| self.path(path))?;
                self.grant(Grant::Expand { scope, expires_at }, by, lifetime)
            }
            _ => Err(usage(Command::Boundaries)),
        }
    }

    pub(super) fn work_mode(&mut self, words: &str, by: Grantor) -> Done {
        if words.is_empty() {
            let mode = crate::views::meaning::mode(self.state.authority.mode);
            return self.list(vec![format!("The mode is {mode}. Shift-Tab switches it.")], "");
        }
        self.grant(Grant::Mode(words.parse()?), by, Lifetime::Session)
    }

    pub(super) fn allow_code(&mut self, words: &str, by: Grantor) -> Done {
        let on = on_off(words).ok_or_else(|| usage(Command::AllowCode))?;
        let authority = &self.state.authority;
        let has = |verdict, in_session: bool| {
            let layers = authority.policy.layers.iter();
            let layers = layers.filter(|it| (it.kind == LayerKind::Session) == in_session);
            let rule = (verdict, Rule::whole(Capability::Command));
            layers.flat_map(|it| &it.rules).any(|it| *it == rule)
        };
        // A session has one rule for commands, so either word would replace this one.
        if has(Verdict::Deny, true) {
            return Err(refuse(
                "Commands are denied. /permissions reset command lifts that.".to_owned(),
            ));
        }
        // An ask rule overrides vouches too, so off sets one only where nothing less would hold.
        let needs_rule = authority.profile() > Profile::Manual
            || has(Verdict::Allow, false)
            || has(Verdict::Ask, true);
        let verdict = if on { Some(Verdict::Allow) } else { needs_rule.then_some(Verdict::Ask) };
        self.grant(Grant::Rule(Capability::Command, verdict), by, Lifetime::Session)
    }

    pub(super) fn permissions(&mut self, words: &str, by: Grantor) -> Done {
        let (verb, rest) = first_word(words);
        let grant = match verb.as_str() {
            "" => return self.show(&Permissions::of(&self.stored()?)?),
            "profile" => Grant::Profile(rest.parse()?),
            "sensitive" => {
                Grant::SensitiveTransfer(on_off(rest).ok_or_else(|| usage(Command::Permissions))?)
            }
            "reset" => Grant::Rule(rest.parse()?, None),
            "allow" | "ask" | "deny" => Grant::Rule(rest.parse()?, Some(verb.parse()?)),
            _ => return Err(usage(Command::Permissions)),
        };
        self.grant(grant, by, Lifetime::Session)
    }
}
