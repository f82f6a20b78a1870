//! The answers of a hosted registry and of the services around it. Manifests and blobs come from a real registry.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::tokens::{Kind, Tokens};
use super::{DOCKER_HUB_AUTH, MANIFEST, Profile, REGISTRY_PASSWORD, REGISTRY_USER, aws, azure, registry_error};
use crate::{Request, Response, http_client, items, text, to_base64};

/// What the kubelet would project into the Pod.
pub const POD_TOKEN: &str = "token-of-the-pods-service-account";
const TAGS_PER_PAGE: usize = 100;
const ECR_PUBLIC_PULL_INTERVAL: Duration = Duration::from_secs(1);
const ECR_PUBLIC_PAGE_TIME: Duration = Duration::from_secs(2);

pub fn docker_hub_password() -> String {
    to_base64(format!("{REGISTRY_USER}:{REGISTRY_PASSWORD}"))
}

pub struct Front {
    pub tokens: Tokens,
    profile: Profile,
    /// The address of the repository in the real registry.
    origin: String,
    last_pull: Mutex<Option<Instant>>,
    pulled_tags: Mutex<BTreeSet<String>>,
}

impl Front {
    pub fn new(profile: Profile, registry: &str, tokens: Tokens) -> Self {
        let origin = format!("http://{registry}/v2/charts/karpenter");
        Self { tokens, profile, origin, last_pull: Mutex::default(), pulled_tags: Mutex::default() }
    }

    pub fn answer(&self, request: &Request) -> Response {
        let tokens = &self.tokens;
        match request.header("host") {
            aws::STS => aws::sts(request, POD_TOKEN, tokens),
            aws::ECR_API => aws::ecr_api(request, tokens),
            azure::ENTRA => azure::entra(request, POD_TOKEN, tokens),
            DOCKER_HUB_AUTH => self.docker_hub_token(request),
            host if host == self.profile.storage_host() => self.storage(request),
            host if host != self.profile.host() => Response::new(404, ""),
            _ => match self.profile {
                Profile::EcrPublic if request.path() == "/token/" => {
                    Response::json(200, json!({"token": tokens.opaque(Kind::Registry)}))
                }
                Profile::Acr if request.path().starts_with("/oauth2/") => {
                    azure::acr_oauth(request, &self.profile.scope(), tokens)
                }
                _ => self.registry(request),
            },
        }
    }

    /// Anyone gets a token, but the repository is private, so an anonymous one opens nothing.
    fn docker_hub_token(&self, request: &Request) -> Response {
        let asks_for_it =
            request.field("service") == "registry.docker.io" && request.field("scope") == self.profile.scope();
        let token = match request.header("authorization").strip_prefix("Basic ") {
            Some(password) if password != docker_hub_password() => {
                return Response::json(401, json!({"details": "incorrect username or password"}));
            }
            Some(_) if asks_for_it => self.tokens.jwt(Kind::Registry),
            _ => "without-access".into(),
        };
        Response::json(
            200,
            json!({"token": token, "access_token": token, "expires_in": self.tokens.lifetime.as_secs()}),
        )
    }

    fn registry(&self, request: &Request) -> Response {
        let Some(presented) = request.header("authorization").strip_prefix(self.profile.scheme()) else {
            return self.profile.challenge();
        };
        if !self.tokens.is_valid(Kind::Registry, presented) {
            return self.profile.expired();
        }
        let within = request.path().strip_prefix(&format!("/v2/{}/", self.profile.repository()));
        match within.and_then(|path| path.split_once('/')) {
            Some(("blobs", digest)) => {
                let (host, signature) = (self.profile.storage_host(), self.tokens.opaque(Kind::Signature));
                Response::new(307, "").header("location", &format!("https://{host}/{digest}?signature={signature}"))
            }
            Some(_) if self.is_over_the_limit() => registry_error(429, "TOOMANYREQUESTS"),
            Some(("manifests", tag)) => self.manifest(tag),
            Some(("tags", "list")) => self.tags(request),
            _ => registry_error(404, "NAME_UNKNOWN"),
        }
    }

    /// With no burst and no `Retry-After`, and with HEAD and tag pages counted: the strictest reading of the quota.
    fn is_over_the_limit(&self) -> bool {
        let mut last_pull = self.last_pull.lock().unwrap();
        if self.profile == Profile::EcrPublic && last_pull.is_some_and(|last| last.elapsed() < ECR_PUBLIC_PULL_INTERVAL)
        {
            return true;
        }
        *last_pull = Some(Instant::now());
        false
    }

    fn manifest(&self, tag: &str) -> Response {
        let answer = self.fetch(&format!("manifests/{tag}"));
        let Some(digest) = answer.headers().get("docker-content-digest").cloned() else {
            return registry_error(404, "MANIFEST_UNKNOWN");
        };
        self.pulled_tags.lock().unwrap().insert(tag.into());
        Response::new(200, answer.bytes().unwrap())
            .header("content-type", MANIFEST)
            .header("docker-content-digest", digest.to_str().unwrap())
    }

    fn tags(&self, request: &Request) -> Response {
        let all: Value = self.fetch("tags/list").json().unwrap();
        let mut tags: Vec<_> = items(&all["tags"]).iter().map(text).collect();
        tags.sort_unstable();
        match self.profile {
            Profile::PrivateEcr => return registry_error(403, "DENIED"),
            Profile::PullThroughCache => tags.retain(|tag| self.pulled_tags.lock().unwrap().contains(*tag)),
            Profile::EcrPublic => {
                std::thread::sleep(ECR_PUBLIC_PAGE_TIME);
                fastrand::Rng::with_seed(1).shuffle(&mut tags);
            }
            Profile::Acr | Profile::DockerHub => {}
        }
        let last = request.field("last");
        let rest = &tags[tags.iter().position(|tag| *tag == last).map_or(0, |index| index + 1)..];
        let (page, later) = rest.split_at(rest.len().min(TAGS_PER_PAGE));
        let response = Response::json(200, json!({"name": self.profile.repository(), "tags": page}));
        if later.is_empty() {
            return response;
        }
        response.header("link", &format!("<{}?last={}>; rel=\"next\"", request.path(), page[page.len() - 1]))
    }

    /// Like S3, it refuses a request that has an `Authorization` beside its signature.
    fn storage(&self, request: &Request) -> Response {
        if !request.header("authorization").is_empty() {
            return Response::new(400, "<Error><Code>InvalidArgument</Code></Error>");
        }
        if !self.tokens.is_valid(Kind::Signature, &request.field("signature")) {
            return Response::new(403, "<Error><Code>AccessDenied</Code></Error>");
        }
        Response::new(200, self.fetch(&format!("blobs{}", request.path())).bytes().unwrap())
    }

    fn fetch(&self, path: &str) -> reqwest::blocking::Response {
        http_client(None).get(format!("{}/{path}", self.origin)).header("accept", MANIFEST).send().unwrap()
    }
}
