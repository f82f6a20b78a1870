//! Runs Karpenter's Deployment in a cluster that has no machines.
//!
//! Kubernetes' own controller manager turns the Deployment into Pods and keeps its status. The harness plays
//! the kubelet for those Pods, kube-proxy for the webhook's Service, and the scheduler for a test's Pods.

mod container;
mod kube_proxy;
mod kubelet;
mod nodes;
mod webhook;

use std::path::PathBuf;

use support::*;

use self::kubelet::Kubelet;
pub use self::nodes::*;

/// Not `kube-system`, which upstream's CRDs name as the webhook's namespace.
pub const NAMESPACE: &str = "autoscaling";
/// The name of the Deployment, the Service and the ServiceAccount.
const NAME: &str = "karpenter";
/// What Karpenter logs as it gives a NodeClaim the condition `Drifted`.
pub const MARKED_AS_DRIFTED: &str = "marking drifted";

/// Whatever Deployment of Karpenter is put into [`NAMESPACE`] runs, for as long as this lives.
pub struct Karpenter<'a> {
    cluster: &'a Cluster,
    releases: &'a Releases,
    requests: Audit<'a>,
    kubelet: Kubelet,
    _controller_manager: Daemon,
}

impl<'a> Karpenter<'a> {
    /// Creates what Karpenter's chart has besides its CRDs, Deployment and Service, and starts the kubelet.
    pub fn start_kubelet(cluster: &'a Cluster, releases: &'a Releases) -> Self {
        cluster.ensure_namespace(NAMESPACE);
        cluster.grant(NAMESPACE, NAME, NAME, rights());
        // Karpenter 1.0 fills this in with its webhook's certificate.
        let metadata = json!({"name": webhook::SECRET, "namespace": NAMESPACE});
        cluster.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));

        let kubeconfig = cluster.kubeconfig_for(&cluster.token_of(NAMESPACE, NAME), NAMESPACE, None);
        let kubelet = Kubelet::start(cluster, PathBuf::from(kubeconfig));
        let requests = cluster.audit(&format!("system:serviceaccount:{NAMESPACE}:{NAME}"));
        Self { cluster, releases, requests, kubelet, _controller_manager: start_controller_manager(cluster) }
    }

    /// As a first `helm install` does: the release's CRDs and its workload. Waits until the pods are ready.
    #[track_caller]
    pub fn install(&self, version: &str) {
        self.cluster.install_crds(self.releases, version);
        self.roll_out(version);
    }

    /// The release's Deployment and Service in [`NAMESPACE`].
    pub fn workload(&self, version: &str) -> Workload {
        self.releases.workload(version).in_namespace(NAMESPACE)
    }

    /// As `helm upgrade` does: changes the workload and no CRD.
    #[track_caller]
    pub fn deploy(&self, version: &str) {
        self.cluster.deploy(&self.workload(version));
    }

    #[track_caller]
    pub fn roll_out(&self, version: &str) {
        self.deploy(version);
        self.await_rollout(version);
    }

    /// Waits until the Deployment reports a finished rollout, and no program but that version's runs.
    #[track_caller]
    pub fn await_rollout(&self, version: &str) {
        eventually(&format!("Karpenter {version} has rolled out"), || {
            let (deployment, running) = (self.deployment(), self.running_versions());
            let (status, wanted) = (&deployment["status"], &deployment["spec"]["replicas"]);
            let is_current = status["observedGeneration"] == deployment["metadata"]["generation"];
            let is_whole = ["replicas", "updatedReplicas", "availableReplicas"].iter().all(|it| status[it] == *wanted);
            if is_current && is_whole && running == [version] {
                return Ok(());
            }
            Err(format!("{running:?} running, and the status {status}"))
        });
    }

    pub fn deployment(&self) -> Value {
        self.cluster.get(&format!("/apis/apps/v1/namespaces/{NAMESPACE}/deployments/{NAME}"))
    }

    /// New pods of that version stay pending, as if their image could not be pulled. It needs no program.
    pub fn never_start(&self, version: &str) {
        self.kubelet.state().unpullable.insert(version.into());
    }

    /// Undoes [`Self::never_start`].
    pub fn let_start(&self, version: &str) {
        self.kubelet.state().unpullable.remove(version);
    }

    /// The versions of which a process runs, ready or not.
    pub fn running_versions(&self) -> Vec<String> {
        self.kubelet.state().running_versions()
    }

    /// How many processes have been started so far, restarts included.
    pub fn starts(&self) -> u32 {
        self.kubelet.state().containers.iter().map(|container| container.starts).sum()
    }

    /// What every pod so far has logged, at the level `debug`.
    pub fn log(&self) -> String {
        self.kubelet.state().containers.iter().map(container::Container::log).collect()
    }

    #[track_caller]
    pub fn await_log(&self, phrase: &str) {
        eventually(&format!("Karpenter logs {phrase:?}"), || self.log().contains(phrase));
    }

    /// Like [`Self::install`] for 0.37.0, in a cluster whose garbage collector watches Karpenter's objects, as it does
    /// in any that is not new. Until it does, it keeps asking for each Node's owner, and takes the 404 of an API version
    /// that has just gone for a deletion. It learns of each CRD by itself, and of a later one only after 30 s.
    #[track_caller]
    pub fn installed_long_ago(cluster: &'a Cluster, releases: &'a Releases) -> Self {
        cluster.install_crds(releases, "0.37.0");
        let karpenter = Self::start_kubelet(cluster, releases);
        for object in [node_pool("v1beta1", "collected"), node_claim("v1beta1", "collected")] {
            let path = path_of(&cluster.create(&merged(object, json!({"metadata": {"finalizers": null}}))));
            cluster.delete(&format!("{path}?propagationPolicy=Foreground"));
            eventually(&format!("the garbage collector has seen {path}"), || !cluster.exists(&path));
        }
        karpenter.roll_out("0.37.0");
        karpenter
    }

    /// At no time so far has Karpenter marked a NodeClaim as drifted, or deleted a NodeClaim or a Node.
    #[track_caller]
    pub fn assert_no_node_was_disrupted(&self) {
        let log = self.log();
        let drifted: Vec<_> = log.lines().filter(|line| line.contains(MARKED_AS_DRIFTED)).collect();
        assert!(drifted.is_empty(), "{drifted:#?}");
        let deletions = self.requests.matching(|request| {
            request.verb == "delete" && ["nodeclaims", "nodes"].contains(&request.resource.as_str())
        });
        let is_about_one = |line: &&str| deletions.iter().any(|request| line.contains(&request.name));
        assert!(
            deletions.is_empty(),
            "{deletions:?}\n{}",
            log.lines().filter(is_about_one).collect::<Vec<_>>().join("\n")
        );
    }
}

