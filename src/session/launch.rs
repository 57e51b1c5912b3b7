//! Opens a session, new or resumed, and applies the authority that its launch flags give.

use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use vouchsafe_broker::record::{Log, OwnRule};
use vouchsafe_broker::redact::Masker;
use vouchsafe_broker::workspace::marks::Marks;
use vouchsafe_broker::workspace::{Location, Workspace};
use vouchsafe_broker::{
    Broker, Console, Grant, GrantError, Grantor, Keeper, Kept, Lifetime, Parts, Person, now,
};
use vouchsafe_common::paths::resolve;
use vouchsafe_policy::{AbsPath, Authority, Ground, Mode, Policy, Profile, Trust};
use vouchsafe_sandbox::{Sandbox, TierChoice};

use super::orders::set_budget;
use super::{Event, Live, SessionError, Sink};
use crate::config::{
    Dirs, Env, LaunchSettings, LoadedPolicy, Progressed, SessionKind, Settings, UsageError,
    WorkspaceState,
};
use crate::history::{Allowance, Header, Logged, Record, State, Transcript, Who};
use crate::outbox::{Courier, Outbox};
use crate::provider::Secrets;

/// The running program, even if its file has since been replaced.
pub const OWN_PROGRAM: &str = "/proc/self/exe";
pub(super) const ID_TIME: &str = "%Y%m%d-%H%M%S";

#[derive(Clone, Serialize, Deserialize)]
pub struct Launch {
    pub dirs: Dirs,
    pub env: Env,
    pub workspace: AbsPath,
    pub resume: Resume,
    pub flags: AuthorityFlags,
    /// From `--max-turns` and `--max-usd`.
    pub allowances: Vec<Allowance>,
    /// A daemon reads the files for itself.
    #[serde(skip)]
    pub settings: LaunchSettings,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Resume {
    /// A session of any kind, by its whole id, only to take its changes back.
    ToUndo(String),
    No,
    Latest,
    /// A name, an id or a part of one.
    Id(String),
    /// A copy of that session.
    Fork(Box<Resume>),
}

/// As they were written on the command line. Relative paths start at the workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AuthorityFlags {
    pub trust: Option<Trust>,
    pub add_dirs: Vec<String>,
    pub grants: Vec<String>,
    pub vouches: Vec<String>,
    pub approvals: Vec<String>,
    pub extensions: Vec<String>,
    pub mode: Option<Mode>,
    pub profile: Option<Profile>,
    pub policy: Option<String>,
    pub sandbox: TierChoice,
}

impl Launch {
    /// A new session in this workspace, with no flags.
    pub fn new(dirs: Dirs, env: Env, workspace: AbsPath) -> Self {
        Self {
            dirs,
            env,
            workspace,
            resume: Resume::No,
            flags: AuthorityFlags::default(),
            allowances: Vec::new(),
            settings: LaunchSettings::default(),
        }
    }

    /// A later launch like this one, which reads the settings as they are then.
    pub fn again(&self) -> Self {
        Self { settings: LaunchSettings::default(), ..self.clone() }
    }

    pub fn settings(&self) -> Result<&Settings, UsageError> {
        self.settings.get(&self.dirs)
    }

    pub fn access(&self, settings: &Settings) -> crate::provider::Access {
        crate::provider::Access::new(settings, &self.dirs, &self.env, &self.workspace)
    }

    pub fn marks(&self) -> Marks {
        Marks::new(&self.dirs, &self.workspace)
    }

    #[expect(clippy::disallowed_methods, reason = "opens a session")]
    pub(super) fn open_workspace(
        &self,
        session: &str,
        ground: &Ground,
    ) -> std::io::Result<Workspace> {
        Workspace::open(&Location {
            root: &self.workspace,
            home: &ground.home,
            state: &self.dirs.state,
            workspace_state: &self.dirs.workspace_state(&self.workspace),
            session,
            settings: vouchsafe_broker::settings_files(&self.env, &ground.home),
        })
    }

    pub(super) fn open(
        &self,
        purpose: SessionKind,
        person: Option<Box<dyn Person>>,
        sink: &Sink,
    ) -> Result<(Console, Courier), SessionError> {
        self.open_sending(sink, |outbox| {
            let ground = self.dirs.ground(self.workspace.clone());
            self.open_on(ground, None, purpose, person, outbox, sink)
        })
    }

