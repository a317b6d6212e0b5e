//! A bounded map that forgets the entry that has gone unused longest.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

pub(super) struct Cache<K, V> {
    capacity: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    /// Each value, with the time of its last use.
    entries: HashMap<K, (Arc<V>, u64)>,
    clock: u64,
}

impl<K: Eq + Hash, V> Cache<K, V> {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            state: Mutex::new(State {
                entries: HashMap::new(),
                clock: 0,
            }),
        }
    }

    pub(super) fn get(&self, key: &K) -> Option<Arc<V>> {
        let state = &mut *self.state.lock();
        let (value, last_use) = state.entries.get_mut(key)?;
        state.clock += 1;
        *last_use = state.clock;
        Some(Arc::clone(value))
    }

    pub(super) fn insert(&self, key: K, value: Arc<V>) {
        let mut state = self.state.lock();
        state.clock += 1;
        let now = state.clock;
        let mut displaced = state.entries.insert(key, (value, now));
        if state.entries.len() > self.capacity {
            let oldest = state.entries.values().map(|&(_, last_use)| last_use).min();
            let mut evicted = state.entries.extract_if(|_, entry| Some(entry.1) == oldest);
            displaced = evicted.next().map(|(_, entry)| entry);
        }
        // Dropping a kernel may wait for its device, which must not hold up other threads.
        drop(state);
        drop(displaced);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_forgets_the_entry_unused_longest() {
        let cache = Cache::new(2);
        cache.insert('a', Arc::new(1));
        cache.insert('b', Arc::new(2));
        cache.get(&'a');
        cache.insert('c', Arc::new(3));
        let found = ['a', 'b', 'c'].map(|key| cache.get(&key).map(|value| *value));
        assert_eq!(found, [Some(1), None, Some(3)]);
    }
}
