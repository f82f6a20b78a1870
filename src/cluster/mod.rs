//! Requests to the API server, on plain JSON.
//!
//! CRDs and their objects never pass through typed structs, which would drop the fields that they do not know.

mod connect;
mod error;
mod pages;

use std::time::{Duration, SystemTime};

use bytes::Bytes;
pub use error::ApiError;
use http::{Method, header};

pub use pages::Pages;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::api::OPERATOR;
use crate::model::finding::{Result, causes};

/// For one request, with the waits that the server asks for by 429.
const DEADLINE: Duration = Duration::from_secs(30);
/// Between tries after a server error. Every request is safe to repeat: writes are conditional or change nothing.
const PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(200), Duration::from_millis(500)];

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

    pub fn list(&self) -> Call {
        Call {
            verb: "list",
            resource: self.clone(),
            namespace: None,
            name: None,
            subresource: None,
            query: Vec::new(),
            body: None,
            detail: Detail::Whole,
        }
    }

    pub fn get(&self, name: &str) -> Call {
        Call { verb: "get", name: Some(name.into()), ..self.list() }
    }

    pub fn create(&self, object: &Value) -> Call {
        self.list().sending("create", "application/json", object.to_string())
    }

    pub fn update(&self, name: &str, object: &Value) -> Call {
        self.get(name).sending("update", "application/json", object.to_string())
    }

    pub fn merge(&self, name: &str, patch: &Value) -> Call {
        self.get(name)
            .sending("patch", "application/merge-patch+json", patch.to_string())
            .with("fieldManager", OPERATOR)
    }

    pub fn apply(&self, name: &str, manager: &str, object: &Value) -> Call {
        let call = self.get(name).sending("patch", "application/apply-patch+yaml", as_yaml(object));
        call.with("fieldManager", manager).with("force", "true")
    }
}

/// JSON that a YAML parser reads the same. That refuses a few raw characters, and takes others for line breaks.
fn as_yaml(object: &Value) -> String {
    let special =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let mut text = object.to_string();
    while let Some(c) = text.chars().find(|c| special(*c)) {
        text = text.replace(c, &format!("\\u{:04x}", u32::from(c)));
    }
    text
}

#[derive(Clone, Copy, Debug)]
enum Detail {
    Whole,
    Metadata,
    Rows,
}

