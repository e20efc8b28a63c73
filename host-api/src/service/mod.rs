//! Backend calls and the policies around them. Knows no Rhai.

use std::{rc::Rc, sync::Arc};

use crate::{Result, Site, Value, rx::Observable};

/// The configured calls, shared by all workers.
#[derive(Default)]
pub struct Services {
    calls: Vec<Arc<Call>>,
}

impl Services {
    pub fn calls(&self) -> impl Iterator<Item = &Arc<Call>> {
        self.calls.iter()
    }

    pub fn call(&self, service: &str, name: &str) -> Option<&Arc<Call>> {
        self.calls().find(|call| &*call.service == service && &*call.name == name)
    }
}

pub struct Call {
    pub service: Arc<str>,
    pub name: Arc<str>,
    /// The names of its arguments, in order.
    pub params: Vec<String>,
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
pub struct RequestCalls {}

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
