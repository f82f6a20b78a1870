//! Helm's own records of a release, one Secret for each revision. The earlier ones serve as the source's other releases.

mod record;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::file::File;
use super::parser::{self, Crds, Parser};
use super::{Result, SourceError};
use crate::cluster::{ApiError, Cluster, Pages};
use crate::model::api::HelmReleaseRef;
use crate::model::finding::{Finding, Reason};
use crate::model::helm::{self, HelmRecord};
use crate::model::resource::{Metadata, Resource};
use crate::model::version::Version;

/// As many as Helm keeps by default.
const EARLIER_REVISIONS: usize = 10;

pub struct History {
    cluster: Cluster,
    pub release: HelmReleaseRef,
    /// The Secrets as they were last listed, the newest first.
    secrets: RefCell<Vec<ObjectMeta>>,
    newest: RefCell<Option<Rc<Newest>>>,
    /// The chart version of each earlier revision that has been read, by its Secret's uid.
    earlier: RefCell<BTreeMap<Option<String>, Option<Version>>>,
}

struct Newest {
    resource_version: Option<String>,
    record: HelmRecord,
    crds: Result<Crds>,
}

impl History {
    pub fn new(cluster: Cluster, release: HelmReleaseRef) -> Self {
        Self { cluster, release, secrets: RefCell::default(), newest: RefCell::default(), earlier: RefCell::default() }
    }

    /// Every release that is installed, each with the Secrets for [`Self::take_in`].
    pub async fn of_all_releases(cluster: &Cluster) -> Result<Vec<(Self, Vec<ObjectMeta>)>, ApiError> {
        let list = Resource::of::<Secret>().list().with("labelSelector", "owner=helm").metadata();
        let mut by_release = BTreeMap::<HelmReleaseRef, Vec<ObjectMeta>>::new();
        let mut pages = Pages::new(cluster, list);
        while let Some(page) = pages.next().await? {
            for secret in page.items::<Metadata>() {
                let secret = ObjectMeta { managed_fields: None, annotations: None, ..secret?.metadata };
                let (namespace, name) =
                    (secret.namespace.clone().unwrap_or_default(), label(&secret, "name").to_owned());
                by_release.entry(HelmReleaseRef { namespace, name }).or_default().push(secret);
            }
        }
        Ok(by_release.into_iter().map(|(release, secrets)| (Self::new(cluster.clone(), release), secrets)).collect())
    }

    /// Lists the revisions, and reads the newest if it has changed. The other questions go by what this saw.
    pub async fn refresh(&self) -> Result<HelmRecord> {
        let list = Resource::of::<Secret>().list().within(Some(&self.release.namespace));
        let list = list.with("labelSelector", helm::selector(&self.release)).metadata();
        let listed: Vec<Metadata> = self.cluster.all(list).await.map_err(of_cluster)?;
        self.take_in(listed.into_iter().map(|secret| secret.metadata).collect()).await
    }

    /// The same for a caller that has listed the release's Secrets itself.
    pub async fn take_in(&self, mut secrets: Vec<ObjectMeta>) -> Result<HelmRecord> {
        secrets.sort_by_key(|secret| std::cmp::Reverse(label(secret, "version").parse::<u64>().ok()));
        let newest = secrets.first().filter(|secret| !label(secret, "status").starts_with("uninstall")).cloned();
        secrets.truncate(1 + EARLIER_REVISIONS);
        self.earlier.borrow_mut().retain(|uid, _| secrets.iter().any(|secret| secret.uid == *uid));
        self.secrets.replace(secrets);

        let newest = newest.ok_or_else(|| self.not_installed())?;
        let known = self.newest.borrow().clone();
        if let Some(known) = known.filter(|known| known.resource_version == newest.resource_version) {
            return Ok(known.record.clone());
        }
        let (mut record, crds) =
            self.read(&newest, |parser, record, files| (record.clone(), crds_of(parser, record, files))).await?;
        let earlier = self.earlier_secrets();
        let running = earlier.iter().find(|secret| label(secret, "status") == "deployed").or(earlier.first());
        if let Some(before) = running.filter(|_| !record.is_deployed) {
            record.repeats_version = self.version_of(before).await?.as_ref() == Some(&record.version);
        }
        self.newest.replace(Some(Rc::new(Newest {
            resource_version: newest.resource_version,
            record: record.clone(),
            crds,
        })));
        Ok(record)
    }

