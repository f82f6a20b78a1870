//! The rows of an audit: Karpenter, each CRDSync and each Helm release, judged by the planner that `sync` uses.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures::future::join_all;
use futures::{StreamExt as _, stream};
use kube::ResourceExt as _;
use tokio::time::{Instant, timeout_at};

use super::Auditor;
use crate::model::api::{DEFAULT_SYNC, Spec, Status, StoredSync};
use crate::model::crd::Dialect;
use crate::model::finding::{Finding, Reason, Result};
use crate::model::helm::HelmRecord;
use crate::observe::survey::Survey;
use crate::observe::{CrdReader, Freshness};
use crate::plan::deployment::Choice;
use crate::plan::{self, ClusterState, Draft, Snapshot, karpenter, release};
use crate::reconcile::check::Intent;
use crate::reconcile::{Claims, Reconciler, Request};
use crate::report::audit::{AddOn, AddOnKind, Upgrade};
use crate::source::{History, Location, Priority};

const RECORDS_AT_ONCE: usize = 4;

/// The Helm releases that have CRDs, or may have.
#[derive(Default)]
pub(super) struct Releases(Vec<HelmRelease>);

struct HelmRelease {
    history: Rc<History>,
    /// The record and the names of its CRDs, or why they are not known.
    read: Result<(HelmRecord, Vec<String>)>,
}

impl Releases {
    pub async fn read(auditor: &Auditor<'_>) -> Self {
        let all = match History::of_all_releases(&auditor.cluster).await {
            Ok(all) => all,
            Err(error) => return auditor.leave_out("Helm releases", error.into()),
        };
        let read = async |(history, secrets): (History, _)| {
            let read = match history.take_in(secrets).await.map_err(Finding::from) {
                Ok(record) if !record.has_crds_folder && !record.has_crds_in_subchart() => return None,
                Err(absent) if absent.reason == Reason::HelmReleaseNotFound => return None,
                Err(cause) if cause.reason == Reason::Forbidden => {
                    return auditor.leave_out(
                        "Helm releases",
                        Finding { message: "Their Secrets may not be read.".into(), ..cause },
                    );
                }
                Err(cause) => Err(cause),
                Ok(record) => match history.crds(&record.version).await {
                    Ok(crds) => Ok((record, crds.unwrap_or_default().into_keys().collect())),
                    Err(error) => Err(error.into()),
                },
            };
            Some(HelmRelease { history: Rc::new(history), read })
        };
        Self(stream::iter(all).map(read).buffered(RECORDS_AT_ONCE).filter_map(std::future::ready).collect().await)
    }

    pub fn ships(&self, crd: &str) -> bool {
        self.0.iter().flat_map(|release| &release.read).any(|(_, crds)| crds.iter().any(|name| name == crd))
    }
}

impl HelmRelease {
    fn spec(&self) -> Result<Spec> {
        self.read.as_ref().map(|(record, crds)| release::spec_for(record, crds.iter())).map_err(Clone::clone)
    }

    fn is_karpenter(&self) -> bool {
        self.spec().is_ok_and(|spec| karpenter::is_meant_by(&spec))
    }
}

