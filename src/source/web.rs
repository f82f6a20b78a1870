//! One YAML file for each release, at an address that contains `{version}`.

use std::collections::BTreeSet;

use reqwest::StatusCode;
use url::Url;

use super::credentials::Credentials;
use super::http::{Http, body};
use super::location::{PLACEHOLDER, without_query};
use super::{File, invalid};
use crate::model::finding::{Reason, Result};
use crate::model::version::Version;
use crate::model::yaml::MAX_FILE_BYTES;

/// Bounds the search on a server that answers every address.
const MAX_SUCCESSORS: usize = 40;

pub struct Template {
    address: String,
    http: Http,
    credentials: Credentials,
}

impl Template {
    pub fn new(address: &str, http: Http, credentials: Credentials) -> Self {
        Self { address: address.into(), http, credentials }
    }

    pub(super) async fn file(&self, version: &Version) -> Result<Option<File>> {
        let spellings: &[&str] = if self.address.contains(&format!("v{PLACEHOLDER}")) { &[""] } else { &["", "v"] };
        for prefix in spellings {
            let address = self.address.replace(PLACEHOLDER, &format!("{prefix}{version}"));
            let name = without_query(&address).to_owned();
            let url = Url::parse(&address).map_err(|error| invalid(&name, error.to_string(), "Check the source"))?;
            let mut response = self.http.get(&url, "*/*", None).await?;
            if response.status() == StatusCode::UNAUTHORIZED {
                response = self.http.get(&url, "*/*", self.credentials.basic(&url).await?.as_ref()).await?;
            }
            if let Some(bytes) = body(&url, response, MAX_FILE_BYTES).await? {
                return Ok(Some(File { name, bytes }));
            }
        }
        Ok(None)
    }
}

/// `start` and the releases after it, found by asking for the next patch, minor and major of each one found.
pub async fn successors(start: &Version, fetch: impl AsyncFn(&Version) -> Result<()>) -> Result<BTreeSet<Version>> {
    let next = |v: &Version| {
        [(v.major, v.minor, v.patch + 1), (v.major, v.minor + 1, 0), (v.major + 1, 0, 0)]
            .map(|(a, b, c)| Version::new(a, b, c))
    };
    let mut found = BTreeSet::from([start.clone()]);
    let mut guesses = BTreeSet::from(next(start));
    while let Some(guess) = guesses.pop_first().filter(|_| found.len() <= MAX_SUCCESSORS) {
        match fetch(&guess).await {
            Ok(()) => {
                guesses.extend(next(&guess));
                found.insert(guess);
            }
            // Object stores answer 403 for a file that is not there, and some servers an error page.
            Err(error) if error.reason != Reason::SourceUnavailable => {}
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::finding::Finding;

    #[tokio::test]
    async fn successors_follow_patches_minors_and_majors() {
        let published = ["2.8.2", "2.8.3", "2.8.4", "2.9.0", "2.9.1", "3.0.0", "3.5.0"];
        let fetch = async |version: &Version| match published.contains(&version.to_string().as_str()) {
            true => Ok(()),
            false => Err(Finding::new(Reason::ReleaseNotFound, "", "")),
        };
        let found = successors(&Version::new(2, 8, 3), fetch).await.unwrap();
        assert_eq!(found.iter().map(Version::to_string).collect::<Vec<_>>(), published[1..6]);
    }
}
