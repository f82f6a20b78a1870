//! Reads the cluster and the source into a [`Snapshot`].

mod census;
mod crds;
mod origin;
mod route;
pub mod scan;
mod snapshot;
pub mod workload;

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

pub use census::{Census, census};
pub use crds::{CrdReader, Index};
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
pub use origin::{LISTING_AGE, identify};
use serde::Deserialize;
pub use snapshot::{Converter, Snapshot};
pub use workload::{VersionFrom, Workload, split_image};

use crate::cluster::{Cluster, Resource};
use crate::model::api::{DeploymentRef, Spec};
use crate::model::crd::{Definition, Dialect};
use crate::model::finding::{Finding, Reason, Result};
use crate::model::version::{self, Version};
use crate::profile::{self, Evidence};
pub use crate::source::SourceOptions;
use crate::source::{Catalog, Location, Priority, PullSecret, Release};

/// Any object, read for its metadata alone.
#[derive(Clone, Debug, Deserialize)]
pub struct Metadata {
    pub metadata: ObjectMeta,
}

/// What an earlier pass found, as the status keeps it. All of it is checked against the cluster before use.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub deployment: Option<DeploymentRef>,
    pub controller_version: Option<Version>,
    pub crd_version: Option<Version>,
}

/// How far an observation got. It is of use even when a later step fails.
#[derive(Clone, Default)]
pub struct Seen {
    pub workload: Option<Workload>,
    pub target: Option<Version>,
    pub catalog: Option<Rc<Catalog>>,
}

/// A source's address, its pull secret, and the dialect that its releases were read in.
type CatalogKey = (Location, Option<String>, Dialect);

pub struct Observer {
    cluster: Cluster,
    options: SourceOptions,
    pub crds: CrdReader,
    catalog: RefCell<Option<(CatalogKey, Rc<Catalog>)>>,
    /// By digest, the form in which this API server stores a release's CRD, where a dry run showed it to differ.
    stored_forms: RefCell<HashMap<String, Arc<Definition>>>,
    /// The digests of installed CRDs that have been looked for among newer releases.
    searched: RefCell<HashSet<String>>,
}

impl Observer {
    pub fn new(crds: CrdReader, cluster: Cluster, options: SourceOptions) -> Self {
        let (catalog, stored_forms, searched) = Default::default();
        Self { cluster, options, crds, catalog, stored_forms, searched }
    }

    pub fn learn_stored_form(&self, digest: &str, stored: Definition) {
        self.stored_forms.borrow_mut().insert(digest.to_owned(), Arc::new(stored));
    }

    /// `behind` is called as soon as the CRDs are known to be in doubt, since the source may take long to answer.
    pub async fn observe(&self, spec: &Spec, memory: &Memory, seen: &mut Seen, behind: &dyn Fn()) -> Result<Snapshot> {
        let profile = profile::of(spec);
        let pinned = spec.version.as_deref().map(pinned_version).transpose()?;
        let wanted = spec.deployment.clone().unwrap_or_default();
        let locate = workload::locate(&self.cluster, &wanted, memory.deployment.as_ref(), profile);
        let (deployment, names, minor) = tokio::join!(locate, self.crds.names(), self.cluster.minor_version());
        let deployment = match deployment {
            // CRDs may go in before their controller.
            Err(error) if error.reason == Reason::DeploymentNotFound && pinned.is_some() => None,
            deployment => Some(deployment?),
        };
        seen.workload = deployment.map(|deployment| Workload::new(&deployment, wanted.container.as_deref(), profile));
        if seen.workload.as_ref().and_then(Workload::running) != memory.controller_version.as_ref() {
            behind();
        }
        let target = match (pinned, &seen.workload) {
            (Some(pinned), _) => pinned,
            (None, workload) => workload.as_ref().ok_or_else(|| missing_version(""))?.version.clone()?.0,
        };
        seen.target = Some(target.clone());

        let (names, dialect) = (names?, Dialect(minor?));
        let image = seen.workload.as_ref().and_then(|workload| workload.container.as_ref()?.image.clone());
        let evidence = Evidence { image: image.as_deref(), crds: &names };
        let catalog = seen.catalog.insert(self.catalog(spec, &evidence, dialect)?).clone();
        // The CRDs that the sync is known to own are read while the source answers.
        let mut snapshot =
            Snapshot::new(spec.clone(), Rc::new(Release { version: target.clone(), crds: Default::default() }));
        let owned = self.crds.read(names.iter().filter(|name| snapshot.owns(name)));
        let (release, owned) = tokio::join!(catalog.current(&target), owned);
        let release = release?;
        profile.vet(&release, &evidence)?;
        (snapshot.installed, snapshot.names, snapshot.workload) = (owned?, names, seen.workload.clone());
        if !release.crds.keys().any(|name| snapshot.owns(name)) {
            let message =
                format!("Release {target} in {} has no CRD in the groups that this sync owns", catalog.location);
            let groups: std::collections::BTreeSet<_> =
                release.crds.keys().map(|name| crate::model::crd::group_of(name)).collect();
            return Err(Finding::new(
                Reason::NoOwnedCRDs,
                message,
                format!("Correct the source, or set spec.groups to some of {groups:?}"),
            ));
        }
        self.aim(snapshot, &release, &catalog, memory, behind).await
    }

