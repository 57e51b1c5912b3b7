//! `/sessions`, `/resume`, `/fork`, `/clear` and `/rename`.

use vouchsafe_broker::{Grantor, JournalError};

use super::{App, Done, refuse};
use crate::history::Budget;
use crate::session::{
    self, AuthorityFlags, Launch, Request, Resume, SessionError, earlier_policy_flag,
};
use crate::tui::Line;
use crate::tui::draw::{Choice, Mode, Picker, Role, truncate};
use crate::tui::menu::{Among, Menu};
use crate::views::{Listed, Sessions, Stored};

const MAX_NAME: usize = 200;

impl App {
    pub(super) fn sessions(&mut self, words: &str) -> Done {
        let (all, query): (Vec<_>, Vec<_>) =
            words.split_whitespace().partition(|word| word.eq_ignore_ascii_case("--all"));
        let within = all.is_empty().then_some(&self.launch.workspace);
        let mut found = Sessions::list(&self.launch.dirs.store(), within, &query.join(" "))?;
        found.add_live(&self.live_sessions());
        if found.sessions.is_empty() {
            return self.show(&found);
        }
        for id in &found.unreadable {
            self.feed.note(Role::Warn, &format!("Session {id} cannot be read."));
        }
        // There the picker has room for one row at a time.
        if self.mode == Mode::Plain {
            self.show(&Sessions { unreadable: Vec::new(), ..found.clone() })?;
        }
        let row = |it: &Listed| Choice {
            label: truncate(Line::from(it.title()), self.feed.pen.width * 9 / 20).to_string(),
            note: it.facts(Some(&self.session.id)),
        };
        let first = found.sessions.iter().position(|it| !it.open).unwrap_or(0);
        let details = found.sessions.iter().map(|it| {
            let parent = it.forked_from.as_ref().map(|id| format!(", forked from {id}"));
            let id = &it.session_id;
            let parent = parent.unwrap_or_default();
            let place = &it.workspace_root;
            vec![it.title(), format!("{id}{parent}"), format!("in {place}")]
        });
        let rows = found.sessions.iter().map(row).collect();
        let title = match found.sessions.iter().any(|it| it.live.is_some()) {
            true => "Resume a session (Ctrl-K pins or unpins it, Ctrl-X closes it)",
            false => "Resume a session",
        };
        let picker = Picker::new(title, rows, first).with_details(details.collect());
        let ids = found.sessions.into_iter().map(|it| it.session_id).collect();
        self.menus.push(Menu::Pick { picker, among: Among::Sessions(ids) });
        Ok(())
    }

    /// The session keeps its own limits and `--policy`. Where it has none, the present ones hold.
    pub(in crate::tui) fn resume(&mut self, given: &str, by: Grantor) -> Done {
        if given.is_empty() {
            return self.sessions("");
        }
        let id = self.launch.find_session(given, session::Among::Conversations)?;
        if id == self.session.id {
            self.feed.note(Role::Dim, "You are in that session already.");
            return Ok(());
        }
        let has_its_own = || {
            let state = Stored::read(&self.launch.dirs.store(), &id).and_then(|it| it.state());
            state.is_ok_and(|state| earlier_policy_flag(&state.authority).is_some())
        };
        let policy = earlier_policy_flag(&self.state.authority).filter(|_| !has_its_own());
        let limits = self.state.budget.allowances();
        let earlier = self.switch(Resume::Id(id.clone()), policy)?;
        let own = self.state.budget.allowances();
        let unset = Budget::default().allowances();
        for (allowance, own) in limits.into_iter().zip(own) {
            if unset.contains(&own) && allowance != own && self.lacks_input().is_none() {
                self.send(Request::Budget { allowance, by: by.again() });
            }
        }
        self.feed.note(Role::Good, &format!("Resumed {id}.\n/resume {earlier} goes back."));
        Ok(())
    }

    pub(super) fn fork(&mut self) -> Done {
        let this = Box::new(Resume::Id(self.session.id.clone()));
        let parent = self.switch(Resume::Fork(this), None)?;
        let said =
            format!("You are in the fork, {}.\n/resume {parent} goes back.", self.session.id);
        self.feed.note(Role::Good, &said);
        Ok(())
    }

    pub(super) fn rename(&mut self, name: &str) -> Done {
        if name.chars().count() > MAX_NAME || name.contains('\n') {
            return Err(refuse(format!("A name is one line of at most {MAX_NAME} characters.")));
        }
        self.send(Request::Rename(name.to_owned()));
        self.feed.note(Role::Good, &format!("This session is now named {name}."));
        Ok(())
    }

    /// A launch flag carries over only while it still holds, so clearing never widens anything.
    pub(super) fn clear(&mut self) -> Done {
        self.require_idle()?;
        let flags = &self.launch.flags;
        let authority = &self.state.authority;
        let flags = AuthorityFlags {
            trust: flags
                .trust
                .filter(|trust| *trust == authority.trust_of_path(&self.launch.workspace)),
            mode: flags.mode.filter(|mode| *mode == authority.mode),
            profile: flags.profile.filter(|profile| *profile == authority.profile()),
            policy: earlier_policy_flag(authority),
            sandbox: flags.sandbox,
            ..AuthorityFlags::default()
        };
        let earlier = self.session.id.clone();
        self.restart(Launch { flags, resume: Resume::No, ..self.launch.again() })?;
        self.feed.note(
            Role::Dim,
            &format!("A new session. `vouchsafe --resume {earlier}` returns to the last."),
        );
        Ok(())
    }

    /// Gives the id of the session that was left. This launch's grants were for that one, so the
    /// next gets only those in its own journal.
    fn switch(&mut self, resume: Resume, policy: Option<String>) -> Result<String, SessionError> {
        // In the daemon, a session that is left goes on by itself.
        let would_end = self.seat.is_none() || matches!(resume, Resume::Fork(_));
        if would_end {
            self.require_idle()?;
        }
        if would_end && self.running_jobs() > 0 {
            return Err(refuse("A job is running. /jobs stop ends it first.".to_owned()));
        }
        let sandbox = self.launch.flags.sandbox;
        let flags = AuthorityFlags { sandbox, policy, ..AuthorityFlags::default() };
        let earlier = self.session.id.clone();
        match self.restart(Launch { flags, resume, allowances: Vec::new(), ..self.launch.again() })
        {
            Err(SessionError::Journal(error @ JournalError::Damaged(damage))) => {
                Err(refuse(format!("Not opened: {error}. {}", damage.recovery())))
            }
            restarted => restarted.map(|()| earlier),
        }
    }
}
