//! Carries out one piece of work, on a thread beside the actor's.

use std::sync::atomic::Ordering::Relaxed;

use vouchsafe_broker::without_colour;
use vouchsafe_common::cancel::Cancel;

use super::actor::Actor;
use super::attachments::{attach_mention, attach_path};
use super::servers::refused;
use super::{Attachment, Event, Live, SessionError, Work, memory, review};
use crate::agent::{CompactError, Metered, text_tap};
use crate::config::UsageError;
use crate::history::{Logged, TurnEnd};
use crate::provider::Model;
use crate::undo;
use crate::views::Check;

impl Actor {
    pub(super) fn perform(
        &self,
        work: Work,
        model: Option<&dyn Model>,
        cancel: &Cancel,
    ) -> Result<TurnEnd, SessionError> {
        let broker = &self.broker;
        let live = |live| (self.sink)(Event::Live(live));
        let ready = || {
            let model = model.ok_or_else(no_model)?;
            model.prepare(cancel);
            self.extensions.refresh(broker)?;
            self.extensions.servers.inherit_pins(broker).map_err(refused)?;
            if broker.log().state().budget.ceiling.is_some() {
                super::require_price(model)?;
            }
            Ok::<_, SessionError>(Metered { model, broker, parent: None, thread: None })
        };
        // Taking changes back is no new work.
        if !matches!(
            work,
            Work::Undo { .. } | Work::Rewind { .. } | Work::Check { .. } | Work::CloseSide
        ) {
            self.admit_work()?;
        }
        match work {
            Work::Check { by } => {
                (self.sink)(Event::Checked(Check::run(broker, &by, cancel)?));
                Ok(TurnEnd::Finished)
            }
            Work::Retest { id, by } => {
                (self.sink)(Event::Retested(self.retest(&id, by, cancel)?));
                Ok(TurnEnd::Finished)
            }
            Work::Shell { line, by } => {
                let mut show = text_tap(String::new(), &live);
                broker.run_own_shell(&line, by, cancel, &mut |it| show(&without_colour(it)))?;
                broker.log().commit()?;
                Ok(TurnEnd::Finished)
            }
            Work::Plugins { order, by } => self.fetch_plugins(&order, &by, cancel),
            Work::Compact { focus } => {
                let model = &ready()?;
                let turn = self.turn(broker, model, cancel, &live);
                match turn.compact(&focus) {
                    Ok(()) => Ok(TurnEnd::Finished),
                    Err(CompactError::Journal(error)) => Err(error.into()),
                    Err(failed) => Err(SessionError::Refused(failed.to_string())),
                }
            }
            Work::Rewind { point, what, by } => {
                let went_back = undo::rewind(broker, &point, what, by, cancel)?;
                broker.log().commit()?;
                if let Some(prompt) = point.prompt.filter(|_| went_back) {
                    (self.sink)(Event::Rewound(prompt));
                }
                Ok(TurnEnd::Finished)
            }
            Work::Undo { direction, on_edit, by } => {
                undo::undo(broker, direction, on_edit, by, cancel)?;
                broker.log().commit()?;
                Ok(TurnEnd::Finished)
            }
            Work::Side { question } => self.ask_aside(&question, ready()?.model, cancel),
            Work::StartServer { name, afresh } => self.start_server(&name, afresh, cancel),
            Work::CloseSide => Ok(self.side.close(broker).map(|()| TurnEnd::Finished)?),
            Work::Serve(served_request) => self.run_errand(served_request, cancel),
            Work::Retry => {
                let model = &ready()?;
                if broker.log().conversation().round_end().is_none() {
                    return Err(
                        UsageError("The context has no prompt to send again.".into()).into()
                    );
                }
                self.review();
                let turn = self.turn(broker, model, cancel, &live);
                let end = turn.retry()?;
                self.review();
                broker.log().commit()?;
                Ok(end)
            }
            Work::Prompt { text, attachments } => {
                self.controls.only_reads.store(false, Relaxed);
                self.prompt(&ready()?, &text, attachments, cancel)
            }
            Work::Review { base, by } => {
                let model = &ready()?;
                let warn = |message| (self.sink)(Event::Live(Live::Warning { message }));
                let (text, diff) = review::prepare(broker, base.as_deref(), &by, cancel, warn)?;
                self.controls.only_reads.store(true, Relaxed);
                self.prompt(model, &text, vec![Attachment::Text(Box::new(diff))], cancel)
            }
        }
    }

    fn prompt(
        &self,
        model: &Metered<'_>,
        text: &str,
        attachments: Vec<Attachment>,
        cancel: &Cancel,
    ) -> Result<TurnEnd, SessionError> {
        let broker = &self.broker;
        self.review();
        self.extensions.fix_agents(broker)?.into_iter().for_each(|it| self.warn(it));
        self.extensions.instructions.load_own(broker, cancel)?;
        self.extensions.instructions.load(broker, &self.launch.workspace, cancel)?;
        match self.notebook().load() {
            Ok(kept) => memory::load_notes(broker, &kept.notes)?,
            Err(why) => self.warn(format!("your notes are left out: {why}")),
        }
        let attach = |attachment: Attachment| match attachment {
            Attachment::Text(content) => broker.attach(*content, cancel),
            Attachment::Mention(it) => attach_mention(broker, it, cancel),
            Attachment::Paths { paths, by } => {
                paths.iter().try_for_each(|it| attach_path(broker, it, &by, cancel))
            }
        };
        let live = |live| (self.sink)(Event::Live(live));
        let turn = self.turn(broker, model, cancel, &live);
        let end = turn.run(text, || attachments.into_iter().try_for_each(attach))?;
        self.review();
        broker.log().commit()?;
        Ok(end)
    }
}

pub(super) fn no_model() -> UsageError {
    UsageError("no model is set up".to_owned())
}
