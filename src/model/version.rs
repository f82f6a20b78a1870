//! Release numbers as people, charts and image tags spell them.

pub use semver::Version;

use super::finding::{Finding, Reason};

/// Reads `1.2.3` or `v1.2.3`, with any pre-release part kept.
pub fn parse(text: &str) -> Option<Version> {
    let text = text.trim();
    Version::parse(text.strip_prefix(['v', 'V']).unwrap_or(text)).ok()
}

/// A version that a user has asked for.
pub fn pinned(text: &str) -> Result<Version, Finding> {
    let remedy = "Give all three numbers, as in 1.14.1";
    parse(text).ok_or_else(|| Finding::new(Reason::InvalidSpec, format!("{text:?} is not a full version"), remedy))
}

/// The release that an image tag or a version label stands for.
///
/// A vendor's suffix (`-fips`, `-eksbuild.1`) marks a rebuild of the same release. A pre-release
/// (`-rc.1`) is a release of its own, whose CRDs may differ from the final one's.
pub fn of_tag(tag: &str) -> Option<Version> {
    const PRE_RELEASES: [&str; 6] = ["rc", "alpha", "beta", "dev", "pre", "snapshot"];
    let (number, suffix) = tag.split_once(['-', '_', '+']).unwrap_or((tag, ""));
    let word = suffix.split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default().to_ascii_lowercase();
    parse(if PRE_RELEASES.contains(&word.as_str()) { tag } else { number })
}

/// A chart's version, as its record or a label has it. A label cannot hold `+`, so Helm writes `_`.
pub fn of_chart(text: &str) -> Option<Version> {
    let mut version = parse(&text.replace('_', "+"))?;
    // Flux appends twelve digits of the artifact's digest, under which no repository knows the chart.
    let first = version.build.split('.').next().unwrap_or_default();
    if first.len() == 12 && first.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        version.build = semver::BuildMetadata::EMPTY;
    }
    Some(version)
}

/// A minor line, such as 1.0.x.
pub type Line = (u64, u64);

pub fn line(version: &Version) -> Line {
    (version.major, version.minor)
}

/// The versions from `from` up to, but without, `below`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Range {
    pub from: Version,
    pub below: Option<Version>,
}

impl Range {
    pub const fn since(from: Version) -> Self {
        Self { from, below: None }
    }

    pub const fn before(below: Version) -> Self {
        Self { from: Version::new(0, 0, 0), below: Some(below) }
    }

    /// A pre-release counts as the release that it leads to, whose APIs it already has.
    pub fn contains(&self, version: &Version) -> bool {
        let version = Version::new(version.major, version.minor, version.patch);
        self.from <= version && self.below.as_ref().is_none_or(|below| version < *below)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_give_their_release() {
        for (tag, release) in [
            ("v0.34.13", "0.34.13"),
            ("1.8.1-fips", "1.8.1"),
            ("v1.8.1-eksbuild.01", "1.8.1"),
            ("1.8.1_amd64", "1.8.1"),
            ("1.8.1-r3", "1.8.1"),
            ("1.8.1-devsecops", "1.8.1"),
            ("1.9.0-rc.1", "1.9.0-rc.1"),
        ] {
            assert_eq!(of_tag(tag).unwrap().to_string(), release);
        }
    }

    #[test]
    fn a_charts_version_keeps_its_own_build_and_loses_that_of_flux() {
        for (text, release) in
            [("v1.2.3", "1.2.3"), ("104.0.0_up1.2.3", "104.0.0+up1.2.3"), ("1.2.3_0a1b2c3d4e5f", "1.2.3")]
        {
            assert_eq!(of_chart(text).unwrap().to_string(), release);
        }
    }

    #[test]
    fn other_tags_give_none() {
        for tag in ["latest", "1.8", "0-4f2a9c1", "1.8.1.2", "", "v"] {
            assert_eq!(of_tag(tag), None, "{tag}");
        }
    }

    #[test]
    fn a_range_takes_in_the_pre_releases_of_its_start() {
        let range = Range { from: Version::new(1, 1, 0), below: Some(Version::new(1, 2, 0)) };
        let inside = |text| range.contains(&parse(text).unwrap());
        assert!(inside("1.1.0-rc.1") && inside("1.1.9"));
        assert!(!inside("1.0.14") && !inside("1.2.0"));
    }
}
