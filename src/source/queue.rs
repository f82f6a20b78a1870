//! The order of work at one host. Registries limit each client, so all catalogs of a host share one queue.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use tokio::sync::{Mutex, watch};

/// Whether someone is waiting for an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    Needed,
    Ahead,
}

#[derive(Default)]
pub struct Queue {
    /// How many needed jobs are running or waiting.
    needed_jobs: watch::Sender<usize>,
    needed_turn: Mutex<()>,
    ahead_turn: Mutex<()>,
}

thread_local! {
    static QUEUES: RefCell<HashMap<String, Weak<Queue>>> = RefCell::default();
}

impl Queue {
    pub fn of(host: &str) -> Rc<Self> {
        QUEUES.with_borrow_mut(|queues| {
            queues.retain(|_, queue| queue.strong_count() > 0);
            let queue = queues.get(host).and_then(Weak::upgrade).unwrap_or_default();
            queues.insert(host.into(), Rc::downgrade(&queue));
            queue
        })
    }

    /// Runs one job at a time. A job that is ahead is cancelled when a needed one comes, and starts again after it.
    pub async fn run<T>(&self, priority: Priority, job: impl AsyncFn() -> T) -> T {
        match priority {
            Priority::Needed => self.run_needed(job).await,
            Priority::Ahead => self.run_ahead(job).await,
        }
    }

    async fn run_needed<T>(&self, job: impl AsyncFn() -> T) -> T {
        let _counted = Counted::new(&self.needed_jobs);
        let _turn = self.needed_turn.lock().await;
        job().await
    }

    async fn run_ahead<T>(&self, job: impl AsyncFn() -> T) -> T {
        let _turn = self.ahead_turn.lock().await;
        loop {
            self.until_needed_jobs(|count| *count == 0).await;
            tokio::select! {
                biased;
                () = self.until_needed_jobs(|count| *count > 0) => {}
                result = job() => return result,
            }
        }
    }

    async fn until_needed_jobs(&self, condition: fn(&usize) -> bool) {
        // It fails only without a sender, and `self` has that.
        let _ = self.needed_jobs.subscribe().wait_for(condition).await;
    }
}

/// Counts a job until it ends or is dropped.
struct Counted<'a>(&'a watch::Sender<usize>);

impl<'a> Counted<'a> {
    fn new(jobs: &'a watch::Sender<usize>) -> Self {
        jobs.send_modify(|count| *count += 1);
        Self(jobs)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use tokio::time::{Instant, sleep, timeout};

    use super::*;

    /// The second at which a job of ten seconds ends, if it is handed in at `start`.
    async fn end_of(host: &str, priority: Priority, start: u64) -> u64 {
        let zero = Instant::now();
        sleep(Duration::from_secs(start)).await;
        Queue::of(host).run(priority, async || sleep(Duration::from_secs(10)).await).await;
        zero.elapsed().as_secs()
    }

    #[tokio::test(start_paused = true)]
    async fn needed_jobs_overtake_those_ahead_at_their_own_host() {
        let ends = tokio::join!(
            end_of("a", Priority::Ahead, 0),
            end_of("a", Priority::Ahead, 1),
            end_of("a", Priority::Needed, 2),
            end_of("a", Priority::Needed, 3),
            end_of("b", Priority::Ahead, 0),
        );
        assert_eq!(ends, (32, 42, 12, 22, 10));
    }

    #[tokio::test(start_paused = true)]
    async fn a_dropped_job_gives_up_its_place() {
        let dropped = timeout(Duration::from_secs(3), end_of("a", Priority::Needed, 0));
        let (dropped, ahead) = tokio::join!(dropped, end_of("a", Priority::Ahead, 1));
        assert_eq!((dropped.ok(), ahead), (None, 13));
    }
}
