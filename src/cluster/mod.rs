//! Requests to the API server, on plain JSON.
//!
//! CRDs and their objects never pass through typed structs, which would drop the fields that they do not know.

mod budget;
mod call;
mod connect;
mod error;
mod pages;
mod watch;

use std::cell::Cell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use backon::Retryable as _;
use bytes::Bytes;
use http::header;
use http_body_util::{BodyExt as _, LengthLimitError, Limited};
use k8s_openapi::jiff::Timestamp;
use kube::core::Status;
use serde::de::DeserializeOwned;
use serde_json::Value;

use self::budget::{Budget, Share};
pub use self::call::Call;
pub use self::connect::ConnectOptions;
pub use self::error::{ApiError, Failure};
pub use self::pages::Pages;
pub use self::watch::{Change, WATCH_SECONDS, Watch};
use crate::model::backoff;
use crate::model::finding::causes;
pub use crate::model::resource::Resource;

/// For one request, with its retries and the waits that the server asks for.
const DEADLINE: Duration = Duration::from_secs(30);
/// Every request is safe to repeat: writes are conditional or change nothing.
const RETRIES: usize = 3;

#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    /// The operator's own namespace.
    pub namespace: String,
    /// For the CRDs that are being read, written or checked against, by the size of their specs.
    pub schema_budget: Budget,
    page_budget: Budget,
    retries: usize,
    /// The `Date` of the last answer, and when that came.
    clock: Rc<Cell<Option<(Timestamp, Instant)>>>,
    pinned_client: connect::ClientFactory,
}

/// A successful answer.
struct Reply {
    body: Bytes,
    _share: Option<Share>,
}

impl Cluster {
    /// The same cluster through one connection, and so through one API server of those behind a balancer.
    /// Once that connection has ended, every request fails as unanswered.
    pub fn pinned(&self) -> Self {
        Self { client: (self.pinned_client)(), retries: 1, ..self.clone() }
    }

    /// By the API server's clock, which unlike ours agrees with the timestamps on its objects. Up to a second early.
    pub fn now(&self) -> Timestamp {
        let by_server = self.clock.get().and_then(|(date, at)| date.checked_add(at.elapsed()).ok());
        by_server.unwrap_or_else(Timestamp::now)
    }

    /// A request whose answer is of no interest.
    pub async fn send(&self, call: &Call) -> Result<(), ApiError> {
        self.request(call).await.map(drop)
    }

    pub async fn read<T: DeserializeOwned>(&self, call: &Call) -> Result<T, ApiError> {
        parse(call, &self.request(call).await?.body)
    }

    /// Like [`Self::read`], with `None` for what does not exist.
    pub async fn find<T: DeserializeOwned>(&self, call: &Call) -> Result<Option<T>, ApiError> {
        match self.read(call).await {
            Err(error) if error.is_absent() => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Every item of a list that is known to be short, or whose items are.
    pub async fn all<T: DeserializeOwned>(&self, list: Call) -> Result<Vec<T>, ApiError> {
        let (mut pages, mut all) = (Pages::new(self, list), Vec::new());
        while let Some(page) = pages.next().await? {
            for item in page.items() {
                all.push(item?);
            }
        }
        Ok(all)
    }

    /// The API server's minor version.
    pub async fn minor_version(&self) -> Result<u32, ApiError> {
        let info: Value = self.read(&Call::server_version()).await?;
        // Managed clusters answer "30+".
        Ok(info["minor"].as_str().and_then(|minor| minor.trim_end_matches('+').parse().ok()).unwrap_or(u32::MAX))
    }

    async fn request(&self, call: &Call) -> Result<Reply, ApiError> {
        let mut retries_left = self.retries;
        let pause = |error: &ApiError, pause: Option<Duration>| match error.failure {
            Failure::Throttled { retry_after } => pause.map(|pause| pause + retry_after),
            _ => {
                retries_left = retries_left.checked_sub(1)?;
                pause
            }
        };
        let policy = backoff::policy(Duration::from_millis(50), Duration::from_millis(500));
        let mut server_error = None;
        let note = |error: &ApiError, _| {
            if error.failure == Failure::ServerError {
                server_error = Some(error.clone());
            }
        };
        let tries = (|| self.request_once(call)).retry(policy).when(ApiError::is_transient).adjust(pause).notify(note);
        let silence =
            |_| Err(ApiError::new(call, Failure::Unanswered, format!("no answer in {} s", DEADLINE.as_secs())));
        let mut answer = match tokio::time::timeout(DEADLINE, tries).await.unwrap_or_else(silence) {
            // What the server said to an earlier try tells more than its silence to the last.
            Err(error) if error.failure == Failure::Unanswered => Err(server_error.unwrap_or(error)),
            answer => answer,
        };
        // Admission refuses a write with the same code and reason as RBAC does.
        if let Err(error) = &mut answer
            && error.failure == Failure::Forbidden
            && call.body.is_some()
            && self.may(call).await
        {
            error.failure = Failure::Rejected;
        }
        answer
    }

    async fn may(&self, call: &Call) -> bool {
        let review = call.access_review();
        let Ok(Ok(reply)) = tokio::time::timeout(DEADLINE, self.request_once(&review)).await else { return false };
        parse::<Value>(&review, &reply.body).is_ok_and(|review| review["status"]["allowed"] == true)
    }

    async fn request_once(&self, call: &Call) -> Result<Reply, ApiError> {
        let unanswered =
            |error: &(dyn std::error::Error + 'static)| ApiError::new(call, Failure::Unanswered, causes(error));
        let request = call.request().map_err(|error| unanswered(&error))?;
        let response = self.client.send(request.map(Into::into)).await.map_err(|error| unanswered(&error))?;
        let (head, body) = response.into_parts();
        let header = |name| head.headers.get(name)?.to_str().ok();
        if let Some(date) = header(header::DATE).and_then(|date| httpdate::parse_http_date(date).ok()?.try_into().ok())
        {
            self.clock.set(Some((date, Instant::now())));
        }

        // Taken only now, so that a server which is slow to answer holds up no other list.
        let mut share = match call.page_bytes {
            Some(bytes) => Some(self.page_budget.take(bytes).await),
            None => None,
        };
        let body = match Limited::new(body, call.page_bytes.unwrap_or(usize::MAX)).collect().await {
            Ok(body) => body.to_bytes(),
            Err(error) if error.is::<LengthLimitError>() => {
                return Err(ApiError::new(call, Failure::PageTooLarge, error.to_string()));
            }
            Err(error) => return Err(unanswered(&*error)),
        };
        if head.status.is_success() {
            share.iter_mut().for_each(|share| share.shrink_to(body.len()));
            return Ok(Reply { body, _share: share });
        }
        let mut status: Status = serde_json::from_slice(&body).unwrap_or_default();
        status.code = head.status.as_u16();
        if status.message.is_empty() {
            status.message = head.status.to_string();
        }
        let retry_after = header(header::RETRY_AFTER).and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        Err(ApiError::of_status(call, status, retry_after))
    }
}

fn parse<'a, T: serde::Deserialize<'a>>(call: &Call, body: &'a [u8]) -> Result<T, ApiError> {
    // The error's own text can quote a value, and the answer may be a Secret.
    let unreadable = |error: serde_json::Error| format!("an unreadable answer (at column {})", error.column());
    serde_json::from_slice(body).map_err(|error| ApiError::new(call, Failure::Unanswered, unreadable(error)))
}
