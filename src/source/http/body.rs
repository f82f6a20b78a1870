//! Reads the body of an answer within a limit.

use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard};

use super::{Download, Target, failure};
use crate::source::{Result, SourceError};

/// The process holds one body past this size at a time. Smaller ones do not wait, so a slow host delays no other.
const LARGE_BYTES: usize = 1 << 20;
static LARGE_BODY: Mutex<()> = Mutex::const_new(());

#[derive(Default)]
pub struct Body {
    pub bytes: Vec<u8>,
    large: Option<MutexGuard<'static, ()>>,
}

impl Body {
    /// Null if it is not JSON. The parser's message is left out, since it could quote a token.
    pub fn into_json(self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_default()
    }
}

pub async fn read(mut response: reqwest::Response, download: Download, target: &Target) -> Result<Body> {
    let mut body = Body::default();
    let Download::UpTo(limit) = download else { return Ok(body) };
    while let Some(chunk) = response.chunk().await.map_err(|error| failure::unanswered(target, error))? {
        let length = body.bytes.len() + chunk.len();
        if length > limit {
            return Err(SourceError::too_large(&target.address, limit));
        }
        if length > LARGE_BYTES && body.large.is_none() {
            body.large = Some(LARGE_BODY.lock().await);
        }
        body.bytes.extend_from_slice(&chunk);
    }
    Ok(body)
}
