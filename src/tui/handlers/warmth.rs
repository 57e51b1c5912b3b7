//! `/keepwarm`.

use jiff::SignedDuration;
use vouchsafe_broker::Grantor;
use vouchsafe_common::text::count;

use super::words::duration;
use super::{App, Done};
use crate::config::UsageError;
use crate::history::Warming;
use crate::provider::dollars;
use crate::session::Request;

/// Of `auto`.
const CAP_S: u64 = 3600;

impl App {
    pub(super) fn keep_warm(&mut self, words: &str, by: Grantor) -> Done {
        let cap_s = match words.to_lowercase().as_str() {
            "" | "status" => return self.show_warmth(),
            "off" => None,
            "auto" | "on" => Some(CAP_S),
            span => Some(duration(span).map_err(UsageError::from_cause)?.as_secs().unsigned_abs()),
        };
        let lifetime_s = self.settings.cache_lifetime_s();
        let warming = cap_s.map(|cap_s| Warming { cap_s, lifetime_s });
        self.send(Request::KeepWarm { warming, by });
        self.settle()?;
        self.show_warmth()
    }

    fn show_warmth(&mut self) -> Done {
        let warmth = &self.state.warmth;
        let model = self.state.model.as_ref();
        let span = |seconds: u64| format!("{:#}", SignedDuration::from_secs(seconds as i64));
        let mut rows = vec![("Keep warm", "off".to_owned())];
        if let Some(warming) = warmth.warming {
            let every = span(warming.interval().as_secs().max(1));
            let cap = span(warming.cap_s);
            rows[0].1 = format!("on: a ping every {every}, for at most {cap} after a turn");
            let now = match &warmth.idle {
                None => "waiting for a turn to fill the cache".to_owned(),
                Some(idle) => idle.cooled.map_or("pinging while idle".to_owned(), |why| {
                    format!("stopped until the next turn: {why}")
                }),
            };
            rows.push(("Now", now));
        }
        if let Some(idle) = &warmth.idle {
            let pings = count(idle.pings as usize, "ping");
            rows.push(("Since the last turn", format!("{pings}, {}", dollars(idle.spent_usd))));
            let rewrite = model.and_then(|model| idle.rewrite_usd(model));
            rows.push(("A rewrite costs", rewrite.map_or("unknown".to_owned(), dollars)));
        }
        self.show_rows(rows)
    }
}
