//! Picks one chart's entries out of a repository's `index.yaml` as that streams by. Large ones have tens of MiB.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{self, Read};

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};

use super::{Result, SourceError};
use crate::model::version::{self, Version};

pub const MAX_INDEX_BYTES: usize = 128 << 20;
/// The parser holds a whole value in memory, so this is what bounds it. A real entry has a few KiB.
const MAX_ENTRY_BYTES: usize = 2 << 20;
const MAX_VERSIONS: usize = 20_000;
const MAX_FIELD_BYTES: usize = 2048;

/// Where one version of the chart is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Absolute, or relative to the repository.
    pub link: String,
    /// The archive's SHA-256, in hex.
    pub digest: Option<String>,
}

pub type Entries = BTreeMap<Version, Entry>;

/// How much has been read, in all and since the end of the last entry.
#[derive(Default)]
struct Progress {
    total: Cell<usize>,
    in_entry: Cell<usize>,
}

struct Bounded<'a, R>(R, &'a Progress);

impl<R: Read> Read for Bounded<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (count, Progress { total, in_entry }) = (self.0.read(buffer)?, self.1);
        total.set(total.get() + count);
        in_entry.set(in_entry.get() + count);
        if total.get() > MAX_INDEX_BYTES || in_entry.get() > MAX_ENTRY_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(count)
    }
}

/// No entries if the index does not have the chart. `name` is the index's address.
pub fn read(name: &str, text: impl Read, chart: &str) -> Result<Entries> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
            max_total_scalar_bytes: MAX_INDEX_BYTES,
        },
        emit_comments: false,
        with_snippet: false,
    };
    let progress = Progress::default();
    let root = Picker { level: Level::Root, chart, progress: &progress };
    let text = Bounded(text, &progress);
    let picked = serde_saphyr::with_deserializer_from_reader_with_options(text, options, |yaml| root.deserialize(yaml));
    let remedy = "Check that spec.source.url is the address that `helm repo add` takes, and that this command works";
    match picked {
        _ if progress.total.get() > MAX_INDEX_BYTES => Err(SourceError::too_large(name, MAX_INDEX_BYTES)),
        _ if progress.in_entry.get() > MAX_ENTRY_BYTES => {
            Err(SourceError::too_large(format!("An entry of {name}"), MAX_ENTRY_BYTES))
        }
        Ok(Some(entries)) => Ok(entries),
        Ok(None) => Err(SourceError::invalid(name, "is not a chart repository's index: it has no entries", remedy)),
        Err(error) => Err(SourceError::invalid(name, format!("is not a chart repository's index: {error}"), remedy)),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Root,
    Charts,
    WantedChart,
    OtherChart,
}

/// Gives `None` where what it reads is not on the way to the wanted chart.
#[derive(Clone, Copy)]
struct Picker<'a> {
    level: Level,
    chart: &'a str,
    progress: &'a Progress,
}

#[derive(Deserialize)]
struct Listed {
    version: Option<String>,
    urls: Option<Vec<String>>,
    digest: Option<String>,
}

impl Listed {
    /// Helm passes over an entry that it cannot use, too.
    fn into_entry(self) -> Option<(Version, Entry)> {
        let is_short = |text: &String| (1..=MAX_FIELD_BYTES).contains(&text.len());
        let link = self.urls?.into_iter().find(is_short)?;
        Some((version::parse(&self.version.filter(is_short)?)?, Entry { link, digest: self.digest.filter(is_short) }))
    }
}

impl<'de> DeserializeSeed<'de> for Picker<'_> {
    type Value = Option<Entries>;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Self::Value, D::Error> {
        yaml.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Picker<'_> {
    type Value = Option<Entries>;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a map of entries, with a list of versions for each chart")
    }

    fn visit_unit<E>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
        let mut found = (self.level == Level::Charts).then(Entries::new);
        while let Some(key) = map.next_key::<String>()? {
            let level = match self.level {
                Level::Root if key == "entries" => Level::Charts,
                Level::Charts if key == self.chart => Level::WantedChart,
                Level::Charts => Level::OtherChart,
                _ => {
                    map.next_value::<IgnoredAny>()?;
                    continue;
                }
            };
            found = map.next_value_seed(Picker { level, ..self })?.or(found);
        }
        Ok(found)
    }

    fn visit_seq<S: SeqAccess<'de>>(self, mut list: S) -> Result<Self::Value, S::Error> {
        if self.level != Level::WantedChart {
            while list.next_element::<IgnoredAny>()?.is_some() {
                self.progress.in_entry.set(0);
            }
            return Ok(None);
        }
        let mut entries = Entries::new();
        while let Some(listed) = list.next_element::<Option<Listed>>()? {
            self.progress.in_entry.set(0);
            entries.extend(listed.and_then(Listed::into_entry));
            if entries.len() > MAX_VERSIONS {
                return Err(serde::de::Error::custom(format!(
                    "it lists more than {MAX_VERSIONS} versions of the chart"
                )));
            }
        }
        Ok(Some(entries))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn links(index: &str) -> Result<Vec<String>, String> {
        let entries = read("index.yaml", index.as_bytes(), "web").map_err(|error| error.to_string())?;
        Ok(entries.iter().map(|(version, entry)| format!("{version} {}", entry.link)).collect())
    }

    #[test]
    fn only_the_usable_entries_of_the_chart_are_kept() {
        let yaml = "apiVersion: v1\nentries:\n  db:\n  - {version: 9.0.0, urls: [db.tgz]}\n  none:\n  web:\n  \
            - {version: v1.0.0, urls: [a.tgz, b.tgz], keywords: [x]}\n  - {version: 1.2, urls: [c.tgz]}\n  - {version: 2.0.0}\n";
        let json = r#"{"entries": {"web": [null, {"version": "1.0.0", "urls": ["a.tgz"]}]}, "generated": "now"}"#;
        for index in [yaml, json, &format!("\u{feff}{}", yaml.replace('\n', "\r\n"))] {
            assert_eq!(links(index).unwrap(), ["1.0.0 a.tgz"]);
        }
        assert_eq!(links("entries: {db: []}").unwrap(), [""; 0]);
    }

    #[test]
    fn an_index_on_one_line_streams_too() {
        let other = format!(r#"{{"description": "{}"}},"#, "x".repeat(1000)).repeat(2 * MAX_ENTRY_BYTES / 1000);
        let json =
            format!(r#"{{"entries": {{"db": [{other} {{}}], "web": [{{"version": "1.0.0", "urls": ["a.tgz"]}}]}}}}"#);
        assert_eq!(links(&json).unwrap(), ["1.0.0 a.tgz"]);
    }

    #[test]
    fn what_is_no_index_is_named() {
        for text in ["", "<html>Sign in</html>", "kind: List", "entries:\n  web:\n  - {version: 1.0.0, urls: [a"] {
            assert!(links(text).unwrap_err().contains("not a chart repository's index"), "{text}");
        }
        assert!(links(&"x".repeat(2 * MAX_ENTRY_BYTES)).unwrap_err().contains("past the limit of 2 MiB"));
    }
}
