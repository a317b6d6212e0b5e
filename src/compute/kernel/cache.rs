//! A bounded cache of what was compiled, under keys of any type.

use std::any::Any;
use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};
use std::sync::Mutex;

// The standard hash was a fifth of what a cached launch adds.
use foldhash::HashMap;

use crate::error::Result;
use crate::process::lock;

const MAX_PROGRAMS: usize = 256;

/// The state of a context's cache of compiled programs, which holds both the
/// caller's and the generated ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProgramStats {
    /// How many programs the cache holds.
    pub cached: usize,
    /// The most that it may hold. The least recently used one goes first.
    pub limit: usize,
    /// Requests that it served.
    pub hits: u64,
    /// Programs that were compiled.
    pub builds: u64,
}

pub(crate) struct Cache<V>(Mutex<Contents<V>>);

struct Contents<V> {
    /// By the key's hash. Keys that collide displace each other.
    slots: HashMap<u64, Slot<V>>,
    hits: u64,
    builds: u64,
}

struct Slot<V> {
    key: Box<dyn Any + Send>,
    options: Box<str>,
    value: V,
    last_use: u64,
}

impl<V> Default for Cache<V> {
    fn default() -> Self {
        Self(Mutex::new(Contents {
            slots: HashMap::default(),
            hits: 0,
            builds: 0,
        }))
    }
}

impl<V: Clone> Cache<V> {
    /// The value for `key` and the compiler's `options`, from `build` if there is none.
    pub(crate) fn get_or_build<K>(
        &self,
        key: &K,
        options: &str,
        build: impl FnOnce() -> Result<V>,
    ) -> Result<V>
    where
        K: Hash + Eq + ToOwned<Owned: Send + 'static> + ?Sized,
    {
        let mut contents = lock(&self.0);
        let hash = contents.slots.hasher().hash_one((key, options));
        let now = contents.hits + contents.builds;
        if let Some(slot) = contents.slots.get_mut(&hash)
            && slot
                .key
                .downcast_ref::<K::Owned>()
                .is_some_and(|own| own.borrow() == key)
            && *slot.options == *options
        {
            slot.last_use = now;
            let value = slot.value.clone();
            contents.hits += 1;
            return Ok(value);
        }
        // A build takes long, so other threads go on meanwhile, and may repeat it.
        drop(contents);
        let value = build()?;

        let mut contents = lock(&self.0);
        let slot = Slot {
            key: Box::new(key.to_owned()),
            options: options.into(),
            value: value.clone(),
            last_use: contents.hits + contents.builds,
        };
        contents.builds += 1;
        let mut displaced = contents.slots.insert(hash, slot);
        if contents.slots.len() > MAX_PROGRAMS
            && let Some((&oldest, _)) = contents.slots.iter().min_by_key(|(_, slot)| slot.last_use)
        {
            displaced = contents.slots.remove(&oldest);
        }
        // Unloading can wait for the device, so it comes after the lock.
        drop((contents, displaced));
        Ok(value)
    }

    pub(crate) fn stats(&self) -> ProgramStats {
        let Contents {
            ref slots,
            hits,
            builds,
        } = *lock(&self.0);
        ProgramStats {
            cached: slots.len(),
            limit: MAX_PROGRAMS,
            hits,
            builds,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_value_makes_room() -> Result<()> {
        let cache = Cache::default();
        let get = |key: usize, value| cache.get_or_build(&key, "", || Ok(value));
        for key in 0..=MAX_PROGRAMS {
            get(key, "first")?;
            get(0, "second")?;
        }
        assert_eq!(cache.stats().cached, MAX_PROGRAMS);
        assert_eq!(
            [get(0, "second")?, get(2, "second")?, get(1, "second")?],
            ["first", "first", "second"]
        );
        Ok(())
    }

    #[test]
    fn keys_of_two_types_do_not_meet() -> Result<()> {
        let cache = Cache::default();
        cache.get_or_build(&1u32, "", || Ok("unsigned"))?;
        assert_eq!(cache.get_or_build(&1i32, "", || Ok("signed"))?, "signed");
        Ok(())
    }
}
