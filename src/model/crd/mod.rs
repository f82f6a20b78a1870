//! CRDs as values: those of a release and those in a cluster, and the pure questions asked of them.

pub mod admission;
pub mod content;
pub mod defaults;
pub mod diff;
mod differences;
pub mod installed;
pub mod managed_fields;
mod normalize;
pub mod path;
pub mod prune;
pub mod records;
pub mod validate;
mod widen;

use std::collections::BTreeMap;
use std::io::{Read as _, Write as _};

use flate2::Compression;
pub use installed::Installed;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use normalize::Dialect;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::finding::named;
use crate::model::resource::Resource;

pub const KIND: &str = "CustomResourceDefinition";
pub const API_VERSION: &str = "apiextensions.k8s.io/v1";

pub type Labels = BTreeMap<String, String>;

/// `sha256:HEX`, as OCI registries write it.
pub fn sha256(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes)))
}

/// How a CRD is named in a message.
pub fn titled(name: &str) -> String {
    named("CRD", None, name)
}

/// The API group in a CRD's name.
pub fn group_of(name: &str) -> &str {
    name.split_once('.').map_or("", |(_, group)| group)
}

/// Whether one API version comes after another, as v1 does after v1beta1.
pub fn is_later(version: &str, than: &str) -> bool {
    kube::core::Version::parse(version).generation() > kube::core::Version::parse(than).generation()
}

/// The content of a CRD, in the form that the API server stores it.
#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub kind: String,
    pub versions: Vec<ApiVersion>,
    /// Kept apart from the rest of the spec, since it depends on the cluster as well as on the release.
    pub conversion: Value,
    pub labels: Labels,
    pub annotations: Labels,
    /// Of the spec without `conversion`. Equal digests mean equal CRDs.
    pub digest: String,
    /// The spec's size as JSON, in bytes.
    pub size: usize,
    /// The spec with an empty list of versions: enough to tell which of its fields are set.
    pub outline: Value,
    /// An older server may drop a part of the spec.
    kept_by: Dialect,
    /// The spec as deflated JSON: a parsed schema takes fifty times the memory, and is seldom needed.
    packed: Box<[u8]>,
    last_comparison: differences::LastComparison,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct ApiVersion {
    pub name: String,
    pub served: bool,
    pub storage: bool,
    #[serde(default)]
    subresources: Value,
}

impl ApiVersion {
    pub fn has_status(&self) -> bool {
        self.subresources["status"].is_object()
    }
}

