//! Backs off from a writer that keeps reverting a CRD, since a fight would swap the schema under the controller.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::{Plan, Write};
use crate::crd::{managed_fields, titled};
use crate::finding::{Finding, Reason};

/// How often a revert is repaired at once.
const FREE_REPAIRS: u32 = 2;
const FIRST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);
/// A CRD that has been left in peace for this long starts afresh.
const PEACE: Duration = Duration::from_secs(900);

struct Record {
    goal: String,
    rival: String,
    repairs: u32,
    written: Instant,
}

#[derive(Default)]
pub struct Contention(HashMap<String, Record>);

fn rival(write: &Write) -> Option<&str> {
    write.live.as_deref().map(|live| managed_fields::last_spec_writer(live).unwrap_or("unknown"))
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
        let rival = rival(write).unwrap_or_default().to_owned();
        let repairs =
            self.repeated(write, now).map_or(0, |record| if record.rival == rival { record.repairs + 1 } else { 1 });
        self.0.insert(write.def.name.clone(), Record { goal: write.goal(), rival, repairs, written: now });
    }

    /// Takes the writes that must wait out of the plan, and says when the first is due.
    pub fn screen(&self, plan: &mut Plan, now: Instant) -> Option<Instant> {
        let mut due = Vec::new();
        for crd in &mut plan.crds {
            let record = crd
                .write
                .as_ref()
                .and_then(|write| self.repeated(write, now).filter(|record| rival(write) == Some(&record.rival)));
            let Some((record, until)) =
                record.and_then(|record| Some((record, record.written + pause(record.repairs)?)))
            else {
                continue;
            };
            if now < until {
                let predicate = format!(
                    "keeps being reverted by the field manager \"{}\", so repairs are slowed down",
                    record.rival
                );
                let remedy = "Stop that tool from applying the CRDs: skipCrds: true in Argo CD, or crds: Skip in a Flux HelmRelease";
                plan.blockers.push(Finding::about(
                    Reason::CompetingWriter,
                    &titled(&crd.wanted.name),
                    predicate,
                    remedy,
                ));
                (crd.write, crd.migration) = (None, None);
                due.push(until);
            }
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
