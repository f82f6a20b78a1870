//! A plan with no cluster: the usual one, for a cluster that has settled at one release and stores the manifests.

use std::rc::Rc;

use k8s_openapi::api::core::v1::{Service, ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::json;

use super::check::{ObjectCheck, Scan, Scope};
use super::deployment::Choice;
use super::karpenter::{self, PoolExpiries, WEBHOOK_PORT};
use super::{ClusterState, DryRun, Fetched, Need, Plan, Snapshot, conversion, draft};
use crate::model::api::{Downgrade, Spec, Status};
use crate::model::crd::installed::{HELM_NAME, HELM_NAMESPACE, MANAGED_BY};
use crate::model::crd::{Definition, Installed, Labels, records};
use crate::model::finding::Reason;
use crate::model::manifest::Manifest;
use crate::model::release::Release;
use crate::model::resource::Resource;
use crate::model::workload::{Container, ContainerPort, Workload};

/// What is known before any release is read. The manifests tell Karpenter's provider.
pub fn unread(spec: Spec, manifests: &[Manifest]) -> ClusterState {
    // The question is what the other release's CRDs would do, be it the older one.
    let spec = Spec { downgrade: Some(Downgrade::WhenLossless), suspend: None, ..spec };
    let groups = manifests.iter().flat_map(|manifest| {
        let node_class =
            manifest.object.pointer("/spec/template/spec/nodeClassRef/group").and_then(|group| group.as_str());
        [manifest.group_and_version().0].into_iter().chain(node_class)
    });
    let names = groups.map(|group| format!("manifests.{group}")).filter(|name| karpenter::is_evidence(name)).collect();
    ClusterState { names, ..ClusterState::new(spec, Status::default(), Choice::none(), None) }
}

/// The cluster as the operator leaves it at a release, with the conversion webhook on if that has one.
pub fn settled_at(mut cluster: ClusterState, release: &Release, manifests: &[Manifest]) -> ClusterState {
    let converting = release.crds.values().find_map(|def| conversion::service_namespace(def));
    let namespace = converting.unwrap_or("kube-system");
    for def in release.crds.values() {
        let mut def = Definition::clone(def);
        def.annotations.insert(records::APPLIED.into(), format!("{} {}", release.version, def.digest));
        def.annotations.extend(cluster.chart().map(|chart| (records::CHART.into(), chart.into())));
        if cluster.is_karpenter() {
            def.labels.insert(MANAGED_BY.into(), "Helm".into());
            def.annotations
                .extend([(HELM_NAME.into(), "karpenter-crd".into()), (HELM_NAMESPACE.into(), namespace.into())]);
        }
        cluster.installed.insert(def.name.clone(), Rc::new(Installed::assumed(def)));
    }
    cluster.names = release.crds.keys().cloned().collect();
    let port = ContainerPort { name: Some(WEBHOOK_PORT.into()), container_port: 8443 };
    let container = Container {
        name: "controller".into(),
        ports: Vec::from_iter(converting.map(|_| port)),
        ..Container::default()
    };
    cluster.deployment.workload = Ok(Workload::assumed(namespace, container, release.version.clone(), pod_labels()));
    if let Some(pools) = PoolExpiries::to_read(&cluster) {
        let pools: Vec<_> = of_kind(manifests, &pools).map(|manifest| manifest.object.clone()).collect();
        cluster.pool_expiries = PoolExpiries::of(&pools);
    }
    cluster
}

fn pod_labels() -> Labels {
    [("app".into(), "controller".into())].into()
}

fn of_kind<'a>(manifests: &'a [Manifest], resource: &'a Resource) -> impl Iterator<Item = &'a Manifest> {
    manifests
        .iter()
        .filter(|manifest| manifest.kind() == resource.kind && manifest.group_and_version().0 == resource.group)
}

pub fn plan(snapshot: &mut Snapshot, manifests: &[Manifest]) -> Plan {
    let draft = loop {
        match draft(snapshot) {
            Ok(draft) => break draft,
            Err(need) => assume(need, snapshot, manifests),
        }
    };
    let scans =
        Scan::for_checks(draft.checks()).into_iter().map(|scan| Rc::new(answer(scan, snapshot, manifests))).collect();
    let mut plan = draft.conclude(snapshot, DryRun::NotMade, Vec::new(), scans);
    // The question is whether the move is safe, and not what can be written before the controller has made it.
    for findings in [&mut plan.findings.blockers, &mut plan.findings.faults, &mut plan.findings.warnings] {
        findings.retain(|finding| !matches!(finding.reason, Reason::ControllerNewer | Reason::AwaitingController));
    }
    plan
}

fn assume(need: Need, snapshot: &mut Snapshot, manifests: &[Manifest]) {
    let facts = &mut snapshot.facts;
    match need {
        Need::Release(version) => facts.releases.extend([(version, Fetched::Missing)]),
        // The records of `settled_at` tell each CRD's age, so nothing waits for another look.
        Need::Versions | Need::AnotherLook => facts.versions = Some(Fetched::Missing),
        Need::ObjectCount(resource) => {
            let count = of_kind(manifests, &resource).count();
            facts.object_counts.insert(resource, Ok(count));
        }
        Need::WholeList(resource) => facts.whole_lists.extend([(resource, Ok(()))]),
        Need::Services(namespace) => {
            let services = snapshot.cluster.installed.values().filter_map(|live| declared_service(&live.def)).collect();
            facts.services.insert(namespace, services);
        }
        Need::AdmissionWebhooks => facts.admission_webhooks = Some(Vec::new()),
    }
}

fn declared_service(def: &Definition) -> Option<Service> {
    let declared = &def.conversion["webhook"]["clientConfig"]["service"];
    let port = ServicePort {
        port: declared["port"].as_i64()?.try_into().ok()?,
        target_port: Some(IntOrString::String(WEBHOOK_PORT.into())),
        ..ServicePort::default()
    };
    Some(Service {
        metadata: ObjectMeta { name: Some(declared["name"].as_str()?.into()), ..ObjectMeta::default() },
        spec: Some(ServiceSpec { selector: Some(pod_labels()), ports: Some(vec![port]), ..ServiceSpec::default() }),
        status: None,
    })
}

fn answer(mut scan: Scan, cluster: &ClusterState, manifests: &[Manifest]) -> Scan {
    let resource = scan.resource.clone();
    for manifest in of_kind(manifests, &resource) {
        // Without a webhook to ask, a manifest is known only in its own version. That it exists is known in any.
        let is_in_version = manifest.group_and_version().1 == resource.version;
        let is_answerable = |check: &ObjectCheck| is_in_version || check.scope == Scope::FirstObject;
        scan.add_to(is_answerable, &manifest.object, Some(&manifest.file));
    }
    // A cluster in use has stored objects, whether or not their manifests are at hand.
    // Before there were NodePools, those are Provisioners.
    let has_only_alpha = !cluster.installed.contains_key(karpenter::NODE_POOLS);
    let is_sure_to_fail = |check: &ObjectCheck| match check.reason {
        Reason::StoredVersionDropped => check.scope == Scope::FirstObject,
        reason => reason == Reason::ProvisionersPresent && has_only_alpha,
    };
    scan.add_to(is_sure_to_fail, &json!({"metadata": {"name": "*"}}), None);
    scan.finish(None);
    scan
}
