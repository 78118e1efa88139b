use super::*;
use std::future::pending;
use tokio::time::sleep;

/// A queue whose handler notes each key that it starts on.
struct Noted {
    queue: Queue<u32>,
    started: Mutex<Vec<u32>>,
}

impl Noted {
    fn with(keys: impl Iterator<Item = u32>) -> Self {
        let queue = Queue::new(Duration::from_secs(1));
        keys.for_each(|key| queue.add(key));
        Self { queue, started: Mutex::default() }
    }

    /// Runs the queue for as long as `script` does. `handle` also learns which attempt at the key this is.
    async fn run(
        &self,
        (concurrency, ceiling): (usize, usize),
        handle: impl AsyncFn(u32, usize) -> Next,
        script: impl Future<Output = ()>,
    ) {
        let run = self.queue.run_with_overflow("test", concurrency, ceiling, async |key| {
            self.started.lock().push(key);
            Ok(handle(key, self.attempts(key)).await)
        });
        tokio::select! { never = run => never, () = script => {} }
    }

    fn attempts(&self, key: u32) -> usize {
        self.started.lock().iter().filter(|started| **started == key).count()
    }

    async fn starts_after(&self, milliseconds: u64) -> usize {
        sleep(Duration::from_millis(milliseconds)).await;
        self.started.lock().len()
    }
}

async fn fail_then_hang(_: u32, attempt: usize) -> Next {
    if attempt == 1 { Next::Retry } else { pending().await }
}

#[tokio::test(start_paused = true)]
async fn retries_use_idle_workers_and_leave_room_for_new_keys() {
    let noted = Noted::with(1..=40);
    let script = async {
        assert_eq!(noted.starts_after(5000).await, 40 + 18);
        noted.queue.add(0);
        assert_eq!(noted.starts_after(1).await, 40 + 18 + 1);
        assert_eq!(noted.attempts(0), 1);
    };
    noted.run((24, 24), fail_then_hang, script).await;
}

#[tokio::test(start_paused = true)]
async fn a_backlog_of_new_keys_does_not_starve_a_retry() {
    let noted = Noted::with(0..=8);
    let handle = async |key, attempt| {
        if key == 0 {
            return if attempt == 1 { Next::Retry } else { Next::Done };
        }
        sleep(Duration::from_millis(100)).await;
        noted.queue.add(key);
        Next::Done
    };
    let script = async {
        sleep(Duration::from_secs(1)).await;
        assert_eq!(noted.attempts(0), 2);
    };
    noted.run((4, 4), handle, script).await;
}

#[tokio::test(start_paused = true)]
async fn slow_handlers_make_room_up_to_the_ceiling() {
    let noted = Noted::with(1..=40);
    let script = async {
        assert_eq!(noted.starts_after(900).await, 4);
        assert_eq!(noted.starts_after(200).await, 8);
        assert_eq!(noted.starts_after(50_000).await, 10);
        // The first four end after a minute.
        assert_eq!(noted.starts_after(9_000).await, 14);
    };
    let handle = async |_, _| {
        sleep(Duration::from_secs(60)).await;
        Next::Done
    };
    noted.run((4, 10), handle, script).await;
}

#[tokio::test(start_paused = true)]
async fn quick_handlers_never_exceed_the_concurrency() {
    let noted = Noted::with(1..=40);
    let handle = async |_, _| {
        sleep(Duration::from_millis(900)).await;
        Next::Done
    };
    noted.run((4, 100), handle, async { assert_eq!(noted.starts_after(4000).await, 5 * 4) }).await;
}

#[tokio::test(start_paused = true)]
async fn retries_that_hang_leave_room_under_the_ceiling() {
    let noted = Noted::with(1..=40);
    let script = async {
        assert_eq!(noted.starts_after(60_000).await, 40 + 15);
        noted.queue.add(0);
        noted.starts_after(1).await;
        assert_eq!(noted.attempts(0), 1);
    };
    noted.run((4, 20), fail_then_hang, script).await;
}

#[tokio::test(start_paused = true)]
async fn a_key_runs_alone_and_again_if_added_meanwhile_or_failed() {
    let queue = Queue::new(Duration::from_secs(1));
    let log = Mutex::new(Vec::new());
    queue.add("a");
    queue.add("a");
    let finished = Notify::new();
    let run = queue.run("test", 4, async |key| {
        log.lock().push("start");
        let round = log.lock().len() / 2;
        if round == 0 {
            queue.add(key);
            queue.add(key);
        }
        tokio::task::yield_now().await;
        log.lock().push("end");
        if round == 2 {
            finished.notify_one();
        }
        if round == 1 { Err(anyhow::anyhow!("passing")) } else { Ok(Next::Done) }
    });
    tokio::select! {
        _ = tokio::time::timeout(Duration::from_secs(30), run) => {}
        () = finished.notified() => {}
    }
    assert_eq!(*log.lock(), ["start", "end"].repeat(3));
}
