//! A limit on calls to the member, under which calls that hang do not hold up the others.

use std::{pin::pin, time::Duration};
use tokio::{sync::Semaphore, time::timeout};

/// How long a call may keep a slot of each tier. The middle one is for a member that is merely busy, and the last for
/// calls that wait for an admission webhook.
const TIERS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(3), Duration::MAX];

/// Every call starts in the first tier, and moves up as it takes longer. The number of slow calls must stay bounded,
/// because each occupies a seat of the API server's that our other calls need too.
pub struct Limiter {
    tiers: [(Semaphore, Duration); TIERS.len()],
}

impl Limiter {
    /// Allows this many calls at once in each tier.
    pub fn new(slots: usize) -> Self {
        Self { tiers: TIERS.map(|limit| (Semaphore::new(slots), limit)) }
    }

    /// A call that finds the next tier full is dropped, and made again once there is room. So it must be safe to repeat
    /// from any point.
    pub async fn run<F: Future>(&self, call: impl Fn() -> F) -> F::Output {
        let mut under_way = pin!(None);
        loop {
            for (slots, limit) in &self.tiers {
                let _slot = match slots.try_acquire() {
                    Ok(slot) => Ok(slot),
                    Err(_) => {
                        under_way.set(None);
                        slots.acquire().await
                    }
                };
                if under_way.is_none() {
                    under_way.set(Some(call()));
                }
                if let Some(call) = under_way.as_mut().as_pin_mut()
                    && let Ok(answer) = timeout(*limit, call).await
                {
                    return answer;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::future::join_all;
    use std::cell::Cell;
    use tokio::time::{Instant, sleep};

    const HANG: Duration = Duration::from_secs(30);

    /// How long a call that takes `duration` needs in all, behind three times as many hanging calls as a tier has slots.
    async fn time_behind_hanging_calls(duration: Duration) -> Duration {
        let (limiter, start) = (Limiter::new(4), Instant::now());
        let hanging = join_all((0..12).map(|_| limiter.run(|| sleep(HANG))));
        let other = async {
            limiter.run(|| sleep(duration)).await;
            start.elapsed()
        };
        futures::join!(hanging, other).1
    }

    #[tokio::test(start_paused = true)]
    async fn a_quick_call_waits_a_second_for_each_round_of_calls_that_hang() {
        assert_eq!(time_behind_hanging_calls(Duration::ZERO).await, Duration::from_secs(3));
    }

    #[tokio::test(start_paused = true)]
    async fn a_call_that_is_only_slow_does_not_wait_for_a_hang_to_end() {
        assert_eq!(time_behind_hanging_calls(Duration::from_secs(2)).await, Duration::from_secs(1 + 3 * 3 + 2));
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_call_is_made_only_once_while_there_is_room() {
        let (limiter, made) = (Limiter::new(4), Cell::new(0));
        let call = || {
            made.set(made.get() + 1);
            sleep(HANG)
        };
        join_all((0..4).map(|_| limiter.run(call))).await;
        assert_eq!(made.get(), 4);
    }
}
