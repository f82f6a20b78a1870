//! Decisions on plain values, with a made-up Karpenter whose only CRDs are NodePool and EC2NodeClass.

use serde_json::{Value, json};

use super::*;
use crate::model::api::{Downgrade, Spec};
use crate::model::crd::{Dialect, document};
use crate::model::version;
use crate::observe::Workload;
use crate::source::Release;

const POOLS: &str = "nodepools.karpenter.sh";

/// The first version is the stored one. With two, the release declares a webhook.
fn crd(name: &str, versions: &[&str], fields: &[&str]) -> Value {
    let (plural, group) = name.split_once('.').unwrap();
    let fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": {"openAPIV3Schema": schema}});
    let mut spec = json!({"group": group, "scope": "Cluster", "names": {"plural": plural, "kind": "NodePool"}});
    spec["versions"] = versions.iter().map(version).collect();
    if versions.len() > 1 {
        let service = json!({"name": "karpenter", "namespace": "kube-system", "port": 8443});
        spec["conversion"] = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"service": service}}});
    }
    document(json!({"name": name}), spec)
}

fn wanting(target: &str, pools: Value) -> Snapshot {
    let defs = [pools, crd("ec2nodeclasses.karpenter.k8s.aws", &["v1"], &[])]
        .map(|crd| Definition::new(crd, Dialect::LATEST).unwrap());
    let crds = defs.map(|def| (def.name.clone(), Arc::new(def))).into();
    Snapshot::new(Spec::default(), Rc::new(Release { version: version::parse(target).unwrap(), crds }))
}

impl Snapshot {
    fn having(mut self, mut crd: Value, stored: &[&str]) -> Self {
        crd["status"] = json!({"storedVersions": stored});
        let live = Installed::new(crd).unwrap();
        self.installed.insert(live.def.name.clone(), Rc::new(live));
        self
    }

    /// The Deployment `team/k`, at the wanted version and with no finished rollout.
    fn deployed(mut self, with_webhook: bool) -> Self {
        let ports: Vec<_> =
            with_webhook.then(|| json!({"name": "https-webhook", "containerPort": 1})).into_iter().collect();
        let container = json!({"name": "controller", "image": format!("c:{}", self.target()), "ports": ports});
        let deployment = json!({"metadata": {"name": "k", "namespace": "team"}, "spec": {"selector": {}, "template": {"spec": {"containers": [container]}}}});
        let mut workload = Workload::new(&serde_json::from_value(deployment).unwrap(), None, self.profile());
        let service =
            json!({"metadata": {"name": "k"}, "spec": {"ports": [{"port": 9443, "targetPort": "https-webhook"}]}});
        workload.services.push(serde_json::from_value(service).unwrap());
        self.workload = Some(workload);
        self
    }
}

fn pools(snapshot: &Snapshot) -> CrdPlan {
    draft(snapshot).crds.into_iter().find(|crd| crd.wanted.name == POOLS).unwrap()
}

fn questions(snapshot: &Snapshot) -> Vec<Reason> {
    draft(snapshot).probes.iter().map(|probe| probe.reason).collect()
}

#[test]
fn an_upgrade_that_removes_nothing_asks_nothing_about_objects() {
    let snapshot = wanting("1.9.0", crd(POOLS, &["v1"], &["a", "b"])).having(crd(POOLS, &["v1"], &["a"]), &["v1"]);
    assert_eq!((pools(&snapshot).action, questions(&snapshot)), (Action::Update, vec![]));
}

#[test]
fn a_plan_made_on_its_own_outcome_is_empty() {
    let snapshot = wanting("1.0.6", crd(POOLS, &["v1", "v1beta1"], &[])).deployed(true);
    let after = draft(&snapshot).writes().fold(snapshot.clone(), |after, write| after.having(write.outcome(), &["v1"]));
    assert!(draft(&snapshot).has_work() && !draft(&after).has_work());
}

#[test]
fn newer_crds_stay_until_a_downgrade_is_allowed_and_rolled_out() {
    let mut snapshot =
        wanting("1.7.0", crd(POOLS, &["v1"], &[])).having(crd(POOLS, &["v1"], &["replicas"]), &["v1"]).deployed(false);
    snapshot.ahead.insert(POOLS.into(), Version::new(1, 8, 0));
    assert_eq!(pools(&snapshot).action, Action::Ahead);
    snapshot.spec.downgrade = Some(Downgrade::WhenLossless);
    assert_eq!(
        (pools(&snapshot).action, draft(&snapshot).blockers[0].reason),
        (Action::Ahead, Reason::RolloutInProgress)
    );
    snapshot.workload.as_mut().unwrap().rolled_out = true;
    assert_eq!((pools(&snapshot).action, questions(&snapshot)), (Action::Update, vec![Reason::ValueWouldBeLost]));
}

