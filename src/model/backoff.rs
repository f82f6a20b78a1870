//! The one back-off policy: pauses that double, with jitter, so that many clusters never retry in step.

use std::time::Duration;

use backon::{BackoffBuilder as _, ExponentialBackoff, ExponentialBuilder};

/// Pauses from `first` up to `longest`, without end. A caller bounds it by `with_max_times` or `with_total_delay`.
pub fn policy(first: Duration, longest: Duration) -> ExponentialBuilder {
    // Jitter adds up to as much again.
    ExponentialBuilder::new().with_jitter().with_min_delay(first).with_max_delay(longest / 2).without_max_times()
}

/// The pauses of a loop that has more to do than call one function again.
pub struct Pauses {
    policy: ExponentialBuilder,
    remaining: ExponentialBackoff,
}

impl Pauses {
    pub fn new(first: Duration, longest: Duration) -> Self {
        let policy = policy(first, longest);
        Self { policy, remaining: policy.build() }
    }

    pub fn next_pause(&mut self) -> Duration {
        self.remaining.next().unwrap_or_default()
    }

    /// Starts again from the shortest pause.
    pub fn reset(&mut self) {
        self.remaining = self.policy.build();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_grow_to_their_limit_and_start_over() {
        let (first, longest) = (Duration::from_secs(1), Duration::from_secs(10));
        let mut pauses = Pauses::new(first, longest);
        let taken: Vec<_> = (0..200).map(|_| pauses.next_pause()).collect();
        assert!(taken.iter().all(|pause| (first..=longest).contains(pause)), "{taken:?}");
        assert!(taken[5..].iter().all(|pause| *pause >= longest / 2) && taken[5..].iter().any(|p| *p != taken[5]));
        pauses.reset();
        assert!(pauses.next_pause() <= 2 * first);
    }
}
