//! What Karpenter's webhook does to an object between v1beta1 and v1, in both directions.

use serde_json::{Value, json};

use super::{KUBELET_ANNOTATION, take, text};

pub fn convert(mut object: Value, api_version: &str) -> Value {
    if object["apiVersion"] != api_version {
        let to_v1 = api_version.ends_with("/v1");
        match (text(&object["kind"]), to_v1) {
            ("NodePool", true) => pool_to_v1(&mut object),
            ("NodePool", false) => pool_to_v1beta1(&mut object),
            ("NodeClaim", true) => {
                // Karpenter copies the lifetime of the NodePool that owns the claim.
                if object["metadata"]["ownerReferences"].is_array() {
                    object["spec"]["expireAfter"] = "720h".into();
                }
                claim_to_v1(&mut object, "/spec");
            }
            ("NodeClaim", false) => claim_to_v1beta1(&mut object, "/spec"),
            ("EC2NodeClass", true) => class_to_v1(&mut object),
            ("EC2NodeClass", false) => class_to_v1beta1(&mut object),
            _ => {}
        }
        object["apiVersion"] = api_version.into();
    }
    object
}

fn pool_to_v1(pool: &mut Value) {
    if let Some(expiry) = take(pool, "/spec/disruption/expireAfter") {
        pool["spec"]["template"]["spec"]["expireAfter"] = expiry;
    }
    if pool["spec"]["disruption"]["consolidationPolicy"] == "WhenUnderutilized" {
        pool["spec"]["disruption"]["consolidationPolicy"] = "WhenEmptyOrUnderutilized".into();
        pool["spec"]["disruption"]["consolidateAfter"] = "0s".into();
    }
    claim_to_v1(pool, "/spec/template/spec");
}

fn pool_to_v1beta1(pool: &mut Value) {
    if let Some(expiry) = take(pool, "/spec/template/spec/expireAfter") {
        pool["spec"]["disruption"]["expireAfter"] = expiry;
    }
    if pool["spec"]["disruption"]["consolidationPolicy"] == "WhenEmptyOrUnderutilized" {
        pool["spec"]["disruption"]["consolidationPolicy"] = "WhenUnderutilized".into();
        take(pool, "/spec/disruption/consolidateAfter");
    }
    claim_to_v1beta1(pool, "/spec/template/spec");
}

/// `spec` points at a NodeClaim's spec, which a NodePool has as its template.
fn claim_to_v1(object: &mut Value, spec: &str) {
    if let Some(kubelet) = take(object, &format!("{spec}/kubelet")) {
        object["metadata"]["annotations"][KUBELET_ANNOTATION] = kubelet.to_string().into();
    }
    if let Some(reference) = object.pointer_mut(&format!("{spec}/nodeClassRef"))
        && let Some(api_version) = take(reference, "/apiVersion")
    {
        reference["group"] = text(&api_version).split('/').next().into();
    }
}

fn claim_to_v1beta1(object: &mut Value, spec: &str) {
    let kubelet = take(object, &format!("/metadata/annotations/{}", KUBELET_ANNOTATION.replace('/', "~1")));
    let Some(spec) = object.pointer_mut(spec) else { return };
    // The server erases an object's managedFields if conversion leaves a field that the version lacks.
    for only_in_v1 in ["/expireAfter", "/terminationGracePeriod"] {
        take(spec, only_in_v1);
    }
    if let Some(kubelet) = kubelet {
        spec["kubelet"] = serde_json::from_str(text(&kubelet)).unwrap();
    }
    if let Some(group) = take(spec, "/nodeClassRef/group") {
        spec["nodeClassRef"]["apiVersion"] = format!("{}/v1beta1", text(&group)).into();
    }
}

const AMI_FAMILIES: [&str; 5] = ["AL2", "AL2023", "Bottlerocket", "Windows2019", "Windows2022"];

fn alias_of(family: &str) -> Value {
    json!([{"alias": format!("{}@latest", family.to_lowercase())}])
}

fn class_to_v1(class: &mut Value) {
    let family = AMI_FAMILIES.into_iter().find(|family| class["spec"]["amiFamily"] == *family);
    if let (Some(family), Value::Null) = (family, &class["spec"]["amiSelectorTerms"]) {
        take(class, "/spec/amiFamily");
        class["spec"]["amiSelectorTerms"] = alias_of(family);
    }
}

fn class_to_v1beta1(class: &mut Value) {
    if let Some(family) = AMI_FAMILIES.into_iter().find(|family| class["spec"]["amiSelectorTerms"] == alias_of(family))
    {
        take(class, "/spec/amiSelectorTerms");
        class["spec"]["amiFamily"] = family.into();
    }
}
