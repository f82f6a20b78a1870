//! A cluster and a source as plain values, with a made-up Karpenter that has NodePool and one other CRD.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::model::api::{Spec, Status};
use crate::model::crd::{Definition, Dialect, Installed, document};
use crate::model::finding::Reason;
use crate::model::release::Release;
use crate::model::resource::{ReadFailure, Resource};
use crate::model::version::{self, Version};
use crate::plan::check::{ObjectCheck, Scan};
use crate::plan::deployment::{self, Trust};
use crate::plan::*;

pub const POOLS: &str = "nodepools.karpenter.sh";
pub const OTHERS: &str = "others.karpenter.k8s.aws";

pub fn v(text: &str) -> Version {
    version::parse(text).unwrap()
}

/// The first version is the stored one. With two, the release declares a webhook.
pub fn crd(name: &str, versions: &[&str], fields: &[&str]) -> Value {
    let (plural, group) = name.split_once('.').unwrap();
    let mut fields: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
    fields["template"] = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": fields}}});
    let mut sorted = versions.to_vec();
    sorted.sort_unstable();
    let version = |name: &&str| json!({"name": name, "served": true, "storage": *name == versions[0], "schema": {"openAPIV3Schema": schema}});
    let kind = if name == POOLS { "NodePool" } else { "Other" };
    let mut spec = json!({"group": group, "scope": "Cluster", "names": {"plural": plural, "kind": kind}});
    spec["versions"] = sorted.iter().map(version).collect();
    if versions.len() > 1 {
        let service = json!({"name": "karpenter", "namespace": "kube-system", "port": 8443});
        spec["conversion"] = json!({"strategy": "Webhook", "webhook": {"clientConfig": {"service": service}}});
    }
    document(json!({"name": name}), spec)
}

