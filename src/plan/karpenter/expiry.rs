//! When nodes expire. In v1beta1 only a NodePool says so, and in v1 each NodeClaim has its own `expireAfter`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;

use super::NODE_POOLS;
use crate::model::resource::Resource;
use crate::plan::ClusterState;

/// How long the nodes of each NodePool live, by its name. `None` is for ever.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PoolExpiries(BTreeMap<String, Option<Duration>>);

impl PoolExpiries {
    /// The NodePools, where a move between v1beta1 and v1 is possible at all.
    pub fn to_read(cluster: &ClusterState) -> Option<Resource> {
        let pools = &cluster.installed.get(NODE_POOLS).filter(|_| cluster.is_karpenter())?.def;
        pools.objects().filter(|_| pools.serves("v1beta1") || cluster.spec.allows_downgrade())
    }

    pub fn of(pools: &[Value]) -> Self {
        let entry = |pool: &Value| {
            let places = ["/spec/template/spec/expireAfter", "/spec/disruption/expireAfter"];
            let lifetime = places.iter().find_map(|place| pool.pointer(place)).and_then(lifetime);
            Some((pool["metadata"]["name"].as_str()?.to_owned(), lifetime))
        };
        Self(pools.iter().filter_map(entry).collect())
    }

    /// What conversion to v1 gives a NodeClaim.
    pub fn of_claim(&self, claim: &Value) -> Option<Duration> {
        *self.0.get(claim["metadata"]["labels"]["karpenter.sh/nodepool"].as_str()?)?
    }
}

/// Reads an `expireAfter` such as `720h` or `1h30m`. `None` for `Never`.
pub fn lifetime(expire_after: &Value) -> Option<Duration> {
    let duration: k8s_openapi::jiff::SignedDuration = expire_after.as_str()?.parse().ok()?;
    duration.try_into().ok()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_lifetime_is_the_same_however_it_is_spelt() {
        for text in ["90m", "1h30m", "1h30m0s", "5400s"] {
            assert_eq!(lifetime(&json!(text)), Some(Duration::from_secs(5400)), "{text}");
        }
        assert_eq!(lifetime(&json!("Never")), None);
    }
}