    /// With `dry_run_state`, it goes on from that state and not from a journal.
    #[expect(clippy::disallowed_methods, reason = "opens a session")]
    pub(super) fn open_on(
        &self,
        ground: Ground,
        dry_run_state: Option<State>,
        purpose: SessionKind,
        person: Option<Box<dyn Person>>,
        outbox: &Outbox,
        sink: &Sink,
    ) -> Result<Console, SessionError> {
        // First, so that the holder gets ready while the rest is read.
        let sandbox = Sandbox::start_with(Path::new(OWN_PROGRAM), self.flags.sandbox, None);
        ground.admit(&self.workspace).map_err(UsageError::from_cause)?;
        self.allowances
            .iter()
            .try_for_each(|it| self.admit(it))
            .inspect_err(|why| self.note_refusal(why))?;
        let other_repository = self.note_repository()?;
        // A session whose settings have a mistake says so elsewhere, and then has no credentials.
        let names_one = self.flags.grants.iter().any(|it| it.starts_with("credential:"));
        let credentials = match self.settings() {
            Err(mistake) if names_one => return Err(mistake.into()),
            settings => settings.map(|it| it.credentials.clone()).unwrap_or_default(),
        };
        let keeper = Keeper::new(&self.dirs, &self.workspace);
        let resumed = self.resumed_id(&self.resume, &ground)?;
        // A resumed session has what it inherited in its journal already.
        let is_new = resumed.is_none() && dry_run_state.is_none();
        let inherited = if is_new { still_kept(&keeper)? } else { Vec::new() };
        let grants = self.grants(&ground)?;
        let id = resumed.clone().map_or_else(new_id, Ok)?;
        // A session that is open elsewhere is refused before its scratch files are touched.
        let reopens = dry_run_state.is_none();
        let stored = match dry_run_state {
            Some(state) => {
                let log = Log::dry_run(self.dirs.store(), state.brokers.clone(), self.masker())?;
                Some((log, state, Vec::new()))
            }
            None => resumed.map(|id| self.reopen(&id, &ground)).transpose()?,
        };
        let workspace = self.open_workspace(&id, &ground)?;

        let before = stored.as_ref().map(|(log, ..)| &log.state().authority);
        let kept: Vec<Grant> = inherited.iter().cloned().map(Into::into).collect();
        let pending: Vec<_> = kept.iter().chain(grants.iter().map(|(_, it)| it)).collect();
        let LoadedPolicy { policy, mut files, mut warnings } =
            self.policy(&ground, before, &pending)?;
        if purpose != SessionKind::Check {
            super::sending::admit(outbox, &policy).inspect_err(|why| self.note_refusal(why))?;
        }
        let (mut log, first_state, mut lines) = match stored {
            Some(stored) => stored,
            None => {
                let header = self.header_in(&workspace, purpose, ground, &policy);
                let log = Log::create(self.dirs.store(), &id, &header, self.masker())?;
                (log, State::new(&id, &header), Vec::new())
            }
        };
        let observer = Arc::clone(sink);
        let transcript =
            Transcript::new(first_state, &lines, move |line| observer(Event::Recorded(line)));
        // A client is shown what led up to this launch.
        lines.pop_if(|line| matches!(line.record, Record::Resumed { .. }));
        sink(Event::Opened(Box::new(transcript.state().clone()), lines));
        log.set_follower(transcript);
        files.extend(resolve(Path::new(OWN_PROGRAM)));
        let env = self.env.clone();
        let broker = Console::open(Parts {
            log,
            sandbox,
            workspace,
            env,
            dirs: self.dirs.clone(),
            diagnose: crate::diagnosis::add_causes,
            credentials,
            guarded: files,
            person,
        });
        broker.reload_policy(policy)?;
        broker.find_checkout()?;
        if reopens {
            broker.drop_full_access()?;
        }
        warnings.extend(other_repository);
        warnings.extend(self.confer(&broker, inherited, grants)?);
        warnings.extend(broker.withheld_history());
        self.set_budgets(&broker)?;
        // A dormant session has no `PATH`, so its journal would say that vouched programs had changed.
        if !self.env.0.is_empty() {
            broker.review()?;
        }
        if reopens {
            crate::undo::recover_changes(&broker)?;
        }
        self.note_opened(&broker, &id, purpose)?;
        warnings.into_iter().for_each(|message| sink(Event::Live(Live::Warning { message })));
        Ok(broker)
    }

