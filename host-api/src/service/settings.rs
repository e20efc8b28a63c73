//! What the config says about a call, with defaults and inherited keys filled in.
//!
//! These may hold secrets, so they cannot be printed. A reload keeps the state of a call whose settings are equal.

use std::time::Duration;

use http::{HeaderName, Method};
use schemars::JsonSchema;
use serde::Deserialize;

pub(crate) use super::template::Encoding;
use super::{
    protobuf::{GrpcBatch, GrpcMethod},
    template::{BodyTemplate, HeaderTemplate, UriTemplate},
};
use crate::{
    proxy::Proxy,
    shape::Signature,
    trace::{Operation, Server, Target},
};

#[derive(Clone, PartialEq)]
pub struct CallSettings {
    pub method: Method,
    /// Only reads are merged, cached, batched, or answered by a fallback.
    pub is_read: bool,
    pub timeout: Duration,
    pub max_concurrent: usize,
    /// Whether a request that has had no place in the bulkhead may wait for one. A bound from the config says no.
    pub new_requests_wait: bool,
    pub retries: u8,
    pub breaker: Option<BreakerSettings>,
    pub max_response: usize,
    pub cache: Option<CacheSettings>,
    pub batch: Option<BatchSettings>,
    /// The cached calls whose entries this write outdates, each as `service::call`.
    pub invalidates: Vec<String>,
    pub on_failure: OnFailure,
    pub is_shared: bool,
    /// `reply = "full"`.
    pub is_full: bool,
    /// The call sets `max_concurrent` itself, and so does not use the service's bulkhead.
    pub has_own_bulkhead: bool,
    pub forward_headers: Vec<HeaderName>,
    /// Some of `forward_headers` say who the client is.
    pub forwards_credentials: bool,
    /// From the spec of the service. Without one, all of it is unknown.
    pub signature: Signature,
    pub declaration: Option<Declaration>,
    /// The last of `params`, which scripts give together, as one map.
    pub(crate) named: Vec<NamedParameter>,
    /// Maps within a form's body are written as `a[b]=1`.
    pub(crate) nests_form: bool,
    /// How the reply is read, if not by its content type.
    pub decode: Option<Decode>,
    /// The path whose presence makes a 2xx reply a failure.
    pub fail_when: Option<String>,
    /// The method that it calls, with its descriptors, if it speaks gRPC.
    pub grpc: Option<GrpcMethod>,
    pub(crate) params: Vec<String>,
    pub(crate) path: UriTemplate,
    pub(crate) headers: Vec<(HeaderName, HeaderTemplate)>,
    /// Those names of `headers` that are written with capitals, which HTTP/1.1 keeps.
    pub(crate) header_spellings: Vec<String>,
    /// Which argument is the body.
    pub(crate) body: Option<usize>,
    pub(crate) encoding: Encoding,
    pub(crate) upstream: UpstreamSettings,
}

impl CallSettings {
    /// Whether making the call twice does no harm.
    pub fn is_idempotent(&self) -> bool {
        self.is_read || matches!(self.method, Method::PUT | Method::DELETE)
    }

    /// As in `GET /dishes/{id}`.
    pub fn route(&self) -> String {
        format!("{} {}", self.method, self.path.pattern(&self.params))
    }

