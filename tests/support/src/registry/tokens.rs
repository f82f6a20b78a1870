//! Every secret that the stand-ins have handed out, with how long it lasts.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use base64::Engine as _;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde_json::json;

use crate::to_base64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// What the registry's API takes: a bearer token, or the base64 of a user and a password.
    Registry,
    /// ACR's, which its token service takes.
    Refresh,
    /// Microsoft Entra ID's.
    Entra,
    AwsSession,
    /// Signs the address that a blob is redirected to.
    Signature,
}

pub struct Tokens {
    pub lifetime: Duration,
    issued: Mutex<HashMap<String, (Kind, Instant)>>,
}

impl Tokens {
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, issued: Mutex::default() }
    }

    pub fn opaque(&self, kind: Kind) -> String {
        self.issue(kind, random())
    }

    pub fn jwt(&self, kind: Kind) -> String {
        let part = |value: serde_json::Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string());
        let claims = json!({"exp": self.expiry() as u64});
        self.issue(kind, format!("{}.{}.{}", part(json!({"alg": "RS256"})), part(claims), random()))
    }

    pub fn ecr_password(&self) -> String {
        self.issue(Kind::Registry, to_base64(format!("AWS:{}", random())))
    }

    /// When a token that is issued now expires, in Unix seconds.
    pub fn expiry(&self) -> f64 {
        (SystemTime::now() + self.lifetime).duration_since(UNIX_EPOCH).unwrap().as_secs_f64()
    }

    fn issue(&self, kind: Kind, token: String) -> String {
        self.issued.lock().unwrap().insert(token.clone(), (kind, Instant::now() + self.lifetime));
        token
    }

    pub fn is_valid(&self, kind: Kind, token: &str) -> bool {
        self.issued.lock().unwrap().get(token).is_some_and(|(own, end)| *own == kind && Instant::now() < *end)
    }

    pub fn revoke_all(&self) {
        self.issued.lock().unwrap().values_mut().for_each(|(_, end)| *end = Instant::now());
    }

    pub fn all(&self) -> Vec<(String, Kind)> {
        self.issued.lock().unwrap().iter().map(|(token, (kind, _))| (token.clone(), *kind)).collect()
    }
}

fn random() -> String {
    format!("{:032x}", fastrand::u128(..))
}
