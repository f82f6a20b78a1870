//! A real registry behind a front that behaves as a hosted one does, with its token services and its blob storage.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt as _;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::front::{Front, POD_TOKEN, docker_hub_password};
use super::tokens::{Kind, Tokens};
use super::{DOCKER_HUB_AUTH, Exchange, Internet, Profile, REGISTRY_PASSWORD, REGISTRY_USER, Registry, aws, azure};
use crate::{Cluster, Invocation, Request, Response, Server, free_port, scratch, to_base64, write_file};

/// Hosts that are named so as to pass for the profiles' own.
pub const LOOK_ALIKES: [&str; 3] =
    ["123456789012.dkr.ecr.eu-west-1.amazonaws.com.example", "mirror.azurecr.io.example", "docker.io.example"];

pub const ECR_IN_ANOTHER_REGION: &str = "123456789012.dkr.ecr.us-east-2.amazonaws.com";

type Fault = Box<dyn FnMut(&Request) -> Option<Response> + Send>;

pub struct Hosted {
    pub profile: Profile,
    pub internet: Internet,
    front: Arc<Front>,
    fault: Arc<Mutex<Fault>>,
    pod_identity_agent: Server,
    folder: TempDir,
}

impl Hosted {
    /// `registry` must be open. Every token and password lasts for `lifetime`.
    pub fn start(profile: Profile, registry: &Registry, lifetime: Duration) -> Self {
        let front = Arc::new(Front::new(profile, &registry.host, Tokens::new(lifetime)));
        let fault = Arc::new(Mutex::new(Box::new(|_: &Request| None) as Fault));
        let services = [profile.host(), profile.storage_host(), DOCKER_HUB_AUTH, aws::STS, aws::ECR_API, azure::ENTRA];
        let internet = Internet::start(&[services.as_slice(), &LOOK_ALIKES, &[ECR_IN_ANOTHER_REGION]].concat(), {
            let (front, fault) = (front.clone(), fault.clone());
            move |request| {
                let injected = fault.lock().unwrap()(&request);
                injected.unwrap_or_else(|| front.answer(&request))
            }
        });
        // Not the address in `NO_PROXY`, as on a node.
        let pod_identity_agent = Server::start_at(([127, 0, 0, 2], free_port()).into(), None, {
            let front = front.clone();
            move |request| aws::pod_identity_agent(&request, POD_TOKEN, &front.tokens)
        });
        Self { profile, internet, front, fault, pod_identity_agent, folder: scratch() }
    }

