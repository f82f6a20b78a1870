//! A made-up add-on, for stories that need a schema which no real release has.

use super::*;

pub const WIDGETS: &str = "widgets.example.com";
pub const GROUP: &str = "example.com";

/// A CRD of namespaced Widgets. The last version is the stored one. `properties` are those of the whole object.
pub fn widget_crd(versions: &[&str], properties: Value) -> Value {
    let version = |name: &&str| {
        json!({
            "name": name, "served": true, "storage": Some(name) == versions.last(),
            "schema": {"openAPIV3Schema": {"type": "object", "properties": properties}},
        })
    };
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": WIDGETS},
        "spec": {
            "group": GROUP, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": versions.iter().map(version).collect::<Vec<_>>(),
        },
    })
}

pub fn object_of(properties: Value) -> Value {
    json!({"type": "object", "properties": properties})
}

/// A CRD whose `spec` has these string fields.
pub fn widget_crd_with(versions: &[&str], fields: &[&str]) -> Value {
    let fields = fields.iter().map(|field| (field.to_string(), json!({"type": "string"})));
    widget_crd(versions, json!({"spec": object_of(fields.collect())}))
}

pub fn widget(version: &str, name: &str, spec: Value) -> Value {
    let metadata = json!({"name": name, "namespace": "default"});
    json!({"apiVersion": format!("{GROUP}/{version}"), "kind": "Widget", "metadata": metadata, "spec": spec})
}

/// Releases 1.0.0, 2.0.0 and so on, of one CRD each.
pub fn widget_releases(crds: &[Value]) -> Releases {
    let releases = Releases::empty();
    for (index, crd) in crds.iter().enumerate() {
        releases.write(&format!("{}.0.0/crds/widgets.yaml", index + 1), serde_saphyr::to_string(crd).unwrap());
    }
    releases
}

pub fn widget_controller(version: &str) -> Workload {
    let mut workload = Releases::samples().workload("1.6.0").named("widgets").in_namespace("widgets");
    workload.deployment["metadata"]["labels"] = json!({"app.kubernetes.io/name": "widgets"});
    workload.service["spec"]["ports"] = json!([{"name": "https-webhook", "port": 9443}]);
    workload.with_image(&format!("example.com/widgets:v{version}"))
}

/// The spec of a CRDSync that follows [`widget_controller`].
pub fn widget_spec(source: impl ToString) -> Value {
    let deployment = json!({"namespace": "widgets", "name": "widgets"});
    json!({"deployment": deployment, "source": {"url": source.to_string()}, "groups": [GROUP]})
}

impl Cluster {
    /// `sync` or `plan` for the add-on, with its controller at that version.
    pub fn for_widgets(&self, command: &str, releases: &Releases, version: &str) -> Invocation<'_> {
        self.deploy(&widget_controller(version));
        self.cli(command, releases).args(&["-f", &self.spec_file(widget_spec(releases))])
    }
}
