//! Passwords for a source, from a Docker config. They are read when a source asks, so rotation needs no restart.

use std::path::PathBuf;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::Secret;
use reqwest::header::HeaderValue;
use serde_json::Value;
use url::Url;

use crate::cluster::{Cluster, Resource};
use crate::model::crd::entries;
use crate::model::finding::{Finding, Reason, Result, named};

/// A Secret of type `kubernetes.io/dockerconfigjson`.
pub struct PullSecret {
    pub cluster: Cluster,
    pub namespace: String,
    pub name: String,
}

pub enum Credentials {
    Anonymous,
    File(PathBuf),
    Secret(PullSecret),
}

/// An `Authorization` value that HTTP libraries will not log.
pub fn authorization(scheme: &str, secret: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::try_from(format!("{scheme} {secret}")).ok()?;
    value.set_sensitive(true);
    Some(value)
}

impl Credentials {
    /// Basic authorization for the host of `url`, if the config has an entry for it.
    pub async fn basic(&self, url: &Url) -> Result<Option<HeaderValue>> {
        let unusable = |name: &str, cause: &str| {
            let remedy = "Make it with `kubectl create secret docker-registry`, or `helm registry login` for a file";
            Finding::about(Reason::SourceUnauthorized, name, cause, remedy)
        };
        let (name, config) = match self {
            Self::Anonymous => return Ok(None),
            Self::File(path) => {
                let name = path.display().to_string();
                let config =
                    std::fs::read(path).map_err(|error| unusable(&name, &format!("cannot be read: {error}")))?;
                (name, config)
            }
            Self::Secret(PullSecret { cluster, namespace, name: secret }) => {
                let name = named("Secret", Some(namespace), secret);
                let call = Resource::of::<Secret>().get(secret).within(Some(namespace));
                let secret: Secret = cluster.find(&call).await?.ok_or_else(|| unusable(&name, "does not exist"))?;
                let config = secret.data.unwrap_or_default().remove(".dockerconfigjson");
                let config = config.ok_or_else(|| unusable(&name, "has no key .dockerconfigjson"))?;
                (name, config.0)
            }
        };
        // The parser's own message could quote the password.
        let config = serde_json::from_str(&encoding_rs::UTF_8.decode(&config).0);
        let config: Value = config.map_err(|_| unusable(&name, "is not a Docker config in JSON"))?;
        Ok(entry_for(&config, url).and_then(|encoded| authorization("Basic", &encoded)))
    }
}

/// The base64 of `user:password` for an address. Of several entries for its host, the longest matching path wins.
fn entry_for(config: &Value, url: &Url) -> Option<String> {
    let fits = |key: &str| {
        let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/');
        let (host, path) = key.split_once('/').unwrap_or((key, ""));
        let scope = if ["v1", "v2"].contains(&path) { "" } else { path };
        let within = scope.is_empty() || format!("{}/", url.path()).starts_with(&format!("/{scope}/"));
        (host.trim_end_matches(":443").eq_ignore_ascii_case(url.authority()) && within).then_some(scope.len())
    };
    let (_, entry) =
        entries(&config["auths"]).filter_map(|(key, entry)| Some((fits(key)?, entry))).max_by_key(|(fit, _)| *fit)?;
    match (
        entry["auth"].as_str().filter(|auth| !auth.is_empty()),
        entry["username"].as_str(),
        entry["password"].as_str(),
    ) {
        (Some(encoded), ..) => Some(encoded.trim().to_owned()),
        (_, Some(user), Some(password)) => Some(STANDARD.encode(format!("{user}:{password}"))),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_own_entry_is_used() {
        let config = serde_json::json!({"auths": {
            "https://one.example/v1/": {"username": "a", "password": "b"},
            "one.example/team": {"auth": "dGVhbQ=="},
            "two.example:5000": {"auth": "dHdv"},
        }});
        let entry = |address: &str| entry_for(&config, &address.parse().unwrap());
        assert_eq!(entry("https://one.example/teams/chart").as_deref(), Some("YTpi"));
        assert_eq!(entry("https://one.example/team/chart").as_deref(), Some("dGVhbQ=="));
        assert_eq!(entry("https://two.example:5000/chart").as_deref(), Some("dHdv"));
        assert_eq!(entry("https://two.example/chart"), None);
        assert_eq!(entry("https://one.example.org/chart"), None);
    }
}
