//! What Karpenter 1.0's webhook does to an object between v1beta1 and v1, in both directions, losses included.
//! `tests/karpenter` compares this with the real one.

mod node_class;
mod node_pool;
mod spelling;

use serde_json::Value;

use super::{take, text};

/// Converts an object. A NodeClaim is taken to have no NodePool.
pub fn convert(object: Value, api_version: &str) -> Value {
    convert_in_pool(object, api_version, None)
}

/// `pool` is the v1 NodePool that [`node_pool_of`] names, if it exists. A NodeClaim gets its `expireAfter` from there.
pub fn convert_in_pool(mut object: Value, api_version: &str, pool: Option<&Value>) -> Value {
    if object["apiVersion"] == api_version {
        return object;
    }
    let to_v1 = api_version.ends_with("/v1");
    if !to_v1 {
        take_annotation(&mut object, "karpenter.sh/stored-version-migrated");
    }
    spelling::respell(&mut object);
    match (text(&object["kind"]), to_v1) {
        ("NodePool", true) => node_pool::pool_to_v1(&mut object),
        ("NodePool", false) => node_pool::pool_to_v1beta1(&mut object),
        ("NodeClaim", true) => node_pool::claim_to_v1(&mut object, pool),
        ("NodeClaim", false) => node_pool::claim_to_v1beta1(&mut object),
        ("EC2NodeClass", true) => node_class::to_v1(&mut object),
        ("EC2NodeClass", false) => node_class::to_v1beta1(&mut object),
        _ => {}
    }
    object["apiVersion"] = api_version.into();
    object
}

/// The name of a NodeClaim's NodePool, or "".
pub fn node_pool_of(claim: &Value) -> &str {
    text(&claim["metadata"]["labels"]["karpenter.sh/nodepool"])
}

fn annotate(object: &mut Value, name: &str, value: &str) {
    object["metadata"]["annotations"][name] = value.into();
}

fn take_annotation(object: &mut Value, name: &str) -> Option<String> {
    let annotations = object["metadata"].get_mut("annotations")?.as_object_mut()?;
    let value = annotations.remove(name)?;
    if annotations.is_empty() {
        take(object, "/metadata/annotations");
    }
    Some(text(&value).into())
}
