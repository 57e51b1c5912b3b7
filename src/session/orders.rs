//! A person's orders that change no authority.

use serde::{Deserialize, Serialize};
use vouchsafe_broker::{Broker, Console, Grantor, JournalError, Permit, Refusal, step_content};
use vouchsafe_common::cancel::Cancel;
use vouchsafe_common::paths::without_dots;

use super::SessionError;
use crate::history::{Allowance, Logged, Pinning, Record, Step, Who};

/// What a person can do to a job.
#[derive(Debug, Serialize, Deserialize)]
pub enum JobOrder {
    Write(String),
    EndInput,
    Stop,
}

/// The outcome that it records says what became of the order.
pub fn order_job(
    console: &Console,
    id: &str,
    order: &JobOrder,
    by: Grantor,
    cancel: &Cancel,
) -> Result<(), JournalError> {
    let summary = match order {
        JobOrder::Write(text) => format!("write {id} {text}"),
        JobOrder::EndInput => format!("eof {id}"),
        JobOrder::Stop => format!("stop {id}"),
    };
    let call = console.order("job", &summary, &by, cancel);
    let done = match order {
        JobOrder::Write(text) => call.job_input(id, text).and_then(Permit::send),
        JobOrder::EndInput => call.end_job_input(id),
        JobOrder::Stop => call.stop_job(id),
    };
    call.finish_saying(done.map(|()| String::new()))?;
    console.log().commit()
}

pub fn set_budget(broker: &Broker, allowance: Allowance, by: Who) -> Result<(), JournalError> {
    let mut log = broker.log();
    if log.state().budget.allowances().contains(&allowance) {
        return Ok(());
    }
    log.append(Record::Budget { allowance, by }, &[])?;
    log.commit()
}

/// Records a person's words for a running subagent. False if there is no such one.
pub fn steer(broker: &Broker, id: &str, text: &str, by: &Grantor) -> Result<bool, JournalError> {
    let mut log = broker.log();
    if !log.state().threads.get(id).is_some_and(|it| it.running) {
        return Ok(false);
    }
    log.append(Step::Steered { by: by.who() }.of(id), &step_content(text))?;
    log.commit().map(|()| true)
}

pub fn pin(broker: &Broker, pinning: Pinning, by: &Grantor) -> Result<(), Refusal> {
    let mut log = broker.log();
    let record = pinning.record(log.conversation(), by.who()).map_err(Refusal::Invalid)?;
    log.append(record, &[])?;
    Ok(log.commit()?)
}

/// `written` may be a directory, or empty for the workspace.
pub fn export(console: &Console, written: &str, by: &Grantor) -> Result<(), SessionError> {
    let mut log = console.log();
    log.commit()?;
    let store = log.store().clone();
    let id = log.state().id.clone();
    let name = format!("vouchsafe-{id}-{}.md", log.state().seq);
    drop(log);
    let document = crate::views::export(&store, &id, console.masker())?;
    let ground = console.ground();
    let mut path = without_dots(&ground.workspace.expand(written, &ground.home));
    if path.is_dir() || written.ends_with('/') {
        path.push(name);
    }
    Ok(console.save_as(&path, document.text.as_bytes(), document.untrusted, by)?)
}
