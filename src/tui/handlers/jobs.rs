//! `/jobs`.

use vouchsafe_broker::{Grantor, JobView};
use vouchsafe_common::text::clip;

use super::{App, Done, first_word, refuse, usage};
use crate::commands::Command;
use crate::session::{JobOrder, Request, SessionError};
use crate::tui::draw::Role;

const REFRESHED_LINES: usize = 40;

impl App {
    pub(super) fn jobs(&mut self, words: &str, by: Grantor) -> Done {
        let (verb, rest) = first_word(words);
        let order = |id: String, order| {
            self.session.inbox().send(Request::Job { id, order, by });
            Ok(())
        };
        match (verb.as_str(), rest) {
            ("" | "list", "") => {
                let line = |job: JobView| {
                    format!("{} {} {}", job.id, state(&job), clip(&job.command, 200))
                };
                self.list(self.session.jobs().into_iter().map(line).collect(), "No jobs.")
            }
            ("attach", id) => {
                self.attached = Some(self.job(id)?.id);
                if self.mode == crate::tui::draw::Mode::Plain { self.refresh(id) } else { Ok(()) }
            }
            ("detach", "") => {
                self.attached = None;
                Ok(())
            }
            ("refresh", id) => self.refresh(id),
            ("write", text) => match text.split_once(' ') {
                Some((id, text)) if is_id(id) => {
                    order(self.job(id)?.id, JobOrder::Write(text.to_owned()))
                }
                _ => order(self.job("")?.id, JobOrder::Write(text.to_owned())),
            },
            ("eof", id) => order(self.job(id)?.id, JobOrder::EndInput),
            ("stop", id) => order(self.job(id)?.id, JobOrder::Stop),
            _ => Err(usage(Command::Jobs)),
        }
    }

    /// With no id: the attached job, else the only one that runs, else the only one.
    fn job(&self, id: &str) -> Result<JobView, SessionError> {
        let mut jobs = self.session.jobs();
        match Some(id).filter(|id| !id.is_empty()).or(self.attached.as_deref()) {
            Some(id) => jobs.retain(|job| job.id.eq_ignore_ascii_case(id)),
            None if jobs.len() > 1 => jobs.retain(|job| job.ended.is_none()),
            None => {}
        }
        jobs.pop()
            .filter(|_| jobs.is_empty())
            .ok_or_else(|| refuse("Name a job by its id. /jobs lists them.".to_owned()))
    }

    fn refresh(&mut self, id: &str) -> Done {
        let pen = self.feed.pen;
        let job = self.job(id)?;
        let lines: Vec<_> = job.latest.lines().map(|line| clip(line, 400)).collect();
        self.feed.note(Role::Text, &format!("{} {}", job.id, state(&job)));
        self.feed.print(
            pen.quoted(Role::Dim, &lines[lines.len().saturating_sub(REFRESHED_LINES)..].join("\n")),
        );
        Ok(())
    }
}

/// By its shape, so that text meant for a mistyped job does not go to another.
fn is_id(word: &str) -> bool {
    word.strip_prefix(['j', 'J']).is_some_and(|number| number.parse::<u32>().is_ok())
}

fn state(job: &JobView) -> &str {
    job.ended.as_deref().map_or("[running]", |end| end.lines().last().unwrap_or(end))
}
