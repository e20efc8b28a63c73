//! Tokens that can read and change one app. The store holds only their hashes.

use anyhow::Result;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use super::{
    Failure, content,
    mirror::{Mirror, TOKENS},
    record::{self, Author},
    state::random_hex,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Token {
    #[serde(flatten)]
    pub info: TokenInfo,
    /// Of the whole token, which is too random to need a slow hash.
    sha256: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TokenInfo {
    pub id: String,
    pub app: String,
    pub by: String,
    pub at: String,
    pub message: String,
}

fn hash(token: &str) -> String {
    hex::encode(digest(&SHA256, token.as_bytes()))
}

/// Takes as long whichever of the two differ, and wherever.
pub fn is_same_secret(one: &str, other: &str) -> bool {
    hash(one).as_bytes().ct_eq(hash(other).as_bytes()).into()
}

impl Mirror {
    /// Returns the token itself, which can never be had again.
    pub async fn create_token(&self, app: &str, author: Author) -> Result<(TokenInfo, String), Failure> {
        content::check_app_name(app).map_err(Failure::Invalid)?;
        let info =
            TokenInfo { id: random_hex(6), app: app.into(), by: author.by, at: record::now(), message: author.message };
        let token = format!("weft_{}_{}", info.id, random_hex(24));
        self.write(&format!("{TOKENS}{}", info.id), Some(&Token { info: info.clone(), sha256: hash(&token) })).await?;
        Ok((info, token))
    }

    pub async fn revoke_token(&self, id: &str) -> Result<TokenInfo, Failure> {
        self.refresh().await?;
        let unknown = || Failure::NotFound("there is no token with that id; `weft token list` shows them".into());
        let info = self.head().tokens.get(id).ok_or_else(unknown)?.info.clone();
        self.write(&format!("{TOKENS}{id}"), None::<&Token>).await?;
        Ok(info)
    }

    pub async fn verify_token(&self, token: &str) -> Option<TokenInfo> {
        let (id, _) = token.strip_prefix("weft_")?.split_once('_')?;
        let head = self.head();
        let known = match head.tokens.get(id) {
            Some(known) => known.clone(),
            // Another node may have made it a moment ago.
            None if head.problem.is_none() && id.len() == 12 => {
                serde_json::from_slice(&self.store.get(&format!("{TOKENS}{id}")).await.ok()??.value).ok()?
            }
            None => return None,
        };
        bool::from(known.sha256.as_bytes().ct_eq(hash(token).as_bytes())).then_some(known.info)
    }
}
