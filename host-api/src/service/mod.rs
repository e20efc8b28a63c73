//! Backend calls and the policies around them. Knows no Rhai.

mod http;
mod policy;
mod registry;
pub(crate) mod settings;
pub(crate) mod template;

use std::{
    cell::OnceCell,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

pub use policy::breaker::{BreakerState, Forced};
pub use registry::{Call, Service, Services};
pub use settings::{BatchSettings, BreakerSettings, CacheSettings, OnFailure, Settings};

pub use self::http::{Network, Socket, SystemNetwork};
use crate::{
    Result, Site, Value,
    rx::Observable,
    scope::Scope,
    trace::{Trace, TraceContext},
};

/// For things that workers keep state about.
fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Scope {
    pub fn trace(&self) -> &Trace {
        &self.calls.trace
    }

    pub fn trace_context(&self) -> &TraceContext {
        self.calls.context.get_or_init(|| TraceContext::of(&self.origin.headers))
    }
}

/// A call as one line of a script makes it, on one worker.
pub struct CallSite {
    pub call: Arc<Call>,
    pub site: Site,
}

impl CallSite {
    pub fn new(call: Arc<Call>, site: Site) -> Rc<Self> {
        Rc::new(Self { call, site })
    }

    /// Describes the call; `args` has one value for each parameter. It has no effect.
    pub fn observable(self: &Rc<Self>, _args: &[Value]) -> Result<Observable> {
        todo!()
    }
}

/// The state that one request's calls share.
#[derive(Default)]
pub struct RequestCalls {
    trace: Trace,
    context: OnceCell<TraceContext>,
}

/// What stands in for the backends in a script's test.
pub trait Mocks {
    /// The backend's answer to one call. An `abort` error stands for that status.
    fn answer(&self, call: &Call, args: &[Value]) -> Observable;
}

impl RequestCalls {
    /// Sends this request's calls to `mocks`, under each call's timeout and fallback.
    pub fn use_mocks(&self, _mocks: Rc<dyn Mocks>) {
        todo!()
    }
}
