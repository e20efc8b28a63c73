//! The standard `OTEL_*` variables.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use weft_host_api::trace::TraceContext;

use crate::http_client::base_url;

pub struct Settings {
    pub url: Uri,
    pub is_json: bool,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub ca: Option<PathBuf>,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub resource: BTreeMap<String, String>,
    pub sampler: Sampler,
    /// How long a request waits for others to be sent with.
    pub delay: Duration,
}

#[derive(Clone, Copy)]
pub struct Sampler {
    follows_parent: bool,
    ratio: f64,
}

impl Settings {
    /// `None` if export is not asked for.
    pub fn read(node: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Self>> {
        let get = |name: &str| {
            variable(&format!("OTEL_{name}")).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
        };
        let word = |name: &str| get(name).map(|value| value.to_lowercase());
        let otlp = |name: &str| get(&format!("EXPORTER_OTLP_TRACES_{name}")).or(get(&format!("EXPORTER_OTLP_{name}")));
        let millis = |name: &str, value: Option<String>, default: u32| {
            let millis = value.map_or(Ok(default), |value| value.parse());
            millis.map(|millis| Duration::from_millis(millis.into())).context(format!("{name} must be milliseconds"))
        };

        let is_named = word("TRACES_EXPORTER").map(|names| names.split(',').any(|name| name.trim() == "otlp"));
        if word("SDK_DISABLED").as_deref() == Some("true") || !is_named.unwrap_or(otlp("ENDPOINT").is_some()) {
            return Ok(None);
        }
        let base = get("EXPORTER_OTLP_ENDPOINT").unwrap_or("http://localhost:4318".into());
        let url = get("EXPORTER_OTLP_TRACES_ENDPOINT").unwrap_or(format!("{}/v1/traces", base.trim_end_matches('/')));
        let url = base_url(&url).map_err(|problem| anyhow!("OTEL_EXPORTER_OTLP_ENDPOINT: {problem}"))?;
        let is_json = match otlp("PROTOCOL").map(|protocol| protocol.to_lowercase()).as_deref() {
            None | Some("http/protobuf") => false,
            Some("http/json") => true,
            Some(other) => {
                bail!("OTEL_EXPORTER_OTLP_PROTOCOL is `{other}`, and Weft speaks http/protobuf and http/json")
            }
        };
        let headers = pairs(otlp("HEADERS")).and_then(|pairs| {
            let header = |(name, value): (String, String)| {
                HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok())
            };
            pairs.into_iter().map(header).collect()
        });
        let defaults = [("service.name", "weft"), ("service.instance.id", node)];
        let mut resource: BTreeMap<_, _> = defaults.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        resource.extend(pairs(get("RESOURCE_ATTRIBUTES")).context("OTEL_RESOURCE_ATTRIBUTES must be key=value,…")?);
        resource.extend(get("SERVICE_NAME").map(|name| ("service.name".into(), name)));
        Ok(Some(Self {
            url: url.parse()?,
            is_json,
            headers: headers.context("OTEL_EXPORTER_OTLP_HEADERS must be name=value,…")?,
            timeout: millis("OTEL_EXPORTER_OTLP_TIMEOUT", otlp("TIMEOUT"), 10_000)?,
            ca: otlp("CERTIFICATE").map(PathBuf::from),
            identity: otlp("CLIENT_CERTIFICATE").map(PathBuf::from).zip(otlp("CLIENT_KEY").map(PathBuf::from)),
            resource,
            sampler: Sampler::new(word("TRACES_SAMPLER").as_deref(), get("TRACES_SAMPLER_ARG").as_deref())?,
            delay: millis("OTEL_BSP_SCHEDULE_DELAY", get("BSP_SCHEDULE_DELAY"), 1000)?,
        }))
    }
}

/// Reads `a=1,b=two%20words`.
fn pairs(list: Option<String>) -> Option<Vec<(String, String)>> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8().ok().map(String::from);
    (list.iter().flat_map(|list| list.split(',')).filter(|pair| !pair.trim().is_empty()))
        .map(|pair| pair.split_once('=').and_then(|(key, value)| decode(key).zip(decode(value))))
        .collect()
}

impl Sampler {
    fn new(name: Option<&str>, argument: Option<&str>) -> Result<Self> {
        let name = name.unwrap_or("parentbased_always_on");
        let ratio = match name.trim_start_matches("parentbased_") {
            "always_on" => 1.0,
            "always_off" => 0.0,
            "traceidratio" => (argument.unwrap_or("1").parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)))
                .context("OTEL_TRACES_SAMPLER_ARG must be a number from 0 to 1")?,
            _ => bail!("OTEL_TRACES_SAMPLER must be always_on, always_off or traceidratio, or `parentbased_` and one"),
        };
        Ok(Self { follows_parent: name.starts_with("parentbased_"), ratio })
    }

    pub fn wants(self, context: TraceContext) -> bool {
        if self.follows_parent && context.parent_id.is_some() {
            return context.is_sampled;
        }
        // The last 56 bits are the ones that every tracer makes random.
        const RANGE: u128 = 1 << 56;
        context.trace_id % RANGE < (self.ratio * RANGE as f64) as u128
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(variables: &[(&str, &str)]) -> Result<Option<Settings>> {
        Settings::read("a", |name| variables.iter().find(|(known, _)| name[5..] == **known).map(|pair| pair.1.into()))
    }

    const BASE: (&str, &str) = ("EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1/base/");

    #[test]
    fn export_is_on_only_when_it_is_asked_for() {
        let url = |variables: &[_]| read(variables).unwrap().map(|settings| settings.url.to_string());
        assert_eq!(url(&[("SERVICE_NAME", "x")]), None);
        assert_eq!(url(&[BASE, ("SDK_DISABLED", "TRUE")]), None);
        assert_eq!(url(&[BASE, ("TRACES_EXPORTER", "none")]), None);
        assert_eq!(url(&[BASE]).unwrap(), "http://127.0.0.1:1/base/v1/traces");
        let own = ("EXPORTER_OTLP_TRACES_ENDPOINT", "http://127.0.0.1:2/as/is");
        assert_eq!(url(&[BASE, own]).unwrap(), own.1);
    }

    #[test]
    fn a_bad_value_is_named_and_a_credential_is_not() {
        for bad in [("EXPORTER_OTLP_PROTOCOL", "grpc"), ("EXPORTER_OTLP_HEADERS", "s3cret"), ("TRACES_SAMPLER", "x")] {
            let problem = read(&[BASE, bad]).err().unwrap().to_string();
            assert!(problem.contains(bad.0) && !problem.contains("s3cret"), "{problem}");
        }
    }

    #[test]
    fn a_ratio_yields_to_the_clients_choice() {
        let sampler = Sampler::new(Some("parentbased_traceidratio"), Some("0.25")).unwrap();
        let fresh = |step: u128| TraceContext { trace_id: step << 50, parent_id: None, span_id: 1, is_sampled: true };
        assert_eq!((0..64).filter(|step| sampler.wants(fresh(*step))).count(), 16);
        assert!(sampler.wants(TraceContext { parent_id: Some(1), ..fresh(63) }));
        assert!(!sampler.wants(TraceContext { parent_id: Some(1), is_sampled: false, ..fresh(0) }));
    }
}
