//! The time that an audit is about.

use jiff::Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Period {
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Period {
    /// Whether some of the time from `first` to `last` lies in it.
    pub fn overlaps(self, first: Timestamp, last: Timestamp) -> bool {
        self.since.is_none_or(|since| last >= since) && self.until.is_none_or(|until| first < until)
    }

    /// Whether what was exported at this time misses all of it, or an end that was asked for.
    pub fn is_missed_by(self, exported: Timestamp) -> bool {
        self.until.or(self.since).is_some_and(|limit| exported < limit)
    }

    /// Such as "from X, before Y". `None` if it is all time.
    pub fn in_words(self) -> Option<String> {
        let since = self.since.map(|it| format!("from {it:.0}"));
        let until = self.until.map(|it| format!("before {it:.0}"));
        since.into_iter().chain(until).reduce(|one, other| format!("{one}, {other}"))
    }
}
