//! `/budget`.

use jiff::Timestamp;
use vouchsafe_broker::Grantor;
use vouchsafe_common::text::count;

use super::words::expiry;
use super::{App, Done, first_word, refuse, usage};
use crate::commands::Command;
use crate::config::UsageError;
use crate::history::Allowance;
use crate::provider::dollars;
use crate::session::{Request, SessionError};
use crate::tui::draw::Role;

impl App {
    pub(super) fn budget(&mut self, words: &str, by: Grantor) -> Done {
        let (word, value) = first_word(words);
        let given = Some(value).filter(|value| !value.eq_ignore_ascii_case("off"));
        let turns = |text: &str| text.parse().map_err(|_| usage(Command::Budget));
        let allowance = match (word.as_str(), value) {
            ("" | "status", "") => return self.show_budget(),
            (number, "") => Allowance::Turns(Some(turns(number)?)),
            ("turns", _) => Allowance::Turns(given.map(turns).transpose()?),
            ("time", _) => Allowance::Until(given.map(deadline).transpose()?),
            ("usd", _) => {
                Allowance::Usd(given.map(str::parse).transpose().map_err(UsageError::from_cause)?)
            }
            _ => return Err(usage(Command::Budget)),
        };
        self.launch.admit(&allowance)?;
        if allowance.is_ceiling() {
            self.models.require_price()?;
        }
        // So that the flag does not come back with the next session that is opened from here.
        self.launch.allowances.retain(|flag| !flag.is_like(&allowance));
        self.send(Request::Budget { allowance, by });
        self.settle()?;
        self.feed.note(Role::Good, &format!("Budget set: {allowance}."));
        let unpriced = self.state.totals.unpriced as usize;
        if allowance.is_ceiling() && unpriced > 0 {
            let requests = count(unpriced, "earlier request");
            self.feed.note(Role::Warn, &format!("It leaves out {requests} with no price."));
        }
        Ok(())
    }

    /// Sets on this session the limits that another had.
    pub(super) fn keep_budget(&mut self, earlier: [Allowance; 3], by: &Grantor) -> Done {
        self.settle()?;
        let now = self.state.budget.allowances();
        for allowance in earlier.into_iter().filter(|it| !now.contains(it)) {
            self.send(Request::Budget { allowance, by: by.again() });
        }
        Ok(())
    }

    fn show_budget(&mut self) -> Done {
        let state = &self.state;
        let now = Timestamp::now();
        let budget = &state.budget;
        let most = budget.turns.map_or(self.settings.most_requests(), Into::into);
        let time =
            budget.until.map_or(
                "no limit".to_owned(),
                |end| match jiff::SignedDuration::from_secs(end.duration_since(now).as_secs()) {
                    _ if end <= now => format!("ended at {end:.0}"),
                    left => format!("{left:#} left, until {end:.0}"),
                },
            );
        let money = budget.ceiling.map_or("no ceiling".to_owned(), |ceiling| {
            let floor = if state.cost_usd().is_none() { "at least " } else { "" };
            format!("{floor}{} spent of {ceiling}", dollars(budget.spent_usd()))
        });
        let turns = format!("{most} for one prompt; the latest used {}", state.round_requests);
        self.show_rows([("Model requests", turns), ("Time", time), ("Dollars", money)])
    }
}

fn deadline(span: &str) -> Result<Timestamp, SessionError> {
    let end = expiry(span).map_err(UsageError::from_cause)?;
    Timestamp::from_millisecond(end).map_err(|error| refuse(error.to_string()))
}
