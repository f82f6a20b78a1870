//! A controller's Deployment and Service. No Pod ever runs: the control plane has no nodes.

use std::path::Path;

use serde_json::{Value, json};

use super::{Api, items, path_of, read_yaml, text};

#[derive(Clone)]
pub struct Workload {
    pub deployment: Value,
    pub service: Value,
}

impl Workload {
    pub fn read(file: &Path) -> Self {
        let documents = read_yaml(file);
        let find = |kind: &str| documents.iter().find(|document| document["kind"] == kind).unwrap().clone();
        Self { deployment: find("Deployment"), service: find("Service") }
    }

    pub fn namespace(&self) -> &str {
        text(&self.deployment["metadata"]["namespace"])
    }

    pub fn in_namespace(mut self, namespace: &str) -> Self {
        for object in [&mut self.deployment, &mut self.service] {
            object["metadata"]["namespace"] = namespace.into();
        }
        self
    }

    /// As if the Helm release had another name.
    pub fn named(mut self, name: &str) -> Self {
        const INSTANCE: &str = "app.kubernetes.io/instance";
        for object in [&mut self.deployment, &mut self.service] {
            object["metadata"]["name"] = name.into();
            object["metadata"]["labels"][INSTANCE] = name.into();
        }
        self.service["spec"]["selector"][INSTANCE] = name.into();
        self.deployment["spec"]["selector"]["matchLabels"][INSTANCE] = name.into();
        self.deployment["spec"]["template"]["metadata"]["labels"][INSTANCE] = name.into();
        self.with_env("KARPENTER_SERVICE", name)
    }

    pub fn with_image(mut self, image: &str) -> Self {
        self.container()["image"] = image.into();
        self
    }

    /// Sets `app.kubernetes.io/version` on the Deployment, or removes it.
    pub fn with_version_label(mut self, version: Option<&str>) -> Self {
        let labels = &mut self.deployment["metadata"]["labels"];
        *labels = super::merged(labels.take(), json!({"app.kubernetes.io/version": version}));
        self
    }

    pub fn with_webhook_port(mut self, port: u16) -> Self {
        named_entry(&mut self.service["spec"]["ports"], "https-webhook").unwrap()["port"] = port.into();
        named_entry(&mut self.container()["ports"], "https-webhook").unwrap()["containerPort"] = port.into();
        self.with_env("WEBHOOK_PORT", &port.to_string())
    }

    pub fn webhook_port(&self) -> Option<u16> {
        let port = items(&self.service["spec"]["ports"]).iter().find(|port| port["name"] == "https-webhook")?;
        port["port"].as_u64()?.try_into().ok()
    }

    /// The first container, which is the controller's unless a test has put another before it.
    pub fn container(&mut self) -> &mut Value {
        &mut self.deployment["spec"]["template"]["spec"]["containers"][0]
    }

    fn with_env(mut self, name: &str, value: &str) -> Self {
        if let Some(variable) = self.container().get_mut("env").and_then(|env| named_entry(env, name)) {
            variable["value"] = value.into();
        }
        self
    }
}

fn named_entry<'a>(list: &'a mut Value, name: &str) -> Option<&'a mut Value> {
    list.as_array_mut()?.iter_mut().find(|entry| entry["name"] == name)
}

impl Api {
    /// Installs or upgrades the controller as Helm would: its right to delete Nodes, then the Service, and no CRD.
    #[track_caller]
    pub fn deploy(&self, workload: &Workload) {
        if workload.namespace() != "kube-system" {
            self.vouch_for(workload);
        }
        self.deploy_as_tenant(workload);
    }

    /// Lets the workload's ServiceAccount delete Nodes, as Karpenter's chart does.
    pub fn vouch_for(&self, workload: &Workload) {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let (namespace, pod) = (workload.namespace(), &workload.deployment["spec"]["template"]["spec"]);
        let object = |kind: &str, name: &str, rest: Value| {
            super::merged(json!({"apiVersion": format!("{RBAC}/v1"), "kind": kind, "metadata": {"name": name}}), rest)
        };
        let rules = json!({"rules": [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["delete"]}]});
        let account = pod["serviceAccountName"].as_str().unwrap_or("default");
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "delete-nodes"},
            "subjects": [{"kind": "ServiceAccount", "name": account, "namespace": namespace}],
        });
        self.apply(&object("ClusterRole", "delete-nodes", rules), "tester");
        self.apply(&object("ClusterRoleBinding", &format!("delete-nodes-{namespace}"), binding), "tester");
    }

    /// The same as anyone could who may write in that namespace, with no right outside it.
    #[track_caller]
    pub fn deploy_as_tenant(&self, workload: &Workload) {
        self.ensure_namespace(workload.namespace());
        self.apply(&workload.service, "tester");
        self.apply(&workload.deployment, "tester");
    }

    pub fn undeploy(&self, workload: &Workload) {
        self.delete(&path_of(&workload.deployment));
        self.delete(&path_of(&workload.service));
    }

    /// Reports the rollout as finished, as the Deployment controller would.
    pub fn finish_rollout(&self, workload: &Workload) {
        let path = path_of(&workload.deployment);
        let live = self.get(&path);
        let replicas = &live["spec"]["replicas"];
        let status = json!({
            "observedGeneration": live["metadata"]["generation"], "replicas": replicas,
            "updatedReplicas": replicas, "readyReplicas": replicas, "availableReplicas": replicas,
        });
        self.patch(&format!("{path}/status"), &json!({"status": status}));
    }
}
