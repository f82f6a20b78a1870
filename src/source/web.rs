//! One YAML file for each release, at an address that contains `{version}`.

use std::collections::BTreeSet;

use url::Url;

use super::auth::Authorizer;
use super::http::{Download, Request, Response, found};
use super::location::{PLACEHOLDER, without_query};
use super::parser::Package;
use super::{Result, SourceError};
use crate::model::finding::Reason;
use crate::model::version::Version;
use crate::model::yaml::MAX_FILE_BYTES;

/// Bounds the search on a server that answers every address.
const MAX_SUCCESSORS: usize = 40;

pub struct Template {
    address: String,
    authorizer: Authorizer,
}

impl Template {
    pub fn new(address: &str, authorizer: Authorizer) -> Self {
        Self { address: address.into(), authorizer }
    }

    /// It asks with GET and hangs up, since a signed address is good for that method alone.
    pub async fn has(&self, version: &Version) -> Result<bool> {
        Ok(self.get(version, Download::Nothing).await?.is_some())
    }

    pub async fn manifest(&self, version: &Version) -> Result<Option<Package>> {
        let answer = self.get(version, Download::UpTo(MAX_FILE_BYTES)).await?;
        Ok(answer.map(|(name, response)| Package::Manifest { name, body: response.body }))
    }

    /// The address that has the release, and its answer.
    async fn get(&self, version: &Version, download: Download) -> Result<Option<(String, Response)>> {
        let prefixes: &[&str] = if self.address.contains(&format!("v{PLACEHOLDER}")) { &[""] } else { &["", "v"] };
        for prefix in prefixes {
            let address = self.address.replace(PLACEHOLDER, &format!("{prefix}{version}"));
            let name = without_query(&address);
            let url = Url::parse(&address)
                .map_err(|error| SourceError::invalid(name, error.to_string(), "Check the source"))?;
            if let Some(response) = found(self.authorizer.send(&Request::get(url).download(download)).await)? {
                return Ok(Some((name.into(), response)));
            }
        }
        Ok(None)
    }
}

/// `start` and the releases after it, found by asking for the next patch, minor and major of each one found.
pub async fn successors<T>(start: &Version, fetch: impl AsyncFn(&Version) -> Result<T>) -> Result<BTreeSet<Version>> {
    let mut found = BTreeSet::from([start.clone()]);
    let mut guesses = BTreeSet::from(next_versions(start));
    while found.len() <= MAX_SUCCESSORS
        && let Some(guess) = guesses.pop_first()
    {
        match fetch(&guess).await {
            Ok(_) => {
                guesses.extend(next_versions(&guess));
                found.insert(guess);
            }
            Err(error) if shows_absence(&error) => {}
            Err(error) => return Err(error),
        }
    }
    Ok(found)
}

/// Object stores answer 403 for a file that is not there, and some servers an error page.
pub fn shows_absence(error: &SourceError) -> bool {
    error.reason() != Reason::SourceUnavailable
}

fn next_versions(version: &Version) -> [Version; 3] {
    let Version { major, minor, patch, .. } = *version;
    [Version::new(major, minor, patch + 1), Version::new(major, minor + 1, 0), Version::new(major + 1, 0, 0)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn successors_follow_patches_minors_and_majors() {
        let published = ["2.8.2", "2.8.3", "2.8.4", "2.9.0", "2.9.1", "3.0.0", "3.5.0"];
        let fetch = async |version: &Version| match published.contains(&version.to_string().as_str()) {
            true => Ok(()),
            false => Err(SourceError::NotFound { location: String::new(), version: version.clone() }),
        };
        let found = successors(&Version::new(2, 8, 3), fetch).await.unwrap();
        assert_eq!(found.iter().map(Version::to_string).collect::<Vec<_>>(), published[1..6]);
    }
}
