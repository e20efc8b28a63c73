//! Tokens that can read and change one app. The store holds only their hashes.

use anyhow::Result;
use ring::digest::{SHA256, digest};
use subtle::ConstantTimeEq;

use super::{
    ChangeError, content,
    head::{TOKENS, Token, TokenInfo},
    mirror::Mirror,
    record::{self, Author},
    state::random_hex,
};

fn hash(token: &str) -> String {
    hex::encode(digest(&SHA256, token.as_bytes()))
}

/// Compares in constant time. Both are hashed first, so that their lengths do not show either.
pub fn is_same_secret(one: &str, other: &str) -> bool {
    hash(one).as_bytes().ct_eq(hash(other).as_bytes()).into()
}

impl Mirror {
    /// Returns the token itself too. Only its hash is stored, so it cannot be shown again.
    pub async fn create_token(&self, app: &str, author: Author) -> Result<(TokenInfo, String), ChangeError> {
        content::check_app_name(app).map_err(ChangeError::Invalid)?;
        let info =
            TokenInfo { id: random_hex(6), app: app.into(), by: author.by, at: record::now(), message: author.message };
        let token = format!("weft_{}_{}", info.id, random_hex(24));
        self.write(&format!("{TOKENS}{}", info.id), Some(&Token { info: info.clone(), sha256: hash(&token) })).await?;
        Ok((info, token))
    }

    pub async fn revoke_token(&self, id: &str) -> Result<TokenInfo, ChangeError> {
        self.refresh().await?;
        let unknown = || ChangeError::NotFound("there is no token with that id; `weft token list` shows them".into());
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
