//! Has the API server store one object again, with no value passing through us.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use k8s_openapi::api::admissionregistration::v1::MutatingWebhookConfiguration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ManagedFieldsEntry, ObjectMeta};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Executor;
use super::servers::{Expected, SERVER_DEADLINE, Servers};
use crate::cluster::{ApiError, Call, Cluster, Failure};
use crate::model::crd::path::{self, Path};
use crate::model::crd::{Installed, items, managed_fields};
use crate::model::finding::{Finding, Reason, named};
use crate::model::progress::{Listener, Progress};
use crate::model::resource::{Metadata, ReadFailure, Resource, Revision, revision};
use crate::plan::Losses;
use crate::plan::check::AcceptedLosses;

/// For an object that its controller keeps writing to.
const TRIES: usize = 8;

/// Why an object was not rewritten.
pub enum NotRewritten {
    Gone,
    /// It concerns this object alone, in the server's words.
    Refused(String),
    /// The conversion webhook turned it down, as it may do with this object or with all.
    Unconverted(String),
    /// A mutating webhook would change its values.
    WouldChange(Finding),
    /// It concerns every object.
    Failed(ReadFailure),
}

impl From<Finding> for NotRewritten {
    fn from(finding: Finding) -> Self {
        Self::Failed(ReadFailure::Other(finding))
    }
}

pub struct Rewriter<'a> {
    servers: Servers<'a>,
    objects: Resource,
    /// A write through `/status` is faster, and nothing can make it change the spec.
    has_status: bool,
    status_may_be_mutated: bool,
    losses: Losses,
    accepted_losses: RefCell<AcceptedLosses>,
    listener: Listener<'a>,
    /// The server has been seen to erase an object's `managedFields`.
    is_erasing: Cell<bool>,
    /// The revisions that objects had after our writes.
    written: RefCell<HashSet<Revision>>,
}

impl<'a> Rewriter<'a> {
    pub async fn new(executor: Executor<'a>, live: &Installed, objects: &Resource) -> Result<Self, Finding> {
        let no_version =
            || Finding::new(Reason::CRDRejected, format!("{} serves no version", live.def.name), "Serve one");
        let expected = Expected::new(&live.def, live.spec_revision()).ok_or_else(no_version)?;
        let (servers, status_may_be_mutated) = tokio::join!(
            Servers::all_up_to_date(executor.cluster, expected),
            status_may_be_mutated(executor.cluster, objects)
        );
        Ok(Self {
            servers: servers?,
            objects: objects.clone(),
            has_status: live.def.version(&objects.version).is_some_and(|version| version.has_status()),
            status_may_be_mutated,
            losses: Losses::new(executor.snapshot, &live.def, "a mutating webhook that its rewrite sets off".into())
                .by_change(),
            accepted_losses: RefCell::default(),
            listener: executor.listener,
            is_erasing: Cell::new(false),
            written: RefCell::default(),
        })
    }

    pub fn has_written(&self, object: &ObjectMeta) -> bool {
        self.written.borrow().contains(&revision(object.resource_version.as_deref()))
    }

    pub fn title(&self, object: &ObjectMeta) -> String {
        named(&self.objects.kind, object.namespace.as_deref(), object.name.as_deref().unwrap_or_default())
    }

    /// An empty patch makes the server read the object, convert it and store it.
    ///
    /// To keep `managedFields`, the server also converts the object back to each entry's version. If that fails, as when
    /// the webhook goes down after the server's cache was filled, it stores the object without any entry and reports
    /// success. Entries of the storage version need no conversion, so they are put back as such, and from then on that
    /// patch is the rewrite.
    pub async fn rewrite(&self, listed: &ObjectMeta) -> Result<(), NotRewritten> {
        let current = [self.objects.api_version()];
        if self.is_erasing.get() {
            match self.fix_managed_fields(listed, &current).await {
                // Outside /status, a default that conversion left out is filled in, which an immutable spec refuses.
                Ok(false) | Err(NotRewritten::Refused(_) | NotRewritten::WouldChange(_)) => {}
                done => return done.map(drop),
            }
        }
        let patch = self.merge(listed, &json!({}));
        let patch = if self.has_status { patch.status() } else { patch };
        if !self.has_status || self.status_may_be_mutated {
            self.try_out(listed, &patch).await?;
        }
        let after = self.write(listed, patch).await?;
        if after.managed_fields.is_none()
            && after.uid == listed.uid
            && let Some(entries) = managed_fields::fixed(entries_of(listed), &current, &current[0])
        {
            self.is_erasing.set(true);
            self.set_managed_fields(&ObjectMeta { resource_version: None, ..listed.clone() }, entries).await?;
        }
        Ok(())
    }

    /// Moves the entries of versions other than `known` to the one that objects are read through. Says whether there were any.
    pub async fn fix_managed_fields(&self, listed: &ObjectMeta, known: &[String]) -> Result<bool, NotRewritten> {
        let mut object = listed.clone();
        for _ in 1..TRIES {
            let Some(entries) = managed_fields::fixed(entries_of(&object), known, &self.objects.api_version()) else {
                return Ok(false);
            };
            match self.set_managed_fields(&object, entries).await {
                Err(NotRewritten::Refused(cause)) => {
                    let current = self.current(listed).await?;
                    if current.resource_version == object.resource_version {
                        return Err(NotRewritten::Refused(cause));
                    }
                    object = current;
                }
                answer => return answer.map(|()| true),
            }
        }
        Err(NotRewritten::Refused("it keeps changing".into()))
    }