    pub async fn versions(&self) -> Result<BTreeSet<Version>> {
        let mut versions =
            BTreeSet::from_iter(self.newest.borrow().as_ref().map(|newest| newest.record.version.clone()));
        for secret in self.earlier_secrets() {
            versions.extend(self.version_of(&secret).await?);
        }
        Ok(versions)
    }

    /// The CRDs of the newest revision that has this version. Karpenter asks by that of its application.
    pub async fn crds(&self, version: &Version) -> Result<Option<Crds>> {
        let is_it = |record: &HelmRecord| record.version == *version || record.app_version.as_ref() == Some(version);
        if let Some(newest) = self.newest.borrow().as_ref().filter(|newest| is_it(&newest.record)) {
            return newest.crds.clone().map(Some);
        }
        for secret in self.earlier_secrets() {
            if self.version_of(&secret).await?.as_ref() == Some(version) {
                return self.read(&secret, crds_of).await?.map(Some);
            }
        }
        Ok(None)
    }

    fn earlier_secrets(&self) -> Vec<ObjectMeta> {
        self.secrets.borrow().iter().skip(1).cloned().collect()
    }

    /// `None` for a revision that is damaged, or that Helm has dropped since the list.
    async fn version_of(&self, secret: &ObjectMeta) -> Result<Option<Version>> {
        if let Some(known) = self.earlier.borrow().get(&secret.uid) {
            return Ok(known.clone());
        }
        let version = match self.read(secret, |_, record, _| record.version.clone()).await {
            Err(error) if error.reason() == Reason::ClusterUnavailable => return Err(error),
            answer => answer.ok(),
        };
        self.earlier.borrow_mut().insert(secret.uid.clone(), version.clone());
        Ok(version)
    }

    /// Gives what `keep` makes of a revision. All else of it is dropped before the next one is unpacked.
    async fn read<T: Send + 'static>(
        &self,
        secret: &ObjectMeta,
        keep: fn(&mut Parser, &HelmRecord, &[File]) -> T,
    ) -> Result<T> {
        let call = Resource::of::<Secret>().get(secret.name.as_deref().unwrap_or_default());
        let secret: Option<Secret> =
            self.cluster.find(&call.within(Some(&self.release.namespace))).await.map_err(of_cluster)?;
        let (secret, release) = (secret.ok_or_else(|| self.not_installed())?, self.release.clone());
        parser::in_turn(move |parser| {
            let (record, files) = record::unpack(release, &secret)?;
            Ok(keep(parser, &record, &files))
        })
        .await
    }

    fn not_installed(&self) -> SourceError {
        let remedy = "Check the namespace and the name with `helm list -A`. Argo CD keeps no such record, so there use a \
            CRDSync with spec.source.url and spec.source.chart; Flux keeps it in the HelmRelease's storage namespace";
        let predicate = "is not installed: no Secret holds a record of it";
        SourceError::Cluster(Finding::about(
            Reason::HelmReleaseNotFound,
            &helm::title(&self.release),
            predicate,
            remedy,
        ))
    }
}

fn label<'a>(secret: &'a ObjectMeta, key: &str) -> &'a str {
    secret.labels.as_ref().and_then(|labels| labels.get(key)).map_or("", String::as_str)
}

fn of_cluster(error: ApiError) -> SourceError {
    SourceError::Cluster(error.into())
}

fn crds_of(parser: &mut Parser, record: &HelmRecord, files: &[File]) -> Result<Crds> {
    let title = helm::title(&record.release);
    if record.has_crds_folder {
        return parser.release(&title, files);
    }
    let (cause, remedy) = if record.has_crds_in_templates {
        ("has its CRDs in templates/, and none in crds/".into(), "Use `helm upgrade`, which upgrades those by itself")
    } else if record.subcharts.is_empty() {
        ("has no crds/ folder".into(), "Name the release that installed the CRDs; `audit` lists them")
    } else {
        (
            format!(
                "has no crds/ of its own, and Helm keeps no record of those of its subcharts {}",
                record.subcharts.join(", ")
            ),
            "Use a CRDSync with spec.source.url and spec.source.chart, in the cluster or with -f",
        )
    };
    Err(SourceError::invalid(&title, cause, remedy))
}
