//! Rendering and installing the operator's own chart.

use support::*;

pub const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/karpenter-crd-operator/deployments/karpenter-crd-operator";

pub fn in_repo(path: &str) -> String {
    repo(path).display().to_string()
}

/// `helm template`, which needs no cluster. `flags` may override the Kubernetes version.
pub fn template(helm: Helm, values: &Value, flags: &[&str]) -> Outcome {
    let home = scratch();
    let values = write_file(home.path().join("values.json"), values.to_string());
    let mut command = isolated(helm.program(), home.path());
    command.args(["template", OPERATOR, &in_repo("deploy/chart"), "-n", OPERATOR, "-f", &values]);
    Outcome::of(command.arg("--kube-version=1.34.0").args(flags))
}

pub fn render(values: &Value) -> Vec<Value> {
    parse_yaml(&template(Helm::V3, values, &[]).succeeds().stdout)
}

#[track_caller]
pub fn first_of<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("there is no {kind}"))
}

pub trait OperatorChart {
    /// Creates the Pod that the ReplicaSet controller would, and returns its path.
    fn create_operator_pod(&self) -> String;
}

impl OperatorChart for Cluster {
    fn create_operator_pod(&self) -> String {
        let template = self.get(DEPLOYMENT)["spec"]["template"].take();
        let identity =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "operator", "namespace": OPERATOR}});
        let pod = merged(template, identity);
        self.create(&pod);
        path_of(&pod)
    }
}
