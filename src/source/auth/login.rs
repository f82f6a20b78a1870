//! Logins, the authorizations that they give, and how long each lasts. None of these types can be printed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use reqwest::header::HeaderValue;
use serde_json::Value;
use tokio::time::Instant;

use crate::source::http::secret_header;

/// A stored password states no lifetime. After this it is read again, so a rotated one is in use before the old ends.
const STORED_PASSWORD_LIFETIME: Duration = Duration::from_secs(300);

#[cfg_attr(test, derive(Debug, PartialEq))]
pub enum Login {
    Password {
        /// The base64 of `user:password`.
        encoded: String,
        lifetime: Duration,
    },
    /// Docker calls it an identity token.
    RefreshToken(String),
}

impl Login {
    pub fn encoded_password(encoded: &str) -> Self {
        Self::Password { encoded: encoded.trim().into(), lifetime: STORED_PASSWORD_LIFETIME }
    }

    pub fn password(user: &str, password: &str) -> Self {
        Self::encoded_password(&STANDARD.encode(format!("{user}:{password}")))
    }
}

#[derive(Clone)]
pub struct Authorization {
    pub header: HeaderValue,
    granted: Instant,
    lifetime: Duration,
}

impl Authorization {
    pub fn new(scheme: &str, secret: &str, lifetime: Duration) -> Option<Self> {
        Some(Self { header: secret_header(&format!("{scheme} {secret}"))?, granted: Instant::now(), lifetime })
    }

    /// The last tenth of its lifetime is left for the request to arrive.
    pub fn is_fresh(&self) -> bool {
        self.granted.elapsed() < self.lifetime - self.lifetime / 10
    }
}

/// The time that is left until a moment in Unix seconds.
pub fn time_until(moment: &Value) -> Option<Duration> {
    let moment = Duration::try_from_secs_f64(moment.as_f64()?).ok()?;
    Some(moment.saturating_sub(SystemTime::now().duration_since(UNIX_EPOCH).ok()?))
}

/// The time that is left of a token, if it is a JWT.
pub fn jwt_lifetime(token: &str) -> Option<Duration> {
    let claims: Value = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?).ok()?;
    time_until(&claims["exp"])
}
