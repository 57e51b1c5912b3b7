//! `/lab`: trying a policy on past sessions before it governs new ones.

use vouchsafe_broker::Grantor;
use vouchsafe_broker::journal::Store;
use vouchsafe_common::text::unified_diff;
use vouchsafe_policy::{Layer, LayerKind};

use super::{App, Done, first_word, refuse, usage};
use crate::commands::Command;
use crate::config::{UsageError, read_text, user_policy_path, write_text};
use crate::session::{Request, SessionError};
use crate::tui::ask::{About, yes_or_no};
use crate::tui::draw::Role;
use crate::tui::mailbox::Mail;
use crate::views::audit::{Candidate, Pair, Trial};

/// A trial whose difference from the user's policy has been shown.
pub struct Promotion {
    trial: Trial,
    text: String,
    before: String,
}

impl App {
    pub(super) fn lab(&mut self, words: &str, by: Grantor) -> Done {
        let (store, (verb, rest)) = (self.launch.dirs.store(), first_word(words));
        let names: Vec<_> = rest.split_whitespace().collect();
        match (verb.as_str(), &names[..]) {
            ("" | "list", []) => {
                let said = |id: &String| match Trial::read(&store, id) {
                    Ok(trial) => trial.summary(),
                    Err(error) => format!("{id}: {error}"),
                };
                let trials = Trial::ids(&store)?.iter().map(said).collect();
                self.list(trials, "No policy has been tried. /lab request FILE tries one.")
            }
            ("list", [name]) => self.show(&find(&store, name)?),
            ("request", [_, ..]) => self.request_trial(rest, &by),
            ("compare", [one, other]) => {
                self.show(&Pair([find(&store, one)?, find(&store, other)?]))
            }
            ("promote", [name]) => self.offer_promotion(find(&store, name)?),
            _ => Err(usage(Command::Lab)),
        }
    }

    fn request_trial(&mut self, name: &str, by: &Grantor) -> Done {
        let ground = &self.state.authority.ground;
        let candidate =
            Candidate::load(name, &ground.workspace.expand(name, &ground.home), ground)?;
        let (id, header) = self.launch.lab_header(&self.state.authority)?;
        let store = self.launch.dirs.store();
        let by = by.who();
        self.feed.note(Role::Dim, "Replaying past sessions.");
        self.mailbox.post.later(move || {
            Some(match Trial::run(&store, &id, &header, &candidate, by) {
                Ok(trial) => Mail::Trial(Box::new(trial)),
                Err(error) => Mail::Warning(format!("The trial failed: {error}")),
            })
        });
        Ok(())
    }

    /// What is installed is the text that was tried, whatever has become of its file.
    #[expect(clippy::disallowed_methods, reason = "reads the policy that would be replaced")]
    fn offer_promotion(&mut self, trial: Trial) -> Done {
        self.require_room_to_ask()?;
        let Some(text) = trial.text.clone() else {
            let why = "It has no file to install: it is a preset, for --policy, or was erased.";
            return Err(refuse(why.to_owned()));
        };
        let layer =
            Layer::parse(&text, LayerKind::User, &trial.facts.policy, &self.state.authority.ground)
                .map_err(UsageError::from_cause)?;
        if layer.is_for_the_ceiling() {
            return Err(refuse("Only the managed policy can set providers or erasure.".to_owned()));
        }
        let path = user_policy_path(&self.launch.dirs);
        let before = read_text(&path)?.unwrap_or_default();
        if before == text {
            return self.list(Vec::new(), "That is your policy already.");
        }
        self.feed.print(self.feed.pen.diff(&unified_diff(&before, &text)));
        let title = format!("Make this change to {}?", path.display());
        let keys = yes_or_no("yes: its rules govern this session and every new one", "no");
        let notes = vec![trial.summary()];
        self.open_ask(
            About::Promotion(Box::new(Promotion { trial, text, before })),
            title,
            notes,
            keys,
        );
        Ok(())
    }

    #[expect(clippy::disallowed_methods, reason = "stores the policy that a person chose")]
    pub(in crate::tui) fn promote(&mut self, promotion: &Promotion, by: &Grantor) -> Done {
        let (Promotion { trial, text, before }, dirs) = (promotion, &self.launch.dirs);
        let path = user_policy_path(dirs);
        if read_text(&path)?.unwrap_or_default() != *before {
            return Err(refuse(format!("{} changed since you looked.", path.display())));
        }
        trial.note_promotion(&dirs.store(), before, by.who())?;
        write_text(&path, text)?;
        self.send(Request::ReloadPolicy);
        self.settle()?;
        self.feed.note(Role::Good, "It is your policy now. The trial's journal keeps the old one.");
        Ok(())
    }
}

fn find(store: &Store, name: &str) -> Result<Trial, SessionError> {
    let name = name.to_lowercase();
    let fits =
        |id: &String| *id == name || id.rsplit('-').next().is_some_and(|it| it.starts_with(&name));
    match &Vec::from_iter(Trial::ids(store)?.into_iter().filter(fits))[..] {
        [id] => Ok(Trial::read(store, id)?.described(store)),
        [] => Err(refuse(format!("There is no trial {name}. /lab lists them."))),
        _ => Err(refuse(format!("Several trials start with {name}."))),
    }
}
