//! Backend calls and the policies around them. Knows no Rhai.
//!
//! A call passes through, in this order: `site`, which picks its way; `policy::merge`, `cache`,
//! `batch` or `shared`; a `flight`, which is the task that makes it; `policy::guard`, with the
//! breaker, timeout, retries and bulkhead; and `http`. Its answer comes back through
//! `policy::fallback`.
//!
//! What workers share lives in [`Call`] and is `Send`. Tasks run outside any scope, so whatever a
//! request makes for a task to free is made within `budget::apart`.

mod flight;
mod http;
mod key;
mod mock;
mod outgoing;
mod policy;
mod registry;
mod reply;
mod request;
pub(crate) mod settings;
mod site;
pub(crate) mod template;

use std::sync::atomic::{AtomicU64, Ordering};

pub use mock::Mocks;
pub use policy::breaker::{BreakerState, Forced};
pub use registry::{Call, Service, Services};
pub use request::RequestCalls;
pub use settings::{BatchSettings, BreakerSettings, CacheSettings, OnFailure, Settings};
pub use site::{Args, CallSite};

pub use self::http::{Network, Socket, SystemNetwork};

/// For things that workers keep state about.
fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