    /// The same cluster, seen with a later release as the wanted one.
    pub async fn foresee(
        &self,
        now: &Snapshot,
        version: &Version,
        catalog: &Catalog,
        memory: &Memory,
    ) -> Result<Snapshot> {
        let release = catalog.release(version, Priority::Ahead).await?;
        let snapshot = Snapshot {
            converter: Converter::Assumed,
            ahead: Default::default(),
            drifted: Default::default(),
            stepping_stone: None,
            ..now.clone()
        };
        self.aim(snapshot, &release, catalog, memory, &|| {}).await
    }

    /// Adds to a snapshot all that depends on the wanted release.
    async fn aim(
        &self,
        mut snapshot: Snapshot,
        release: &Release,
        catalog: &Catalog,
        memory: &Memory,
        behind: &dyn Fn(),
    ) -> Result<Snapshot> {
        let mut release = release.clone();
        for def in release.crds.values_mut() {
            *def = self.stored_forms.borrow().get(&def.digest).unwrap_or(def).clone();
        }
        let unread = release.crds.keys().filter(|name| !snapshot.installed.contains_key(*name));
        let mut installed = self.crds.read(unread).await?;
        snapshot.installed.append(&mut installed);
        let declares_webhook = |release: &Release| release.crds.values().any(|def| def.has_webhook());
        if let Some(workload) = snapshot.workload.as_mut().filter(|_| declares_webhook(&release)) {
            workload.read_services(&self.cluster).await?;
            if let Some(running) = workload.running().filter(|_| snapshot.converter == Converter::AsDeployed) {
                match catalog.release(running, Priority::Needed).await.map_err(Finding::from) {
                    Ok(own) if !declares_webhook(&own) => snapshot.converter = Converter::Absent,
                    Err(error) if error.reason != Reason::ReleaseNotFound => return Err(error),
                    _ => {}
                }
            }
        }
        snapshot.release = Rc::new(release);
        origin::trace(&mut snapshot, catalog, memory, &self.searched, behind).await?;
        route::chart(&mut snapshot, catalog).await;
        if snapshot.profile().wants_admission_webhooks(&snapshot) {
            snapshot.admission_webhooks = self.admission_webhooks().await;
        }
        Ok(snapshot)
    }

    fn catalog(&self, spec: &Spec, evidence: &Evidence<'_>, dialect: Dialect) -> Result<Rc<Catalog>> {
        let (profile, source) = (profile::of(spec), spec.source.clone().unwrap_or_default());
        let flag = self.options.default.as_deref().filter(|_| profile.takes_default_source());
        let url = source.url.as_deref().or(flag).map_or_else(|| profile.built_in_source(evidence), Ok)?;
        let key = (Location::parse(url)?, source.pull_secret, dialect);
        if let Some((_, catalog)) = self.catalog.borrow().as_ref().filter(|(known, _)| *known == key) {
            return Ok(catalog.clone());
        }
        let secret = key.1.clone().map(|name| PullSecret {
            cluster: self.cluster.clone(),
            namespace: self.cluster.namespace.clone(),
            name,
        });
        let catalog = Rc::new(Catalog::new(key.0.clone(), &self.options, secret, dialect));
        self.catalog.replace(Some((key, catalog.clone())));
        self.stored_forms.take();
        Ok(catalog)
    }

    /// They only feed a warning, so rights that do not cover them stop nothing.
    async fn admission_webhooks(&self) -> Vec<(String, String)> {
        let mut found = Vec::new();
        for resource in
            [Resource::of::<ValidatingWebhookConfiguration>(), Resource::of::<MutatingWebhookConfiguration>()]
        {
            let all: Vec<Metadata> = self.cluster.all(resource.list().metadata()).await.unwrap_or_default();
            found.extend(all.into_iter().filter_map(|one| Some((resource.kind.clone(), one.metadata.name?))));
        }
        found
    }
}

pub fn pinned_version(text: &str) -> Result<Version> {
    version::parse(text).ok_or_else(|| missing_version(text))
}

fn missing_version(text: &str) -> Finding {
    Finding::new(Reason::InvalidSpec, format!("{text:?} is not a full version"), "Give all three numbers, as in 1.14.1")
}