impl Definition {
    /// Reads a CustomResourceDefinition document. The error is worded to follow a file's name.
    pub fn new(mut document: Value, dialect: Dialect) -> Result<Self, String> {
        let name = document["metadata"]["name"].as_str().ok_or("has a CRD without metadata.name")?.to_owned();
        let wrong = |what: &dyn std::fmt::Display| format!("has a broken {}: {what}", titled(&name));
        if document["apiVersion"] != API_VERSION || document["kind"] != KIND {
            return Err(wrong(&format!("it must have the apiVersion {API_VERSION} and the kind {KIND}")));
        }
        if document["spec"]["scope"] != "Cluster" && document["spec"]["scope"] != "Namespaced" {
            return Err(wrong(&"spec.scope must be Cluster or Namespaced"));
        }
        let meta = ObjectMeta::deserialize(&document["metadata"]).map_err(|error| wrong(&error))?;
        let mut spec = document["spec"].take();
        let conversion = normalize::spec(&mut spec, dialect);
        let versions = Vec::<ApiVersion>::deserialize(&spec["versions"]);
        let versions = versions.map_err(|error| wrong(&format!("spec.versions: {error}")))?;
        if let Some(field) = misshapen(&spec, &conversion) {
            return Err(wrong(&format!("{field} is not a map")));
        }
        if versions.iter().filter(|version| version.storage).count() != 1 {
            return Err(wrong(&"it needs exactly one storage version"));
        }
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        // These go into request paths, so nothing but a DNS name may pass.
        let dns = |name: &str| name.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b"-.".contains(&b));
        if name != format!("{}.{}", text(&spec["names"]["plural"]), text(&spec["group"]))
            || !dns(&name)
            || !versions.iter().all(|version| dns(&version.name))
        {
            return Err(wrong(&"its name must be spec.names.plural and spec.group, in lower case"));
        }
        let json = spec.to_string();
        let mut packer = flate2::write::DeflateEncoder::new(Vec::new(), Compression::fast());
        let packed = packer.write_all(json.as_bytes()).and_then(|()| packer.finish()).map_err(|error| wrong(&error))?;
        spec["versions"] = json!([]);
        Ok(Self {
            kind: text(&spec["names"]["kind"]),
            outline: spec,
            name,
            versions,
            conversion,
            labels: meta.labels.unwrap_or_default(),
            annotations: meta.annotations.unwrap_or_default(),
            digest: sha256(json.as_bytes()),
            size: json.len(),
            kept_by: Dialect::keeping(&json),
            packed: packed.into(),
            last_comparison: Default::default(),
        })
    }

    /// The spec without `conversion`, as JSON.
    #[expect(clippy::expect_used, reason = "the bytes were packed from JSON in `new`")]
    fn spec_text(&self) -> String {
        let mut json = String::with_capacity(self.size);
        flate2::read::DeflateDecoder::new(&*self.packed).read_to_string(&mut json).expect("the spec inflates");
        json
    }

    /// The spec without `conversion`.
    #[expect(clippy::expect_used, reason = "the text was written from JSON in `new`")]
    pub fn spec(&self) -> Value {
        serde_json::from_str(&self.spec_text()).expect("the spec is JSON")
    }

    /// The whole CRD as JSON, made without parsing the spec. `rest` has its `metadata`, and `spec.conversion` if any.
    pub fn document_text(&self, rest: &Value) -> String {
        let (spec, metadata) = (self.spec_text(), &rest["metadata"]);
        let conversion = rest["spec"].get("conversion").map(|it| format!(r#""conversion":{it},"#)).unwrap_or_default();
        let fields = &spec[1..];
        format!(
            r#"{{"apiVersion":"{API_VERSION}","kind":"{KIND}","metadata":{metadata},"spec":{{{conversion}{fields}}}"#
        )
    }

    /// The schema of one API version as JSON, which is `null` if there is none.
    fn schema_text(&self, version: &str) -> String {
        #[derive(Deserialize)]
        struct Spec<'a> {
            #[serde(borrow)]
            versions: Vec<Version<'a>>,
        }
        #[derive(Deserialize)]
        struct Version<'a> {
            name: String,
            #[serde(borrow, default)]
            schema: BTreeMap<String, &'a RawValue>,
        }
        let text = self.spec_text();
        let versions = serde_json::from_str::<Spec<'_>>(&text).map(|spec| spec.versions).unwrap_or_default();
        let schema = versions.iter().find(|one| one.name == version).and_then(|one| one.schema.get("openAPIV3Schema"));
        schema.map_or("null", |schema| schema.get()).to_owned()
    }

    /// The schema of one API version, without the descriptions that make up most of its size.
    pub fn schema(&self, version: &str) -> Value {
        let mut schema = serde_json::from_str(&self.schema_text(version)).unwrap_or_default();
        remove_descriptions(&mut schema);
        schema
    }

    pub fn version(&self, name: &str) -> Option<&ApiVersion> {
        self.versions.iter().find(|version| version.name == name)
    }

    pub fn serves(&self, name: &str) -> bool {
        self.version(name).is_some_and(|version| version.served)
    }

    pub fn served(&self) -> impl Iterator<Item = &str> {
        self.versions.iter().filter(|version| version.served).map(|version| version.name.as_str())
    }

    /// Each version as `group/version`.
    pub fn api_versions(&self) -> Vec<String> {
        self.versions.iter().map(|version| self.resource(&version.name).api_version()).collect()
    }

    pub fn storage(&self) -> &str {
        self.versions.iter().find(|version| version.storage).map_or("", |version| &version.name)
    }

    /// The objects, through the served version that takes the least conversion.
    pub fn objects(&self) -> Option<Resource> {
        let version = if self.serves(self.storage()) { self.storage() } else { self.served().next()? };
        Some(self.resource(version))
    }

    pub fn has_webhook(&self) -> bool {
        self.conversion["strategy"] == "Webhook"
    }

    /// The objects of this CRD, as seen through one API version.
    pub fn resource(&self, version: &str) -> Resource {
        let (plural, group) = self.name.split_once('.').unwrap_or_default();
        Resource::new(group, version, plural, &self.kind)
    }

    /// A step between two forms of a CRD: this one, stored as `storage`, with some versions taken from `other`.
    pub fn with_versions(&self, other: &Self, taken: &[TakenVersion], storage: &str) -> Result<Self, String> {
        let (mut spec, other_spec) = (self.spec(), other.spec());
        let mut versions = items(&spec["versions"]).to_vec();
        for TakenVersion { name, served } in taken {
            if self.version(name).is_none() {
                versions
                    .extend(items(&other_spec["versions"]).iter().find(|version| version["name"] == *name).cloned());
            }
            if let Some(version) = versions.iter_mut().find(|version| version["name"] == *name) {
                version["served"] = (*served).into();
            }
        }
        for version in &mut versions {
            version["storage"] = (version["name"] == storage).into();
        }
        spec["versions"] = versions.into();
        self.with_spec(spec, Dialect::LATEST)
    }

    /// This CRD with a storage version that also keeps whatever that of `other` does.
    pub fn storing_fields_of(&self, other: &Self) -> Result<Self, String> {
        let (mut spec, theirs) = (self.spec(), other.schema(other.storage()));
        if let Some(index) = self.versions.iter().position(|version| version.storage) {
            widen::widen(&mut spec["versions"][index]["schema"]["openAPIV3Schema"], &theirs);
        }
        self.with_spec(spec, Dialect::LATEST)
    }

    /// This CRD as an older API server would store it. `None` if that is surely just as it is.
    pub fn in_dialect(&self, dialect: Dialect) -> Option<Self> {
        if dialect >= self.kept_by { None } else { self.with_spec(self.spec(), dialect).ok() }
    }

    fn with_spec(&self, mut spec: Value, dialect: Dialect) -> Result<Self, String> {
        spec["conversion"] = self.conversion.clone();
        let metadata = json!({"name": self.name, "labels": self.labels, "annotations": self.annotations});
        Self::new(document(metadata, spec), dialect)
    }
}

