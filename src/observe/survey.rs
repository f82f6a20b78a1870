//! Reads every CRD of a cluster and keeps the schemas of only a few.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::{StreamExt as _, TryStreamExt as _, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::crds::{installed, names};
use crate::cluster::{Cluster, Pages};
use crate::model::crd::{self, Installed};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::resource::{ReadFailure, Resource};
use crate::plan::health::Listed;
use crate::source;

/// A CRD has anything from 1 kB to 1 MB, and the server's cache gives no pages, so each is read by itself.
const CRDS_AT_ONCE: usize = 4;

#[derive(Default)]
pub struct Survey {
    /// Every CRD, without its schemas.
    pub outlines: Vec<Rc<Installed>>,
    /// Those that were asked for, and those whose objects may need migrating, by name.
    pub whole: BTreeMap<String, Rc<Installed>>,
}

#[derive(Deserialize)]
struct Outline {
    metadata: Identity,
    spec: Spec,
    status: Value,
}

/// The rest of the metadata can hold a whole copy of the object.
#[derive(Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: String,
    namespace: Option<String>,
    resource_version: Option<String>,
    deletion_timestamp: Option<Timestamp>,
    finalizers: Option<Vec<String>>,
}

#[derive(Deserialize, Serialize)]
struct Spec {
    group: String,
    scope: String,
    names: Value,
    conversion: Option<Value>,
    versions: Vec<ApiVersion>,
}

#[derive(Deserialize, Serialize)]
struct ApiVersion {
    name: String,
    served: bool,
    storage: bool,
}

pub async fn crds(cluster: &Cluster, is_wanted_whole: impl Fn(&str) -> bool) -> Result<Survey> {
    let unreadable = |error: serde_json::Error| {
        Finding::new(
            Reason::ClusterUnavailable,
            format!("A CRD cannot be read: {error}"),
            "Inspect the CRDs with kubectl",
        )
    };
    let read = async |name: String| {
        let text: Option<Box<RawValue>> = cluster.find(&Resource::crds().get(&name).cached()).await?;
        let Some(text) = text else { return Ok::<_, Finding>(None) };
        let Outline { metadata, spec, status } = serde_json::from_str(text.get()).map_err(unreadable)?;
        let mut outline = crd::document(json!(metadata), json!(spec));
        outline["status"] = status;
        let outline = installed(outline)?;
        let whole = match is_wanted_whole(&name) || !outline.is_trimmed() {
            true => {
                // Clusters are read side by side, and a parsed schema is as large as a parsed release.
                let _turn = source::parsing_turn().await;
                Some((name, installed(serde_json::from_str(text.get()).map_err(unreadable)?)?))
            }
            false => None,
        };
        Ok(Some((outline, whole)))
    };
    let all: Vec<_> = stream::iter(names(cluster).await?).map(read).buffered(CRDS_AT_ONCE).try_collect().await?;
    let (outlines, whole): (Vec<_>, Vec<_>) = all.into_iter().flatten().unzip();
    Ok(Survey { outlines, whole: whole.into_iter().flatten().collect() })
}

pub async fn list_objects(cluster: &Cluster, resource: &Resource) -> Result<Listed, ReadFailure> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Identity,
    }
    let (mut pages, mut listed) = (Pages::new(cluster, resource.list().metadata()), Listed::default());
    while let Some(page) = pages.next().await? {
        listed.count += page.count();
        if listed.first_with_finalizers.is_none() {
            let mut objects = page.items::<Object>().flatten().map(|object| object.metadata);
            listed.first_with_finalizers =
                objects.find(|object| object.finalizers.is_some()).map(|object| ObjectMeta {
                    name: Some(object.name),
                    namespace: object.namespace,
                    finalizers: object.finalizers,
                    ..ObjectMeta::default()
                });
        }
    }
    Ok(listed)
}
