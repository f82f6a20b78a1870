//! One write of one CRD, and the request bodies that carry it out.

use std::rc::Rc;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde_json::{Value, json};

use super::conversion::{self, Conversion};
use super::{Snapshot, ownership};
use crate::model::api::OPERATOR;
use crate::model::crd::installed::{HELM_NAME, HELM_NAMESPACE, HelmOwner, MANAGED_BY};
use crate::model::crd::records::{self, UndoneWrite};
use crate::model::crd::{Definition, Installed, Labels, TakenVersion, managed_fields, sha256, titled};
use crate::model::finding::{Finding, Reason};
use crate::model::resource::Resource;
use crate::model::version::Version;

/// What the written spec is.
#[derive(Clone, Debug)]
pub enum Stage {
    /// That release's.
    Final(Version),
    /// A step on the way to that release's.
    Unfinished(Version),
    /// The installed one, which is newer and stays.
    Kept,
    /// The one from before a write that is taken back.
    Restored { earlier: Rc<Installed>, undone: Option<UndoneWrite> },
}

#[derive(Clone, Debug)]
pub struct Write {
    pub def: Arc<Definition>,
    pub live: Option<Rc<Installed>>,
    pub(super) conversion: Conversion,
    pub(super) owner: Option<HelmOwner>,
    stage: Stage,
    chart: Option<String>,
}

impl Write {
    pub(super) fn new(
        snapshot: &Snapshot,
        live: Option<&Rc<Installed>>,
        def: Arc<Definition>,
        conversion: Conversion,
        stage: Stage,
    ) -> Self {
        let owner = ownership::helm_owner(snapshot, live.map(|live| &**live));
        Self { def, live: live.cloned(), conversion, owner, stage, chart: snapshot.chart().map(str::to_owned) }
    }

    /// The write that puts back the CRD from before this one. `None` for a CRD that this one created.
    pub fn reversed(&self, current: Rc<Installed>, undone: Option<UndoneWrite>) -> Option<Self> {
        let earlier = self.live.clone()?;
        // A version that has become a stored one cannot go, and objects may be in it already.
        let added = current.stored_versions.iter().filter(|stored| earlier.def.version(stored).is_none());
        let added: Vec<_> = added.map(|name| TakenVersion { name: name.clone(), served: true }).collect();
        let def = Arc::new(earlier.def.with_versions(&current.def, &added, earlier.def.storage()).ok()?);
        let conversion = Conversion::exactly(earlier.def.conversion.clone());
        Some(Self {
            def,
            live: Some(current),
            conversion,
            owner: self.owner.clone(),
            stage: Stage::Restored { earlier, undone },
            chart: None,
        })
    }

    /// The release that it writes, unless the spec stays as it is.
    pub fn release(&self) -> Option<&Version> {
        match &self.stage {
            Stage::Final(release) | Stage::Unfinished(release) => Some(release),
            Stage::Kept | Stage::Restored { .. } => None,
        }
    }