    /// What traces may show of it.
    pub(super) fn target(&self) -> Target {
        let operation = |method: &Method, path: &UriTemplate| Operation {
            method: method.clone(),
            path: path.pattern(&self.params),
        };
        let server = |url: &BaseUrl| Server {
            url: format!("{}://{}{}", url.scheme(), url.authority, url.prefix),
            host: url.host.clone(),
            port: url.port,
        };
        Target {
            servers: self.upstream.urls.iter().map(server).collect(),
            single: operation(&self.method, &self.path),
            batch: self.batch.as_ref().map(|batch| operation(&batch.method, &batch.path)),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Decode {
    Json,
    Text,
    Bytes,
    Lines,
    Stream,
}

/// What a spec says of a call, for editors.
#[derive(Clone, PartialEq)]
pub struct Declaration {
    /// Its key in the config's specs.
    pub spec: String,
    pub place: SpecPlace,
    pub doc: String,
}

#[derive(Clone, PartialEq)]
pub enum SpecPlace {
    /// A JSON Pointer.
    Pointer(String),
    /// Counted from 0.
    Line(usize),
}

#[derive(Clone, PartialEq)]
pub(crate) struct NamedParameter {
    pub format: NamedFormat,
    pub is_header: bool,
    pub is_required: bool,
}

/// How a parameter's value is written, after OpenAPI's `style` and `explode`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum NamedFormat {
    /// A scalar or an array, which the template writes.
    Plain,
    /// A map as `name=a,1,b,2`.
    Listed,
    /// A map as `a=1&b=2`.
    Fields,
    /// A map as `name[a]=1&name[b]=2`.
    Nested,
    /// In a header, with commas between the items, and this between a key and its value.
    Joined(char),
    Json,
}

pub(crate) fn takes_body(method: &Method) -> bool {
    matches!(*method, Method::POST | Method::PUT | Method::PATCH)
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BreakerSettings {
    pub min_calls: u32,
    pub error_percent: u32,
    pub window: Duration,
    pub sleep: Duration,
}

impl Default for BreakerSettings {
    fn default() -> Self {
        Self { min_calls: 20, error_percent: 50, window: Duration::from_secs(10), sleep: Duration::from_secs(5) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CacheSettings {
    pub ttl: Duration,
    pub stale_if_error: Duration,
    pub max_size: usize,
    pub ignore_cookies: bool,
}

#[derive(Clone, PartialEq)]
pub struct BatchSettings {
    pub max: usize,
    pub(crate) method: Method,
    pub(crate) path: UriTemplate,
    pub(crate) body: Option<BodyTemplate>,
    /// Which argument is the id.
    pub(crate) param: usize,
    /// The arguments that go in a JSON body, where their types count.
    pub(crate) json_arguments: Vec<usize>,
    pub(crate) key: Option<String>,
    /// An id has an array of all its rows.
    pub(crate) many: bool,
    pub(crate) items: Option<String>,
    pub(crate) grpc: Option<GrpcBatch>,
}

#[derive(Clone, PartialEq)]
pub enum OnFailure {
    Error,
    Empty,
    /// As JSON.
    Fallback(String),
}

/// Where a call goes, and how it connects.
#[derive(Clone, PartialEq)]
pub(crate) struct UpstreamSettings {
    pub urls: Vec<BaseUrl>,
    pub tls: TlsSettings,
    /// `None` leaves it to TLS negotiation.
    pub http2: Option<bool>,
    pub is_grpc: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct BaseUrl {
    pub is_tls: bool,
    pub authority: http::uri::Authority,
    /// Without the brackets of an IPv6 address.
    pub host: String,
    pub port: u16,
    /// Empty, or with a slash at its start and none at its end.
    pub prefix: String,
    pub proxy: Option<Proxy>,
}

impl BaseUrl {
    pub fn scheme(&self) -> &'static str {
        if self.is_tls { "https" } else { "http" }
    }

    /// The host and port that sockets connect to. With a proxy, the backend's own name is never looked up.
    pub fn first_hop(&self) -> (&str, u16) {
        self.proxy.as_ref().map_or((&self.host, self.port), |proxy| (&proxy.host, proxy.port))
    }

    #[inline]
    pub fn host_header(&self) -> &[u8] {
        self.authority.as_str().as_bytes()
    }

    /// What goes before a call's path and query.
    #[inline]
    pub fn prefix_for(&self, target: &[u8]) -> &[u8] {
        if self.prefix.is_empty() && !target.starts_with(b"/") { b"/" } else { self.prefix.as_bytes() }
    }
}

/// The contents of PEM files.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct TlsSettings {
    pub ca: Option<Vec<u8>>,
    /// A certificate chain and its key.
    pub identity: Option<(Vec<u8>, Vec<u8>)>,
}
