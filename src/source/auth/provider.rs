//! The places that a login can come from. Each is read anew for every login, so rotation needs no restart.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::Secret;
use url::Url;

use super::docker_config::{self, DockerConfig};
use super::environment::variable;
use super::login::Login;
use super::{aws, azure};
use crate::cluster::{Cluster, Resource};
use crate::model::finding::named;
use crate::source::http::Http;
use crate::source::{Result, SourceError, SourceOptions};

/// A Secret of type `kubernetes.io/dockerconfigjson`.
#[derive(Clone)]
pub struct PullSecret {
    pub cluster: Cluster,
    pub namespace: String,
    pub name: String,
}

pub enum Provider {
    Secret(PullSecret),
    /// `--registry-config`.
    File(PathBuf),
    /// Helm's or Docker's own config, which need not exist.
    UserFile(PathBuf),
    Aws(aws::Ecr),
    Azure(azure::Acr),
}

impl Provider {
    /// The one that the spec or a flag names.
    pub fn configured(options: &SourceOptions, pull_secret: Option<PullSecret>) -> Option<Self> {
        pull_secret.map(Self::Secret).or_else(|| options.registry_config.clone().map(Self::File))
    }

    pub fn of_user() -> Vec<Self> {
        docker_config::user_files().into_iter().map(Self::UserFile).collect()
    }

    /// The Pod's workload identity, if it has one and the registry is its cloud's own.
    pub fn of_cloud(repository: &Url) -> Option<Self> {
        let host = repository.authority();
        let aws = aws::Ecr::new(host, variable).map(Self::Aws);
        aws.or_else(|| azure::Acr::new(host, variable).map(Self::Azure))
    }

    /// A login that was asked for must work. One that was merely found, and may be long expired, gives way to the next.
    pub fn must_work(&self) -> bool {
        matches!(self, Self::Secret(_) | Self::File(_))
    }

    pub fn is_cloud(&self) -> bool {
        matches!(self, Self::Aws(_) | Self::Azure(_))
    }

    pub async fn login(&self, http: &Http, url: &Url) -> Result<Option<Login>> {
        match self {
            // Whoever can write a Secret must not get to choose a program to run, so no helper is asked.
            Self::Secret(secret) => Ok(secret.read().await?.stored_login(url)),
            Self::File(path) | Self::UserFile(path) => match std::fs::read(path) {
                Ok(bytes) => DockerConfig::parse(&path.display().to_string(), &bytes)?.login(url).await,
                Err(error) if error.kind() == ErrorKind::NotFound && !self.must_work() => Ok(None),
                Err(error) => Err(unreadable(path, &error)),
            },
            Self::Aws(ecr) => ecr.login(http).await.map(Some),
            Self::Azure(acr) => acr.login(http).await.map(Some),
        }
    }

    /// Adds to a failed request which login it was for, and how to fix that.
    pub fn explain(&self, error: SourceError) -> SourceError {
        if matches!(error, SourceError::Credentials { .. } | SourceError::Helper { .. } | SourceError::Cluster(_)) {
            return error;
        }
        let (login, remedy) = match self {
            Self::Secret(secret) => (
                format!("The login in {}", secret.title()),
                "Check the address, and put a password that may pull from it in spec.source.pullSecret",
            ),
            Self::File(path) | Self::UserFile(path) => (
                format!("The login in {}", path.display()),
                "Check the address, and renew that login with a password that may pull from it",
            ),
            Self::Aws(ecr) => (format!("The login through {}", ecr.identity_name()), aws::REMEDY),
            Self::Azure(_) => ("The login through Azure workload identity".into(), azure::REMEDY),
        };
        SourceError::Login { login, cause: Box::new(error), remedy }
    }
}

fn unreadable(path: &Path, error: &std::io::Error) -> SourceError {
    docker_config::unusable(&path.display().to_string(), &format!("cannot be read: {error}"))
}

impl PullSecret {
    fn title(&self) -> String {
        named("Secret", Some(&self.namespace), &self.name)
    }

    async fn read(&self) -> Result<DockerConfig> {
        let call = Resource::of::<Secret>().get(&self.name).within(Some(&self.namespace));
        let secret: Option<Secret> =
            self.cluster.find(&call).await.map_err(|error| SourceError::Cluster(error.into()))?;
        let secret = secret.ok_or_else(|| docker_config::unusable(&self.title(), "does not exist"))?;
        match secret.data.unwrap_or_default().get(".dockerconfigjson") {
            Some(config) => DockerConfig::parse(&self.title(), &config.0),
            None => Err(docker_config::unusable(&self.title(), "has no key .dockerconfigjson")),
        }
    }
}
