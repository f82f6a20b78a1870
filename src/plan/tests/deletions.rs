//! What `audit` tells a person to run for a CRD that is being deleted.

use k8s_openapi::jiff::SignedDuration;
use serde_json::json;

use super::world::*;
use crate::model::command::Commands;
use crate::model::crd::Installed;
use crate::plan::health::{self, Examined, Listed};

fn command_after(minutes: i64, name: &str) -> String {
    let (cluster, mut document) = (World::running("1.8.0").snapshot().cluster, crd(name, &["v1"], &[]));
    document["metadata"]["deletionTimestamp"] = (cluster.now - SignedDuration::from_mins(minutes)).to_string().into();
    let live = Installed::new(document).unwrap();
    let holder = serde_json::from_value(json!({"name": "a", "namespace": "team", "finalizers": ["a.example/b"]}));
    let listed = Listed { count: 1, first_with_finalizers: Some(holder.unwrap()) };
    let lists = vec![(live.def.resource("v1"), Ok(listed))];
    let examined = Examined { live: &live, lists, services: None, sync: None };
    health::findings(&cluster, &examined, &Commands::default()).remove(0).command
}

#[test]
fn removing_finalizers_is_offered_only_after_half_an_hour_and_never_for_karpenter() {
    assert_eq!(command_after(29, "widgets.a.example"), "kubectl describe widgets.a.example a -n team");
    let patch = command_after(31, "widgets.a.example");
    assert!(patch.starts_with("kubectl patch widgets.a.example a ") && patch.contains("finalizers"), "{patch}");
    for name in [POOLS, OTHERS] {
        assert_eq!(command_after(10_000, name), format!("kubectl describe {name} a -n team"));
    }
}
