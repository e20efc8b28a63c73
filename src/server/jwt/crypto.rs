//! Has `jsonwebtoken` verify with ring, which TLS needs anyway, rather than a second library.

use jsonwebtoken::{
    Algorithm, DecodingKey, DecodingKeyKind,
    crypto::{CryptoProvider, JwtVerifier, KeyUtils},
    errors::ErrorKind,
    signature::{Error, Verifier},
};
use ring::{
    error::Unspecified,
    hmac,
    signature::{self as scheme, RsaPublicKeyComponents, UnparsedPublicKey, VerificationAlgorithm},
};

pub(super) fn install() {
    static RING: CryptoProvider = CryptoProvider {
        signer_factory: |_, _| Err(ErrorKind::UnsupportedAlgorithm.into()),
        verifier_factory: |algorithm, key| Ok(Box::new(RingVerifier(*algorithm, key.clone()))),
        key_utils: KeyUtils::new_unimplemented(),
    };
    // It fails only if this was done before.
    let _ = RING.install_default();
}

struct RingVerifier(Algorithm, DecodingKey);

impl JwtVerifier for RingVerifier {
    fn algorithm(&self) -> Algorithm {
        self.0
    }
}

impl Verifier<Vec<u8>> for RingVerifier {
    fn verify(&self, message: &[u8], signature: &Vec<u8>) -> Result<(), Error> {
        let Self(algorithm, key) = self;
        let bytes = || key.try_get_as_bytes().map_err(|_| Unspecified);
        let secret = |hash| hmac::verify(&hmac::Key::new(hash, bytes()?), message, signature);
        let curve = |curve: &'static dyn VerificationAlgorithm| {
            UnparsedPublicKey::new(curve, bytes()?).verify(message, signature)
        };
        let rsa = |padding| match key.kind() {
            DecodingKeyKind::RsaModulusExponent { n, e } => {
                // Some issuers put a sign byte before the modulus.
                let n = n.strip_prefix(&[0]).unwrap_or(n);
                RsaPublicKeyComponents { n, e }.verify(padding, message, signature)
            }
            DecodingKeyKind::SecretOrDer(_) => Err(Unspecified),
        };
        let verdict = match algorithm {
            _ if algorithm.family() != key.family() => Err(Unspecified),
            Algorithm::HS256 => secret(hmac::HMAC_SHA256),
            Algorithm::HS384 => secret(hmac::HMAC_SHA384),
            Algorithm::HS512 => secret(hmac::HMAC_SHA512),
            Algorithm::ES256 => curve(&scheme::ECDSA_P256_SHA256_FIXED),
            Algorithm::ES384 => curve(&scheme::ECDSA_P384_SHA384_FIXED),
            Algorithm::EdDSA => curve(&scheme::ED25519),
            Algorithm::RS256 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA256),
            Algorithm::RS384 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA384),
            Algorithm::RS512 => rsa(&scheme::RSA_PKCS1_2048_8192_SHA512),
            Algorithm::PS256 => rsa(&scheme::RSA_PSS_2048_8192_SHA256),
            Algorithm::PS384 => rsa(&scheme::RSA_PSS_2048_8192_SHA384),
            Algorithm::PS512 => rsa(&scheme::RSA_PSS_2048_8192_SHA512),
            _ => Err(Unspecified),
        };
        verdict.map_err(|_| Error::new())
    }
}