/// Broader than the chart's rules, so that they suit every release. Like those, they allow deleting Nodes.
fn rights() -> Value {
    fn allow(groups: &[&str], resources: &[&str], verbs: &[&str]) -> Value {
        json!({"apiGroups": groups, "resources": resources, "verbs": verbs})
    }
    json!([
        allow(&["*"], &["*"], &["get", "list", "watch"]),
        allow(&["karpenter.sh", "karpenter.k8s.aws", "coordination.k8s.io"], &["*"], &["*"]),
        allow(&[""], &["nodes", "pods", "pods/eviction", "events", "secrets"], &["*"]),
        allow(&["apiextensions.k8s.io"], &["customresourcedefinitions"], &["update"]),
        allow(&["apiextensions.k8s.io"], &["customresourcedefinitions/status"], &["patch"]),
    ])
}

fn start_controller_manager(cluster: &Cluster) -> Daemon {
    let mut command = cluster.command(tool("kubernetes", "kube-controller-manager"));
    command.arg("--kubeconfig").arg(cluster.kubeconfig());
    command.args(["--controllers=deployment,replicaset,serviceaccount,garbagecollector"]);
    command.args(["--leader-elect=false", "--secure-port=0"]);
    Daemon::spawn(&mut command, cluster.fresh_path("kube-controller-manager.log"), 5)
}
