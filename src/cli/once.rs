//! `sync` and `plan`: one pass of the engine, told to a terminal.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use kube::ResourceExt as _;

use super::args::{Format, Once};
use super::{complain, connect, say, spec_file};
use crate::cluster::Resource;
use crate::engine::{Claims, Engine, Outcome};
use crate::execute::Progress;
use crate::model::api::{CRDSync, Downgrade, Spec};
use crate::model::finding::{Class, Reason, Result};
use crate::profile::DEFAULT_SYNC;
use crate::report::summary::{self, Summary, Verdict};
use crate::report::{text, told};

const PAUSE: Duration = Duration::from_secs(1);

async fn prepare(once: &Once) -> Result<(Engine, Spec)> {
    let settings = once.common.settings()?;
    let file = once.file.as_deref().map(|path| spec_file::read(path, once.common.source.as_deref())).transpose()?;
    let (cluster, claims) = (connect(&once.common).await?, Claims::default());
    // Without a file, the command stands in for whichever CRDSync manages Karpenter. With one, it is that CRDSync.
    if file.is_some() {
        let others: Vec<CRDSync> = cluster.all(Resource::of::<CRDSync>().list()).await.unwrap_or_default();
        others.iter().for_each(|other| claims.restore(other));
    }
    let sync = file.unwrap_or_else(|| CRDSync::new(DEFAULT_SYNC, Spec::default()));
    let name = Some(sync.name_any()).filter(|name| !name.is_empty()).unwrap_or(DEFAULT_SYNC.into());
    let mut spec = sync.spec;
    spec.version = once.to.as_ref().map(ToString::to_string).or(spec.version);
    spec.downgrade = once.allow_downgrade.then_some(Downgrade::WhenLossless).or(spec.downgrade);
    Ok((Engine::new(name, cluster, settings, claims, None), spec))
}

pub async fn plan(once: &Once, format: Format) -> Result<Reason> {
    let (name, outcome) = match prepare(once).await {
        Ok((engine, spec)) => (engine.name.clone(), engine.preview(&spec).await),
        Err(error) => (DEFAULT_SYNC.into(), Outcome { error: Some(error), ..Outcome::default() }),
    };
    let summary = Summary::new(&name, &outcome);
    match format {
        Format::Text => say(&text::plan(&summary)),
        Format::Json => say(&(serde_json::to_string_pretty(&summary).unwrap_or_default() + "\n")),
    }
    match summary.blockers.into_iter().next() {
        Some(error) if summary.outcome == Verdict::Failed => Err(error),
        first => Ok(first.map_or(Reason::InSync, |blocker| blocker.reason)),
    }
}

pub async fn sync(once: &Once, wait: Duration) -> Result<Reason> {
    let (engine, spec) = prepare(once).await?;
    let bar = RefCell::new(None);
    // Time spent on migrating does not count as waiting, so that a long migration outlasts more than one hiccup.
    let active = Cell::new(Instant::now());
    let listener = |progress: Progress| {
        if matches!(progress, Progress::Migrating { done: 1.., .. }) {
            active.set(Instant::now());
        }
        show(&progress, &mut bar.borrow_mut());
    };
    let (mut waited, mut reached, mut warnings) = (Duration::ZERO, false, Vec::new());
    let mut outcome = loop {
        let outcome = engine.converge(&spec, &listener).await;
        bar.take().inspect(ProgressBar::finish_and_clear);
        crate::plan::add_new(&mut warnings, &outcome.plan.warnings);
        // A cluster that has never answered is a wrong address rather than a restart.
        reached |= outcome.snapshot.is_some();
        let passing = outcome.error.as_ref().filter(|error| {
            reached && error.reason.class() == Class::Transient && error.reason != Reason::SourceUnavailable
        });
        let Some(error) = passing else { break outcome };
        if waited.is_zero() && !wait.is_zero() {
            complain(&format!("{} Trying again for up to {} s.", error.message, wait.as_secs()));
        }
        waited += active.get().elapsed() + PAUSE;
        if waited >= wait {
            break outcome;
        }
        tokio::time::sleep(PAUSE).await;
        active.set(Instant::now());
    };
    outcome.plan.warnings = warnings;
    engine.advise(&mut outcome).await;

    let (blockers, errors): (Vec<_>, Vec<_>) =
        outcome.problems().into_iter().partition(|problem| problem.reason.exit_status() == 3);
    let (reason, verdict) = outcome.verdict();
    let lines = outcome.plan.warnings.iter().map(|warning| text::finding(warning, true));
    let lines = lines
        .chain(blockers.iter().map(|blocker| text::finding(blocker, false)))
        .chain(text::route(&summary::route(&outcome)));
    lines.chain((reason.exit_status() == 0).then_some(verdict)).for_each(|line| say(&(line + "\n")));
    errors.into_iter().next().map_or(Ok(reason), Err)
}

/// The bar draws itself only on a terminal.
fn show(progress: &Progress, bar: &mut Option<ProgressBar>) {
    if let Progress::Migrating { crd, done, total } = progress {
        let style = || {
            ProgressStyle::with_template("Migrating {msg} {wide_bar} {pos}/{len} {eta}")
                .unwrap_or(ProgressStyle::default_bar())
        };
        let bar = bar.get_or_insert_with(|| ProgressBar::new(0).with_style(style()));
        bar.set_message(crd.clone());
        bar.set_length(*total as u64);
        bar.set_position(*done as u64);
    } else if let Some((_, sentence)) = told(progress) {
        bar.take().inspect(ProgressBar::finish_and_clear);
        say(&(sentence + "\n"));
    }
}
