//! `url`, `tls` and `http2`.

use http::Uri;

use super::{
    Strictness,
    file::{self, Urls},
    reader::{ConfigProblem, Reader, TomlNode},
};
use crate::{
    proxy::{Proxy, host_of},
    service::settings::{BaseUrl, TlsSettings, UpstreamSettings},
};

pub fn resolve(
    reader: &mut Reader<'_>,
    name: &str,
    table: &file::Call,
    node: &TomlNode<'_>,
) -> Option<UpstreamSettings> {
    let urls = match &table.url {
        Some(Urls::One(url)) => std::slice::from_ref(url),
        Some(Urls::Many(urls)) => urls,
        None => &[],
    };
    if urls.is_empty() {
        let problem = ConfigProblem::from(format!("`{name}` has no `url`"));
        return reader
            .check(node.place(&["url"]), Err(problem.help("give its service one, or `[defaults]`".to_owned())));
    }
    let urls = urls.iter().enumerate().map(|(at, text)| {
        let place = node.place(&["url", &at.to_string()]);
        let url = reader.check(place.clone(), base_url(text))?;
        let proxy = Proxy::for_url(&absolute_url(text).ok()?, |name| reader.environment.variable(name));
        let proxy = proxy.map_err(|problem| reader.report_from(Strictness::Full, place, problem.into()));
        Some(BaseUrl { proxy: proxy.unwrap_or_default(), ..url })
    });
    let urls: Vec<_> = urls.collect();
    let tls = table.tls.as_ref().map_or(Some(TlsSettings::default()), |table| tls(reader, table, node));
    Some(UpstreamSettings {
        urls: urls.into_iter().collect::<Option<_>>()?,
        tls: tls?,
        http2: table.http2,
        is_grpc: false,
    })
}

pub fn absolute_url(text: &str) -> Result<Uri, ConfigProblem> {
    let is_web = |uri: &Uri| {
        matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some_and(|host| !host.is_empty())
    };
    text.trim().parse().ok().filter(is_web).ok_or("expected a URL that starts with `http://` or `https://`".into())
}

fn base_url(text: &str) -> Result<BaseUrl, ConfigProblem> {
    let uri = absolute_url(text)?;
    let authority = uri.authority().expect("it has a host").clone();
    if authority.as_str().contains('@') {
        let help = r#"send them as `headers = { authorization = "Basic …" }`"#;
        return Err(ConfigProblem::from("a `url` cannot hold credentials").help(help.to_owned()));
    }
    if text.contains(['?', '#']) {
        return Err("a `url` cannot have a query or a fragment; a query belongs in each call's `path`".into());
    }
    let is_tls = uri.scheme_str() == Some("https");
    let port = match authority.port_u16() {
        Some(port @ 1..) => port,
        None if authority.as_str() == authority.host() => [80, 443][usize::from(is_tls)],
        _ => return Err("expected a port from 1 to 65535".into()),
    };
    let (host, prefix) = (host_of(&uri).into(), uri.path().trim_end_matches('/').into());
    Ok(BaseUrl { is_tls, authority, host, port, prefix, proxy: None })
}

fn tls(reader: &mut Reader<'_>, table: &file::Tls, node: &TomlNode<'_>) -> Option<TlsSettings> {
    let [ca, cert, key] = [("ca", &table.ca), ("cert", &table.cert), ("key", &table.key)].map(|(key, path)| {
        let contents = path.as_ref().map(|path| reader.read_file(path)).transpose();
        let contents = reader.check(node.place(&["tls", key]), contents)?;
        Some(contents.map(|pem| pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem).to_vec()))
    });
    let (ca, cert, key) = (ca?, cert?, key?);
    if cert.is_some() != key.is_some() {
        return reader.check(node.place(&["tls"]), Err("a client certificate needs both `cert` and `key`"));
    }
    Some(TlsSettings { ca, identity: cert.zip(key) })
}
