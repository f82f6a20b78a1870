//! The seven real add-ons that have an example, each in a namespace and a Helm release of its chart's name.

use super::*;

pub const ADD_ONS: [&str; 7] = [
    "aws-load-balancer-controller",
    "kube-prometheus-stack",
    "kuberay-operator",
    "secrets-store-csi-driver",
    "strimzi-kafka-operator",
    "traefik",
    "velero",
];

pub struct AddOn {
    pub name: &'static str,
    pub releases: Releases,
}

impl AddOn {
    /// Without the real charts the calling test counts as skipped, and should return.
    pub fn named(name: &'static str) -> Option<Self> {
        Some(Self { name, releases: Releases::real(&format!("charts/{name}"))? })
    }

    pub fn all() -> Option<Vec<Self>> {
        ADD_ONS.into_iter().map(Self::named).collect()
    }

    pub fn oldest(&self) -> String {
        self.releases.versions().remove(0)
    }

    pub fn newest(&self) -> String {
        self.releases.versions().pop().unwrap()
    }

    pub fn chart(&self, version: &str) -> Chart {
        Chart::add_on(&self.releases, version)
    }

    /// For `--release`.
    pub fn release(&self) -> String {
        format!("{0}/{0}", self.name)
    }

    #[track_caller]
    pub fn install(&self, cluster: &Cluster, helm: Helm, version: &str) {
        cluster.helm_install(helm, self.name, &self.chart(version), self.name).succeeds();
    }

    /// The spec of its example, with a local source.
    pub fn spec(&self, url: &str) -> Value {
        let example = read_yaml(repo(&format!("examples/{}.yaml", self.name))).remove(0);
        merged(example["spec"].clone(), json!({"deployment": {"namespace": self.name}, "source": {"url": url}}))
    }

    pub fn groups(&self) -> Vec<Value> {
        items(&self.spec("")["groups"]).to_vec()
    }

    /// Whether the CRDs of its own groups are those of a version of its chart.
    pub fn has_crds(&self, cluster: &Cluster, version: &str) -> Result<(), String> {
        let groups = self.groups();
        let crds = self.releases.crds(version).into_iter().filter(|crd| groups.contains(&crd["spec"]["group"]));
        crds.into_iter().try_for_each(|crd| cluster.has_crd(&crd))
    }

    /// The name of one of its CRDs, and an object that the oldest chart accepts.
    pub fn object(&self) -> (&'static str, Value) {
        let (crd, version, kind, spec) = match self.name {
            "aws-load-balancer-controller" => {
                let spec = json!({"serviceRef": {"name": "web", "port": 80}, "targetGroupARN": "arn:web"});
                ("targetgroupbindings.elbv2.k8s.aws", "v1beta1", "TargetGroupBinding", spec)
            }
            "kube-prometheus-stack" => {
                let spec = json!({"selector": {}, "endpoints": [{"port": "metrics"}]});
                ("servicemonitors.monitoring.coreos.com", "v1", "ServiceMonitor", spec)
            }
            "kuberay-operator" => {
                let pod = json!({"spec": {"containers": [{"name": "head", "image": "ray"}]}});
                (
                    "rayclusters.ray.io",
                    "v1",
                    "RayCluster",
                    json!({"headGroupSpec": {"rayStartParams": {}, "template": pod}}),
                )
            }
            "secrets-store-csi-driver" => {
                let spec = json!({"provider": "vault", "parameters": {"roleName": "web"}});
                ("secretproviderclasses.secrets-store.csi.x-k8s.io", "v1", "SecretProviderClass", spec)
            }
            "strimzi-kafka-operator" => {
                ("kafkatopics.kafka.strimzi.io", "v1beta2", "KafkaTopic", json!({"partitions": 3}))
            }
            "traefik" => {
                ("middlewares.traefik.io", "v1alpha1", "Middleware", json!({"stripPrefix": {"prefixes": ["/a"]}}))
            }
            _ => ("schedules.velero.io", "v1", "Schedule", json!({"schedule": "@daily", "template": {"ttl": "24h"}})),
        };
        let (api_version, metadata) =
            (format!("{}/{version}", crd.split_once('.').unwrap().1), json!({"name": "web", "namespace": "default"}));
        (crd, json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
    }
}