/// One request, described fully enough to name the RBAC rule that it needs.
#[derive(Clone, Debug)]
pub struct Call {
    verb: &'static str,
    resource: Resource,
    namespace: Option<String>,
    name: Option<String>,
    subresource: Option<&'static str>,
    query: Vec<(&'static str, String)>,
    body: Option<(&'static str, Bytes)>,
    detail: Detail,
}

impl Call {
    pub fn within(self, namespace: Option<&str>) -> Self {
        Self { namespace: namespace.map(Into::into), ..self }
    }

    pub fn status(self) -> Self {
        Self { subresource: Some("status"), ..self }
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
    pub fn watching(self, resource_version: &str, seconds: u32) -> Self {
        let call = Self { verb: "watch", ..self }.with("watch", true).with("allowWatchBookmarks", true);
        call.with("resourceVersion", resource_version).with("timeoutSeconds", seconds)
    }

    pub fn with(mut self, parameter: &'static str, value: impl ToString) -> Self {
        self.query.push((parameter, value.to_string()));
        self
    }

    fn sending(self, verb: &'static str, content_type: &'static str, body: String) -> Self {
        Self { verb, body: Some((content_type, body.into())), ..self }
    }

    pub fn request(&self) -> Result<http::Request<Vec<u8>>, http::Error> {
        let Resource { group, version, plural, .. } = &self.resource;
        let mut segments = if group.is_empty() { vec!["api", version] } else { vec!["apis", group, version] };
        segments.extend(self.namespace.iter().flat_map(|namespace| ["namespaces", namespace]));
        segments.extend([plural.as_str()].into_iter().chain(self.name.as_deref()).chain(self.subresource));
        let escape = |segment: &&str| url::form_urlencoded::byte_serialize(segment.as_bytes()).collect::<String>();
        let path = segments.iter().map(escape).collect::<Vec<_>>().join("/");
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        let method = match self.verb {
            "create" => Method::POST,
            "update" => Method::PUT,
            "patch" => Method::PATCH,
            _ => Method::GET,
        };
        let accept = match (self.detail, self.verb) {
            (Detail::Whole, _) => "application/json",
            (Detail::Rows, _) => "application/json;as=Table;g=meta.k8s.io;v=v1",
            (Detail::Metadata, "list") => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
            (Detail::Metadata, _) => "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
        };
        let request =
            http::Request::builder().method(method).uri(format!("/{path}?{query}")).header(header::ACCEPT, accept);
        match &self.body {
            Some((content_type, body)) => request.header(header::CONTENT_TYPE, *content_type).body(body.to_vec()),
            None => request.body(Vec::new()),
        }
    }
}

/// A successful answer.
pub struct Reply {
    pub body: Bytes,
    /// The server's clock, which unlike ours agrees with the timestamps on its objects.
    pub date: Option<SystemTime>,
}

#[derive(Clone)]
pub struct Cluster {
    pub client: kube::Client,
    /// The operator's own namespace.
    pub namespace: String,
}

impl Cluster {
    pub async fn send(&self, call: &Call) -> Result<Reply, ApiError> {
        let mut pauses = PAUSES.iter();
        loop {
            let answer = tokio::time::timeout(DEADLINE, self.send_once(call)).await;
            match answer.map_err(|_| ApiError::unanswered(call, format!("no answer in {} s", DEADLINE.as_secs())))? {
                Err(error) if error.is_passing() => tokio::time::sleep(*pauses.next().ok_or(error)?).await,
                answer => return answer,
            }
        }
    }

    async fn send_once(&self, call: &Call) -> Result<Reply, ApiError> {
        let failed = |error: &(dyn std::error::Error + 'static)| ApiError::unanswered(call, causes(error));
        let request = call.request().map_err(|error| failed(&error))?;
        let (head, body) =
            self.client.send(request.map(Into::into)).await.map_err(|error| failed(&error))?.into_parts();
        let body = body.collect_bytes().await.map_err(|error| failed(&error))?;
        if !head.status.is_success() {
            return Err(ApiError::refused(call, head.status, &body));
        }
        let date = head.headers.get(header::DATE).and_then(|date| httpdate::parse_http_date(date.to_str().ok()?).ok());
        Ok(Reply { body, date })
    }

    pub async fn read<T: DeserializeOwned>(&self, call: &Call) -> Result<T, ApiError> {
        parse(call, &self.send(call).await?.body)
    }

    /// Like [`Self::read`], with `None` for what does not exist.
    pub async fn find<T: DeserializeOwned>(&self, call: &Call) -> Result<Option<T>, ApiError> {
        match self.read(call).await {
            Err(error) if error.code() == 404 => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// Every item of a list that is known to be short, or whose items are.
    pub async fn all<T: DeserializeOwned>(&self, list: Call) -> Result<Vec<T>, ApiError> {
        let (mut pages, mut all) = (Pages::new(self, list), Vec::new());
        while let Some(page) = pages.next().await? {
            for item in page.items() {
                all.push(item?);
            }
        }
        Ok(all)
    }

    /// The API server's minor version.
    pub async fn minor_version(&self) -> Result<u32> {
        let failed = |cause: String| ApiError::unanswered(&Resource::new("", "", "version", "").list(), cause);
        let info = tokio::time::timeout(DEADLINE, self.client.apiserver_version()).await;
        let info = info.map_err(|error| failed(error.to_string()))?.map_err(|error| failed(causes(&error)))?;
        // Managed clusters answer "30+".
        Ok(info.minor.trim_end_matches('+').parse().unwrap_or(u32::MAX))
    }
}

pub fn parse<'a, T: serde::Deserialize<'a>>(call: &Call, body: &'a [u8]) -> Result<T, ApiError> {
    // The error's own text can quote a value, and the answer may be a Secret.
    let unreadable = |error: serde_json::Error| format!("an unreadable answer (at column {})", error.column());
    serde_json::from_slice(body).map_err(|error| ApiError::unanswered(call, unreadable(error)))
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
