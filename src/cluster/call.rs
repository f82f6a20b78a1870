//! One request to the API server, as a value.

use bytes::Bytes;
use http::{Method, header};
use serde_json::{Value, json};

use crate::model::api::OPERATOR;
use crate::model::resource::{Resource, Revision};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
}

impl Verb {
    /// As RBAC spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
        }
    }

    fn method(self) -> Method {
        match self {
            Self::Get | Self::List | Self::Watch => Method::GET,
            Self::Create => Method::POST,
            Self::Update => Method::PUT,
            Self::Patch => Method::PATCH,
        }
    }
}

#[derive(Clone, Copy, Debug)]
enum Detail {
    Whole,
    Metadata,
    Rows,
}

/// A request, described fully enough to name the RBAC rule that it needs.
#[derive(Clone, Debug)]
pub struct Call {
    pub(super) verb: Verb,
    pub(super) resource: Resource,
    pub(super) namespace: Option<String>,
    pub(super) name: Option<String>,
    pub(super) subresource: Option<&'static str>,
    pub(super) body: Option<(&'static str, Bytes)>,
    /// For a page of a list: the most bytes that are read of the answer.
    pub(super) page_bytes: Option<usize>,
    query: Vec<(&'static str, String)>,
    detail: Detail,
}

impl Resource {
    pub fn list(&self) -> Call {
        Call {
            verb: Verb::List,
            resource: self.clone(),
            namespace: None,
            name: None,
            subresource: None,
            body: None,
            page_bytes: None,
            query: Vec::new(),
            detail: Detail::Whole,
        }
    }

    pub fn get(&self, name: &str) -> Call {
        Call { verb: Verb::Get, name: Some(name.into()), ..self.list() }
    }

    /// The discovery document of its group and version.
    pub fn discovery(&self) -> Call {
        Call { verb: Verb::Get, ..Self { plural: String::new(), ..self.clone() }.list() }
    }

    pub fn create(&self, object: &impl ToString) -> Call {
        self.list().sending(Verb::Create, "application/json", object.to_string())
    }

    pub fn update(&self, name: &str, object: &impl ToString) -> Call {
        self.get(name).sending(Verb::Update, "application/json", object.to_string())
    }

    pub fn merge(&self, name: &str, patch: &Value) -> Call {
        let call = self.get(name).sending(Verb::Patch, "application/merge-patch+json", patch.to_string());
        call.with("fieldManager", OPERATOR)
    }

    pub fn apply(&self, name: &str, manager: &str, object: &impl ToString) -> Call {
        let call = self.get(name).sending(Verb::Patch, "application/apply-patch+yaml", as_yaml(object.to_string()));
        call.with("fieldManager", manager).with("force", "true")
    }
}

/// JSON that a YAML parser reads the same. That refuses a few raw characters, and takes others for line breaks.
fn as_yaml(mut text: String) -> String {
    let special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    while let Some(c) = text.chars().find(|c| special(*c)) {
        text = text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    }
    text
}

impl Call {
    pub(super) fn server_version() -> Self {
        Resource::new("", "", "version", "").list()
    }

    pub fn within(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(Into::into), ..self }
    }

    pub fn status(self) -> Self {
        Self { subresource: Some("status"), ..self }
    }

    pub fn dry_run(self) -> Self {
        self.with("dryRun", "All")
    }

    /// Has the server answer from its cache, which may lag. It then gives a list in one page.
    pub fn cached(self) -> Self {
        self.with("resourceVersion", 0)
    }

    /// Asks for the metadata of the answer alone.
    pub fn metadata(self) -> Self {
        Self { detail: Detail::Metadata, ..self }
    }

    /// Asks for a list as the rows that `kubectl get` shows, without the objects.
    pub fn rows(self) -> Self {
        Self { detail: Detail::Rows, ..self }.with("includeObject", "None")
    }

    /// Turns a list into the watch that follows it.
    pub(super) fn watching(self, from: Revision, seconds: u32) -> Self {
        let call = Self { verb: Verb::Watch, ..self }.with("watch", true).with("allowWatchBookmarks", true);
        call.with("resourceVersion", from).with("timeoutSeconds", seconds)
    }

    pub fn with(mut self, parameter: &'static str, value: impl ToString) -> Self {
        self.query.push((parameter, value.to_string()));
        self
    }

    fn sending(self, verb: Verb, content_type: &'static str, body: String) -> Self {
        // Otherwise the server reads each body a second time, for warnings that nobody would see.
        Self { verb, body: Some((content_type, body.into())), ..self }.with("fieldValidation", "Ignore")
    }

    /// The request that asks whether RBAC allows this one.
    pub(super) fn access_review(&self) -> Self {
        let attributes = json!({
            "verb": self.verb.as_str(), "group": self.resource.group, "resource": self.resource.plural,
            "subresource": self.subresource, "namespace": self.namespace, "name": self.name,
        });
        let reviews = Resource::of::<k8s_openapi::api::authorization::v1::SelfSubjectAccessReview>();
        reviews.create(&json!({"spec": {"resourceAttributes": attributes}}))
    }

    pub(super) fn request(&self) -> Result<http::Request<Vec<u8>>, http::Error> {
        let Resource { group, version, plural, .. } = &self.resource;
        let mut segments = match (group.as_str(), version.as_str()) {
            ("", "") => Vec::new(),
            ("", version) => vec!["api", version],
            (group, version) => vec!["apis", group, version],
        };
        segments.extend(self.namespace.iter().flat_map(|namespace| ["namespaces", namespace]));
        if !plural.is_empty() {
            segments.push(plural);
        }
        segments.extend(self.name.as_deref().into_iter().chain(self.subresource));
        let escape = |segment: &&str| url::form_urlencoded::byte_serialize(segment.as_bytes()).collect::<String>();
        let path = segments.iter().map(escape).collect::<Vec<_>>().join("/");
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        let accept = match (self.detail, self.verb) {
            (Detail::Whole, _) => "application/json",
            (Detail::Rows, _) => "application/json;as=Table;g=meta.k8s.io;v=v1",
            (Detail::Metadata, Verb::List) => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
            (Detail::Metadata, _) => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
        };
        let request = http::Request::builder().method(self.verb.method()).uri(format!("/{path}?{query}"));
        let request = request.header(header::ACCEPT, accept);
        match &self.body {
            Some((content_type, body)) => request.header(header::CONTENT_TYPE, *content_type).body(body.to_vec()),
            None => request.body(Vec::new()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_selectors_stay_text() {
        let call =
            Resource::new("", "v1", "secrets", "Secret").get("../a?b").within(Some("x/y")).with("limit", "1&watch=1");
        assert_eq!(call.request().unwrap().uri(), "/api/v1/namespaces/x%2Fy/secrets/..%2Fa%3Fb?limit=1%26watch%3D1");
    }
}
