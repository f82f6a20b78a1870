//! Questions about stored objects, and their answers.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;

use crate::model::crd::Installed;
use crate::model::finding::{Finding, Reason};
use crate::model::resource::{ReadFailure, Resource, Revision};
use crate::model::version::Version;

/// How many objects one check names. The rest are counted.
const NAMED: usize = 10;

/// What is wrong with an object, in words that follow its name, and what to do about it.
#[derive(Clone)]
pub struct Problem {
    predicate: String,
    remedy: String,
    is_accepted: bool,
}

impl Problem {
    pub fn new(predicate: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { predicate: predicate.into(), remedy: remedy.into(), is_accepted: false }
    }

    /// A loss that `spec.acceptLoss` allows. The object passes its check, and is named in a notice.
    pub fn accepted_loss(predicate: String) -> Self {
        let remedy = "Remove the entry once the change is done, so that it allows no later loss";
        Self { is_accepted: true, ..Self::new(predicate, remedy) }
    }

    pub fn about(self, reason: Reason, object: &str) -> Finding {
        let reason = if self.is_accepted { Reason::LossAccepted } else { reason };
        Finding::about(reason, object, self.predicate, self.remedy)
    }
}

/// What follows when an object fails a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    BlockWrites,
    /// The same, and since the write itself would cost the object a value, changes are watched until it is done.
    GuardWrite,
    /// The CRD's objects are not rewritten, and no CRD is written.
    BlockMigration,
    Fault,
    Warning,
    Notice,
    FixManagedFields,
}

impl Effect {
    pub fn blocks(self) -> bool {
        matches!(self, Self::BlockWrites | Self::GuardWrite | Self::BlockMigration)
    }
}

/// How much has to be read to answer a check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    /// Every object would give the same answer.
    FirstObject,
    Metadata,
    WholeObjects,
}

pub type Test = Box<dyn Fn(&Value) -> Option<Problem>>;

pub struct ObjectCheck {
    pub resource: Resource,
    pub reason: Reason,
    pub effect: Effect,
    pub scope: Scope,
    /// The releases to run first if an object fails.
    pub intermediate_versions: Vec<Version>,
    /// The size of the specs that the test is compiled from.
    pub schema_bytes: usize,
    /// A compiled schema is large, so it is made when the first object comes, and dropped after the last.
    compile: Box<dyn Fn() -> Test>,
    compiled: RefCell<Option<Test>>,
}

impl ObjectCheck {
    pub fn compiled(
        resource: Resource,
        reason: Reason,
        effect: Effect,
        schema_bytes: usize,
        compile: impl Fn() -> Test + 'static,
    ) -> Self {
        Self {
            resource,
            reason,
            effect,
            scope: Scope::WholeObjects,
            intermediate_versions: Vec::new(),
            schema_bytes,
            compile: Box::new(compile),
            compiled: RefCell::new(None),
        }
    }

    /// Finds the objects that fail a test.
    pub fn each(
        resource: Resource,
        reason: Reason,
        effect: Effect,
        test: impl Fn(&Value) -> Option<Problem> + Clone + 'static,
    ) -> Self {
        Self::compiled(resource, reason, effect, 0, move || Box::new(test.clone()))
    }

    /// Fails if a CRD has any object at all. `None` if it serves no version to ask through.
    pub fn any(live: &Installed, reason: Reason, effect: Effect, problem: Problem) -> Option<Self> {
        Some(
            Self::each(live.def.objects()?, reason, effect, move |_| Some(problem.clone())).reading(Scope::FirstObject),
        )
    }

    /// Asks only whether the list succeeds.
    pub fn list_only(resource: Resource, scope: Scope) -> Self {
        Self::each(resource, Reason::VersionNotListable, Effect::Fault, |_| None).reading(scope)
    }

    pub fn reading(self, scope: Scope) -> Self {
        Self { scope, ..self }
    }

    pub fn via(self, intermediate_versions: Vec<Version>) -> Self {
        Self { intermediate_versions, ..self }
    }

    fn problem(&self, object: &Value) -> Option<Problem> {
        self.compiled.borrow_mut().get_or_insert_with(&self.compile)(object)
    }

    fn test(&self, object: &Value) -> Option<Problem> {
        self.problem(object).filter(|problem| !problem.is_accepted)
    }

    fn finding(&self, problem: Problem, object: &Value) -> Finding {
        problem.about(self.reason, &self.resource.title(object)).via(self.intermediate_versions.clone())
    }

    /// The finding for an object that fails.
    pub fn examine(&self, object: &Value) -> Option<Finding> {
        Some(self.finding(self.test(object)?, object))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Present,
    Deleted,
}

pub struct CheckResult {
    pub check: Rc<ObjectCheck>,
    pub findings: Vec<Finding>,
    /// How many objects failed.
    pub count: usize,
    pub accepted_losses: AcceptedLosses,
}

/// The objects that lose values which the user has given up.
#[derive(Default)]
pub struct AcceptedLosses {
    named: Vec<Finding>,
    count: usize,
}

impl AcceptedLosses {
    pub fn add(&mut self, notice: Finding) {
        self.count += 1;
        if self.count <= NAMED {
            self.named.push(notice);
        }
    }

