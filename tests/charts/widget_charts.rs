//! Small charts of the made-up add-on, for stories that need no real one.

use support::*;

/// A value of every release, which must never show.
pub const PASSWORD: &str = "s3cret-of-the-release";

/// Its CRD has these fields, and its workload has the chart's label and always the same image.
pub fn widget_chart(version: &str, fields: &[&str]) -> Chart {
    let chart = Chart::new("widgets", version);
    chart.write("crds/widgets.yaml", widget_crd_with(&["v1"], fields).to_string());
    chart.write("values.yaml", format!("password: {PASSWORD}"));
    chart.write("templates/workload.yaml", labelled_controller(version).to_string());
    chart
}

pub fn labelled_controller(version: &str) -> Value {
    let labels = json!({"helm.sh/chart": format!("widgets-{version}")});
    merged(widget_controller("9.0.0").deployment, json!({"metadata": {"labels": labels}}))
}

pub fn chart_spec(url: &str) -> Value {
    json!({"deployment": {"namespace": "widgets", "name": "widgets"}, "source": {"url": url, "chart": "widgets"}})
}

pub fn widget_fields(cluster: &Cluster) -> Vec<String> {
    let schema = cluster.crd(WIDGETS)["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
    schema["properties"]["spec"]["properties"].as_object().unwrap().keys().cloned().collect()
}

/// `sync` or `plan` with a spec in a file, and no way to any other source.
pub fn with_spec(cluster: &Cluster, command: &str, spec: Value, args: &[&str]) -> Outcome {
    cluster.cli_without_source(command).args(&["-f", &cluster.spec_file(spec)]).args(args).output()
}

pub fn with_release(cluster: &Cluster, command: &str, release: &str) -> Outcome {
    cluster.cli_without_source(command).args(&["--release", release]).output()
}

pub fn start_operator(cluster: &Cluster) -> Operator {
    cluster.operator(Releases::samples()).args(&["--no-default-crdsync", "--log-level=debug"]).start()
}
