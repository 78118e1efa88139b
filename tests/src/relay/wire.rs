//! One direction of the link, whose bandwidth all connections share.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::time::Instant;

/// A throttled connection sends this many bytes in one turn.
const TURN: usize = 2048;

#[derive(Default)]
pub struct Wire {
    busy_until: Mutex<Option<Instant>>,
    carried: AtomicUsize,
}

impl Wire {
    /// Copies until `from` ends. `limit` gives the bits a second that are allowed now.
    pub async fn carry(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        limit: impl Fn() -> Option<u32>,
    ) -> std::io::Result<()> {
        let mut buffer = vec![0; 8 * TURN];
        loop {
            let read = from.read(&mut buffer).await?;
            let mut left = buffer.split_at(read).0;
            if left.is_empty() {
                return to.shutdown().await;
            }
            while !left.is_empty() {
                let limit = limit();
                let (now, later) = left.split_at(if limit.is_some() { TURN.min(left.len()) } else { left.len() });
                if let Some(bits_per_second) = limit {
                    self.wait_for_turn(now.len(), bits_per_second).await;
                }
                to.write_all(now).await?;
                self.carried.fetch_add(now.len(), Ordering::Relaxed);
                left = later;
            }
        }
    }

    pub fn carried(&self) -> usize {
        self.carried.load(Ordering::Relaxed)
    }

    async fn wait_for_turn(&self, bytes: usize, bits_per_second: u32) {
        let takes = Duration::from_secs(8 * bytes as u64) / bits_per_second.max(1);
        let sent = {
            let (mut busy_until, now) = (self.busy_until.lock(), Instant::now());
            let starts = busy_until.map_or(now, |busy_until| busy_until.max(now));
            *busy_until.insert(starts + takes)
        };
        tokio::time::sleep_until(sent).await;
    }
}
