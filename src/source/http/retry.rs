//! How long a failing request is tried again: a server that is busy is waited for, one that is down is not.

use std::time::Duration;

use backon::Retryable as _;
use tokio::time::Instant;

use crate::model::backoff;
use crate::source::{Result, SourceError};

/// The first two pauses add up to over a second, which is the interval of ECR Public's limit.
const FIRST_PAUSE: Duration = Duration::from_millis(350);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
const MAX_WAIT: Duration = Duration::from_secs(30);
const RETRIES_WHILE_DOWN: usize = 3;

pub async fn patiently<T, F: Future<Output = Result<T>>>(send: impl FnMut() -> F) -> Result<T> {
    let started = Instant::now();
    let mut outages = 0;
    let is_worth_retrying = |error: &SourceError| {
        let is_down = match error {
            SourceError::Response(response) if !response.is_transient() => return false,
            SourceError::Response(response) => !response.is_throttled() && response.retry_after.is_none(),
            SourceError::Connection { .. } => true,
            _ => return false,
        };
        outages += usize::from(is_down);
        outages <= RETRIES_WHILE_DOWN
    };
    let add_retry_after = |error: &SourceError, pause: Option<Duration>| {
        let asked = error.response().and_then(|response| response.retry_after).unwrap_or_default();
        let pause = pause?.saturating_add(asked);
        (pause <= MAX_WAIT.saturating_sub(started.elapsed())).then_some(pause)
    };
    send.retry(backoff::policy(FIRST_PAUSE, LONGEST_PAUSE))
        .when(is_worth_retrying)
        .adjust(add_retry_after)
        .notify(|error, pause| tracing::debug!("Trying again in {pause:.1?}: {error}"))
        .await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::http::{ErrorResponse, Target};

    /// How many tries and how many seconds it takes to give up on a server that always gives one answer.
    async fn giving_up(status: u16, retry_after: Option<u64>) -> (usize, f64) {
        let url = "https://registry.example".parse().unwrap();
        let response = ErrorResponse {
            target: Target::new(&url, &url),
            status: status.try_into().unwrap(),
            code: None,
            retry_after: retry_after.map(Duration::from_secs),
            challenges: Vec::new(),
        };
        let (started, mut tries) = (Instant::now(), 0);
        let send = || {
            tries += 1;
            std::future::ready(Err::<(), _>(SourceError::Response(Box::new(response.clone()))))
        };
        patiently(send).await.unwrap_err();
        (tries, started.elapsed().as_secs_f64())
    }

    #[tokio::test(start_paused = true)]
    async fn patience_depends_on_the_answer() {
        let cases = [
            (403, None, 1..2, 0.0..0.1),
            (404, Some(1), 1..2, 0.0..0.1),
            (503, None, 4..5, 2.0..5.0),
            (503, Some(10), 3..4, 20.0..23.0),
            (429, None, 7..12, 22.0..30.1),
            (429, Some(20), 2..3, 20.0..21.0),
            (429, Some(u64::MAX), 1..2, 0.0..0.1),
        ];
        for (status, retry_after, tries, seconds) in cases {
            let taken = giving_up(status, retry_after).await;
            assert!(tries.contains(&taken.0) && seconds.contains(&taken.1), "{status} {retry_after:?}: {taken:?}");
        }
    }
}
