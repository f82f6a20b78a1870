//! Kinds of objects, and what can be said of any object or list.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use super::finding::{Finding, named};

/// A kind of object at one API version.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resource {
    pub group: String,
    pub version: String,
    pub plural: String,
    pub kind: String,
}

impl Resource {
    pub fn new(group: &str, version: &str, plural: &str, kind: &str) -> Self {
        Self { group: group.into(), version: version.into(), plural: plural.into(), kind: kind.into() }
    }

    pub fn of<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self::new(&K::group(&()), &K::version(&()), &K::plural(&()), &K::kind(&()))
    }

    pub fn crds() -> Self {
        Self::new("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition")
    }

    /// `group/version`.
    pub fn api_version(&self) -> String {
        format!("{}/{}", self.group, self.version)
    }

    /// The name of the CRD that defines it.
    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.group)
    }

    /// How one of its objects is named in a message.
    pub fn title(&self, object: &Value) -> String {
        let meta = &object["metadata"];
        named(&self.kind, meta["namespace"].as_str(), meta["name"].as_str().unwrap_or_default())
    }
}

/// Any object, read for its metadata alone.
#[derive(Clone, Debug, Deserialize)]
pub struct Metadata {
    pub metadata: ObjectMeta,
}

/// A `resourceVersion` as the number that it is. Those of one resource grow with each write.
pub type Revision = u64;

/// What is not a number counts as the newest, so that no object is passed over for it.
pub fn revision(resource_version: Option<&str>) -> Revision {
    resource_version.and_then(|text| text.parse().ok()).unwrap_or(Revision::MAX)
}

/// Why the objects of a CRD cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReadFailure {
    /// An object is stored in this API version, which the CRD does not have.
    Stranded { version: String },
    /// An object needs the conversion webhook, which fails. With the server's words.
    Conversion { cause: String },
    /// The server does not serve that version.
    NotServed { cause: String },
    /// A cause that is not the CRD's, such as a missing right.
    Other(Finding),
}
