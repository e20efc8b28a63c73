//! TLS settings from PEM files, for the host's listeners and its own clients.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use hyper_rustls::ConfigBuilderExt;
use rustls::{
    ClientConfig, RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio_rustls::TlsAcceptor;
use weft_host_api::trust;

/// Offers HTTP/2 and HTTP/1.1.
pub fn acceptor(cert: &Path, key: &Path) -> Result<TlsAcceptor> {
    let mut config = ServerConfig::builder_with_provider(trust::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates(cert)?, private_key(key)?)
        .with_context(|| format!("{} is not the key of {}", key.display(), cert.display()))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

/// Trusts `ca`, or else the system's authorities. `identity` is a certificate and its key.
pub fn client_config(ca: Option<&Path>, identity: Option<(&Path, &Path)>) -> Result<ClientConfig> {
    let builder = match ca {
        Some(ca) => {
            trust::only(certificates(ca)?).with_context(|| format!("{} holds an unusable certificate", ca.display()))?
        }
        None => trust::client_builder().with_native_roots().context("this system has no trusted certificates")?,
    };
    match identity {
        Some((cert, key)) => builder
            .with_client_auth_cert(certificates(cert)?, private_key(key)?)
            .with_context(|| format!("{} is not the key of {}", key.display(), cert.display())),
        None => Ok(builder.with_no_client_auth()),
    }
}

/// For a client that will never use TLS.
pub fn trust_nobody() -> ClientConfig {
    trust::client_builder().with_root_certificates(RootCertStore::empty()).with_no_client_auth()
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let chain: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read the certificate {}", path.display()))?;
    ensure!(!chain.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(chain)
}

fn private_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path).with_context(|| format!("cannot read the private key {}", path.display()))
}
