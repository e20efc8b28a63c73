//! TLS, client certificates and HTTP/2, over real sockets.

use http::Version;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{RootCertStore, ServerConfig, pki_types::PrivatePkcs8KeyDer, server::WebPkiClientVerifier};
use tempfile::TempDir;

use super::*;

const TEN_AT_ONCE: &str = "from(0..10).flat_map(|id| s::get(id)).count()";

/// A backend called `api.test` that wants a client certificate, and a folder of PEM files.
#[expect(deprecated, reason = "ring is the one crypto library that Weft builds, so the default is no guess")]
async fn secure(protocols: &[&str]) -> (Backend, TempDir) {
    let folder = TempDir::new().unwrap();
    let write = |name, pem: String| std::fs::write(folder.path().join(name), pem).unwrap();
    let authority = || {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    };
    let (ca, key) = (authority(), KeyPair::generate().unwrap());
    let certificate = CertificateParams::new(["api.test".to_owned()]).unwrap().signed_by(&key, &ca).unwrap();
    write("ca.pem", format!("\u{feff}{}", ca.pem().replace('\n', "\r\n")));
    write("other.pem", authority().pem());
    write("client.pem", certificate.pem());
    write("client.key", key.serialize_pem());

    let mut roots = RootCertStore::empty();
    roots.add(ca.der().clone()).unwrap();
    let mut config = ServerConfig::builder()
        .with_client_cert_verifier(WebPkiClientVerifier::builder(roots.into()).build().unwrap())
        .with_single_cert(vec![certificate.der().clone()], PrivatePkcs8KeyDer::from(key.serialize_der()).into())
        .unwrap();
    config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().into()).collect();
    let backend = Backend::in_memory(|_| Plan::json(1));
    let address = backend.listen(Some(Arc::new(config).into())).await;
    backend.state().names.extend([("api.test", vec![address]), ("other.test", vec![address])]);
    (backend, folder)
}

fn node(backend: &Backend, folder: &TempDir, host: &str, keys: &str) -> Node {
    let service = format!("url = 'https://{host}'\ntimeout = '30s'\ncalls.get.path = '/{{id}}'\n{keys}");
    Node::in_folder(backend, folder.path().into(), &service)
}

const TLS: &str = "tls = { ca = 'ca.pem', cert = 'client.pem', key = 'client.key' }\n";

#[test]
fn tls_negotiates_the_protocol() {
    in_real_time(async {
        for (offered, keys, version) in [
            (&["h2", "http/1.1"][..], "", Version::HTTP_2),
            (&["h2", "http/1.1"], "http2 = false", Version::HTTP_11),
            (&[], "", Version::HTTP_11),
        ] {
            let (backend, folder) = secure(offered).await;
            let node = node(&backend, &folder, "api.test", &format!("{TLS}{keys}"));
            assert_eq!(node.run(TEN_AT_ONCE).await, "10");
            assert!(backend.take().iter().all(|seen| seen.version == version));
            assert_eq!(backend.state().connections == 1, version == Version::HTTP_2);
            assert_eq!(node.config.files.len(), 3);
        }
    });
}

#[test]
fn a_certificate_that_does_not_fit_makes_the_backend_unavailable() {
    in_real_time(async {
        let (backend, folder) = secure(&["http/1.1"]).await;
        let untrusted = TLS.replace("ca.pem", "other.pem");
        for (host, keys) in [("other.test", TLS), ("api.test", &untrusted), ("api.test", "tls.ca = 'ca.pem'")] {
            assert_eq!(node(&backend, &folder, host, keys).run("s::get(1)").await, "!unavailable", "{host} {keys}");
        }
        assert_eq!(backend.calls(), 0);
    });
}

#[test]
fn http2_without_tls_carries_calls_past_a_stalled_stream() {
    in_real_time(async {
        let backend = Backend::on_loopback(|seen| match seen.ids()[..] {
            [99] => Plan::stream("application/x-ndjson", stream::repeat("1\n".repeat(8000))),
            _ => Plan::json(1),
        });
        let backend = backend.await;
        let node = Node::new(&backend, "http2 = true\ntimeout = '30s'\ncalls.get.path = '/{id}'");
        let mut stalled = node.items(&node.scope(&[]), "s::get(99)");
        stalled.next().await.unwrap().unwrap();
        sleep(50).await;
        assert_eq!(node.run(TEN_AT_ONCE).await, "10");
        assert!(backend.take().iter().all(|seen| seen.version == Version::HTTP_2));
        assert_eq!(backend.state().connections, 1);
    });
}
