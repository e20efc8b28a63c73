//! Which of a cache's entries writes have outdated.
//!
//! Entries are not searched for: one write can match many, in every worker's own cache too. Each invalidation gets
//! the next version number instead, and an entry whose load began at an earlier one is checked when it is looked up.

use foldhash::HashMap;
use ring::digest;
use smallvec::SmallVec;

use crate::Value;

/// Past this many for one set of arguments, the older half is forgotten, and so is every entry as old as those.
const MOST_REMEMBERED: usize = 50_000;

/// One for each argument of a call, by its place.
pub type ArgumentHashes = SmallVec<[u64; 4]>;

#[derive(Default)]
pub struct Invalidations {
    pub version: u64,
    /// All that was loaded before this version is outdated.
    floor: u64,
    /// For each set of arguments that writes match on: the latest version for each combination of their values.
    latest: Vec<(Places, HashMap<u64, u64>)>,
}

type Places = SmallVec<[usize; 4]>;

impl Invalidations {
    /// `arguments` has the place and hash of each that an entry must match.
    pub fn add(&mut self, arguments: &[(usize, u64)]) {
        self.version += 1;
        if arguments.is_empty() {
            (self.floor, self.latest) = (self.version, Vec::new());
            return;
        }
        let places: Places = arguments.iter().map(|(place, _)| *place).collect();
        let index = self.latest.iter().position(|(known, _)| *known == places).unwrap_or_else(|| {
            self.latest.push((places, HashMap::default()));
            self.latest.len() - 1
        });
        let latest = &mut self.latest[index].1;
        latest.insert(arguments.iter().fold(0, |all, (_, hash)| combine(all, *hash)), self.version);
        if latest.len() > MOST_REMEMBERED {
            let mut versions = Vec::from_iter(latest.values().copied());
            self.floor = self.floor.max(*versions.select_nth_unstable(MOST_REMEMBERED / 2).1);
            latest.retain(|_, version| *version > self.floor);
        }
    }

    /// Whether a load that began at `version` is still good. An argument whose hash is not given may match any write.
    #[inline]
    pub fn spare(&self, version: u64, hashes: &[u64]) -> bool {
        let is_spared = |(places, latest): &(Places, HashMap<u64, u64>)| {
            let combined = places.iter().try_fold(0, |all, place| Some(combine(all, *hashes.get(*place)?)));
            combined.is_some_and(|combined| latest.get(&combined).is_none_or(|latest| *latest <= version))
        };
        version == self.version || version >= self.floor && self.latest.iter().all(is_spared)
    }
}

fn combine(all: u64, hash: u64) -> u64 {
    all.rotate_left(7) ^ hash
}

/// The same on every node, and for values that a URL may spell alike, such as 7 and "7", or `["a", "b"]` and "/a/b".
/// Some others hash alike too, such as all maps, which can only drop more.
pub fn hash_argument(value: &Value) -> u64 {
    let mut hash = digest::Context::new(&digest::SHA256);
    let mut add = |value: &Value| {
        let text = value.scalar_text().unwrap_or_default();
        for segment in text.split('/').filter(|segment| !segment.is_empty()) {
            hash.update(segment.as_bytes());
            hash.update(b"/");
        }
    };
    match value.as_array() {
        Some(items) => items.iter().for_each(|item| add(&item)),
        None => add(value),
    }
    let hash = hash.finish();
    u64::from_le_bytes(*hash.as_ref().first_chunk().expect("a digest has 32 bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_writes_take_bounded_memory_and_none_is_lost() {
        let (mut invalidations, count) = (Invalidations::default(), 4 * MOST_REMEMBERED as u64);
        (0..count).for_each(|id| invalidations.add(&[(0, id)]));
        assert!(invalidations.latest[0].1.len() <= MOST_REMEMBERED);
        assert!((0..count).all(|id| !invalidations.spare(id, &[id])));
        assert!(invalidations.spare(count - 1000, &[7]));
    }
}
