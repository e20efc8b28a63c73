//! The order of the policies, and the transport beneath them.

use std::rc::Rc;

use super::{
    grpc::Grpc,
    http::Http,
    mock::Mock,
    named::spread,
    outgoing::Outgoing,
    pending::ids::Id,
    policy::{
        Balancer, Breaker, Bulkhead, FailWhen, Hedge, MatchRows, Retry, Timeout, batch, cache, merge, shared, task,
    },
    settings::Decode,
    site::CallSite,
    template::Args,
    transcript::Transcribed,
    transport::Transport,
};
use crate::{
    Error, Result,
    rx::{Observable, Source, Subscription},
    scope::Scope,
};

/// Makes one call under all of its policies, which are listed from the backend outwards. A policy that the call's
/// settings leave out passes it straight on. The layers have no size, so stacking them costs nothing.
#[inline(always)]
fn with_policies(
    transport: impl Transport + Copy,
    site: &Rc<CallSite>,
    args: &Args,
    is_batched: bool,
    scope: &Rc<Scope>,
) -> Result<Subscription> {
    // Around each attempt.
    let backend = Balancer(Transcribed(transport));
    let backend = FailWhen(backend);
    let backend = Bulkhead(backend);
    let backend = Hedge(backend);
    // Around all the attempts at one backend call.
    let backend = Retry(backend);
    let backend = Timeout(backend);
    let backend = MatchRows(backend);
    let backend = Breaker(backend);
    // Which of the scripts' calls share one backend call. Each of these ends with `policy::fallback`.
    let settings = &site.call.settings;
    match (settings.cache.is_some(), is_batched) {
        (true, true) => cache::subscribe(batch::Batched(backend), site, args, scope),
        (true, false) => cache::subscribe(task::Single(backend), site, args, scope),
        (false, true) => batch::subscribe(backend, site, args, scope),
        _ if settings.is_shared => shared::subscribe(backend, site, args, scope),
        _ if settings.is_read && settings.decode != Some(Decode::Stream) => {
            merge::subscribe(backend, site, args, scope)
        }
        _ => task::subscribe(backend, site, args, scope),
    }
}

/// A batch's id is a field of the message, so it is taken out to be an argument of its own.
#[inline(never)]
fn over_grpc(site: &Rc<CallSite>, args: &Args, scope: &Rc<Scope>) -> Result<Subscription> {
    let settings = &site.call.settings;
    let split = settings.batch.as_ref().zip(settings.body).and_then(|(batch, body)| {
        let last = site.last_batch.borrow().upgrade();
        let usual = last.as_ref().and_then(|last| last.first_argument(body));
        let (others, id) = batch.grpc.as_ref()?.split(&args[body], usual, Id::is_usable)?;
        // The message is the last argument.
        Some(match &args[..body] {
            [] => Args::from_buf([others, id]),
            before => before.iter().cloned().chain([others, id]).collect(),
        })
    });
    with_policies(Grpc, site, split.as_ref().unwrap_or(args), split.is_some(), scope)
}

/// A test sees each call that its script makes, so a mock has only the timeout and the fallback above it.
fn with_test_policies(mock: Mock, site: &Rc<CallSite>, request: Outgoing) -> Subscription {
    // A stream's timeout ends with its headers. A mock has none, and only its settings can say that it is a stream.
    let settings = &site.call.settings;
    if settings.is_shared || settings.grpc.as_ref().is_some_and(|method| method.descriptor.is_server_streaming()) {
        task::within_request(mock, site, request)
    } else {
        task::within_request(Timeout(mock), site, request)
    }
}

/// A call with its arguments. Each subscription makes it anew.
struct Invocation {
    site: Rc<CallSite>,
    args: Args,
}

impl Source for Invocation {
    #[inline(always)]
    fn subscribe(&self) -> Subscription {
        let (site, args, scope) = (&self.site, &self.args, &Scope::current());
        site.or_failed(match scope.calls().mocks.get() {
            None if site.call.settings.grpc.is_some() => over_grpc(site, args, scope),
            None => with_policies(Http, site, args, site.call.settings.batch.is_some(), scope),
            Some(mocks) => Mock::call(&**mocks, site, args, args, scope)
                .map(|(mock, request)| with_test_policies(mock, site, request)),
        })
    }
}

/// An invocation whose arguments are yet to be [spread].
struct WithNamed(Invocation);

impl Source for WithNamed {
    fn subscribe(&self) -> Subscription {
        let (Invocation { site, args: given }, scope) = (&self.0, &Scope::current());
        site.or_failed(spread(&site.call.settings, given).and_then(|args| {
            match scope.calls().mocks.get() {
                None => Ok(Observable::new(Invocation { site: site.clone(), args }).subscribe()),
                Some(mocks) => Mock::call(&**mocks, site, given, &args, scope)
                    .map(|(mock, request)| with_test_policies(mock, site, request)),
            }
        }))
    }
}

impl CallSite {
    /// Describes the call; `args` has one value for each parameter. It has no effect.
    #[inline(always)]
    pub fn observable(self: &Rc<Self>, args: Args) -> Result<Observable> {
        let count = args.len();
        if !self.call.settings.named.is_empty() || self.call.settings.nests_form {
            return self.with_named(args);
        }
        let observable = Observable::new(Invocation { site: self.clone(), args });
        if count == self.call.params.len() { Ok(observable) } else { Err(self.wrong_count(count)) }
    }

    #[inline(never)]
    fn with_named(self: &Rc<Self>, args: Args) -> Result<Observable> {
        match self.call.arity().contains(&args.len()) {
            true => Ok(Observable::new(WithNamed(Invocation { site: self.clone(), args }))),
            false => Err(self.wrong_count(args.len())),
        }
    }

    #[cold]
    fn wrong_count(&self, count: usize) -> Error {
        let params = self.call.params.join(", ");
        Error::script(format!("{} takes ({params}), not {count} arguments", self.call)).at(&self.site)
    }
}
