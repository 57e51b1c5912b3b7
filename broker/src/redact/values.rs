//! The secrets that are known by their values. A workspace's files can hold thousands, so the text
//! is searched for all at once.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::ops::Bound;

use aho_corasick::AhoCorasick;

use super::{Found, PROVIDER_KEY};

#[derive(Default)]
pub(super) struct Values {
    kinds: BTreeMap<Vec<u8>, &'static str>,
    longest: usize,
    /// With the kind of each of its patterns. It is made when it is next needed.
    searcher: OnceCell<(AhoCorasick, Vec<&'static str>)>,
}

impl Values {
    pub fn add(&mut self, value: Vec<u8>, kind: &'static str) {
        if self.kinds.get(&value).is_none_or(|known| kind == PROVIDER_KEY && *known != kind) {
            self.longest = self.longest.max(value.len());
            self.kinds.insert(value, kind);
            self.searcher.take();
        }
    }

    /// Every place where one stands, those that overlap included.
    pub fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Found> + 'a {
        let build = || {
            let searcher = AhoCorasick::new(self.kinds.keys()).expect("the values fit in memory");
            (searcher, self.kinds.values().copied().collect())
        };
        let searcher = (!self.kinds.is_empty()).then(|| self.searcher.get_or_init(build));
        searcher.into_iter().flat_map(move |(searcher, kinds)| {
            searcher
                .find_overlapping_iter(text)
                .map(|it| (it.range(), kinds[it.pattern().as_usize()]))
        })
    }

    /// The places from which the rest of `text` is the first part of one.
    pub fn begun<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        (text.len().saturating_sub(self.longest)..text.len()).filter(|at| {
            let start = &text[*at..];
            let mut later = self.kinds.range::<[u8], _>((Bound::Excluded(start), Bound::Unbounded));
            later.next().is_some_and(|(value, _)| value.starts_with(start))
        })
    }
}