    /// The binary with this source, and with the login that the profile describes.
    pub fn cli<'a>(&self, cluster: &'a Cluster, subcommand: &str) -> Invocation<'a> {
        self.logged_in(self.profile, self.anonymous(cluster, subcommand))
    }

    pub fn anonymous<'a>(&self, cluster: &'a Cluster, subcommand: &str) -> Invocation<'a> {
        cluster.cli_behind(&self.internet, subcommand, &self.profile.source())
    }

    /// Adds what a profile's login puts into the environment.
    pub fn logged_in<'a>(&self, profile: Profile, invocation: Invocation<'a>) -> Invocation<'a> {
        let token_file = self.file("token", POD_TOKEN);
        match profile {
            Profile::EcrPublic => invocation,
            Profile::PrivateEcr => invocation
                .env("AWS_REGION", aws::REGION)
                .env("AWS_ROLE_ARN", aws::ROLE)
                .env("AWS_WEB_IDENTITY_TOKEN_FILE", &token_file),
            Profile::PullThroughCache => {
                let agent = format!("http://{}/v1/credentials", self.pod_identity_agent.address);
                invocation
                    .env("AWS_REGION", aws::REGION)
                    .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", &agent)
                    .env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", &token_file)
            }
            Profile::Acr => invocation
                .env("AZURE_AUTHORITY_HOST", &format!("https://{}/", azure::ENTRA))
                .env("AZURE_TENANT_ID", azure::TENANT)
                .env("AZURE_CLIENT_ID", azure::CLIENT)
                .env("AZURE_FEDERATED_TOKEN_FILE", &token_file),
            Profile::DockerHub => {
                self.file("config.json", &json!({"credsStore": "keychain"}).to_string());
                invocation.env("DOCKER_CONFIG", &self.folder.path().to_string_lossy()).env("PATH", &self.keychain())
            }
        }
    }

    /// A folder with `docker-credential-keychain`, which knows the login to Docker Hub.
    pub fn keychain(&self) -> String {
        let program = self.folder.path().join("docker-credential-keychain");
        if !program.exists() {
            let login = json!({"Username": REGISTRY_USER, "Secret": REGISTRY_PASSWORD});
            let script = format!(
                "#!/bin/sh\nread -r server\n\
                [ \"$1 $server\" = 'get https://index.docker.io/v1/' ] && echo '{login}' && exit\n\
                echo 'credentials not found in native keychain'\nexit 1\n"
            );
            write_file(&program, script);
            std::fs::set_permissions(&program, std::fs::Permissions::from_mode(0o755)).unwrap();
        }
        self.folder.path().display().to_string()
    }

    /// The Docker config that `docker login` or `az acr login` would write now.
    pub fn docker_config(&self) -> Value {
        let (host, tokens) = (self.profile.host(), &self.front.tokens);
        let auths = match self.profile {
            Profile::EcrPublic => json!({}),
            Profile::PrivateEcr | Profile::PullThroughCache => json!({host: {"auth": tokens.ecr_password()}}),
            Profile::Acr => {
                let no_user = to_base64("00000000-0000-0000-0000-000000000000:");
                json!({host: {"auth": no_user, "identitytoken": tokens.jwt(Kind::Refresh)}})
            }
            Profile::DockerHub => json!({"https://index.docker.io/v1/": {"auth": docker_hub_password()}}),
        };
        json!({"auths": auths})
    }

    fn file(&self, name: &str, contents: &str) -> String {
        let path = self.folder.path().join(name);
        // A running operator may be reading it.
        if path.exists() { path.display().to_string() } else { write_file(path, contents) }
    }

    /// Ends every token and password before its time.
    pub fn revoke(&self) {
        self.front.tokens.revoke_all();
    }

    /// From now on, what `fault` answers is the answer.
    pub fn inject(&self, fault: impl FnMut(&Request) -> Option<Response> + Send + 'static) {
        *self.fault.lock().unwrap() = Box::new(fault);
    }

    /// The tags whose manifests were asked for with GET and not turned away, in order.
    pub fn pulls(&self) -> Vec<String> {
        let is_pull = |it: &Exchange| it.request.method == "GET" && [200, 404].contains(&it.status);
        let tag = |it: Exchange| Some(it.request.path().split_once("/manifests/")?.1.to_owned());
        self.internet.exchanges().into_iter().filter(is_pull).filter_map(tag).collect()
    }

    /// Fails if a secret is in the text, or has been sent to a host that it is not for.
    #[track_caller]
    pub fn assert_no_leak(&self, shown: &str) {
        let host_of = |kind| match kind {
            Kind::Registry | Kind::Refresh | Kind::Entra => self.profile.host(),
            Kind::AwsSession => aws::ECR_API,
            Kind::Signature => self.profile.storage_host(),
        };
        let issued = self.front.tokens.all().into_iter().map(|(token, kind)| (token, Some(host_of(kind))));
        let identity_provider = if self.profile == Profile::Acr { azure::ENTRA } else { aws::STS };
        let fixed = [
            (POD_TOKEN.into(), Some(identity_provider)),
            (docker_hub_password(), Some(DOCKER_HUB_AUTH)),
            (REGISTRY_PASSWORD.into(), None),
            (aws::SECRET_KEY.into(), None),
        ];
        let exchanges = self.internet.exchanges();
        for (secret, own_host) in issued.chain(fixed) {
            assert!(!shown.contains(&secret), "{secret} was shown in:\n{shown}");
            let reached: BTreeSet<_> = exchanges.iter().filter(|it| it.contains(&secret)).map(Exchange::host).collect();
            assert!(reached.iter().all(|host| Some(*host) == own_host), "{secret} was sent to {reached:?}");
        }
    }
}
