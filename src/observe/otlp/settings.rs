//! The standard `OTEL_*` variables.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use http::{HeaderMap, HeaderName, HeaderValue, Uri};
use percent_encoding::percent_decode_str;
use weft_host_api::trace::TraceContext;

use crate::http_client::{base_url, whole_url};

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

/// Reads variables by their names after `OTEL_`.
struct Environment<'a> {
    variable: &'a dyn Fn(&str) -> Option<String>,
    warn: &'a dyn Fn(String),
}

impl Environment<'_> {
    fn get(&self, name: &str) -> Option<String> {
        (self.variable)(&format!("OTEL_{name}")).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// As the specification asks, a value that is not understood gets a warning and counts as unset.
    fn parse<T>(&self, name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let parsed = parse(&self.get(name)?);
        if parsed.is_none() {
            (self.warn)(format!("OTEL_{name} is ignored: expected {expected}"));
        }
        parsed
    }

    /// The exporter's variable for traces, or else the one for all signals.
    fn exporter<T>(&self, name: &str, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        (["EXPORTER_OTLP_TRACES", "EXPORTER_OTLP"].iter())
            .find_map(|prefix| self.parse(&format!("{prefix}_{name}"), expected, &parse))
    }

    /// `None` if export is not asked for, or there is nowhere to send it.
    fn url(&self) -> Option<Uri> {
        let is_disabled = self.parse("SDK_DISABLED", "true or false", |text| text.to_lowercase().parse().ok());
        let is_named = self.parse("TRACES_EXPORTER", "otlp or none", |names| {
            let has = |wanted| names.split(',').any(|name| name.trim().eq_ignore_ascii_case(wanted));
            (has("otlp") || has("none")).then(|| has("otlp"))
        });
        let (whole, base) = (self.get("EXPORTER_OTLP_TRACES_ENDPOINT"), self.get("EXPORTER_OTLP_ENDPOINT"));
        if is_disabled == Some(true) || !is_named.unwrap_or(whole.is_some() || base.is_some()) {
            return None;
        }
        let (name, url) = match whole {
            Some(whole) => ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", whole_url(&whole)),
            None => {
                let base = base_url(base.as_deref().unwrap_or("http://localhost:4318"));
                ("OTEL_EXPORTER_OTLP_ENDPOINT", base.and_then(|base| whole_url(&format!("{base}/v1/traces"))))
            }
        };
        url.inspect_err(|problem| (self.warn)(format!("traces are not exported: {name}: {problem}"))).ok()
    }

    fn sampler(&self) -> Sampler {
        let expected = "always_on, always_off or traceidratio, or `parentbased_` and one of them";
        let sampler = self.parse("TRACES_SAMPLER", expected, |name| {
            let name = name.to_lowercase();
            let share = |text: &str| text.parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio));
            let ratio = match name.trim_start_matches("parentbased_") {
                "always_on" => 1.0,
                "always_off" => 0.0,
                "traceidratio" => self.parse("TRACES_SAMPLER_ARG", "a number from 0 to 1", share).unwrap_or(1.0),
                _ => return None,
            };
            Some(Sampler { follows_parent: name.starts_with("parentbased_"), ratio })
        });
        sampler.unwrap_or(Sampler { follows_parent: true, ratio: 1.0 })
    }
}

impl Settings {
    /// `None` if export is not asked for. `warn` is told of each bad variable, without its value.
    pub fn read(node: &str, variable: impl Fn(&str) -> Option<String>, warn: impl Fn(String)) -> Option<Self> {
        let environment = Environment { variable: &variable, warn: &warn };
        let url = environment.url()?;
        let protocols = "http/protobuf or http/json, on the collector's HTTP port";
        let is_json = environment.exporter("PROTOCOL", protocols, |name| match &*name.to_lowercase() {
            "http/protobuf" => Some(false),
            "http/json" => Some(true),
            _ => None,
        });
        let header =
            |(name, value): (String, String)| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let headers =
            environment.exporter("HEADERS", "name=value,…", |list| pairs(list)?.into_iter().map(header).collect());
        let defaults = [("service.name", "weft"), ("service.instance.id", node)];
        let mut resource: BTreeMap<_, _> = defaults.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        resource.extend(environment.parse("RESOURCE_ATTRIBUTES", "key=value,…", pairs).unwrap_or_default());
        resource.extend(environment.get("SERVICE_NAME").map(|name| ("service.name".into(), name)));
        let millis = |text: &str| text.parse::<u32>().ok().map(|millis| Duration::from_millis(millis.into()));
        let file = |name| environment.exporter(name, "a file", |path| Some(PathBuf::from(path)));
        Some(Self {
            url,
            is_json: is_json.unwrap_or(false),
            headers: headers.unwrap_or_default(),
            timeout: match environment.exporter("TIMEOUT", "milliseconds", millis) {
                Some(Duration::ZERO) => Duration::MAX,
                timeout => timeout.unwrap_or(Duration::from_secs(10)),
            },
            ca: file("CERTIFICATE"),
            identity: file("CLIENT_CERTIFICATE").zip(file("CLIENT_KEY")),
            resource,
            sampler: environment.sampler(),
            delay: environment.parse("BSP_SCHEDULE_DELAY", "milliseconds", millis).unwrap_or(Duration::from_secs(1)),
        })
    }
}