    /// A flag that is refused stops the launch. A kept grant is only left out, with a warning.
    #[expect(clippy::disallowed_methods, reason = "speaks for the launch flags")]
    fn confer(
        &self,
        broker: &Console,
        kept: Vec<Kept>,
        flags: Vec<(&'static str, Grant)>,
    ) -> Result<Vec<String>, SessionError> {
        let left_out = broker.inherit(kept)?.into_iter();
        let warnings =
            left_out.map(|refused| format!("a kept grant is left out: {refused}")).collect();
        for (flag, grant) in flags {
            match broker.grant(grant, &Grantor::flag(flag), Lifetime::Session) {
                Err(GrantError::Journal(error)) => return Err(error.into()),
                Err(refused) => {
                    let error = UsageError(format!("{flag}: {refused}"));
                    if matches!(refused, GrantError::Forbidden { .. }) {
                        self.note_refusal(&error);
                    }
                    return Err(error.into());
                }
                Ok(()) => {}
            }
        }
        Ok(warnings)
    }

    fn set_budgets(&self, broker: &Broker) -> Result<(), SessionError> {
        let earlier = Allowance::Turns(broker.log().state().budget.turns);
        if self.admit(&earlier).is_err() {
            set_budget(broker, Allowance::Turns(None), OwnRule::Resume.into())?;
        }
        for allowance in &self.allowances {
            let flag = if allowance.is_ceiling() { "--max-usd" } else { "--max-turns" };
            set_budget(broker, *allowance, Who::Flag(flag.to_owned()))?;
        }
        Ok(())
    }

    /// Makes it durable, and the workspace's latest session, as far as its purpose calls for that.
    fn note_opened(
        &self,
        broker: &Broker,
        id: &str,
        purpose: SessionKind,
    ) -> Result<(), SessionError> {
        let progressed = match purpose {
            // A program's first commit is its decision, which follows at once.
            SessionKind::Run | SessionKind::Plugins => Some(Progressed::Run),
            // Clients start their servers whether or not they will use them.
            SessionKind::Served => broker.log().commit().map(|()| None)?,
            // A view does not take the place of the latest session.
            SessionKind::Check | SessionKind::Side | SessionKind::Lab => None,
            SessionKind::Conversation => {
                broker.log().commit().map(|()| Some(Progressed::Opened))?
            }
        };
        progressed.map(|it| self.dirs.note_session(&self.workspace, id, it)).transpose()?;
        Ok(())
    }

    /// A header that names the workspace's repository and commit.
    pub(super) fn header_in(
        &self,
        workspace: &Workspace,
        purpose: SessionKind,
        ground: Ground,
        policy: &Policy,
    ) -> Header {
        let checkout = workspace.checkout();
        let commit = checkout.as_ref().and_then(|it| it.commit());
        let mut landmarks = checkout.as_ref().map(|it| it.main_commits()).unwrap_or_default();
        landmarks.retain(|it| Some(it) != commit.as_ref());
        Header {
            repository: checkout.map(|it| it.top.to_string_lossy().into()),
            commit,
            landmarks: landmarks.into_iter().collect(),
            ..self.header(purpose, ground, policy)
        }
    }

    pub(super) fn header(&self, purpose: SessionKind, ground: Ground, policy: &Policy) -> Header {
        Header {
            purpose,
            build: crate::BUILD.to_owned(),
            user: user(),
            host: vouchsafe_common::env::host_name(),
            repository: None,
            commit: None,
            landmarks: Vec::new(),
            ci: crate::history::CiRun::of(&self.env),
            ground,
            policy: policy.clone(),
            forked_from: None,
            side_of: None,
        }
    }

    /// An id and a first record for the journal of a `/lab` trial.
    pub fn lab_header(&self, authority: &Authority) -> io::Result<(String, Header)> {
        let header = self.header(SessionKind::Lab, authority.ground.clone(), &authority.policy);
        Ok((new_id()?, header))
    }

    pub fn admit(&self, allowance: &Allowance) -> Result<(), UsageError> {
        let Allowance::Turns(Some(most)) = allowance else { return Ok(()) };
        self.settings()?.sources.admit("max_turns", Some(&most.to_string()))
    }

    pub fn masker(&self) -> Masker {
        let secrets = Secrets::gather(&self.env, &self.dirs, self.settings().ok());
        Masker::new(&self.env, &self.dirs, secrets)
    }
}

/// What a person kept for the workspace, less what has expired.
fn still_kept(keeper: &Keeper) -> Result<Vec<Kept>, SessionError> {
    let expired =
        |it: &Kept| matches!(it, Kept::Expansion { expires_at: Some(end), .. } if *end <= now());
    Ok(keeper.load()?.into_iter().filter(|it| !expired(it)).collect())
}

/// Sorts by the time of creation.
pub(super) fn new_id() -> io::Result<String> {
    let mut random = [0; 4];
    getrandom::fill(&mut random).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(format!("{}-{}", jiff::Timestamp::now().strftime(ID_TIME), hex::encode(random)))
}

/// By the uid, since anybody can set `$USER`.
pub(super) fn user() -> String {
    let uid = nix::unistd::getuid();
    match nix::unistd::User::from_uid(uid) {
        Ok(Some(user)) => format!("{} (uid {uid})", user.name),
        Ok(None) | Err(_) => format!("uid {uid}"),
    }
}
