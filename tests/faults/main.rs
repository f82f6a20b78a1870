//! Faults and seeded random inputs, on a real control plane. `SEED` repeats or varies a run.

#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod api_server;
mod hostile_input;
mod pruning;
mod races;
mod registry;
mod release_pairs;
mod soak;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn seeded() -> fastrand::Rng {
    let seed = setting("SEED", 1);
    println!("SEED={seed}");
    fastrand::Rng::with_seed(seed)
}
