//! What is kept of a failed request. None of it can hold a credential, so all of it may be shown.

use std::error::Error;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use reqwest::StatusCode;
use reqwest::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use serde_json::Value;
use url::{Position, Url};

use super::{Download, body};
use crate::model::finding::causes;
use crate::source::SourceError;
use crate::source::location::without_query;

const MAX_ERROR_BYTES: usize = 16 << 10;
const MAX_CODE_LENGTH: usize = 40;

/// What was asked for, and of whom.
#[derive(Clone, Debug)]
pub struct Target {
    pub address: String,
    /// The host that failed. The rest of a redirect's address is left out, since it carries a signature.
    pub host: String,
    pub redirected: bool,
}

impl Target {
    pub fn new(requested: &Url, reached: &Url) -> Self {
        Self {
            address: without_query(requested.as_str()).into(),
            host: reached[Position::BeforeHost..Position::AfterPort].into(),
            redirected: requested.origin() != reached.origin(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.redirected {
            write!(f, "{} (a redirect from {})", self.host, self.address)
        } else {
            f.write_str(&self.address)
        }
    }
}

/// An answer that is neither a success nor a redirect to follow.
#[derive(Clone, Debug)]
pub struct ErrorResponse {
    pub target: Target,
    pub status: StatusCode,
    /// The service's name for the error, such as `DENIED`. Its prose is left out, since it may quote the request.
    pub code: Option<String>,
    pub retry_after: Option<Duration>,
    /// Each `WWW-Authenticate` header.
    pub challenges: Vec<String>,
}

impl ErrorResponse {
    pub async fn read(target: Target, response: reqwest::Response) -> Self {
        let (status, headers) = (response.status(), response.headers());
        let retry_after = headers.get(RETRY_AFTER).and_then(|value| delay(value.to_str().ok()?));
        let challenges = headers.get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
        let challenges = challenges.map(String::from).collect();
        let body = body::read(response, Download::UpTo(MAX_ERROR_BYTES), &target).await.unwrap_or_default();
        Self { target, status, code: error_code(&String::from_utf8_lossy(&body.bytes)), retry_after, challenges }
    }

    pub fn is_throttled(&self) -> bool {
        // AWS's APIs say so with a 400.
        self.status == StatusCode::TOO_MANY_REQUESTS
            || matches!(self.code.as_deref(), Some("Throttling" | "ThrottlingException"))
    }

    pub fn is_transient(&self) -> bool {
        let is_outage = self.status.is_server_error() && self.status != StatusCode::NOT_IMPLEMENTED;
        is_outage || self.is_throttled() || self.status == StatusCode::REQUEST_TIMEOUT
    }

    pub fn is_unauthorized(&self) -> bool {
        matches!(self.status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN)
    }

    /// Whether another authorization might get another answer. For an expired one, ECR Public says 400, ECR 403.
    pub fn is_refusal(&self) -> bool {
        self.status.is_client_error()
            && self.status != StatusCode::NOT_FOUND
            && !self.is_transient()
            && !self.target.redirected
    }
}

impl fmt::Display for ErrorResponse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} answered {}", self.target, self.status)?;
        match &self.code {
            Some(code) => write!(f, " ({code})"),
            None => Ok(()),
        }
    }
}

/// `Retry-After` is a number of seconds, or a date.
fn delay(header: &str) -> Option<Duration> {
    match header.trim().parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => httpdate::parse_http_date(header).ok()?.duration_since(SystemTime::now()).ok(),
    }
}

/// The code in an error of a registry, of AWS as JSON or XML, of Microsoft Entra ID, or of another OAuth server.
fn error_code(body: &str) -> Option<String> {
    let json: Value = serde_json::from_str(body).unwrap_or_default();
    if let Some(number) = json["error_codes"][0].as_u64() {
        return Some(format!("AADSTS{number}"));
    }
    let in_json = [&json["errors"][0]["code"], &json["__type"], &json["error"]].into_iter().find_map(Value::as_str);
    let code = in_json.or_else(|| Some(body.split_once("<Code>")?.1.split_once("</Code>")?.0))?;
    let is_word = code.len() <= MAX_CODE_LENGTH && code.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_');
    is_word.then(|| code.into())
}

/// The error for a request that got no answer, or half of one.
pub fn unanswered(target: &Target, error: reqwest::Error) -> SourceError {
    let (target, error) = (target.clone(), error.without_url());
    if error.is_timeout() {
        SourceError::TimedOut { target }
    } else if is_about_certificate(&error) {
        SourceError::Certificate { target, cause: causes(&error) }
    } else {
        SourceError::Connection { target, cause: causes(&error) }
    }
}

fn is_about_certificate(error: &(dyn Error + 'static)) -> bool {
    // `source` of an `io::Error` passes over the very error that it wraps.
    match error.downcast_ref::<io::Error>() {
        Some(wrapper) => wrapper.get_ref().is_some_and(|inner| is_about_certificate(inner)),
        None => {
            matches!(error.downcast_ref(), Some(rustls::Error::InvalidCertificate(_)))
                || error.source().is_some_and(is_about_certificate)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_code_of_an_error_is_kept() {
        for (body, code) in [
            (r#"{"errors": [{"code": "DENIED", "message": "s3cret has expired"}]}"#, Some("DENIED")),
            (r#"{"__type": "AccessDeniedException", "message": "s3cret"}"#, Some("AccessDeniedException")),
            ("<ErrorResponse><Error><Code>ExpiredToken</Code></Error></ErrorResponse>", Some("ExpiredToken")),
            (r#"{"error": "invalid_client", "error_codes": [700213]}"#, Some("AADSTS700213")),
            (r#"{"error": "the token s3cret is wrong"}"#, None),
            ("<html>Bad gateway</html>", None),
        ] {
            assert_eq!(error_code(body).as_deref(), code, "{body}");
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        assert_eq!(delay("3"), Some(Duration::from_secs(3)));
        let in_a_minute = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(60));
        assert!((50..=60).contains(&delay(&in_a_minute).unwrap().as_secs()));
        assert_eq!(delay("soon"), None);
    }
}
