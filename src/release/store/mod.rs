//! Keys and values with compare-and-set: all that a store must offer. The rest is written once, above it.

mod disk;
mod etcd;
mod gateway;
mod space;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fmt};

use anyhow::Result;
use bytes::Bytes;
pub use disk::Disk;
pub use etcd::{Etcd, Event, Lease};
use futures_util::future::BoxFuture;

/// Grows whenever its key is written, but begins again in a store that is wiped or restored.
pub type Revision = u64;
/// The revision of a key that does not exist.
pub const ABSENT: Revision = 0;

pub struct Entry {
    pub value: Bytes,
    pub revision: Revision,
}

/// Keys are paths. A write that has returned is durable, and is seen by every later read.
pub trait Store: Send + Sync {
    fn get<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Entry>>>;

    /// As `get`, for a key whose value never changes. It may still find one that has just been deleted.
    fn get_immutable<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<Option<Entry>>> {
        self.get(key)
    }

    fn list<'a>(&'a self, prefix: &'a str) -> BoxFuture<'a, Result<BTreeMap<String, Revision>>>;

    /// With `expected`, writes only if that is the key's revision, and says whether it was.
    /// After an error or a `false` the value may still have been written, by an attempt whose answer was lost.
    fn put<'a>(&'a self, key: &'a str, value: Bytes, expected: Option<Revision>) -> BoxFuture<'a, Result<bool>>;

    fn delete<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Result<()>>;
}

/// The store refuses this node, as for wrong credentials or an unknown format. Retrying cannot help.
#[derive(Debug)]
pub struct Unusable(pub String);

impl fmt::Display for Unusable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Unusable {}
