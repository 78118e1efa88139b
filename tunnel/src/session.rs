//! Ends open requests once their user has lost the right to them.
//!
//! An API server authorizes a watch or an exec only when it starts. Each end of the tunnel therefore keeps its open
//! requests in a [`SessionTable`], by the access that they need, and asks its own API server again.

#[cfg(test)]
mod tests;

use crate::{Body, BoxError, Refusal};
use bytes::Bytes;
use futures::{StreamExt, stream};
use http::Method;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use parking_lot::Mutex;
use std::{
    collections::HashMap,
    fmt::Display,
    hash::Hash,
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll},
    time::Duration,
};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout_at};
use tokio_util::sync::{CancellationToken, WaitForCancellationFutureOwned};

const REVIEW_EVERY: Duration = Duration::from_secs(10);
/// A session whose review gets no answer in this time ends. Two rounds in a row must fit into the promised 30 s.
const REVIEW_DEADLINE: Duration = Duration::from_secs(14);
const FIRST_RETRY: Duration = Duration::from_millis(25);
const LONGEST_RETRY: Duration = Duration::from_secs(1);
const REVIEWS_AT_ONCE: usize = 32;

/// Says whether some access is still allowed.
pub trait Authorizer: Sync {
    /// A user, and what they are doing. It is shown in the log when their sessions end.
    type Access: Display + Eq + Hash + Send + Sync;

    /// After an error it is asked again.
    fn allows(&self, access: &Self::Access) -> impl Future<Output = Result<bool, String>> + Send;
}

/// The verb that an API server authorizes for a request that names an object.
pub fn verb_of(method: &Method) -> &'static str {
    match *method {
        Method::GET | Method::HEAD => "get",
        Method::POST => "create",
        Method::PUT => "update",
        Method::PATCH => "patch",
        Method::DELETE => "delete",
        _ => "",
    }
}

/// Held by an open request. Requests that need the same access share one, and so share its reviews. The default is in
/// no table, and never ends.
#[derive(Clone, Default)]
pub struct Session(Arc<SessionState>);

#[derive(Default)]
struct SessionState {
    ended: CancellationToken,
    /// When the last review that allowed it began. Locked during a review.
    allowed_at: tokio::sync::Mutex<Option<Instant>>,
}

impl Session {
    pub fn has_ended(&self) -> bool {
        self.0.ended.is_cancelled()
    }

    /// Once the session has ended, the body yields an error and no more data.
    pub fn guard(&self, body: Body) -> Body {
        let ended = Box::pin(self.0.ended.clone().cancelled_owned());
        GuardedBody { body, ended, _session: self.clone() }.boxed_unsync()
    }

    /// Runs `task`, and never polls it after the session has ended.
    pub(crate) async fn run(self, task: impl Future<Output = ()>) {
        tokio::select! {
            biased;
            () = self.0.ended.cancelled() => {}
            () = task => {}
        }
    }

    /// Ends the session unless a review that began after this call allows it.
    pub async fn end_if_refused<A: Authorizer>(&self, authorizer: &A, access: &A::Access) {
        self.review(authorizer, access, Instant::now()).await;
    }

    async fn review<A: Authorizer>(&self, authorizer: &A, access: &A::Access, asked_at: Instant) {
        let mut last_error = String::from("no answer");
        let ask = async {
            let mut allowed_at = self.0.allowed_at.lock().await;
            let mut delay = FIRST_RETRY;
            // Another caller's review may have settled it while this one waited for the lock.
            while !self.has_ended() && *allowed_at <= Some(asked_at) {
                let began = Instant::now();
                match authorizer.allows(access).await {
                    Ok(true) => {
                        *allowed_at = Some(began);
                        return;
                    }
                    Ok(false) => {
                        tracing::info!(access = access.to_string(), "ended sessions that are no longer allowed");
                        self.0.ended.cancel();
                    }
                    Err(error) => {
                        last_error = error;
                        sleep(delay).await;
                        delay = LONGEST_RETRY.min(2 * delay);
                    }
                }
            }
        };
        if timeout_at(asked_at + REVIEW_DEADLINE, ask).await.is_err() {
            tracing::warn!(access = access.to_string(), error = last_error, "ended sessions that cannot be reviewed");
            self.0.ended.cancel();
        }
    }
}

/// The open sessions, and who reviews them.
pub struct SessionTable<A: Authorizer> {
    authorizer: A,
    open: Mutex<HashMap<Arc<A::Access>, Weak<SessionState>>>,
}

impl<A: Authorizer> SessionTable<A> {
    pub fn new(authorizer: A) -> Self {
        Self { authorizer, open: Mutex::default() }
    }

    pub fn authorizer(&self) -> &A {
        &self.authorizer
    }

    /// The session is open for as long as any clone of the result exists.
    pub fn open(&self, access: A::Access) -> Session {
        let mut open = self.open.lock();
        let entry = open.entry(Arc::new(access)).or_default();
        let shared = entry.upgrade().map(Session).filter(|session| !session.has_ended());
        let session = shared.unwrap_or_default();
        *entry = Arc::downgrade(&session.0);
        session
    }

    /// When this returns, each of the selected sessions has ended, or was allowed by a review that began after the call.
    pub async fn end_refused(&self, selected: impl Fn(&A::Access) -> bool) {
        let asked_at = Instant::now();
        let mut sessions = Vec::new();
        self.open.lock().retain(|access, state| {
            let Some(state) = state.upgrade() else { return false };
            if selected(access) {
                sessions.push((access.clone(), Session(state)));
            }
            true
        });
        let mut reviews = Vec::new();
        for (access, session) in &sessions {
            reviews.push(session.review(&self.authorizer, access, asked_at));
        }
        stream::iter(reviews).buffer_unordered(REVIEWS_AT_ONCE).collect::<()>().await;
    }

    /// Reviews every session at intervals, until dropped.
    pub async fn keep_reviewing(&self) -> ! {
        let mut rounds = interval(REVIEW_EVERY);
        rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            rounds.tick().await;
            self.end_refused(|_| true).await;
        }
    }
}

struct GuardedBody {
    body: Body,
    ended: Pin<Box<WaitForCancellationFutureOwned>>,
    _session: Session,
}

impl hyper::body::Body for GuardedBody {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        if self.ended.as_mut().poll(context).is_ready() {
            return Poll::Ready(Some(Err(Refusal::AccessLost.into())));
        }
        Pin::new(&mut self.body).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