    /// The object's metadata as it is now.
    pub async fn current(&self, object: &ObjectMeta) -> Result<ObjectMeta, NotRewritten> {
        Ok(self.get::<Metadata>(self.get_call(object).metadata()).await?.metadata)
    }

    async fn set_managed_fields(
        &self,
        object: &ObjectMeta,
        entries: Vec<ManagedFieldsEntry>,
    ) -> Result<(), NotRewritten> {
        let mut patch = json!({"metadata": {"uid": object.uid, "managedFields": entries}});
        if let Some(version) = &object.resource_version {
            patch["metadata"]["resourceVersion"] = version.as_str().into();
        }
        let patch = self.merge(object, &patch);
        self.try_out(object, &patch).await?;
        self.write(object, patch).await.map(drop)
    }

    /// Fails if a dry run of the patch changes a value that was not given up.
    async fn try_out(&self, object: &ObjectMeta, patch: &Call) -> Result<(), NotRewritten> {
        for _ in 0..TRIES {
            let mut before: Value = self.get(self.get_call(object)).await?;
            let after: Value = self.patch(object, patch.clone().dry_run()).await?;
            if before["metadata"]["resourceVersion"] != after["metadata"]["resourceVersion"] {
                continue;
            }
            if let Some(metadata) = before["metadata"].as_object_mut() {
                metadata.retain(|key, _| key != "managedFields" && key != "generation");
            }
            let way_around = "Exempt the object from that webhook";
            let problem = self.losses.problem_with(path::changed(&before, &after, &Path::default()), way_around);
            match problem.map(|problem| problem.about(Reason::ValueWouldBeLost, &self.title(object))) {
                Some(notice) if notice.reason == Reason::LossAccepted => self.accepted_losses.borrow_mut().add(notice),
                Some(finding) => return Err(NotRewritten::WouldChange(finding)),
                None => {}
            }
            return Ok(());
        }
        Err(NotRewritten::Refused("it keeps changing".into()))
    }

    async fn write(&self, object: &ObjectMeta, patch: Call) -> Result<ObjectMeta, NotRewritten> {
        let after = self.patch::<Metadata>(object, patch.metadata()).await?.metadata;
        self.written.borrow_mut().insert(revision(after.resource_version.as_deref()));
        Ok(after)
    }

    /// Admission may refuse with any code and any words, 404 included. A read passes no admission, so only it tells
    /// whether the object is gone, or whether more is wrong than this one object.
    async fn patch<T: DeserializeOwned>(&self, object: &ObjectMeta, call: Call) -> Result<T, NotRewritten> {
        match self.servers.read(&call.with("timeout", format!("{}s", SERVER_DEADLINE.as_secs()))).await? {
            Ok(answer) => Ok(answer),
            Err(error) if matches!(error.failure, Failure::Forbidden | Failure::Conversion) => Err(failed(error)),
            Err(error) => {
                self.current(object).await?;
                Err(NotRewritten::Refused(error.message))
            }
        }
    }

    async fn get<T: DeserializeOwned>(&self, call: Call) -> Result<T, NotRewritten> {
        self.servers.read(&call).await?.map_err(|error| match error.failure {
            Failure::NotFound => NotRewritten::Gone,
            _ => failed(error),
        })
    }

    fn get_call(&self, object: &ObjectMeta) -> Call {
        self.objects.get(object.name.as_deref().unwrap_or_default()).within(object.namespace.as_deref())
    }

    fn merge(&self, object: &ObjectMeta, patch: &Value) -> Call {
        self.objects.merge(object.name.as_deref().unwrap_or_default(), patch).within(object.namespace.as_deref())
    }
}

/// However its work ends, the values that it has let go are told.
impl Drop for Rewriter<'_> {
    fn drop(&mut self) {
        for notice in self.accepted_losses.get_mut().notices(&self.objects.kind) {
            (self.listener)(Progress::LossAccepted(notice));
        }
    }
}

fn failed(error: ApiError) -> NotRewritten {
    if error.is_refused_conversion() {
        NotRewritten::Unconverted(error.message)
    } else {
        NotRewritten::Failed(error.into())
    }
}

fn entries_of(object: &ObjectMeta) -> &[ManagedFieldsEntry] {
    object.managed_fields.as_deref().unwrap_or_default()
}

/// Few mutating webhooks are asked about `/status`, and without one, a dry run of each object would only cost time.
async fn status_may_be_mutated(cluster: &Cluster, objects: &Resource) -> bool {
    let Ok(all) = cluster.all::<Value>(Resource::of::<MutatingWebhookConfiguration>().list()).await else {
        return true;
    };
    let plural = &objects.plural;
    let resources = ["*/*".into(), "*/status".into(), format!("{plural}/*"), format!("{plural}/status")];
    let mut rules = all.iter().flat_map(|one| items(&one["webhooks"])).flat_map(|webhook| items(&webhook["rules"]));
    rules.any(|rule| {
        items(&rule["apiGroups"]).iter().any(|group| group == "*" || *group == objects.group)
            && items(&rule["resources"]).iter().any(|named| resources.iter().any(|resource: &String| named == resource))
    })
}
