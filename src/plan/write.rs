//! One write of one CRD, and the request bodies that carry it out.

use std::rc::Rc;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::{Value, json};

use super::conversion::Conversion;
use crate::model::api::OPERATOR;
use crate::model::crd::installed::{APPLIED, HELM_NAME, HELM_NAMESPACE, HelmOwner, MANAGED_BY};
use crate::model::crd::{Definition, Installed, Labels, document, managed_fields};
use crate::model::version::Version;

#[derive(Clone, Debug)]
pub struct Write {
    pub def: Arc<Definition>,
    pub conversion: Conversion,
    pub live: Option<Rc<Installed>>,
    /// The release that `def` is of, or `None` if it is the installed CRD's own and stays.
    pub release: Option<Version>,
    pub owner: Option<HelmOwner>,
}

impl Write {
    /// Helm 4 applies without force, so under any other name our fields would fail the next `helm upgrade`.
    pub fn manager(&self) -> &'static str {
        let has_helm_owner = self.owner.is_some() || self.live.as_ref().is_some_and(|live| live.helm_owner().is_some());
        if has_helm_owner { "helm" } else { OPERATOR }
    }

    pub fn changes_schema(&self) -> bool {
        self.live.as_ref().is_none_or(|live| live.def.digest != self.def.digest)
    }

    pub fn changes_spec(&self) -> bool {
        self.changes_schema() || self.live.as_ref().is_some_and(|live| live.def.conversion != self.conversion.value)
    }

    pub fn is_needed(&self) -> bool {
        let within =
            |wanted: &Labels, present: &Labels| wanted.iter().all(|(key, value)| present.get(key) == Some(value));
        let [labels, annotations] = self.metadata();
        self.changes_spec()
            || !self
                .live
                .as_ref()
                .is_some_and(|live| within(&labels, &live.def.labels) && within(&annotations, &live.def.annotations))
    }

    /// Equal for writes that lead to the same CRD.
    pub fn goal(&self) -> String {
        format!("{} {} {:?}", self.def.digest, self.conversion.value, self.metadata())
    }

    /// The labels and annotations that the release ships with.
    fn shipped(&self) -> [Labels; 2] {
        self.release.as_ref().map(|_| [self.def.labels.clone(), self.def.annotations.clone()]).unwrap_or_default()
    }

    /// The labels and annotations that the CRD must have.
    fn metadata(&self) -> [Labels; 2] {
        let [mut labels, mut annotations] = self.shipped();
        if let Some(HelmOwner { name, namespace }) = self.owner.clone() {
            labels.insert(MANAGED_BY.into(), "Helm".into());
            annotations.extend([(HELM_NAME.into(), name), (HELM_NAMESPACE.into(), namespace)]);
        }
        [labels, annotations]
    }

    fn document(&self, mut meta: ObjectMeta) -> Value {
        let [labels, mut annotations] = self.metadata();
        annotations
            .extend(self.release.as_ref().map(|release| (APPLIED.into(), format!("{release} {}", self.def.digest))));
        meta.name = Some(self.def.name.clone());
        meta.labels.get_or_insert_default().extend(labels);
        meta.annotations.get_or_insert_default().extend(annotations);
        let mut spec = self.def.spec();
        spec["conversion"] = self.conversion.value.clone();
        document(json!(meta), spec)
    }

    /// The whole CRD as it will be afterwards.
    pub fn outcome(&self) -> Value {
        self.document(ObjectMeta {
            managed_fields: None,
            ..self.live.as_ref().map(|live| live.meta.clone()).unwrap_or_default()
        })
    }

    /// The `managedFields` that must be in place for the apply to give exactly [`Self::outcome`], if they are not.
    pub fn takeover(&self) -> Option<Vec<ManagedFieldsEntry>> {
        let live = self.live.as_ref()?;
        let mut claimed = json!({"spec": live.def.outline});
        claimed["spec"]["conversion"] = live.def.conversion.clone();
        for (section, shipped) in ["labels", "annotations"].into_iter().zip(self.shipped()) {
            for key in shipped.keys() {
                claimed["metadata"][section][key] = Value::Null;
            }
        }
        managed_fields::taken_over(live, self.manager(), &self.without_provided(claimed))
    }

    /// The body of the server-side apply, which holds only if the CRD is at `resource_version`.
    pub fn applied(&self, resource_version: &str) -> Value {
        let mut meta = ObjectMeta { resource_version: Some(resource_version.into()), ..ObjectMeta::default() };
        if let Some(live) = &self.live {
            // An apply removes what its manager applied before and leaves out now, and Helm shares our name.
            let holds =
                |path: &[&str]| managed_fields::has_applied(live, self.manager(), &[&["metadata"], path].concat());
            let repeated = |section: &str, present: &Labels| {
                Some(present.clone().into_iter().filter(|(key, _)| holds(&[section, key])).collect())
            };
            meta.uid = live.meta.uid.clone();
            meta.labels = repeated("labels", &live.def.labels);
            meta.annotations = repeated("annotations", &live.def.annotations);
            meta.finalizers = live.meta.finalizers.clone().filter(|_| holds(&["finalizers"]));
            meta.owner_references = live.meta.owner_references.clone().filter(|_| holds(&["ownerReferences"]));
        }
        self.without_provided(self.document(meta))
    }

    fn without_provided(&self, mut crd: Value) -> Value {
        let theirs = |path: &&&[&str]| {
            self.live.as_ref().is_some_and(|live| !managed_fields::has_applied(live, self.manager(), path))
        };
        for (last, parents) in self.conversion.provided.iter().filter(theirs).filter_map(|path| path.split_last()) {
            let parent = parents.iter().try_fold(&mut crd, |value, key| value.get_mut(key));
            parent.and_then(Value::as_object_mut).and_then(|parent| parent.remove(*last));
        }
        crd
    }
}
