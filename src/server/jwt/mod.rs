//! Verifies an app's bearer tokens before its scripts run.

mod crypto;
mod key_sets;
mod verified;

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use http::{HeaderValue, Method, StatusCode, header};
use jsonwebtoken::{Algorithm, DecodingKey, Validation, errors::ErrorKind};
pub(super) use key_sets::KeySets;
use serde_json::value::RawValue;
use weft_host_api::{
    config::{Jwt, JwtKeys},
    endpoint::{Exchange, Problem},
    value::Json,
};

use super::{NodeState, cors};

/// For `nbf` alone: an issuer's clock may be a little ahead of ours.
const LEEWAY_SECONDS: u64 = 2;

/// What a verified token says.
#[derive(Clone)]
pub struct Claims {
    pub json: Json,
    pub expiry: Option<SystemTime>,
}

pub(super) fn required(exchange: &Exchange) -> Option<&Jwt> {
    exchange.app().settings()?.jwt.as_ref()
}

/// On an excepted path, a good token still gives its claims, and any other gives none.
pub(super) async fn authenticate(exchange: &Exchange, jwt: &Jwt, node: &NodeState) -> Result<Option<Claims>, Problem> {
    match claims(exchange, jwt, node).await {
        Err(problem) if problem.kind == weft_host_api::ErrorKind::Rejected.name() => Err(problem),
        Err(_) if exchange.app().is_excepted(exchange.method(), exchange.uri().path(), exchange.route()) => Ok(None),
        verified => verified.map(Some),
    }
}

async fn claims(exchange: &Exchange, jwt: &Jwt, node: &NodeState) -> Result<Claims, Problem> {
    let headers = &exchange.scope().origin.headers;
    let bearer = (headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' ')))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim());
    let token = (bearer.map(Into::into))
        .or_else(|| exchange.cookie(jwt.cookie.as_ref()?).filter(|token| !token.is_empty()))
        .ok_or_else(|| unauthorized("this endpoint needs a bearer token", "Bearer"))?;
    // A browser adds the cookie to a request from any site.
    let is_read = matches!(*exchange.method(), Method::GET | Method::HEAD);
    if bearer.is_none() && !is_read && !node.ingress.is_same_origin(headers) && !cors::names_origin(exchange) {
        let detail = "with its token in a cookie, a write needs an `Origin` that is this host's own or named in `cors`";
        return Err(Problem::new(StatusCode::FORBIDDEN, "forbidden", detail));
    }
    match verified::recall(&token, jwt) {
        Some(claims) => Ok(claims),
        None => Box::pin(verify(exchange, &token, jwt, &node.key_sets)).await,
    }
}

async fn verify(exchange: &Exchange, token: &str, jwt: &Jwt, sets: &KeySets) -> Result<Claims, Problem> {
    let head = jsonwebtoken::decode_header(token).map_err(|error| refusal(error.kind()))?;
    if head.crit.is_some() {
        return Err(invalid("the token needs an extension that is not supported"));
    }
    // The key decides the family of algorithms, so a public key can never serve as a secret.
    let (keys, lease) = match &jwt.keys {
        JwtKeys::Secret(secret) => (Vec::from_iter(DecodingKey::from_secret(secret.as_bytes())), None),
        JwtKeys::JwksUrl(url) => {
            sets.keys_for(url, &head).await.map(|(keys, lease)| (keys, Some(lease))).ok_or_else(no_keys)?
        }
    };
    let claims = exchange.in_turn(|| decode(token, head.alg, &keys, jwt)).await?;
    claims.inspect(|claims| verified::remember(token, jwt, claims, lease))
}

fn decode(token: &str, algorithm: Algorithm, keys: &[DecodingKey], jwt: &Jwt) -> Result<Claims, Problem> {
    let mut result = Err(invalid("no known key can verify the token"));
    for key in keys.iter().filter(|key| key.family() == algorithm.family()) {
        crypto::install();
        match jsonwebtoken::decode::<Box<RawValue>>(token, key, &validation(jwt, algorithm)) {
            Ok(decoded) => return unexpired(&decoded.claims),
            Err(error) if *error.kind() == ErrorKind::InvalidSignature => result = Err(refusal(error.kind())),
            Err(error) => return Err(refusal(error.kind())),
        }
    }
    result
}

fn validation(jwt: &Jwt, algorithm: Algorithm) -> Validation {
    let mut validation = Validation::new(algorithm);
    (validation.leeway, validation.validate_nbf, validation.validate_aud) =
        (LEEWAY_SECONDS, true, !jwt.audiences.is_empty());
    if !jwt.issuers.is_empty() {
        validation.set_issuer(&jwt.issuers);
        validation.required_spec_claims.insert("iss".into());
    }
    if !jwt.audiences.is_empty() {
        validation.set_audience(&jwt.audiences);
        validation.required_spec_claims.insert("aud".into());
    }
    validation
}

fn unexpired(claims: &RawValue) -> Result<Claims, Problem> {
    let json = Json::parse(claims.get().to_owned().into()).ok();
    let seconds = json.as_ref().and_then(|json| json.to_value().property("exp")?.as_number());
    let (json, seconds) = json.zip(seconds).ok_or_else(|| refusal(&ErrorKind::InvalidToken))?;
    // A time too far off for the clock is as good as never.
    let expiry = Duration::try_from_secs_f64(seconds).ok().and_then(|since| UNIX_EPOCH.checked_add(since));
    if expiry.is_some_and(|expiry| expiry <= SystemTime::now()) { Err(expired()) } else { Ok(Claims { json, expiry }) }
}

fn refusal(why: &ErrorKind) -> Problem {
    match why {
        ErrorKind::ExpiredSignature => expired(),
        ErrorKind::ImmatureSignature => invalid("the token is not valid yet"),
        ErrorKind::InvalidSignature => invalid("the token's signature is wrong"),
        ErrorKind::InvalidIssuer => invalid("the token is from another issuer"),
        ErrorKind::InvalidAudience => invalid("the token is for another audience"),
        ErrorKind::MissingRequiredClaim(claim) => invalid(format!("the token has no `{claim}` claim")),
        _ => invalid("the token is malformed, or its algorithm is not accepted"),
    }
}

/// This is not a 401, since that would make clients log their users out.
fn no_keys() -> Problem {
    Problem::shed(weft_host_api::ErrorKind::Unavailable, "the keys to verify the token cannot be fetched; try again")
}

pub(super) fn expired() -> Problem {
    invalid("the token has expired")
}

fn invalid(detail: impl Into<String>) -> Problem {
    unauthorized(detail, "Bearer error=\"invalid_token\"")
}

fn unauthorized(detail: impl Into<String>, challenge: &'static str) -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "unauthorized", detail.into())
        .with_header(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge))
}
