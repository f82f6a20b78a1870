//! Waiting for something to become true, or to stay true.

use std::{
    thread::sleep,
    time::{Duration, Instant},
};

/// Far longer than anything takes, so that a loaded machine fails no test.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// What a probe returns: a `bool`, an `Option`, or a `Result` whose error says what was seen instead.
pub trait Probe {
    type Found;
    fn into_result(self) -> Result<Self::Found, String>;
}

impl Probe for bool {
    type Found = ();
    fn into_result(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".into())
    }
}

impl<T> Probe for Option<T> {
    type Found = T;
    fn into_result(self) -> Result<T, String> {
        self.ok_or_else(|| "nothing".into())
    }
}

impl<T, E: std::fmt::Display> Probe for Result<T, E> {
    type Found = T;
    fn into_result(self) -> Result<T, String> {
        self.map_err(|error| error.to_string())
    }
}

#[track_caller]
pub fn eventually<P: Probe>(what: &str, probe: impl FnMut() -> P) -> P::Found {
    within(PATIENCE, what, probe)
}

#[track_caller]
pub fn within<P: Probe>(limit: Duration, what: &str, mut probe: impl FnMut() -> P) -> P::Found {
    let start = Instant::now();
    loop {
        match probe().into_result() {
            Ok(found) => return found,
            Err(seen) => assert!(start.elapsed() < limit, "waited {limit:?} until {what}; last saw: {seen}"),
        }
        sleep((start.elapsed() / 8).clamp(Duration::from_millis(20), Duration::from_millis(250)));
    }
}

/// Checks that something stays true for a while: the only way to see that nothing happens.
#[track_caller]
pub fn throughout<P: Probe>(period: Duration, what: &str, mut probe: impl FnMut() -> P) {
    let start = Instant::now();
    while start.elapsed() < period {
        sleep(Duration::from_millis(200));
        if let Err(seen) = probe().into_result() {
            panic!("after {:?} it was no longer true that {what}; saw: {seen}", start.elapsed());
        }
    }
}

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// Asserts that a text holds each of the phrases.
#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "expected {phrase:?} in:\n{text}");
    }
}
