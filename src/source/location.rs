//! The address of a source, as users write it.

use std::fmt;
use std::path::PathBuf;

use url::Url;

use super::http::is_safe;
use crate::model::finding::{Finding, Reason, Result};

pub const PLACEHOLDER: &str = "{version}";
/// The host that serves Docker Hub's registry, and the other names that people know it by.
pub const DOCKER_HUB: &str = "registry-1.docker.io";
const DOCKER_HUB_ALIASES: [&str; 3] = ["docker.io", "index.docker.io", "registry.hub.docker.com"];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// With a chart's name, archives of other charts in it are passed over.
    Folder {
        path: PathBuf,
        chart: Option<String>,
    },
    /// The registry and the repository, as an `https` address.
    Oci(Url),
    Web(String),
    /// A classic chart repository. The address ends in a slash.
    Repository {
        url: Url,
        chart: String,
    },
}

impl Location {
    /// With `chart`, the text names the place that holds that chart among others.
    pub fn parse(text: &str, chart: Option<&str>) -> Result<Self> {
        // The address is never quoted, since it may hold a password.
        let wrong =
            |cause: &str, remedy: &str| Finding::new(Reason::InvalidSpec, format!("The source {cause}"), remedy);
        let forms = "Use oci://HOST/PATH, a folder, a chart repository, or an https:// address that contains {version}";
        let text = text.trim();
        let Some((scheme, rest)) = text.split_once("://") else {
            let folder = Self::Folder { path: text.into(), chart: chart.map(str::to_owned) };
            return if text.is_empty() { Err(wrong("is empty", forms)) } else { Ok(folder) };
        };
        let address = if scheme == "oci" {
            format!("https://{}/{}", rest.trim_end_matches('/'), chart.unwrap_or_default()).trim_end_matches('/').into()
        } else {
            text.replace(PLACEHOLDER, "0")
        };
        let url = Url::parse(&address).map_err(|error| wrong(&format!("is not a valid address: {error}"), forms))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(wrong(
                "has a password in its address",
                "Put it in spec.source.pullSecret or --registry-config",
            ));
        }
        let is_repository =
            |path: &str| path.len() > 1 && path.bytes().all(|b| b.is_ascii_alphanumeric() || b"/._-".contains(&b));
        match (scheme, chart) {
            ("oci", _) if is_repository(url.path()) && url.query().is_none() => Ok(Self::Oci(url)),
            ("oci", _) => Err(wrong("is not a chart's repository", "Use oci://HOST/PATH, without a tag or a digest")),
            ("http", _) if !is_safe(&url) => {
                Err(wrong("uses plain HTTP, so its CRDs could be altered on the way", "Use https://"))
            }
            ("http" | "https", None) if text.contains(PLACEHOLDER) => Ok(Self::Web(text.into())),
            ("http" | "https", None) => Err(wrong(
                "has no {version} in its address",
                "Put {version} where the release number goes, or for a chart repository, set spec.source.chart",
            )),
            ("http" | "https", Some(_)) if text.contains(PLACEHOLDER) => {
                Err(wrong("has {version} in its address, so it is no chart repository", "Remove spec.source.chart"))
            }
            ("http" | "https", Some(chart)) => {
                let mut folder = url.clone();
                folder.set_path(&format!("{}/", url.path().trim_end_matches("/index.yaml").trim_end_matches('/')));
                Ok(Self::Repository { url: folder, chart: chart.into() })
            }
            _ => Err(wrong("has an unknown scheme", forms)),
        }
    }

    /// `None` for a folder.
    pub(super) fn host(&self) -> Option<String> {
        match self {
            Self::Folder { .. } => None,
            Self::Repository { url, .. } => Some(url.authority().into()),
            Self::Oci(url) => Some(canonical_host(url.authority()).into()),
            Self::Web(template) => Some(Url::parse(&template.replace(PLACEHOLDER, "0")).ok()?.authority().into()),
        }
    }
}

pub fn canonical_host(host: &str) -> &str {
    if DOCKER_HUB_ALIASES.contains(&host) { DOCKER_HUB } else { host }
}

/// A repository as its registry knows it. On Docker Hub, a name without an owner is one of `library`'s.
pub fn canonical_repository(url: &Url) -> Url {
    if canonical_host(url.authority()) != DOCKER_HUB {
        return url.clone();
    }
    let owner = if url.path().matches('/').count() == 1 { "/library" } else { "" };
    Url::parse(&format!("https://{DOCKER_HUB}{owner}{}", url.path())).unwrap_or_else(|_| url.clone())
}

/// A query is left out, since it may hold a token.
pub fn without_query(address: &str) -> &str {
    address.split(['?', '#']).next().unwrap_or_default()
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder { path, chart: None } => path.display().fmt(f),
            Self::Folder { path, chart: Some(chart) } => write!(f, "{} (chart {chart})", path.display()),
            Self::Repository { url, chart } => write!(f, "{} (chart {chart})", without_query(url.as_str())),
            Self::Oci(url) => write!(f, "oci://{}{}", url.authority(), url.path()),
            Self::Web(template) => f.write_str(without_query(template)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_shown_without_secrets() {
        for (text, shown) in [
            ("oci://registry.example:5000/a/b/", "oci://registry.example:5000/a/b"),
            ("https://files.example/v{version}/crds.yaml?token=s3cret", "https://files.example/v{version}/crds.yaml"),
            ("http://127.0.0.1:80/{version}", "http://127.0.0.1:80/{version}"),
            ("./releases", "./releases"),
        ] {
            assert_eq!(Location::parse(text, None).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn a_chart_is_looked_for_within_the_address() {
        for (text, shown) in [
            ("oci://registry.example/charts/", "oci://registry.example/charts/web"),
            ("oci://registry.example", "oci://registry.example/web"),
            ("https://charts.example", "https://charts.example/ (chart web)"),
            ("https://charts.example/stable/index.yaml?token=s3cret", "https://charts.example/stable/ (chart web)"),
        ] {
            assert_eq!(Location::parse(text, Some("web")).unwrap().to_string(), shown);
        }
    }

    #[test]
    fn docker_hubs_names_lead_to_its_registry() {
        for (written, canonical) in [
            ("https://docker.io/team/chart", "https://registry-1.docker.io/team/chart"),
            ("https://index.docker.io/chart", "https://registry-1.docker.io/library/chart"),
            ("https://registry.example/chart", "https://registry.example/chart"),
        ] {
            assert_eq!(canonical_repository(&written.parse().unwrap()).as_str(), canonical);
        }
    }

    #[test]
    fn wrong_addresses_name_the_cause() {
        for (text, cause) in [
            ("oci://me:s3cret@registry.example/a", "password"),
            ("oci://registry.example/a:1.2.3", "without a tag"),
            ("oci://registry.example", "repository"),
            ("http://files.example/{version}", "plain HTTP"),
            ("https://files.example/crds.yaml", "no {version}"),
            ("s3://bucket/{version}", "unknown scheme"),
        ] {
            let message = Location::parse(text, None).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("s3cret"), "{message}");
        }
    }
}
