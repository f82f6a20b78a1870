//! Visits the objects of a resource, a few at a time. An object that is refused stops no other.

use std::cell::{Cell, RefCell};

use futures::{StreamExt as _, TryStreamExt as _, stream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::Executor;
use super::rewrite::NotRewritten;
use super::servers::CONNECTIONS;
use crate::cluster::{ApiError, Pages};
use crate::model::finding::Finding;
use crate::model::resource::{Metadata, ReadFailure, Resource, Revision};

/// How many refused objects are kept for the next try, and how many of those are named.
const KEPT: usize = 50;
const NAMED: usize = 10;

/// The objects that could not be written.
#[derive(Default)]
pub struct Refusals {
    kept: Vec<(ObjectMeta, Result<String, Finding>)>,
    pub count: usize,
    /// The conversion webhook's words, if it has turned one down.
    pub unconverted: Option<String>,
}

impl Refusals {
    /// Takes in how a visit ended. Fails with what concerns more than one object.
    pub fn note(&mut self, object: ObjectMeta, visit: Result<(), NotRewritten>) -> Result<(), ReadFailure> {
        let cause = match visit {
            Ok(()) | Err(NotRewritten::Gone) => return Ok(()),
            Err(NotRewritten::Failed(failure)) => return Err(failure),
            Err(NotRewritten::Refused(cause)) => Ok(cause),
            Err(NotRewritten::Unconverted(cause)) => Ok(self.unconverted.insert(cause).clone()),
            Err(NotRewritten::WouldChange(finding)) => Err(finding),
        };
        self.count += 1;
        if self.kept.len() < KEPT {
            self.kept.push((ObjectMeta { managed_fields: None, ..object }, cause));
            self.kept.sort_by_key(|(object, _)| key(object));
        }
        Ok(())
    }

    pub fn keys(&self) -> Vec<String> {
        self.kept.iter().map(|(object, _)| key(object)).collect()
    }

    pub fn are_all_kept(&self) -> bool {
        self.count == self.kept.len()
    }

    /// `refused` words the refusal of one object, given the server's own words.
    pub fn findings(&self, refused: impl Fn(&ObjectMeta, &str) -> Finding) -> Vec<Finding> {
        let finding = |(object, cause): &(ObjectMeta, Result<String, Finding>)| match cause {
            Ok(cause) => refused(object, cause),
            Err(finding) => finding.clone(),
        };
        let mut findings: Vec<_> = self.kept.iter().take(NAMED).map(finding).collect();
        if let Some(last) = findings.last().filter(|_| self.count > NAMED) {
            findings.push(last.for_the_rest("More objects are refused than are named here"));
        }
        findings
    }
}

/// `NAME` or `NAMESPACE/NAME`.
pub fn key(object: &ObjectMeta) -> String {
    let name = object.name.as_deref().unwrap_or_default();
    object.namespace.as_ref().map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

pub fn object_of(key: &str) -> ObjectMeta {
    let (namespace, name) =
        key.split_once('/').map_or((None, key), |(namespace, name)| (Some(namespace.to_owned()), name));
    ObjectMeta { namespace, name: Some(name.to_owned()), ..ObjectMeta::default() }
}

pub struct Swept {
    /// Of the list. An object that was written later may have been passed over.
    pub revision: Revision,
    pub listed: usize,
    /// How many visits succeeded.
    pub done: usize,
}

/// Calls `visit` with the metadata of each object that is `wanted`, and `progress` after each visit that succeeds.
pub async fn sweep(
    Executor { cluster, writing, .. }: Executor<'_>,
    resource: &Resource,
    refusals: &mut Refusals,
    wanted: impl Fn(&ObjectMeta) -> bool,
    visit: impl AsyncFn(&ObjectMeta) -> Result<(), NotRewritten>,
    progress: impl Fn(usize),
) -> Result<Swept, ReadFailure> {
    let (revision, listed, failure) = (Cell::new(None), Cell::new(0), RefCell::new(None));
    let pages = stream::try_unfold(Pages::new(cluster, resource.list().metadata()), async |mut pages| {
        let Some(page) = pages.next().await? else { return Ok::<_, ApiError>(None) };
        revision.set(revision.get().or(Some(page.revision)));
        listed.set(listed.get() + page.count());
        let mut objects = Vec::new();
        for object in page.items::<Metadata>() {
            let object = ObjectMeta { annotations: None, labels: None, ..object?.metadata };
            if wanted(&object) {
                objects.push(Ok::<_, ApiError>(object));
            }
        }
        Ok(Some((stream::iter(objects), pages)))
    });
    // After a failure no visit starts, and those under way finish: a visit may be two writes.
    let objects = pages.try_flatten().take_while(|_| std::future::ready(failure.borrow().is_none()));
    let visits = objects.map(async |object| {
        let object = object?;
        let _writing = writing.read().await;
        let visited = visit(&object).await;
        Ok::<_, ReadFailure>((object, visited))
    });
    let (mut visits, mut done) = (std::pin::pin!(visits.buffer_unordered(CONNECTIONS)), 0);
    while let Some(visited) = visits.next().await {
        if matches!(visited, Ok((_, Ok(())))) {
            done += 1;
            progress(done);
        }
        if let Err(cause) = visited.and_then(|(object, visited)| refusals.note(object, visited)) {
            failure.borrow_mut().get_or_insert(cause);
        }
    }
    match failure.take() {
        Some(failure) => Err(failure),
        None => Ok(Swept { revision: revision.get().unwrap_or_default(), listed: listed.get(), done }),
    }
}