    /// Helm 4 applies without force, so under any other name our fields would fail the next `helm upgrade`.
    pub fn manager(&self) -> &'static str {
        let has_helm_owner = self.owner.is_some() || self.live.as_ref().is_some_and(|live| live.helm_owner().is_some());
        if has_helm_owner { "helm" } else { OPERATOR }
    }

    pub fn changes_schema(&self) -> bool {
        self.live.as_ref().is_none_or(|live| live.def.digest != self.def.digest)
    }

    pub fn changes_conversion(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.def.conversion != self.conversion.value)
    }

    pub fn changes_spec(&self) -> bool {
        self.changes_schema() || self.changes_conversion()
    }

    pub fn moves_storage(&self) -> bool {
        self.live.as_ref().is_some_and(|live| live.def.storage() != self.def.storage())
    }

    pub(super) fn removes_version_or_webhook(&self) -> bool {
        self.live.as_ref().is_some_and(|live| {
            live.def.versions.iter().any(|version| self.def.version(&version.name).is_none())
                || (live.def.has_webhook() && !self.conversion.is_webhook())
        })
    }

    /// The lists that must go on working if they worked before. None for a write that cannot break one.
    pub fn lists_to_keep(&self) -> Vec<Resource> {
        let Some(live) = &self.live else { return Vec::new() };
        if !self.removes_version_or_webhook() && !self.moves_storage() && !self.changes_conversion() {
            return Vec::new();
        }
        // A webhook that is new may come only with the new pods. The old ones use the version that they store.
        let awaits_pods =
            self.conversion.is_webhook() && !conversion::is_same_webhook(&live.def.conversion, &self.conversion.value);
        let kept = live
            .def
            .served()
            .filter(|version| self.def.serves(version) && (!awaits_pods || *version == live.def.storage()));
        kept.map(|version| live.def.resource(version)).collect()
    }

    pub(super) fn lacks_helm_owner(&self) -> bool {
        self.lacks(self.helm_metadata())
    }

    pub(super) fn lacks_shipped_metadata(&self) -> bool {
        self.lacks(self.metadata())
    }

    fn lacks(&self, [labels, annotations]: [Labels; 2]) -> bool {
        let has = |present: &Labels, wanted: &Labels| wanted.iter().all(|(key, value)| present.get(key) == Some(value));
        !self
            .live
            .as_ref()
            .is_some_and(|live| has(&live.def.labels, &labels) && has(&live.def.annotations, &annotations))
    }

    /// A digest that is equal for writes which lead to the same CRD.
    pub fn goal(&self) -> String {
        sha256(json!([self.def.digest, self.conversion.value, self.metadata()]).to_string().as_bytes())
    }

    /// A digest of the write and of what could make it go otherwise: the CRD before it, and the controller's pods.
    pub fn attempt(&self, snapshot: &Snapshot) -> String {
        let before = self.live.as_ref().map(|live| json!([live.def.digest, live.def.conversion]));
        let pods = snapshot.workload().map(|workload| format!("{:?} {:?}", workload.revision, workload.rollout));
        sha256(json!([self.goal(), before, pods]).to_string().as_bytes())
    }

    /// The labels and annotations that the release ships with.
    fn shipped(&self) -> [Labels; 2] {
        self.release().map(|_| [self.def.labels.clone(), self.def.annotations.clone()]).unwrap_or_default()
    }

    fn helm_metadata(&self) -> [Labels; 2] {
        let Some(HelmOwner { name, namespace }) = self.owner.clone() else { return Default::default() };
        [
            [(MANAGED_BY.into(), "Helm".into())].into(),
            [(HELM_NAME.into(), name), (HELM_NAMESPACE.into(), namespace)].into(),
        ]
    }

    /// The labels and annotations that the CRD must have.
    fn metadata(&self) -> [Labels; 2] {
        let ([mut labels, mut annotations], [helm_labels, helm_annotations]) = (self.shipped(), self.helm_metadata());
        labels.extend(helm_labels);
        annotations.extend(helm_annotations);
        [labels, annotations]
    }

    /// Those of our own annotations that the CRD has afterwards.
    fn records(&self) -> Labels {
        let recorded = |crd: &Installed| Some((crd.written_for()?, crd.last_applied()?.chart, crd.is_unfinished()));
        let (written_for, undone) = match &self.stage {
            Stage::Final(release) => (Some((release.clone(), self.chart.clone(), false)), None),
            Stage::Unfinished(release) => (Some((release.clone(), self.chart.clone(), true)), None),
            Stage::Kept => (self.live.as_deref().and_then(recorded), None),
            Stage::Restored { earlier, undone } => (recorded(earlier), undone.as_ref()),
        };
        let mut all = Labels::new();
        if let Some((release, chart, is_unfinished)) = written_for {
            all.insert(records::APPLIED.into(), format!("{release} {}", self.def.digest));
            all.extend(chart.map(|chart| (records::CHART.into(), chart)));
            if is_unfinished {
                all.insert(records::UNFINISHED.into(), "true".into());
            }
        }
        all.extend(undone.map(|undone| (records::UNDONE.into(), json!(undone).to_string())));
        all.extend(self.proof().map(|proof| (records::MIGRATED.into(), json!(proof).to_string())));
        all
    }

    /// A proof outlives our own write if that leaves the storage version alone, and adds no version for objects to be in.
    fn proof(&self) -> Option<records::MigrationProof> {
        let live = self.live.as_ref()?;
        let adds_version = self.def.versions.iter().any(|version| live.def.version(&version.name).is_none());
        if self.moves_storage()
            || adds_version
            || self.def.versions.len() == 1
            || matches!(self.stage, Stage::Restored { .. })
        {
            return None;
        }
        let mut proof = live.proof()?;
        if proof.generation == live.spec_revision().generation && self.changes_spec() {
            proof.generation += 1;
        }
        Some(proof)
    }

    /// The CRD, with nothing of its spec but the conversion.
    fn document(&self, mut meta: ObjectMeta) -> Value {
        let [labels, annotations] = self.metadata();
        meta.name = Some(self.def.name.clone());
        meta.labels.get_or_insert_default().extend(labels);
        let all = meta.annotations.get_or_insert_default();
        all.extend(annotations);
        all.retain(|key, _| !records::ALL.contains(&key.as_str()));
        all.extend(self.records());
        json!({"metadata": meta, "spec": {"conversion": self.conversion.value}})
    }

    /// The whole CRD as it will be afterwards. Without `managed_fields`, the server goes on from those that it has.
    pub fn outcome(&self, managed_fields: Option<Vec<ManagedFieldsEntry>>) -> String {
        let meta = self.live.as_ref().map(|live| live.meta.clone()).unwrap_or_default();
        self.def.document_text(&self.document(ObjectMeta { managed_fields, ..meta }))
    }

    /// Whether a plain update will do, which costs the API server less than half of a takeover and an apply. It will not
    /// where Helm 4 may apply next, or where parts of a webhook's settings must stay with whoever has set them.
    pub fn may_be_an_update(&self) -> bool {
        let has_no_webhook = self.live.as_ref().is_some_and(|live| !live.def.has_webhook());
        has_no_webhook && !self.conversion.is_webhook() && self.manager() == OPERATOR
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
        let kept = self.records();
        for key in
            records::ALL.into_iter().filter(|key| live.def.annotations.contains_key(*key) && !kept.contains_key(*key))
        {
            claimed["metadata"]["annotations"][key] = Value::Null;
        }
        managed_fields::taken_over(live, self.manager(), &self.without_provided(claimed))
    }

    /// The body of the server-side apply, which holds only if the CRD is at `resource_version`.
    pub fn applied(&self, resource_version: &str) -> String {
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
            if holds(&["finalizers"]) {
                meta.finalizers = live.meta.finalizers.clone();
            }
            if holds(&["ownerReferences"]) {
                meta.owner_references = live.meta.owner_references.clone();
            }
        }
        self.def.document_text(&self.without_provided(self.document(meta)))
    }

    fn without_provided(&self, mut crd: Value) -> Value {
        let Some(live) = &self.live else { return crd };
        for path in
            self.conversion.provided.iter().filter(|path| !managed_fields::has_applied(live, self.manager(), path))
        {
            if let Some((last, parents)) = path.split_last()
                && let Some(Value::Object(parent)) = parents.iter().try_fold(&mut crd, |value, key| value.get_mut(key))
            {
                parent.remove(*last);
            }
        }
        crd
    }
}

pub fn undone(crd: &str, cause: &str) -> Finding {
    let remedy = format!(
        "Fix the cause; the write is tried again when the release, the CRD or the Deployment changes, or after \
         `kubectl annotate crd {crd} {}-`",
        records::UNDONE
    );
    Finding::about(
        Reason::WriteUndone,
        &titled(crd),
        format!("was put back as it was, since our write broke a list: {cause}"),
        remedy,
    )
}