    pub fn notices(&self, kind: &str) -> Vec<Finding> {
        self.named.iter().cloned().chain(the_rest(&self.named, self.count, kind)).collect()
    }
}

/// Counts the objects that are not named.
fn the_rest(named: &[Finding], count: usize, kind: &str) -> Option<Finding> {
    let last = named.last().filter(|_| count > NAMED)?;
    let message = format!("The same holds for {} more of kind {kind}", count - NAMED);
    Some(last.for_the_rest(&message))
}

/// The answers to all checks of one resource, from one list.
pub struct Scan {
    pub resource: Resource,
    pub results: Vec<CheckResult>,
    /// How many objects were read.
    pub objects: usize,
    /// Why the list was cut short, if it was.
    pub failure: Option<ReadFailure>,
    /// The revision up to which the results hold: the list's, and then that of a watch which goes on from it.
    pub holds_to: Cell<Option<Revision>>,
    first_name: Option<String>,
}

impl Scan {
    /// One for each resource that the checks are about.
    pub fn for_checks(checks: &[Rc<ObjectCheck>]) -> Vec<Self> {
        let mut by_resource = BTreeMap::<Resource, Vec<Rc<ObjectCheck>>>::new();
        for check in checks {
            by_resource.entry(check.resource.clone()).or_default().push(check.clone());
        }
        by_resource.into_iter().map(|(resource, checks)| Self::new(resource, checks)).collect()
    }

    /// The same checks, unanswered.
    pub fn anew(&self) -> Self {
        Self::new(self.resource.clone(), self.results.iter().map(|result| result.check.clone()).collect())
    }

    fn new(resource: Resource, checks: Vec<Rc<ObjectCheck>>) -> Self {
        let unanswered =
            |check| CheckResult { check, findings: Vec::new(), count: 0, accepted_losses: AcceptedLosses::default() };
        let results = checks.into_iter().map(unanswered).collect();
        Self { resource, results, objects: 0, failure: None, holds_to: Cell::new(None), first_name: None }
    }

    pub fn scope(&self) -> Scope {
        self.results.iter().map(|result| result.check.scope).max().unwrap_or(Scope::FirstObject)
    }

    pub fn schema_bytes(&self) -> usize {
        self.results.iter().map(|result| result.check.schema_bytes).max().unwrap_or_default()
    }

    pub fn has_findings(&self) -> bool {
        self.results.iter().any(|result| !result.findings.is_empty())
    }

    /// For a scan of the first object alone: the one whose deletion could change the answer.
    pub fn only_object(&self) -> Option<&str> {
        self.first_name.as_deref().filter(|_| self.scope() == Scope::FirstObject)
    }

    /// `file` is that of an object which is a manifest.
    pub fn add(&mut self, object: &Value, file: Option<&str>) {
        self.add_to(|_| true, object, file);
    }

    /// For an object of which too little is known to answer every check.
    pub fn add_to(&mut self, is_answerable: impl Fn(&ObjectCheck) -> bool, object: &Value, file: Option<&str>) {
        self.objects += 1;
        if self.first_name.is_none() {
            self.first_name = object["metadata"]["name"].as_str().map(str::to_owned);
        }
        for CheckResult { check, findings, count, accepted_losses } in &mut self.results {
            if !is_answerable(check) || (check.scope == Scope::FirstObject && *count > 0) {
                continue;
            }
            match check.problem(object) {
                Some(problem) if problem.is_accepted => accepted_losses.add(check.finding(problem, object)),
                Some(problem) => {
                    *count += 1;
                    if *count <= NAMED {
                        findings.push(check.finding(problem, object).in_file(file));
                    }
                }
                None => {}
            }
        }
    }

    pub fn finish(&mut self, failure: Option<ReadFailure>) {
        let kind = &self.resource.kind;
        for CheckResult { check, findings, count, .. } in &mut self.results {
            findings.extend(the_rest(findings, *count, kind));
            // Only a stored object can fail conversion, so that failure shows that there is one.
            let shows_an_object = matches!(failure, Some(ReadFailure::Conversion { .. }));
            if shows_an_object
                && check.scope == Scope::FirstObject
                && *count == 0
                && let Some(Problem { predicate, remedy, .. }) = check.test(&Value::Null)
            {
                let message = format!("At least one {kind}, which cannot be read just now, {predicate}");
                findings.push(Finding::new(check.reason, message, remedy).via(check.intermediate_versions.clone()));
            }
            check.compiled.take();
        }
        self.failure = failure;
    }

    /// Whether a change to one object means that a new scan would name other objects.
    pub fn is_invalidated_by(&self, object: &Value, presence: Presence) -> bool {
        let title = Some(self.resource.title(object));
        self.results.iter().any(|result| {
            let fails = presence == Presence::Present && result.check.test(object).is_some();
            let is_named = result.findings.iter().any(|finding| finding.object == title);
            if is_named { !fails } else { fails && result.findings.is_empty() }
        })
    }
}
