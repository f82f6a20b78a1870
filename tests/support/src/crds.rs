//! Installing CRDs without the operator, and judging the installed ones.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Api, Releases, eventually, items, name_of, text};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const NODEPOOLS: &str = "nodepools.karpenter.sh";
pub const NODECLAIMS: &str = "nodeclaims.karpenter.sh";
pub const NODEOVERLAYS: &str = "nodeoverlays.karpenter.sh";
pub const EC2NODECLASSES: &str = "ec2nodeclasses.karpenter.k8s.aws";
/// The CRDs of AWS's releases from 0.33 to 1.6.
pub const CORE_CRDS: [&str; 3] = [NODEPOOLS, NODECLAIMS, EC2NODECLASSES];

pub fn crd_path(name: &str) -> String {
    format!("{CRDS}/{name}")
}

/// The URL path of a CRD's objects in an API version.
pub fn objects_path(crd: &str, version: &str) -> String {
    let (plural, group) = crd.split_once('.').unwrap();
    format!("/apis/{group}/{version}/{plural}")
}

impl Api {
    #[track_caller]
    pub fn crd(&self, name: &str) -> Value {
        self.get(&crd_path(name))
    }

    pub fn stored_versions(&self, crd: &str) -> Vec<String> {
        items(&self.crd(crd)["status"]["storedVersions"]).iter().map(|version| text(version).into()).collect()
    }

    /// Creates a release's CRDs as they are, as the first `helm install` does.
    pub fn install_crds(&self, releases: &Releases, version: &str) {
        let crds = releases.crds(version);
        self.create_all(&crds);
        crds.iter().for_each(|crd| self.await_established(name_of(crd)));
    }

    pub fn await_established(&self, crd: &str) {
        eventually(&format!("{crd} is established"), || {
            let conditions = self.crd(crd)["status"]["conditions"].take();
            items(&conditions).iter().any(|it| it["type"] == "Established" && it["status"] == "True")
        });
    }

    /// The resourceVersion of every CRD but the operator's own. Equal before and after means no write.
    pub fn crd_revisions(&self) -> BTreeMap<String, String> {
        let all = self.try_list_metadata(CRDS).unwrap();
        let others = all.iter().filter(|metadata| !text(&metadata["name"]).starts_with("crdsyncs."));
        others.map(|metadata| (text(&metadata["name"]).into(), text(&metadata["resourceVersion"]).into())).collect()
    }

    /// Deletes every CRD but the operator's own, with their objects, so that another story can start.
    pub fn remove_crds(&self) {
        self.crd_revisions().keys().for_each(|name| self.delete(&crd_path(name)));
        eventually("the CRDs are gone", || self.crd_revisions().is_empty());
    }

    /// Whether the installed CRD has this one's spec, conversion aside. The error names the first difference.
    pub fn has_crd(&self, wanted: &Value) -> Result<(), String> {
        let name = name_of(wanted);
        let live = self.try_get(&crd_path(name)).map_err(|refusal| refusal.to_string())?;
        ["group", "scope", "versions", "names/kind", "names/categories", "names/shortNames"].iter().try_for_each(
            |field| {
                let [live, wanted] = [&live, wanted].map(|crd| crd["spec"].pointer(&format!("/{field}")));
                same(live.unwrap_or(&Value::Null), wanted.unwrap_or(&Value::Null))
                    .map_err(|difference| format!("{name} at spec/{field}{difference}"))
            },
        )
    }

    pub fn has_crds(&self, releases: &Releases, version: &str) -> Result<(), String> {
        releases.crds(version).iter().try_for_each(|crd| self.has_crd(crd))
    }

    #[track_caller]
    pub fn assert_crds(&self, releases: &Releases, version: &str) {
        assert_eq!(self.has_crds(releases, version), Ok(()), "the CRDs are not those of {version}");
    }

    #[track_caller]
    pub fn await_crds(&self, releases: &Releases, version: &str) {
        let crds = releases.crds(version);
        eventually(&format!("the CRDs are those of {version}"), || crds.iter().try_for_each(|crd| self.has_crd(crd)));
    }
}

/// Equality, but for the empty values that the server leaves out and its spelling of numbers.
fn same(live: &Value, wanted: &Value) -> Result<(), String> {
    let below = |key: &dyn std::fmt::Display, rest: String| format!("/{key}{rest}");
    match (live, wanted) {
        (Value::Object(left), Value::Object(right)) => {
            let mut keys = left.keys().chain(right.keys().filter(|key| !left.contains_key(*key)));
            keys.try_for_each(|key| same(&live[key], &wanted[key]).map_err(|rest| below(key, rest)))
        }
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => {
            (0..left.len()).try_for_each(|at| same(&left[at], &right[at]).map_err(|rest| below(&at, rest)))
        }
        (Value::Number(left), Value::Number(right)) if left.as_f64() == right.as_f64() => Ok(()),
        (Value::Null, Value::Bool(false)) => Ok(()),
        (Value::Null, Value::Array(none)) if none.is_empty() => Ok(()),
        (Value::Null, Value::Object(none)) if none.is_empty() => Ok(()),
        (Value::Null, Value::String(none)) if none.is_empty() => Ok(()),
        _ if live == wanted => Ok(()),
        _ => Err(format!(": has {:.200}, not {:.200}", live.to_string(), wanted.to_string())),
    }
}
