//! Reads the body of an answer within a limit.

use std::io::{self, BufReader, Read};

use futures::{StreamExt as _, stream};
use reqwest::header::CONTENT_ENCODING;
use serde_json::Value;
use tokio::sync::{Mutex, MutexGuard};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{Download, Response, Target, failure};
use crate::source::parser::blocking;
use crate::source::{Result, SourceError};

/// The process holds one body past this size at a time. Smaller ones do not wait, so a slow host delays no other.
const LARGE_BYTES: usize = 1 << 20;
static LARGE_BODY: Mutex<()> = Mutex::const_new(());

#[derive(Default)]
pub struct Body {
    pub bytes: Vec<u8>,
    large: Option<MutexGuard<'static, ()>>,
    unread: Option<Box<(reqwest::Response, Target)>>,
}

impl Body {
    /// Null if it is not JSON. The parser's message is left out, since it could quote a token.
    pub fn into_json(self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap_or_default()
    }
}

pub async fn read(mut response: reqwest::Response, download: Download, target: &Target) -> Result<Body> {
    let mut body = Body::default();
    let limit = match download {
        Download::Nothing => return Ok(body),
        Download::Stream(limit) if response.content_length() > Some(limit as u64) => {
            return Err(SourceError::too_large(&target.address, limit));
        }
        Download::Stream(_) => return Ok(Body { unread: Some(Box::new((response, target.clone()))), ..body }),
        Download::UpTo(limit) => limit,
    };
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

/// Has `parse` read a body as it arrives, on another thread.
pub async fn read_streamed<T: Send + 'static>(
    Response { headers, body }: Response,
    parse: impl FnOnce(&mut dyn Read) -> Result<T> + Send + 'static,
) -> Result<T> {
    let Some((response, target)) = body.unread.map(|unread| *unread) else { return parse(&mut body.bytes.as_slice()) };
    // A connection that breaks is no fault of what it carried, and is worth another try.
    let (failures, failure) = std::sync::mpsc::channel();
    let chunks = stream::try_unfold(response, |mut response| async {
        Ok(response.chunk().await?.map(|chunk| (chunk, response)))
    });
    let chunks = chunks.map(move |chunk| {
        chunk.map_err(|error| {
            drop(failures.send(failure::unanswered(&target, error)));
            io::Error::from(io::ErrorKind::ConnectionAborted)
        })
    });
    let mut bytes = BufReader::new(SyncIoBridge::new(StreamReader::new(Box::pin(chunks))));
    let is_gzipped = headers.get(CONTENT_ENCODING).is_some_and(|encoding| encoding == "gzip");
    let parsed =
        blocking(
            move || if is_gzipped { parse(&mut flate2::bufread::GzDecoder::new(bytes)) } else { parse(&mut bytes) },
        )
        .await;
    failure.try_recv().map_or(parsed, Err)
}
