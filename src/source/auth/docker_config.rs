//! Docker's `config.json`, which is also the form of Helm's logins and of a pull secret.

use std::path::PathBuf;

use serde_json::Value;
use url::Url;

use super::environment::variable;
use super::helper;
use super::login::Login;
use crate::model::crd::entries;
use crate::source::location::{DOCKER_HUB, canonical_host};
use crate::source::{Result, SourceError};

const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

pub struct DockerConfig(Value);

/// Where Helm and Docker keep their logins, in the order in which Helm reads them.
pub fn user_files() -> Vec<PathBuf> {
    let path = |name: &str| variable(name).map(PathBuf::from);
    let in_home = |folder: &str| Some(path("HOME")?.join(folder));
    let preferences = if cfg!(target_os = "macos") { "Library/Preferences" } else { ".config" };
    let config_home = path("XDG_CONFIG_HOME").or_else(|| in_home(preferences));
    let helm_home = path("HELM_CONFIG_HOME").or(config_home.map(|folder| folder.join("helm")));
    let helm = path("HELM_REGISTRY_CONFIG").or(helm_home.map(|folder| folder.join("registry/config.json")));
    let docker = path("DOCKER_CONFIG").or_else(|| in_home(".docker")).map(|folder| folder.join("config.json"));
    helm.into_iter().chain(docker).collect()
}

pub fn unusable(name: &str, cause: &str) -> SourceError {
    let remedy = "Make it with `kubectl create secret docker-registry`, or `helm registry login` for a file";
    SourceError::Credentials { name: name.into(), cause: cause.into(), remedy }
}

impl DockerConfig {
    pub fn parse(name: &str, bytes: &[u8]) -> Result<Self> {
        let (text, ..) = encoding_rs::UTF_8.decode(bytes);
        // The parser's own message could quote the password.
        serde_json::from_str(&text).map(Self).map_err(|_| unusable(name, "is not a Docker config in JSON"))
    }

    /// The login for an address: from its host's own helper, from the file itself, or from the general helper.
    pub async fn login(&self, url: &Url) -> Result<Option<Login>> {
        let stored = self.stored_login(url);
        let (server, helper) = match entry_for(&self.0["credHelpers"], url) {
            Some((key, helper)) => (key, helper),
            None if stored.is_some() => return Ok(stored),
            None => (self.server_name(url), &self.0["credsStore"]),
        };
        let Some(helper) = helper.as_str().filter(|name| !name.is_empty()) else { return Ok(stored) };
        match helper::login(helper, server).await {
            Ok(None) | Err(_) if stored.is_some() => Ok(stored),
            answer => answer,
        }
    }

    /// The login for an address that the file itself holds.
    pub fn stored_login(&self, url: &Url) -> Option<Login> {
        let (_, entry) = entry_for(&self.0["auths"], url)?;
        let field = |name: &str| entry[name].as_str().filter(|text| !text.is_empty());
        if let Some(token) = field("identitytoken") {
            Some(Login::RefreshToken(token.into()))
        } else if let Some(encoded) = field("auth") {
            Some(Login::encoded_password(encoded))
        } else {
            Some(Login::password(entry["username"].as_str()?, entry["password"].as_str()?))
        }
    }

    /// The name under which the general helper has the login. Docker notes it in an empty entry.
    fn server_name<'a>(&'a self, url: &'a Url) -> &'a str {
        match entry_for(&self.0["auths"], url) {
            Some((key, _)) => key,
            None if url.authority() == DOCKER_HUB => DOCKER_HUB_KEY,
            None => url.authority(),
        }
    }
}

/// Of several entries for the address's host, the one with the longest matching path.
fn entry_for<'a>(map: &'a Value, url: &Url) -> Option<(&'a str, &'a Value)> {
    let matching = entries(map).filter_map(|(key, entry)| Some((matching_path(key, url)?, key.as_str(), entry)));
    matching.max_by_key(|(path, ..)| path.len()).map(|(_, key, entry)| (key, entry))
}

/// The path of a key such as `https://host/path`, if the address lies within it.
fn matching_path<'a>(key: &'a str, url: &Url) -> Option<&'a str> {
    let key = key.split_once("://").map_or(key, |(_, rest)| rest).trim_end_matches('/');
    let (host, path) = key.split_once('/').unwrap_or((key, ""));
    let path = if ["v1", "v2"].contains(&path) { "" } else { path };
    let is_same_host = canonical_host(host.trim_end_matches(":443")).eq_ignore_ascii_case(url.authority());
    let is_within = path.is_empty() || format!("{}/", url.path()).starts_with(&format!("/{path}/"));
    (is_same_host && is_within).then_some(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_hosts_own_entry_is_used() {
        let config = DockerConfig(serde_json::json!({"auths": {
            "https://one.example/v1/": {"username": "a", "password": "b"},
            "one.example/team": {"auth": "dGVhbQ=="},
            "two.example:5000": {"auth": "dHdv"},
            "three.example": {"auth": "MDAwOg==", "identitytoken": "refresh"},
            "https://index.docker.io/v1/": {"auth": "aHVi"},
            "https://index.docker.io/v1/access-token": {"auth": "b3RoZXI="},
        }}));
        let password = |encoded| Some(Login::encoded_password(encoded));
        for (address, login) in [
            ("https://one.example/teams/chart", password("YTpi")),
            ("https://one.example/team/chart", password("dGVhbQ==")),
            ("https://two.example:5000/chart", password("dHdv")),
            ("https://three.example/chart", Some(Login::RefreshToken("refresh".into()))),
            ("https://registry-1.docker.io/team/chart", password("aHVi")),
            ("https://two.example/chart", None),
            ("https://one.example.org/chart", None),
            ("https://index.docker.io.example/chart", None),
        ] {
            assert_eq!(config.stored_login(&address.parse().unwrap()), login, "{address}");
        }
    }
}
