//! TLS, client certificates and HTTP/2.

use http::Version;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{RootCertStore, ServerConfig, pki_types::PrivatePkcs8KeyDer, server::WebPkiClientVerifier};
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio_rustls::TlsAcceptor;

use super::*;

const TEN_AT_ONCE: &str = "from(0..10).flat_map(|id| s::get(id)).count()";

/// TLS for `api.test` that wants a client certificate, and a folder of PEM files.
#[expect(deprecated, reason = "ring is the one crypto library that Weft builds, so the default is no guess")]
fn acceptor(protocols: &[&str]) -> (TlsAcceptor, TempDir) {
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
    (Arc::new(config).into(), folder)
}

async fn secure(protocols: &[&str]) -> (Backend, TempDir) {
    let (backend, (tls, folder)) = (Backend::in_memory(|_| Plan::json(1)), acceptor(protocols));
    let address = backend.listen(Some(tls)).await;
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
fn a_body_that_ends_with_a_bare_close_is_taken_only_if_it_shows_itself_whole() {
    in_real_time(async {
        let ((backend, _), (tls, folder)) = (secure(&[]).await, acceptor(&[]));
        for (media, body, ends_tls, answer) in [
            ("application/json", "[1]", false, "[1]"),
            ("application/json", "[1,", false, "!invalid_response"),
            ("application/json", "12", false, "!unavailable"),
            ("text/plain", "a", false, "!unavailable"),
            ("text/plain", "a", true, "\"a\""),
        ] {
            let tls = tls.clone();
            let port = wire::listen(move |socket, _| {
                let accepting = tls.accept(socket);
                async move {
                    let mut socket = accepting.await.unwrap();
                    wire::head(&mut socket).await;
                    let reply = format!("HTTP/1.0 200 OK\r\ncontent-type: {media}\r\n\r\n{body}");
                    socket.write_all(reply.as_bytes()).await.unwrap();
                    if ends_tls { socket.shutdown().await } else { socket.flush().await }.unwrap();
                }
            });
            let address = ([127, 0, 0, 1], port.await).into();
            backend.state().names.insert("api.test", vec![address]);
            assert_eq!(node(&backend, &folder, "api.test", TLS).run("s::get(1)").await, answer, "{body}");
        }
    });
}

#[test]
fn what_a_script_keeps_of_a_stream_counts_as_its_memory_and_what_it_lets_go_does_not() {
    in_real_time(async {
        let line = format!("\"{}\"\n", "x".repeat(20_000));
        let backend = Backend::on_loopback(move |_| Plan::stream("application/x-ndjson", stream::repeat(line.clone())));
        let backend = backend.await;
        for is_http2 in [false, true] {
            let keys = format!("http2 = {is_http2}\ntimeout = '30s'\ncalls.get.path = '/'\n[limits]\nmemory = '2MiB'");
            let node = Node::new(&backend, &keys);
            assert_eq!(node.run("s::get().take(500).count()").await, "500");
            assert_eq!(node.run("s::get().take(500).to_list().map(|all| all.len())").await, "!limit");
        }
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

#[test]
fn pings_tell_a_dead_http2_connection_from_a_slow_backend() {
    paused(async {
        let backend = Backend::in_memory(|seen| Plan::json(1).after(seen.ids()[0]));
        let node =
            Node::new(&backend, "http2 = true\ntimeout = '60s'\ncalls.put = { method = 'POST', path = '/{id}' }");
        assert_eq!(node.run("s::put(20000, 0)").await, "1");
        assert_eq!(backend.state().connections, 1);

        backend.state().frozen = 1;
        let began = tokio::time::Instant::now();
        assert_eq!(node.run("s::put(0, 0)").await, "!unavailable");
        assert_eq!(began.elapsed().as_secs(), 10);
        assert_eq!(node.run("s::put(0, 0)").await, "1");
        assert_eq!(backend.state().connections, 2);
    });
}
