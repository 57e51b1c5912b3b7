//! A lock for each name.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, PoisonError};

use super::lock;

#[derive(Default)]
pub struct Turns {
    taken: Mutex<BTreeSet<String>>,
    freed: Condvar,
}

#[must_use]
pub struct Turn<'a> {
    turns: &'a Turns,
    name: String,
}

impl Turns {
    pub fn wait(&self, name: &str) -> Turn<'_> {
        let free = self.freed.wait_while(lock(&self.taken), |taken| taken.contains(name));
        free.unwrap_or_else(PoisonError::into_inner).insert(name.to_owned());
        Turn { turns: self, name: name.to_owned() }
    }

    pub fn if_free(&self, name: &str) -> Option<Turn<'_>> {
        let was_free = lock(&self.taken).insert(name.to_owned());
        was_free.then(|| Turn { turns: self, name: name.to_owned() })
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        lock(&self.turns.taken).remove(&self.name);
        self.turns.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_has_one_holder_and_holds_up_no_other() {
        let turns = Turns::default();
        let first = turns.wait("a");
        assert!(turns.if_free("a").is_none() && turns.if_free("b").is_some());
        assert!(turns.if_free("a").is_none(), "a refusal frees nothing");
        std::thread::scope(|scope| {
            let second = scope.spawn(|| turns.wait("a"));
            drop(first);
            let _second = second.join().unwrap();
            assert!(turns.if_free("a").is_none());
        });
        assert!(turns.if_free("a").is_some());
    }
}
