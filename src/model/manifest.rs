//! Objects as people keep them in files.

use serde_json::Value;

use super::finding::{Finding, named};

pub struct Manifest {
    /// Its path, or "standard input".
    pub file: String,
    pub object: Value,
}

#[derive(Default)]
pub struct Manifests {
    pub objects: Vec<Manifest>,
    /// Parts of objects, which a kustomization lays over whole ones.
    pub patches: Vec<Manifest>,
    /// Files in a folder that are no YAML, each with its text. They matter only if they name a group or a kind of the CRDs.
    pub unreadable: Vec<(Finding, String)>,
}

impl Manifest {
    pub fn kind(&self) -> &str {
        self.object["kind"].as_str().unwrap_or_default()
    }

    /// The two parts of its `apiVersion`.
    pub fn group_and_version(&self) -> (&str, &str) {
        let api_version = self.object["apiVersion"].as_str().unwrap_or_default();
        api_version.split_once('/').unwrap_or((api_version, ""))
    }

    pub fn title(&self) -> String {
        let (metadata, kind) = (&self.object["metadata"], Some(self.kind()).filter(|kind| !kind.is_empty()));
        named(
            kind.unwrap_or("The object"),
            metadata["namespace"].as_str(),
            metadata["name"].as_str().unwrap_or_default(),
        )
    }
}
