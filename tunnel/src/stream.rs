//! Bodies, upgraded connections and the tasks that move them.

use crate::Session;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{body::Incoming, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use tokio::sync::watch;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
pub type Body = UnsyncBoxBody<Bytes, BoxError>;

pub fn whole(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(BoxError::from).boxed_unsync()
}

pub fn boxed(body: Incoming) -> Body {
    body.map_err(BoxError::from).boxed_unsync()
}

/// Copies both ways, with back-pressure, until both sides have closed, one fails or the session ends.
pub async fn splice(a: OnUpgrade, b: OnUpgrade, session: Session) {
    let copy = async {
        if let Ok((a, b)) = tokio::try_join!(a, b) {
            // Each side learns of a failure from its connection closing.
            let _ = tokio::io::copy_bidirectional(&mut TokioIo::new(a), &mut TokioIo::new(b)).await;
        }
    };
    session.run(copy).await;
}

/// Runs a tunnel's tasks until its owner is dropped. hyper would otherwise keep the connection for as long as any
/// stream is open.
#[derive(Clone)]
pub(crate) struct Scope(watch::Receiver<()>);

impl Scope {
    pub fn new() -> (watch::Sender<()>, Self) {
        let (owner, ended) = watch::channel(());
        (owner, Self(ended))
    }
}

impl<F: Future + Send + 'static> hyper::rt::Executor<F> for Scope {
    fn execute(&self, task: F) {
        let mut ended = self.0.clone();
        tokio::spawn(async move {
            tokio::select! { _ = task => {}, _ = ended.changed() => {} }
        });
    }
}
