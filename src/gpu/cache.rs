//! A bounded cache of what was compiled, under keys of any type.

use std::any::Any;
use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::{Arc, Mutex};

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

/// The 256 kernels that a context used most recently. A [`Launcher`](super::Launcher) keeps one.
#[derive(Default)]
pub struct Cache(Mutex<Contents>);

#[derive(Default)]
struct Contents {
    /// By the key's hash. Keys that collide displace each other.
    slots: HashMap<u64, Slot>,
    hits: u64,
    builds: u64,
}

struct Slot {
    key: Box<dyn Any + Send>,
    options: Box<str>,
    value: Arc<dyn Any + Send + Sync>,
    last_use: u64,
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").finish_non_exhaustive()
    }
}

impl Cache {
    /// The value for `key` and the compiler's `options`, from `build` if there is none.
    pub(crate) fn get_or_build<K, V: Any + Send + Sync>(
        &self,
        key: &K,
        options: &str,
        build: impl FnOnce() -> Result<Arc<V>>,
    ) -> Result<Arc<V>>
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
            && let Ok(value) = slot.value.clone().downcast()
        {
            slot.last_use = now;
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

    #[cfg_attr(not(feature = "opencl"), allow(dead_code))]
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
        let get = |key: usize, value| {
            cache
                .get_or_build(&key, "", || Ok(Arc::new(value)))
                .map(|value| *value)
        };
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
        cache.get_or_build(&1u32, "", || Ok(Arc::new("unsigned")))?;
        assert_eq!(
            *cache.get_or_build(&1i32, "", || Ok(Arc::new("signed")))?,
            "signed"
        );
        Ok(())
    }
}