/// Reads `a=1,b=two%20words`.
fn pairs(list: &str) -> Option<Vec<(String, String)>> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8().ok().map(String::from);
    (list.split(',').filter(|pair| !pair.trim().is_empty()))
        .map(|pair| pair.split_once('=').and_then(|(key, value)| decode(key).zip(decode(value))))
        .collect()
}

impl Sampler {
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

    /// With the warnings.
    fn read(variables: &[(&str, &str)]) -> (Option<Settings>, Vec<String>) {
        let warnings = std::cell::RefCell::new(Vec::new());
        let variable = |name: &str| variables.iter().find(|(known, _)| name[5..] == **known).map(|pair| pair.1.into());
        (Settings::read("a", variable, |warning| warnings.borrow_mut().push(warning)), warnings.take())
    }

    const BASE: (&str, &str) = ("EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1:1/base/");

    #[test]
    fn export_is_on_only_when_it_is_asked_for() {
        let url = |variables: &[_]| read(variables).0.map(|settings| settings.url.to_string());
        assert_eq!(url(&[("SERVICE_NAME", "x")]), None);
        assert_eq!(url(&[BASE, ("SDK_DISABLED", "TRUE")]), None);
        assert_eq!(url(&[BASE, ("TRACES_EXPORTER", "none")]), None);
        assert_eq!(url(&[BASE]).unwrap(), "http://127.0.0.1:1/base/v1/traces");
    }

    #[test]
    fn the_endpoint_for_traces_is_used_as_it_is() {
        let name = "EXPORTER_OTLP_TRACES_ENDPOINT";
        for given in ["http://127.0.0.1:2/as/is", "http://127.0.0.1:2/as/is/", "http://127.0.0.1:2/in?tenant=a/"] {
            assert_eq!(read(&[BASE, (name, given)]).0.unwrap().url.to_string(), given);
        }
        let (settings, warnings) = read(&[BASE, (name, "http://127.0.0.1:0")]);
        assert!(settings.is_none());
        assert_eq!(warnings, [format!("traces are not exported: OTEL_{name}: expected a port from 1 to 65535")]);
    }

    #[test]
    fn a_bad_value_is_named_but_not_shown_and_the_default_applies() {
        for name in [
            "EXPORTER_OTLP_PROTOCOL",
            "EXPORTER_OTLP_TRACES_HEADERS",
            "EXPORTER_OTLP_TIMEOUT",
            "TRACES_SAMPLER",
            "TRACES_EXPORTER",
            "RESOURCE_ATTRIBUTES",
            "BSP_SCHEDULE_DELAY",
            "SDK_DISABLED",
        ] {
            let (Some(settings), warnings) = read(&[BASE, (name, "s3cret")]) else { panic!("{name} stops export") };
            assert!(matches!(&warnings[..], [only] if only.contains(name) && !only.contains("s3cret")), "{warnings:?}");
            assert_eq!((settings.is_json, settings.timeout.as_secs(), settings.sampler.ratio), (false, 10, 1.0));
        }
        for base in ["unix:///run/otel", "http://127.0.0.1:1/?tenant=a"] {
            let (settings, warnings) = read(&[(BASE.0, base)]);
            assert!(settings.is_none() && warnings[0].contains(BASE.0));
        }
    }

    #[test]
    fn a_ratio_yields_to_the_clients_choice() {
        let sampler = read(&[BASE, ("TRACES_SAMPLER", "parentbased_traceidratio"), ("TRACES_SAMPLER_ARG", "0.25")])
            .0
            .unwrap()
            .sampler;
        let fresh = |step: u128| TraceContext { trace_id: step << 50, parent_id: None, span_id: 1, is_sampled: true };
        assert_eq!((0..64).filter(|step| sampler.wants(fresh(*step))).count(), 16);
        assert!(sampler.wants(TraceContext { parent_id: Some(1), ..fresh(63) }));
        assert!(!sampler.wants(TraceContext { parent_id: Some(1), is_sampled: false, ..fresh(0) }));
    }
}
