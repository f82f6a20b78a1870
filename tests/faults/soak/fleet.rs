//! The objects of the soak, and what must hold of them. `version` is the API version that the running pods use.

use std::collections::BTreeMap;

use fastrand::Rng;
use support::*;

const CLAIMS: usize = 20;

/// The values of a NodePool that must last, whichever version it is read through.
struct Pool {
    cpu: u16,
    lifetime: &'static str,
}

impl Pool {
    fn spec(&self, version: &str) -> Value {
        let lifetime = json!({"expireAfter": self.lifetime});
        let place =
            if version == "v1" { json!({"template": {"spec": lifetime}}) } else { json!({"disruption": lifetime}) };
        json!({"spec": merged(place, json!({"limits": {"cpu": self.cpu.to_string()}}))})
    }
}

pub struct Fleet<'a> {
    cluster: &'a Cluster,
    pools: BTreeMap<String, Pool>,
    has_static_pool: bool,
    touches: u32,
}

impl<'a> Fleet<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, pools: BTreeMap::new(), has_static_pool: false, touches: 0 }
    }

    pub fn create_node_claims(&self, version: &str) {
        self.cluster.create_node_claims(version, CLAIMS);
    }

    pub fn edit_pool(&mut self, version: &str, random: &mut Rng) {
        let name = format!("pool-{}", random.u8(..6));
        let pool = Pool { cpu: random.u16(1..1000), lifetime: random.choice(["Never", "48h"]).unwrap() };
        self.cluster.apply(&merged(node_pool(version, &name), pool.spec(version)), "gitops");
        self.pools.insert(name, pool);
    }

    pub fn has_static_pool(&self) -> bool {
        self.has_static_pool
    }

    pub fn toggle_static_pool(&mut self) {
        if self.has_static_pool {
            self.cluster.delete(&path_of(&static_node_pool("static")));
        } else {
            self.cluster.create(&static_node_pool("static"));
        }
        self.has_static_pool = !self.has_static_pool;
    }

    /// The running controller can write, and no value is gone.
    pub fn assert_intact(&mut self, version: &str) {
        let launched = merged(node_claim(version, "launched"), json!({"metadata": {"finalizers": null}}));
        at_once(|| self.cluster.try_create(&launched));
        at_once(|| self.cluster.try_delete(&path_of(&launched)));

        // A touch first, since that is when a pruned value is lost for good.
        self.touches += 1;
        let patch = json!({"metadata": {"annotations": {"touched": self.touches.to_string()}}});
        let touch = |name: &str| at_once(|| self.cluster.try_patch(&path_of(&node_pool(version, name)), &patch));
        for (name, pool) in &self.pools {
            assert_holds(&touch(name), pool.spec(version));
        }
        if self.has_static_pool {
            assert_holds(&touch("static"), static_node_pool("static"));
        }
        let claims = self.cluster.list(&objects_path(NODECLAIMS, version));
        assert_eq!(claims.len(), CLAIMS);
        claims.iter().for_each(|claim| assert_holds(claim, node_claim(version, name_of(claim))));

        for crd in [NODEPOOLS, NODECLAIMS] {
            let listed = self.cluster.stored_versions(crd);
            let is_unlisted =
                |object: &Value| !listed.iter().any(|it| object["apiVersion"] == format!("karpenter.sh/{it}"));
            assert_eq!(self.cluster.stored(crd).into_iter().find(is_unlisted), None, "storedVersions is {listed:?}");
        }
    }

    pub fn assert_every_version_answers(&self) {
        for crd in CORE_CRDS {
            let versions = self.cluster.crd(crd)["spec"]["versions"].take();
            for version in items(&versions).iter().filter(|version| version["served"] == true) {
                at_once(|| self.cluster.try_get(&objects_path(crd, text(&version["name"]))));
            }
        }
    }
}

#[track_caller]
fn assert_holds(object: &Value, values: Value) {
    assert_eq!(merged(object.clone(), values), *object, "{} has lost a value", name_of(object));
}

/// A request that must succeed. Only the 429 of a server that is refilling its cache is tried again.
#[track_caller]
fn at_once(mut request: impl FnMut() -> Answer) -> Value {
    let answer = eventually("the API server takes the request", || match request() {
        Err(busy) if busy.code == 429 => Err(busy),
        answer => Ok(answer),
    });
    match answer {
        Ok(body) => body,
        Err(refusal) => panic!("the API server refused: {refusal}"),
    }
}
