//! Backs off from a writer that keeps reverting a CRD, since a fight would swap the schema under the controller.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::{Draft, Write};
use crate::model::crd::{managed_fields, titled};
use crate::model::finding::{Finding, Reason};

/// How often a revert is repaired at once.
const FREE_REPAIRS: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A CRD that has been left in peace for this long starts afresh.
const PEACE: Duration = Duration::from_secs(900);

struct Record {
    goal: String,
    /// The last other writer that was seen. A takeover whose apply then fails leaves no trace of it on the CRD.
    rival: Option<String>,
    repairs: u32,
    written: Instant,
}

#[derive(Default)]
pub struct Contention(HashMap<String, Record>);

fn rival(write: &Write, record: &Record) -> Option<String> {
    let find = |path| managed_fields::other_writer(write.live.as_ref()?, write.manager(), path).map(str::to_owned);
    find(managed_fields::SCHEMA)
        .or_else(|| record.rival.clone())
        .or_else(|| if write.changes_schema() { None } else { find(&["spec"]) })
}

/// When the next repair is due, if it has to wait.
fn pause(repairs: u32) -> Option<Duration> {
    let doublings = repairs.checked_sub(FREE_REPAIRS)?;
    Some(FIRST_PAUSE.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_PAUSE))
}

impl Contention {
    fn repeated(&self, write: &Write, now: Instant) -> Option<&Record> {
        let record = self.0.get(&write.def.name)?;
        (write.live.is_some() && now < record.written + PEACE && record.goal == write.goal()).then_some(record)
    }

    pub fn record(&mut self, write: &Write, now: Instant) {
        let before = self.repeated(write, now);
        let (rival, repairs) =
            (before.and_then(|before| rival(write, before)), before.map_or(0, |before| before.repairs + 1));
        self.0.insert(write.def.name.clone(), Record { goal: write.goal(), rival, repairs, written: now });
    }

    /// Takes the writes that must wait out of the draft, and says when the first is due.
    pub fn hold_back(&self, draft: &mut Draft, now: Instant) -> Option<Instant> {
        let mut due = Vec::new();
        for crd in &mut draft.crds {
            let Some(write) = &crd.write else { continue };
            let Some(record) = self.repeated(write, now) else { continue };
            let Some(until) = pause(record.repairs).map(|pause| record.written + pause) else { continue };
            if until <= now {
                continue;
            }
            // Helm 4 writes under the same name as we do.
            let rival = rival(write, record).unwrap_or(write.manager().into());
            let predicate =
                format!("keeps being reverted by the field manager \"{rival}\", so repairs are slowed down");
            let remedy =
                "Stop that tool from applying the CRDs: skipCrds: true in Argo CD, or crds: Skip in a Flux HelmRelease";
            let fault = Finding::about(Reason::CompetingWriter, &titled(&crd.wanted.name), predicate, remedy);
            draft.findings.faults.push(fault);
            (crd.write, crd.migration) = (None, None);
            due.push(until);
        }
        due.into_iter().min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_start_after_the_free_repairs_and_double_to_a_cap() {
        let seconds = [0, 1, 2, 3, 4, 40].map(|repairs| pause(repairs).map(|pause| pause.as_secs()));
        assert_eq!(seconds, [None, None, Some(5), Some(10), Some(20), Some(300)]);
    }
}
