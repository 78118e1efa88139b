//! Ending the gateway's sessions as the roles and bindings that allowed them go.

use crate::apply::ObjectId;
use parking_lot::Mutex;
use std::time::Duration;

/// Objects that change within this time share one round of reviews.
const GATHER: Duration = Duration::from_millis(100);

/// The objects that may have been deleted or narrowed, and whose sessions have yet to be reviewed.
#[derive(Default)]
pub struct Changed(Mutex<Vec<ObjectId>>);

impl Changed {
    pub fn add(&self, id: &ObjectId) {
        self.0.lock().push(id.clone());
    }

    /// Runs `revocations`, which add to this list, and returns once `end_sessions` has dealt with all of it. A session
    /// does not wait for the other revocations, which may be many or may hang.
    pub async fn ending_sessions<T, F: Future<Output = ()>>(
        &self,
        revocations: impl Future<Output = T>,
        end_sessions: impl Fn(Vec<ObjectId>) -> F,
    ) -> T {
        let finished = tokio_util::sync::CancellationToken::new();
        let revoke = async {
            let _finished = finished.clone().drop_guard();
            revocations.await
        };
        let end = async {
            while !(finished.is_cancelled() && self.0.lock().is_empty()) {
                finished.run_until_cancelled(tokio::time::sleep(GATHER)).await;
                let changed = std::mem::take(&mut *self.0.lock());
                if !changed.is_empty() {
                    end_sessions(changed).await;
                }
            }
        };
        tokio::join!(revoke, end).0
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_ends_while_a_later_revocation_hangs() {
    let (changed, start, ended) = (Changed::default(), tokio::time::Instant::now(), Mutex::new(Vec::new()));
    let id = serde_json::from_value(serde_json::json!({"kind": "RoleBinding", "name": "b"})).unwrap();
    let hang = Duration::from_millis(30_050);
    let revocations = async {
        changed.add(&id);
        tokio::time::sleep(hang).await;
        changed.add(&id);
    };
    changed.ending_sessions(revocations, async |_| ended.lock().push(start.elapsed())).await;
    assert_eq!(*ended.lock(), [GATHER, hang]);
}
