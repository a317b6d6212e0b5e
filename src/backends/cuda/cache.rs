//! A bounded cache of compiled code, with keys of any type.

use std::any::Any;
use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::error::Result;

const CAPACITY: usize = 256;

struct Entry<V> {
    key: Box<dyn Any + Send>,
    value: Arc<V>,
    last_used: u64,
}

struct Entries<V> {
    by_hash: HashMap<u64, Entry<V>>,
    clock: u64,
}

/// Keeps the values that were used most recently.
pub(super) struct Cache<V>(Mutex<Entries<V>>);

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(Mutex::new(Entries {
            by_hash: HashMap::new(),
            clock: 0,
        }))
    }
}

impl<V> Cache<V> {
    pub(super) fn get_or_make<K>(
        &self,
        key: &K,
        make: impl FnOnce() -> Result<Arc<V>>,
    ) -> Result<Arc<V>>
    where
        K: Hash + Eq + ToOwned<Owned: Send + 'static> + ?Sized,
    {
        let mut entries = self.0.lock();
        entries.clock += 1;
        let (hash, now) = (entries.by_hash.hasher().hash_one(key), entries.clock);
        if let Some(entry) = entries.by_hash.get_mut(&hash)
            && entry
                .key
                .downcast_ref::<K::Owned>()
                .is_some_and(|own| own.borrow() == key)
        {
            entry.last_used = now;
            return Ok(Arc::clone(&entry.value));
        }
        // Compiling and unloading are slow, so neither happens under the lock.
        drop(entries);
        let value = make()?;
        let entry = Entry {
            key: Box::new(key.to_owned()),
            value: Arc::clone(&value),
            last_used: now,
        };
        let _displaced = self.0.lock().insert(hash, entry);
        Ok(value)
    }
}

impl<V> Entries<V> {
    fn insert(&mut self, hash: u64, entry: Entry<V>) -> Option<Entry<V>> {
        let replaced = self.by_hash.insert(hash, entry);
        if self.by_hash.len() <= CAPACITY {
            return replaced;
        }
        let (&oldest, _) = self
            .by_hash
            .iter()
            .min_by_key(|(_, entry)| entry.last_used)?;
        self.by_hash.remove(&oldest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_cache_drops_the_least_recently_used() {
        let cache = Cache::default();
        let get = |key: usize, value| *cache.get_or_make(&key, || Ok(Arc::new(value))).unwrap();
        for key in 0..2 * CAPACITY {
            get(key, "first");
            get(0, "again");
        }
        assert_eq!(cache.0.lock().by_hash.len(), CAPACITY);
        assert_eq!((get(0, "again"), get(1, "again")), ("first", "again"));
    }
}
