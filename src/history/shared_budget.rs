//! One dollar ceiling for a conversation and the one beside it.

use vouchsafe_broker::record::OwnRule;
use vouchsafe_broker::{Broker, JournalError};

use super::{Logged, Record};

/// Gives a side conversation its parent's limits, and what the others under them have spent.
pub fn share_budget(side: &Broker, parent: &Broker) -> Result<(), JournalError> {
    let parent_id = parent.log().state().id.clone();
    let mut budget = parent.log().state().budget.clone();
    let mut log = side.log();
    for allowance in budget.allowances() {
        if !log.state().budget.allowances().contains(&allowance) {
            log.append(Record::Budget { allowance, by: OwnRule::Side.into() }, &[])?;
        }
    }
    budget.shared.remove(&log.state().id);
    drop(log);
    note_shared(side, parent_id, budget.spent_usd())
}

/// Counts what a side conversation has spent against its parent's ceiling.
pub fn account_for(parent: &Broker, side: &Broker) -> Result<(), JournalError> {
    let id = side.log().state().id.clone();
    let spent_usd = side.log().state().budget.own_usd();
    note_shared(parent, id, spent_usd)
}

fn note_shared(broker: &Broker, session: String, spent_usd: f64) -> Result<(), JournalError> {
    let mut log = broker.log();
    if log.state().budget.shared.get(&session).copied().unwrap_or(0.0) != spent_usd {
        log.append(Record::Shared { session, spent_usd }, &[])?;
    }
    log.commit()
}