/// NodePool's CRD in each release. 1.7.1 changes a rule and nothing else.
pub fn pools_of(release: &str) -> Value {
    let mut pools = match release {
        "0.37.0" => crd(POOLS, &["v1beta1"], &["a"]),
        "0.37.8" => crd(POOLS, &["v1beta1", "v1"], &["a"]),
        "1.0.14" => crd(POOLS, &["v1", "v1beta1"], &["a", "b"]),
        "1.1.0" | "1.7.0" | "1.7.1" => crd(POOLS, &["v1"], &["a", "b"]),
        "1.8.0" => crd(POOLS, &["v1"], &["a", "b", "replicas"]),
        _ => panic!("there is no release {release}"),
    };
    if release == "1.7.1" {
        pools["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["required"] = json!(["spec"]);
    }
    pools
}

pub const RELEASES: [&str; 7] = ["0.37.0", "0.37.8", "1.0.14", "1.1.0", "1.7.0", "1.7.1", "1.8.0"];

fn release(version: &str) -> Rc<Release> {
    let defs = [pools_of(version), crd(OTHERS, &["v1"], &[])].map(|crd| Definition::new(crd, Dialect::LATEST).unwrap());
    Rc::new(Release { version: v(version), crds: defs.map(|def| (def.name.clone(), Arc::new(def))).into() })
}

#[derive(Clone)]
pub struct World {
    pub spec: Spec,
    pub status: Status,
    pub deployment: Value,
    pub installed: BTreeMap<String, Value>,
    pub claimed: BTreeMap<String, String>,
    pub pools: Vec<Value>,
    /// Why NodePools cannot be read through some versions.
    pub unreadable: BTreeMap<&'static str, ReadFailure>,
    /// The releases at the source besides the wanted one.
    pub source: Vec<&'static str>,
    pub asked: RefCell<Vec<Need>>,
}

impl World {
    /// The Deployment `team/k` runs that release, with a webhook where it has one, and has had no pod. No CRD is there.
    pub fn running(release: &str) -> Self {
        let world = Self {
            spec: Spec::default(),
            status: Status::default(),
            deployment: json!({"metadata": {"name": "k", "namespace": "team", "generation": 2}, "spec": {"selector": {}}}),
            installed: BTreeMap::new(),
            claimed: BTreeMap::new(),
            pools: Vec::new(),
            unreadable: BTreeMap::new(),
            source: Vec::new(),
            asked: RefCell::default(),
        };
        world.moved_to(release)
    }

    /// With that release's CRDs, as the operator would have written them.
    pub fn settled_at(release: &str) -> Self {
        Self::running(release).stepped()
    }

    pub fn moved_to(mut self, release: &str) -> Self {
        let converts = ["0.37.8", "1.0.14"].contains(&release);
        let ports = Vec::from_iter(converts.then(|| json!({"name": "https-webhook", "containerPort": 1})));
        let container = json!({"name": "controller", "image": format!("c:{release}"), "ports": ports});
        self.deployment["spec"]["template"] =
            json!({"metadata": {"labels": {"app": "k"}}, "spec": {"containers": [container]}});
        self
    }

    /// Pods of that release still run.
    pub fn with_old_pods(mut self, release: &str) -> Self {
        self.deployment["status"] = json!({"observedGeneration": 2, "replicas": 2, "updatedReplicas": 1});
        self.status.rolled_out_version = Some(release.into());
        self
    }

    pub fn rolled_out(mut self) -> Self {
        self.deployment["status"] =
            json!({"observedGeneration": 2, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1});
        self
    }

    /// With that release's CRDs as someone else installed them.
    pub fn with_crds_of(self, release: &str) -> Self {
        self.having(crd(OTHERS, &["v1"], &[])).having(pools_of(release))
    }

    /// As the API server would store it.
    pub fn having(mut self, mut crd: Value) -> Self {
        let def = Definition::new(crd.clone(), Dialect::LATEST).unwrap();
        let before = self.installed.get(&def.name).map_or(json!([]), |old| old["status"]["storedVersions"].clone());
        let mut stored: Vec<String> = serde_json::from_value(before).unwrap();
        crate::model::finding::add_new(&mut stored, [def.storage().to_owned()]);
        crd["status"] = json!({"storedVersions": stored});
        self.installed.insert(def.name, crd);
        self
    }

    /// A merge patch of NodePool's CRD.
    pub fn patched(mut self, patch: Value) -> Self {
        let pools = self.installed.get_mut(POOLS).unwrap();
        *pools = support::merged(pools.take(), patch);
        self
    }

    pub fn with_pool(mut self, spec: Value) -> Self {
        let reference = json!({"template": {"spec": {"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "K"}}}});
        self.pools.push(json!({"metadata": {"name": "pool"}, "spec": support::merged(reference, spec)}));
        self
    }

    pub fn with_spec(self, spec: Value) -> Self {
        Self { spec: serde_json::from_value(spec).unwrap(), ..self }
    }

    /// The pods have started, and injected their CA.
    pub fn with_webhook_up(self) -> Self {
        self.patched(json!({"spec": {"conversion": {"webhook": {"clientConfig": {"caBundle": "Q0E="}}}}}))
    }

    /// After the next step has been executed.
    pub fn stepped(self) -> Self {
        let plan = self.plan();
        let step = plan.next_step().unwrap_or_else(|| panic!("no step, but {:?}", plan.findings.blockers));
        let mut after = step.writes.iter().fold(self.clone(), |world, write| {
            world.having(serde_json::from_str::<Value>(&write.outcome(None)).unwrap())
        });
        for migration in step.migrations {
            after.installed.get_mut(&migration.live.def.name).unwrap()["status"]["storedVersions"] =
                json!([migration.live.def.storage()]);
        }
        after
    }

    pub fn cluster(&self) -> ClusterState {
        let candidates = [(serde_json::from_value(self.deployment.clone()).unwrap(), Trust::Vouched)];
        let choice =
            deployment::choose(&self.spec, None, &deployment::selector(&self.spec, None).unwrap(), &candidates);
        let installed =
            self.installed.iter().map(|(name, crd)| (name.clone(), Rc::new(Installed::new(crd.clone()).unwrap())));
        ClusterState {
            names: self.installed.keys().cloned().collect(),
            installed: installed.collect(),
            claimed: self.claimed.clone(),
            pool_expiries: karpenter::PoolExpiries::of(&self.pools),
            ..ClusterState::new(self.spec.clone(), self.status.clone(), choice, None)
        }
    }

    pub fn snapshot(&self) -> Snapshot {
        let cluster = self.cluster();
        let release = release(&release::target(&cluster).unwrap().to_string());
        Snapshot { cluster, release, origin: Origin::Remote, facts: Facts::default() }
    }

    pub fn provide(&self, need: Need, facts: &mut Facts) {
        let read = |resource: &Resource| self.objects(resource).map(<[Value]>::len);
        match need {
            Need::Release(version) => {
                let text = version.to_string();
                let found = if self.source.contains(&text.as_str()) {
                    Fetched::Found(release(&text))
                } else {
                    Fetched::Missing
                };
                facts.releases.insert(version, found);
            }
            Need::Versions => {
                facts.versions = Some(Fetched::Found(Rc::new(self.source.iter().map(|text| v(text)).collect())))
            }
            Need::ObjectCount(resource) => facts.object_counts.extend([(resource.clone(), read(&resource))]),
            Need::WholeList(resource) => facts.whole_lists.extend([(resource.clone(), read(&resource).map(drop))]),
            Need::Services(namespace) => {
                let ports = json!([{"port": 9443, "targetPort": "https-webhook"}]);
                let service = json!({"metadata": {"name": "k"}, "spec": {"selector": {"app": "k"}, "ports": ports}});
                let services = Vec::from_iter((namespace == "team").then(|| serde_json::from_value(service).unwrap()));
                facts.services.insert(namespace, services);
            }
            Need::AdmissionWebhooks => facts.admission_webhooks = Some(Vec::new()),
            Need::AnotherLook => panic!("nobody is writing"),
        }
    }

    fn objects(&self, resource: &Resource) -> Result<&[Value], ReadFailure> {
        match self.unreadable.get(resource.version.as_str()) {
            _ if resource.crd_name() != POOLS => Ok(&[]),
            Some(failure) => Err(failure.clone()),
            None => Ok(&self.pools),
        }
    }

    pub fn scans(&self, checks: &[Rc<ObjectCheck>]) -> Vec<Rc<Scan>> {
        let answer = |mut scan: Scan| {
            let objects = self.objects(&scan.resource);
            objects.iter().copied().flatten().for_each(|object| scan.add(object, None));
            scan.finish(objects.err());
            Rc::new(scan)
        };
        Scan::for_checks(checks).into_iter().map(answer).collect()
    }

    pub fn draft_from(&self, snapshot: &mut Snapshot) -> Draft {
        loop {
            match draft(snapshot) {
                Ok(draft) => return draft,
                Err(need) => {
                    self.asked.borrow_mut().push(need.clone());
                    self.provide(need, &mut snapshot.facts);
                }
            }
        }
    }

    pub fn plan_from(&self, mut snapshot: Snapshot) -> Plan {
        let draft = self.draft_from(&mut snapshot);
        let dry_run = if draft.writes_to_try().is_empty() { DryRun::NotNeeded } else { DryRun::Passed };
        let scans = self.scans(draft.checks());
        draft.conclude(&snapshot, dry_run, Vec::new(), scans)
    }

    pub fn plan(&self) -> Plan {
        self.asked.take();
        self.plan_from(self.snapshot())
    }

    pub fn state(&self) -> State {
        pools_in(&self.plan()).state
    }

    pub fn blockers(&self) -> Vec<Reason> {
        self.plan().findings.blockers.iter().map(|blocker| blocker.reason).collect()
    }

    /// NodePool's CRD in a few words, such as `v1 v1beta1* webhook`. A star marks the stored version.
    pub fn shape(&self) -> String {
        let def = Definition::new(self.installed[POOLS].clone(), Dialect::LATEST).unwrap();
        let mark = |is: bool, mark| if is { mark } else { "" };
        let versions = def
            .versions
            .iter()
            .map(|one| format!("{}{}{}", one.name, mark(one.storage, "*"), mark(!one.served, " (unserved)")));
        versions.chain(def.has_webhook().then(|| "webhook".into())).collect::<Vec<_>>().join(" ")
    }
}

pub fn pools_in(plan: &Plan) -> &CrdPlan {
    plan.crds.iter().find(|crd| crd.wanted.name == POOLS).unwrap()
}

/// The `managedFields` of a CRD whose versions that manager has written last, long ago.
pub fn written_by(manager: &str) -> Value {
    let entry = json!({"manager": manager, "operation": "Update", "time": "2020-01-01T00:00:00Z", "fieldsV1": {"f:spec": {"f:versions": {}}}});
    json!({"metadata": {"managedFields": [entry]}})
}