impl Auditor<'_> {
    /// Gives, for each CRD that an add-on manages, the command that syncs it.
    pub(super) async fn judge_add_ons(
        &self,
        survey: &Survey,
        releases: &Releases,
        syncs: &[StoredSync],
    ) -> BTreeMap<String, String> {
        let karpenters = karpenter::sync_among(syncs);
        let other_syncs = syncs.iter().filter(|sync| karpenters.is_none_or(|own| own.uid() != sync.uid()));
        let (of_karpenter, other_releases): (Vec<_>, Vec<_>) =
            releases.0.iter().partition(|release| release.is_karpenter());
        let of_releases = async {
            // One at a time, since each is all computing.
            for release in other_releases {
                let row = self.of_helm_release(survey, release).await;
                self.result.borrow_mut().add_ons.push(row);
            }
        };
        let (karpenter, of_syncs, ()) = tokio::join!(
            self.of_karpenter(survey, karpenters, of_karpenter.first().copied()),
            join_all(other_syncs.map(|sync| self.of_sync(survey, sync))),
            of_releases
        );
        let rows = &mut self.result.borrow_mut().add_ons;
        rows.splice(0..0, karpenter.into_iter().chain(of_syncs));
        rows.iter().rev().flat_map(|row| row.crds.iter().map(|crd| (crd.clone(), row.sync_command.clone()))).collect()
    }

    /// It claims nothing, since the same CRDs may be in a CRDSync's row and in a Helm release's.
    fn reconciler(&self, survey: &Survey, name: &str, status: &Status) -> Reconciler {
        let mut cluster = self.cluster.clone();
        cluster.namespace = status.operator_namespace.clone().unwrap_or(cluster.namespace);
        let crds = CrdReader::of_survey(cluster.clone(), survey);
        Reconciler { crds, ..Reconciler::new(name.into(), cluster, self.settings.clone(), Claims::default(), None) }
    }

    async fn of_helm_release(&self, survey: &Survey, release: &HelmRelease) -> AddOn {
        let reference = &release.history.release;
        let draft = async {
            let (record, crds) = release.read.clone()?;
            // No workload is read: the record says which release is wanted.
            let cluster = ClusterState {
                names: crds.iter().filter(|crd| survey.whole.contains_key(*crd)).cloned().collect(),
                installed: crds.iter().filter_map(|crd| Some((crd.clone(), survey.whole.get(crd)?.clone()))).collect(),
                dialect: Dialect(self.result.borrow().minor_version),
                now: self.cluster.now(),
                ..ClusterState::new(release.spec()?, Status::default(), Choice::none(), Some(record))
            };
            let reconciler = self.reconciler(&Survey::default(), &reference.name, &Status::default());
            reconciler.with_history(Some(release.history.clone())).draft_for(cluster).await
        };
        let command = |verb: &str| self.commands.ours(&[verb, "--release", &reference.to_string()]);
        let row = AddOn::judged(AddOnKind::HelmRelease, &reference.name, draft.await, command);
        AddOn { namespace: Some(reference.namespace.clone()), ..row }
    }

    async fn of_sync(&self, survey: &Survey, sync: &StoredSync) -> AddOn {
        let (name, status) = (sync.name_any(), sync.status());
        let draft =
            async { self.reconciler(survey, &name, &status).draft(&Request { spec: sync.spec()?, status }).await };
        let read = self.commands.kubectl(&["get", "crdsync", &name, "-o", "yaml"]);
        // Its pull secret is in the operator's namespace.
        let has_secret = sync.spec().is_ok_and(|spec| spec.source.is_some_and(|source| source.pull_secret.is_some()));
        let namespace = sync.status().operator_namespace.filter(|_| has_secret);
        let command = |verb: &str| {
            let mut words = vec![verb, "-f", "-"];
            words.extend(namespace.iter().flat_map(|namespace| ["--namespace", namespace]));
            format!("{read} | {}", self.commands.ours(&words))
        };
        AddOn::judged(AddOnKind::CRDSync, &name, self.in_time(draft).await, command)
    }

    /// `None` for a cluster that has no sign of Karpenter.
    async fn of_karpenter(
        &self,
        survey: &Survey,
        sync: Option<&StoredSync>,
        release: Option<&HelmRelease>,
    ) -> Option<AddOn> {
        let (status, stored) =
            (sync.map(StoredSync::status).unwrap_or_default(), sync.map_or(Ok(Spec::default()), StoredSync::spec));
        let reconciler =
            self.reconciler(survey, DEFAULT_SYNC, &status).with_history(release.map(|release| release.history.clone()));
        let flag = self.settings.source.default.as_deref().and_then(|source| Location::parse(source, None).ok());
        let mut words = Vec::from_iter(flag.iter().flat_map(|source| ["--source".to_owned(), source.to_string()]));

        let draft = async {
            let mut request =
                Request { spec: self.settings.outranking(stored.clone()?, false), status: status.clone() };
            let cluster = reconciler.observe_cluster(&request, Freshness::Watch).await?;
            // Where no source is named, Helm's record of the running release spares the pull from a public registry.
            let has_no_source = flag.is_none() && request.spec.source.is_none();
            let is_running = |release: &&HelmRelease| {
                let versions =
                    release.read.iter().flat_map(|(record, _)| [Some(&record.version), record.app_version.as_ref()]);
                let wanted = release::target(&cluster).ok();
                versions.flatten().any(|version| wanted.as_ref() == Some(version))
            };
            let Some(release) = release.filter(is_running).filter(|_| has_no_source) else {
                return reconciler.draft_for(cluster).await;
            };
            request.spec.source = release.spec()?.source;
            words = vec!["--release".into(), release.history.release.to_string()];
            reconciler.draft(&request).await
        };
        let (began, draft) = (Instant::now(), self.in_time(draft).await);
        let has_crds = survey.outlines.iter().any(|crd| karpenter::is_core(&crd.def.name));
        let is_absent = |cause: &Finding| matches!(cause.reason, Reason::DeploymentNotFound | Reason::Forbidden);
        if !has_crds && sync.is_none() && draft.as_ref().is_err_and(is_absent) {
            return None;
        }
        let command = |verb: &str| {
            self.commands.ours(&[verb].into_iter().chain(words.iter().map(String::as_str)).collect::<Vec<_>>())
        };
        let mut row = AddOn::judged(AddOnKind::Karpenter, DEFAULT_SYNC, draft, command);
        if let Some(to) = self.to {
            let plan = async {
                let request = Request { spec: self.settings.outranking(stored?, true), status };
                reconciler.plan_for(request, to, Intent::Audit).await
            };
            row.upgrade = Some(Upgrade::new(to, self.in_time_since(began, plan).await));
        }
        Some(row)
    }

    async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.in_time_since(Instant::now(), work).await
    }

    async fn in_time_since<T>(&self, start: Instant, work: impl Future<Output = Result<T>>) -> Result<T> {
        timeout_at(start + self.patience, Box::pin(work)).await.unwrap_or_else(|_| {
            let message = format!("Its source or the cluster did not answer in {:.0?}", self.patience);
            Err(Finding::new(
                Reason::SourceUnavailable,
                message,
                "Check the way to the source, or raise --timeout-seconds",
            ))
        })
    }
}

impl Reconciler {
    async fn draft(&self, request: &Request) -> Result<(Snapshot, Draft)> {
        self.draft_for(self.observe_cluster(request, Freshness::Watch).await?).await
    }

    /// The states of the CRDs, which need no look at an object.
    async fn draft_for(&self, cluster: ClusterState) -> Result<(Snapshot, Draft)> {
        let mut snapshot = self.observe_release(cluster, Intent::Audit).await?.snapshot;
        let draft = self.answer(&mut snapshot, Priority::Needed, plan::draft).await?;
        Ok((snapshot, draft))
    }
}