/// See [`Definition::with_versions`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TakenVersion {
    pub name: String,
    pub served: bool,
}

fn remove_descriptions(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    keywords.remove("description");
    for (keyword, child) in keywords {
        match (keyword.as_str(), child) {
            ("properties", Value::Object(fields)) => fields.values_mut().for_each(remove_descriptions),
            ("items" | "additionalProperties", child) => remove_descriptions(child),
            _ => {}
        }
    }
}

/// The first of the places that later steps write into which holds something else than a map.
fn misshapen(spec: &Value, conversion: &Value) -> Option<&'static str> {
    let in_version = ["", "/schema", "/schema/openAPIV3Schema", "/schema/openAPIV3Schema/properties"];
    let in_conversion = ["/webhook", "/webhook/clientConfig", "/webhook/clientConfig/service"];
    let places = items(&spec["versions"]).iter().flat_map(|version| in_version.map(|pointer| (version, pointer)));
    let mut places = places.chain(in_conversion.map(|pointer| (conversion, pointer)));
    let (_, pointer) = places.find(|(within, pointer)| {
        within.pointer(pointer).is_some_and(|value| !value.is_object() && !value.is_null())
    })?;
    Some(pointer.rsplit_once('/').map_or("an entry of spec.versions", |(_, field)| field))
}

/// A whole CustomResourceDefinition document.
pub fn document(metadata: Value, spec: Value) -> Value {
    let mut document = json!({"apiVersion": API_VERSION, "kind": KIND});
    document["metadata"] = metadata;
    document["spec"] = spec;
    document
}

/// The elements of a JSON array; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The entries of a JSON object; none for anything else.
pub fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The path of a field below `parent`, as messages show it.
pub fn child_path(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn widgets() -> Value {
        let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"properties": {"a": {}}}}});
        let conversion = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"service": {"name": "a"}}}});
        let spec = json!({"group": "a.example", "scope": "Cluster", "names": {"plural": "widgets", "kind": "Widget"}, "versions": [version], "conversion": conversion});
        document(json!({"name": "widgets.a.example"}), spec)
    }

    #[test]
    fn a_stray_dash_is_refused_by_name() {
        assert!(Definition::new(widgets(), Dialect::LATEST).is_ok());
        for pointer in [
            "/spec/versions/0/schema",
            "/spec/versions/0/schema/openAPIV3Schema/properties",
            "/spec/conversion/webhook",
            "/spec/conversion/webhook/clientConfig/service",
        ] {
            let mut crd = widgets();
            let place = crd.pointer_mut(pointer).unwrap();
            *place = json!([place.take()]);
            let message = Definition::new(crd, Dialect::LATEST).unwrap_err();
            assert!(message.ends_with(&format!("{} is not a map", pointer.rsplit('/').next().unwrap())), "{message}");
        }
    }

    #[test]
    fn a_mistyped_word_is_refused_by_name() {
        for (pointer, word, cause) in
            [("/kind", "customresourcedefinition", KIND), ("/spec/scope", "cluster", "spec.scope")]
        {
            let mut crd = widgets();
            *crd.pointer_mut(pointer).unwrap() = word.into();
            assert!(Definition::new(crd, Dialect::LATEST).unwrap_err().contains(cause));
        }
    }

    #[test]
    fn a_large_limit_comes_back_to_the_last_bit() {
        let (mut crd, pointer) = (widgets(), "/versions/0/schema/openAPIV3Schema/properties/a");
        crd["spec"].pointer_mut(pointer).unwrap()["maximum"] = 9_223_372_036_854_774_807_u64.into();
        let spec = Definition::new(crd, Dialect::LATEST).unwrap().spec();
        assert_eq!(spec.pointer(pointer).unwrap()["maximum"].as_f64(), Some(9_223_372_036_854_774_807_u64 as f64));
    }

    #[test]
    fn the_order_of_keys_does_not_change_the_digest() {
        let digest = |names: &str| {
            let mut crd = widgets();
            crd["spec"]["names"] = serde_json::from_str(names).unwrap();
            Definition::new(crd, Dialect::LATEST).unwrap().digest
        };
        assert_eq!(
            digest(r#"{"plural": "widgets", "kind": "Widget"}"#),
            digest(r#"{"kind": "Widget", "plural": "widgets"}"#)
        );
    }
}
