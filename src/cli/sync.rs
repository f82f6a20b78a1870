//! `sync`: passes of the reconciler until it is done, told to a terminal or a pipeline.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use tracing::Instrument as _;

use super::args::{Format, Once};
use super::output::{complain, say, say_json};
use super::request::prepare;
use crate::model::api::DEFAULT_SYNC;
use crate::model::backoff::Pauses;
use crate::model::finding::{Class, Finding, add_new};
use crate::model::progress::Progress;
use crate::reconcile::{Reconciler, Request};
use crate::report::summary::{self, Done, Summary};
use crate::report::{Outcome, event_for, text};

pub async fn sync(once: &Once, wait: Duration, format: Format) -> u8 {
    let done = RefCell::new(Vec::new());
    let tell = |step: Done| match format {
        Format::Text => say(&(step.message + "\n")),
        Format::Json => done.borrow_mut().push(step),
    };
    let (name, outcome) = match prepare(once).await {
        Ok((reconciler, request, unread)) => {
            let mut outcome = reconcile_patiently(&reconciler, &request, wait, tell).await;
            outcome.warnings.extend(unread);
            (reconciler.name, outcome)
        }
        Err(problem) => (DEFAULT_SYNC.into(), Outcome::unobserved(problem)),
    };

    let is_error = |problem: &&Finding| matches!(problem.reason.exit_status(), 1 | 2);
    let (reason, verdict) = outcome.verdict();
    if format == Format::Json {
        say_json(&Summary::new(&name, &outcome).after(done.take()));
    } else {
        let mut lines: Vec<_> = outcome.all_warnings().iter().map(text::warning).collect();
        lines.extend(outcome.problems.iter().filter(|problem| !is_error(problem)).map(text::finding));
        lines.extend(text::route(&summary::route(&outcome)));
        lines.extend(outcome.problems.is_empty().then_some(verdict));
        lines.into_iter().for_each(|line| say(&(line + "\n")));
    }
    if let Some(error) = outcome.problems.first().filter(is_error) {
        complain(&text::finding(error));
    }
    reason.exit_status()
}

/// Passes again and again while a webhook or the API server is failing, for up to `wait`.
async fn reconcile_patiently(
    reconciler: &Reconciler,
    request: &Request,
    wait: Duration,
    tell: impl Fn(Done),
) -> Outcome {
    let bar = RefCell::new(None);
    // Time spent on migrating does not count as waiting, so that a long migration outlasts more than one hiccup.
    let last_active = Cell::new(Instant::now());
    let listener = |progress: Progress| {
        if matches!(progress, Progress::Migrating { done: 1.., .. }) {
            last_active.set(Instant::now());
        }
        show(&progress, &mut bar.borrow_mut(), &tell);
    };
    let mut pauses = Pauses::new(Duration::from_millis(200), Duration::from_secs(2));
    let (mut waited, mut has_answered, mut notices, mut pass) = (Duration::ZERO, false, Vec::new(), 0);
    loop {
        pass += 1;
        let span = tracing::info_span!("reconcile", sync = reconciler.name, pass);
        let mut outcome = reconciler.reconcile(request, &listener).instrument(span).await;
        bar.take().inspect(ProgressBar::finish_and_clear);
        add_new(&mut notices, std::mem::take(&mut outcome.notices));
        // A cluster that has never answered is a wrong address rather than a restart. A source has had its own retries.
        has_answered |= outcome.cluster.is_some();
        let may_pass = |problem: &&Finding| {
            has_answered && problem.reason.class() == Class::Transient && !problem.reason.is_of_source()
        };
        let pause = pauses.next_pause();
        waited += last_active.get().elapsed() + pause;
        let Some(problem) = outcome.problems.first().filter(may_pass).filter(|_| waited < wait) else {
            return Outcome { notices, ..outcome };
        };
        if pass == 1 {
            complain(&format!("{} Trying again for up to {} s.", problem.message, wait.as_secs()));
        }
        tokio::time::sleep(pause).await;
        last_active.set(Instant::now());
    }
}

/// The bar draws itself only on a terminal.
fn show(progress: &Progress, bar: &mut Option<ProgressBar>, tell: impl Fn(Done)) {
    if let Progress::Migrating { crd, done, total } = progress {
        let style = || {
            ProgressStyle::with_template("Migrating {msg} {wide_bar} {pos}/{len} {eta}")
                .unwrap_or(ProgressStyle::default_bar())
        };
        let bar = bar.get_or_insert_with(|| ProgressBar::new(0).with_style(style()));
        bar.set_message(crd.clone());
        bar.set_length(*total as u64);
        bar.set_position(*done as u64);
    } else if let Some((reason, message)) = event_for(progress) {
        bar.take().inspect(ProgressBar::finish_and_clear);
        tell(Done { reason, message });
    }
}
