//! A Kubernetes client over plain JSON, which shares no code with the operator's.

use std::fmt;

use reqwest::{Method, blocking::Client};
use serde_json::{Value, json};

use super::{eventually, http_client};

#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: String,
}

/// A failed request. `code` is 0 if the server did not answer.
#[derive(Debug)]
pub struct Refusal {
    pub code: u16,
    pub message: String,
}

impl fmt::Display for Refusal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}", self.code, self.message)
    }
}

pub type Answer = Result<Value, Refusal>;

const JSON: (&str, &str) = ("content-type", "application/json");

impl Api {
    pub fn new(url: &str, ca: &str, token: &str) -> Self {
        Self { client: http_client(Some(ca)), url: url.into(), token: token.into() }
    }

    pub fn request(&self, method: Method, path: &str, header: (&str, &str), body: Option<&Value>) -> Answer {
        let request = self.client.request(method, format!("{}{path}", self.url));
        let request = request.bearer_auth(&self.token).header(header.0, header.1).header("user-agent", "tester");
        let unanswered = |error| Refusal { code: 0, message: format!("{error:?}") };
        let response = request.body(body.map(Value::to_string).unwrap_or_default()).send().map_err(unanswered)?;
        let status = response.status();
        let body = response.text().map_err(unanswered)?;
        let body = serde_json::from_str(&body).unwrap_or_else(|_| json!({"message": body}));
        if status.is_success() {
            return Ok(body);
        }
        Err(Refusal { code: status.as_u16(), message: format!("{path}: {}", text(&body["message"])) })
    }

    pub fn try_get(&self, path: &str) -> Answer {
        self.request(Method::GET, path, JSON, None)
    }

    pub fn try_create(&self, object: &Value) -> Answer {
        self.request(Method::POST, &collection_of(object), JSON, Some(object))
    }

    /// An Update, as the given field manager.
    pub fn try_replace(&self, object: &Value, manager: &str) -> Answer {
        self.request(Method::PUT, &format!("{}?fieldManager={manager}", path_of(object)), JSON, Some(object))
    }

    /// A merge patch, or a JSON patch if `patch` is an array.
    pub fn try_patch(&self, path: &str, patch: &Value) -> Answer {
        let kind = if patch.is_array() { "application/json-patch+json" } else { "application/merge-patch+json" };
        self.request(Method::PATCH, path, ("content-type", kind), Some(patch))
    }

    /// A forced server-side apply.
    pub fn try_apply(&self, object: &Value, manager: &str) -> Answer {
        let path = format!("{}?force=true&fieldManager={manager}", path_of(object));
        self.request(Method::PATCH, &path, ("content-type", "application/apply-patch+yaml"), Some(object))
    }

    pub fn try_delete(&self, path: &str) -> Answer {
        self.request(Method::DELETE, path, JSON, None)
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        patiently(|| self.try_get(path))
    }

    #[track_caller]
    pub fn exists(&self, path: &str) -> bool {
        !patiently(|| match self.try_get(path) {
            Err(Refusal { code: 404, .. }) => Ok(Value::Null),
            answer => answer,
        })
        .is_null()
    }

    #[track_caller]
    pub fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path)["items"]).to_vec()
    }

    /// The `metadata` of each object, which is much cheaper than a list of CRDs.
    pub fn try_list_metadata(&self, path: &str) -> Result<Vec<Value>, Refusal> {
        let accept = ("accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
        let list = self.request(Method::GET, path, accept, None)?;
        Ok(items(&list["items"]).iter().map(|item| item["metadata"].clone()).collect())
    }

    /// Creates an object, waiting first for its CRD to be served if need be.
    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        once_served(|| self.try_create(object))
    }

    #[track_caller]
    pub fn apply(&self, object: &Value, manager: &str) -> Value {
        once_served(|| self.try_apply(object, manager))
    }

    #[track_caller]
    pub fn patch(&self, path: &str, patch: &Value) -> Value {
        patiently(|| self.try_patch(path, patch))
    }

    #[track_caller]
    pub fn delete(&self, path: &str) {
        patiently(|| self.try_delete(path));
    }

    /// Creates many objects in parallel.
    pub fn create_all(&self, objects: &[Value]) {
        std::thread::scope(|scope| {
            for share in objects.chunks(objects.len().div_ceil(8).max(1)) {
                scope.spawn(move || share.iter().for_each(|object| drop(self.create(object))));
            }
        });
    }

    pub fn ensure_namespace(&self, name: &str) {
        if !self.exists(&format!("/api/v1/namespaces/{name}")) {
            self.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}), "tester");
        }
    }
}

/// The server answers 429 or 5xx for a moment while it rebuilds a resource's cache after a CRD write.
#[track_caller]
fn patiently(request: impl FnMut() -> Answer) -> Value {
    retrying(&[429, 500, 503, 504], request)
}

#[track_caller]
fn once_served(request: impl FnMut() -> Answer) -> Value {
    retrying(&[404, 429, 500, 503, 504], request)
}

#[track_caller]
fn retrying(passing: &[u16], mut request: impl FnMut() -> Answer) -> Value {
    let answer = eventually("the API server takes the request", || match request() {
        Err(refusal) if passing.contains(&refusal.code) => Err(refusal),
        // Kubernetes 1.25 has a data race in evaluating CEL rules, which parallel writes set off.
        Err(refusal) if refusal.message.contains("internal error: runtime error") => Err(refusal),
        answer => Ok(answer),
    });
    match answer {
        Ok(body) => body,
        Err(refusal) => panic!("the API server refused: {refusal}"),
    }
}

/// The URL path of the collection that an object belongs to.
pub fn collection_of(object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    let plural = match text(&object["kind"]).to_lowercase() {
        kind if kind.ends_with("ss") => format!("{kind}es"),
        kind if kind.ends_with("cy") => format!("{}ies", kind.trim_end_matches('y')),
        kind => format!("{kind}s"),
    };
    format!("/{root}/{version}{scope}/{plural}")
}

pub fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_of(object), name_of(object))
}

pub fn name_of(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// A JSON string, or "" for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON array, or none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Removes and returns the field at a JSON pointer.
pub fn take(value: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, key) = pointer.rsplit_once('/')?;
    value.pointer_mut(parent)?.as_object_mut()?.remove(&key.replace("~1", "/"))
}

/// `base` with a JSON merge patch applied.
pub fn merged(mut base: Value, patch: Value) -> Value {
    let Value::Object(fields) = patch else { return patch };
    if !base.is_object() {
        base = json!({});
    }
    for (key, change) in fields {
        let old = base.as_object_mut().unwrap().remove(&key).unwrap_or_default();
        if !change.is_null() {
            base[key] = merged(old, change);
        }
    }
    base
}