#[test]
fn objects_are_rewritten_only_through_a_webhook() {
    let crossing =
        || wanting("1.0.6", crd(POOLS, &["v1", "v1beta1"], &[])).having(crd(POOLS, &["v1beta1"], &[]), &["v1beta1"]);
    let on = pools(&crossing().deployed(true));
    let service = &on.write.unwrap().conversion.value["webhook"]["clientConfig"]["service"];
    assert_eq!(
        (on.migration, service),
        (Some(Migration::Rewrite), &json!({"name": "k", "namespace": "team", "port": 9443}))
    );

    let off = crossing().deployed(false);
    assert_eq!((pools(&off).migration, questions(&off)), (Some(Migration::TrimIfEmpty), vec![Reason::WebhookRequired]));
    assert_eq!(pools(&off).write.unwrap().conversion.value, json!({"strategy": "None"}));
}

#[test]
fn a_stored_version_is_retired_in_steps_and_only_if_it_is_empty() {
    let wanted = || wanting("1.7.0", crd(POOLS, &["v1"], &[]));
    let jump = wanted().having(crd(POOLS, &["v1beta1"], &[]), &["v1beta1"]);
    assert_eq!(questions(&jump), [Reason::StoredVersionDropped]);
    assert_eq!(draft(&jump).probes[0].stops, ["1.0.x"]);
    let between = pools(&jump).write.unwrap();
    assert_eq!((between.def.versions.len(), between.def.served().collect::<Vec<_>>()), (2, vec!["v1"]));

    let trim = pools(&wanted().having(between.outcome(), &["v1beta1", "v1"]));
    assert_eq!((trim.write.is_none(), trim.migration), (true, Some(Migration::TrimIfEmpty)));
    let last = pools(&wanted().having(between.outcome(), &["v1"]));
    assert_eq!((last.write.unwrap().def.versions.len(), last.migration), (1, None));
}

#[test]
fn new_crds_join_the_helm_release_that_is_there() {
    let owners = |snapshot: &Snapshot| -> Vec<_> {
        draft(snapshot).writes().map(|w| w.owner.clone().map(|o| o.namespace + "/" + &o.name).unwrap()).collect()
    };
    let fresh = wanting("1.9.0", crd(POOLS, &["v1"], &[])).deployed(false);
    assert_eq!(owners(&fresh), ["team/karpenter-crd"; 2]);
    let mut owned = crd(POOLS, &["v1"], &[]);
    owned["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": "crds", "meta.helm.sh/release-namespace": "infra"});
    assert_eq!(owners(&fresh.having(owned, &["v1"])), ["infra/crds"; 2]);
}

#[test]
fn a_competing_writer_is_named_even_when_it_shares_the_schema_with_us() {
    let holder = |manager, time: Option<&str>| json!({"manager": manager, "operation": "Apply", "time": time, "fieldsV1": {"f:spec": {"f:versions": {}}}});
    let mut reverted = crd(POOLS, &["v1"], &[]);
    reverted["metadata"]["managedFields"] =
        json!([holder("argocd-controller", None), holder("helm", Some("2030-01-01T00:00:00Z"))]);
    let snapshot = wanting("1.9.0", crd(POOLS, &["v1"], &["a"])).having(reverted, &["v1"]);
    let (mut fights, now) = (contention::Contention::default(), std::time::Instant::now());
    for _ in 0..3 {
        assert_eq!(fights.screen(&mut draft(&snapshot), now), None);
        fights.record(&pools(&snapshot).write.unwrap(), now);
    }
    let mut plan = draft(&snapshot);
    let due = fights.screen(&mut plan, now).unwrap();
    assert!(plan.blockers[0].message.contains("argocd-controller") && !plan.is_held());
    assert_eq!(plan.writes().count(), 1, "the other CRD is still written");
    assert_eq!(fights.screen(&mut draft(&snapshot), due), None);
}

#[test]
fn the_guard_refuses_exactly_the_releases_that_do_not_serve_what_is_stored() {
    let refused = |stored: &str, version: &str| {
        let snapshot =
            wanting("1.0.6", crd(POOLS, &["v1", "v1beta1"], &[])).having(crd(POOLS, &[stored], &[]), &[stored]);
        guard::probes(&snapshot).iter().any(|(range, _)| range.contains(&version::parse(version).unwrap()))
    };
    assert!(refused("v1beta1", "1.1.0") && !refused("v1beta1", "1.0.14") && !refused("v1beta1", "0.33.0"));
    assert!(["0.32.10", "0.33.5", "0.34.0", "0.37.0"].iter().all(|version| refused("v1", version)));
    assert!(["0.33.6", "0.36.9", "0.37.1", "1.14.1"].iter().all(|version| !refused("v1", version)));
}
