//! AWS's EC2NodeClass. v1beta1 chooses an image by `amiFamily`, and v1 by an alias such as `al2023@latest`.

use serde_json::{Value, json};

use super::{annotate, take_annotation};
use crate::{take, text};

const FAMILIES_WITH_AN_ALIAS: [&str; 5] = ["AL2", "AL2023", "Bottlerocket", "Windows2019", "Windows2022"];
const PINNED_VERSION_ANNOTATION: &str = "compatibility.karpenter.k8s.aws/v1-alias-version";
/// v1 has no family Ubuntu. This lists what conversion has made up in its place.
const UBUNTU_ANNOTATION: &str = "compatibility.karpenter.k8s.aws/v1beta1-ubuntu";

pub fn to_v1(class: &mut Value) {
    let version = take_annotation(class, PINNED_VERSION_ANNOTATION).unwrap_or_else(|| "latest".into());
    let family = text(&class["spec"]["amiFamily"]).to_string();
    if family == "Ubuntu" {
        replace_ubuntu(class);
    } else if FAMILIES_WITH_AN_ALIAS.contains(&family.as_str()) && class["spec"]["amiSelectorTerms"].is_null() {
        take(class, "/spec/amiFamily");
        class["spec"]["amiSelectorTerms"] = json!([{"alias": format!("{}@{version}", family.to_lowercase())}]);
    }
}

pub fn to_v1beta1(class: &mut Value) {
    take(class, "/spec/kubelet");
    if let Some(made_up) = take_annotation(class, UBUNTU_ANNOTATION) {
        restore_ubuntu(class, &made_up);
    }
    let alias = text(&class["spec"]["amiSelectorTerms"][0]["alias"]).to_string();
    let Some((name, version)) = alias.split_once('@') else { return };
    take(class, "/spec/amiSelectorTerms");
    if class["spec"]["amiFamily"].is_null() {
        class["spec"]["amiFamily"] = FAMILIES_WITH_AN_ALIAS.into_iter().find(|it| it.eq_ignore_ascii_case(name)).into();
    }
    if version != "latest" {
        annotate(class, PINNED_VERSION_ANNOTATION, version);
    }
}

fn replace_ubuntu(class: &mut Value) {
    let spec = &mut class["spec"];
    let mut made_up = vec!["amiFamily"];
    spec["amiFamily"] = "AL2".into();
    if spec["blockDeviceMappings"].is_null() {
        made_up.push("blockDeviceMappings");
        let ebs = json!({"encrypted": true, "volumeType": "gp3", "volumeSize": "20Gi"});
        spec["blockDeviceMappings"] = json!([{"deviceName": "/dev/sda1", "rootVolume": true, "ebs": ebs}]);
    }
    if spec["amiSelectorTerms"].is_null() {
        made_up.push("incompatible");
        spec["amiSelectorTerms"] = json!([{"id": "ami-placeholder"}]);
    }
    annotate(class, UBUNTU_ANNOTATION, &made_up.join(","));
}

fn restore_ubuntu(class: &mut Value, made_up: &str) {
    class["spec"]["amiFamily"] = "Ubuntu".into();
    if made_up.contains("blockDeviceMappings") {
        take(class, "/spec/blockDeviceMappings");
    }
    if made_up.contains("incompatible") {
        take(class, "/spec/amiSelectorTerms");
    }
}
