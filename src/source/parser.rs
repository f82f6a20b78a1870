//! Turns what a backend found into CRDs. One release is read at a time in the whole process, which bounds memory.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::{Arc, Weak};

use serde_json::Value;
use tokio::sync::Mutex;

use super::file::File;
use super::folder::Folder;
use super::http::Body;
use super::{Result, SourceError, archive};
use crate::model::crd::installed::{HELM_NAME, HELM_NAMESPACE};
use crate::model::crd::{self, Definition, Dialect, records, sha256, titled};
use crate::model::version::Version;
use crate::model::yaml;

/// The CRDs of a release, by name.
pub type Crds = BTreeMap<String, Arc<Definition>>;

/// A release as a backend hands it over.
pub enum Package {
    /// A folder that holds this release among others.
    Folder(Folder, Version),
    Chart {
        name: String,
        body: Body,
    },
    Manifest {
        name: String,
        body: Body,
    },
}

pub struct Parser {
    /// The CRDs in each file, by its digest, of the releases that are still in use. Most repeat files of the one before.
    known: BTreeMap<String, Vec<Weak<Definition>>>,
}

static PARSER: Mutex<Parser> = Mutex::const_new(Parser { known: BTreeMap::new() });

/// The CRDs in a package. `title` names the release in messages.
pub async fn parse(mut package: Package, title: String) -> Result<Crds> {
    in_turn(move |parser| {
        // The package stays until the end, since a large body holds back the next large download.
        let files = match &mut package {
            Package::Folder(folder, version) => folder.files(version)?,
            Package::Chart { name, body } => archive::crd_files(name, body.bytes.as_slice())?,
            Package::Manifest { name, body } => vec![File { name: name.clone(), bytes: take(&mut body.bytes) }],
        };
        parser.release(&title, &files)
    })
    .await
}

/// Runs work that unpacks a release, once no other such work is running.
pub async fn in_turn<T: Send + 'static>(work: impl FnOnce(&mut Parser) -> Result<T> + Send + 'static) -> Result<T> {
    let mut parser = PARSER.lock().await;
    blocking(move || work(&mut parser)).await
}

/// Keeps any release from being unpacked for as long as it is held.
pub async fn parsing_turn() -> impl Drop {
    PARSER.lock().await
}

/// Runs file work and parsing off the thread that all syncs share.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| SourceError::Interrupted(error.to_string()))?
}

impl Parser {
    pub fn release(&mut self, title: &str, files: &[File]) -> Result<Crds> {
        self.known.retain(|_, crds| crds.iter().any(|crd| crd.strong_count() > 0));
        let mut crds = Crds::new();
        for file in files {
            for crd in self.file(file)? {
                if crds.get(&crd.name).is_some_and(|earlier| earlier.digest != crd.digest) {
                    let cause = format!("defines {} a second time, and differently", titled(&crd.name));
                    return Err(SourceError::invalid(&file.name, cause, "Remove one of the two"));
                }
                crds.insert(crd.name.clone(), crd);
            }
        }
        if crds.is_empty() {
            let names: Vec<_> = files.iter().map(|file| file.name.as_str()).collect();
            let cause = if names.is_empty() {
                "has no crds/ folder".into()
            } else {
                format!("has no CRD in {}", names.join(", "))
            };
            let remedy = "Use the controller's own chart; one that keeps its CRDs in templates/ will not do";
            return Err(SourceError::invalid(title, cause, remedy));
        }
        Ok(crds)
    }

    fn file(&mut self, file: &File) -> Result<Vec<Arc<Definition>>> {
        let key = sha256(&file.bytes);
        if let Some(crds) = self.known.get(&key).and_then(|crds| crds.iter().map(Weak::upgrade).collect()) {
            return Ok(crds);
        }
        let crds = definitions(file)?;
        self.known.insert(key, crds.iter().map(Arc::downgrade).collect());
        Ok(crds)
    }
}

fn definitions(file: &File) -> Result<Vec<Arc<Definition>>> {
    let documents =
        yaml::documents(&file.bytes).map_err(|error| SourceError::invalid(&file.name, error.cause, error.remedy))?;
    let mut crds = Vec::new();
    for document in documents.into_iter().filter(is_crd) {
        let mut crd = Definition::new(document, Dialect::LATEST)
            .map_err(|cause| SourceError::invalid(&file.name, cause, "Correct or replace the file"))?;
        // A file that was exported from a cluster carries that cluster's bookkeeping.
        let of_tools = [HELM_NAME, HELM_NAMESPACE, "kubectl.kubernetes.io/last-applied-configuration"];
        for key in records::ALL.into_iter().chain(of_tools) {
            crd.annotations.remove(key);
        }
        crds.push(Arc::new(crd));
    }
    Ok(crds)
}

/// Either sign will do, so that a CRD with a typing error in the other is refused instead of passed over.
fn is_crd(document: &Value) -> bool {
    document["kind"] == crd::KIND
        || document["apiVersion"].as_str().is_some_and(|version| version.starts_with("apiextensions.k8s.io/"))
}
