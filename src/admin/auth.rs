//! Who is calling the admin API, and what they may touch.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{StatusCode, header::AUTHORIZATION, request::Parts},
};

use super::{Admin, ApiError};

/// The holder of a valid token. As a handler's argument, it answers 401 to anyone else.
#[derive(Clone)]
pub struct Caller {
    /// The one app that it may read and change; `None` for the root token.
    pub app: Option<String>,
}

impl Caller {
    pub fn may_access(&self, app: &str) -> bool {
        self.app.as_deref().is_none_or(|own| own == app)
    }

    pub fn require_app(&self, app: &str) -> Result<(), ApiError> {
        match &self.app {
            Some(own) if own != app => {
                Err(ApiError::new(StatusCode::FORBIDDEN, format!("this token is for the app `{own}`, not `{app}`")))
            }
            _ => Ok(()),
        }
    }

    pub fn require_root(&self) -> Result<(), ApiError> {
        match &self.app {
            Some(own) => Err(ApiError::new(
                StatusCode::FORBIDDEN,
                format!("this needs the root token, and this token is for the app `{own}`"),
            )),
            None => Ok(()),
        }
    }
}

impl FromRequestParts<Arc<Admin>> for Caller {
    type Rejection = ApiError;

    async fn from_request_parts(request: &mut Parts, admin: &Arc<Admin>) -> Result<Self, ApiError> {
        let refuse = |why| ApiError::new(StatusCode::UNAUTHORIZED, why);
        let token = (request.headers.get(AUTHORIZATION))
            .and_then(|value| value.to_str().ok()?.split_once(' '))
            .and_then(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer").then_some(token.trim()))
            .ok_or_else(|| refuse("this needs a token, sent as `Authorization: Bearer TOKEN`"))?;
        let digest = |token: &str| ring::digest::digest(&ring::digest::SHA256, token.as_bytes());
        if digest(token).as_ref() == digest(&admin.root_token).as_ref() {
            return Ok(Self { app: None });
        }
        Err(refuse("this token is unknown, or has been revoked"))
    }
}
