//! What arrives on a link's sockets, which tells a slow link from a dead one.

use hyper_util::client::legacy::connect::{Connected, Connection};
use std::{
    io::{self, IoSlice},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    task::{Context, Poll, ready},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Sleep, sleep},
};

/// A pinged connection on which nothing arrives for this long is dead.
const DEAD_AFTER: Duration = Duration::from_secs(20);

/// The bytes that all of a link's connections have received.
#[derive(Clone, Default)]
pub(super) struct Received(Arc<AtomicU64>);

impl Received {
    pub fn total(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes as u64, Ordering::Relaxed);
    }
}

pub(super) struct Socket<T> {
    inner: T,
    received: Received,
    dead_at: Option<Pin<Box<Sleep>>>,
}

impl<T> Socket<T> {
    pub fn new(inner: T, received: Received) -> Self {
        Self { inner, received, dead_at: None }
    }

    /// Only for HTTP/2, whose pings draw an answer. An HTTP/1.1 watch may be silent for minutes.
    pub fn fail_on_silence(&mut self) {
        self.dead_at = Some(Box::pin(sleep(DEAD_AFTER)));
    }
}

impl<T: AsyncRead + Unpin> AsyncRead for Socket<T> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        if let Poll::Ready(result) = Pin::new(&mut self.inner).poll_read(cx, buffer) {
            self.received.add(buffer.filled().len() - before);
            if let Some(dead_at) = &mut self.dead_at {
                dead_at.as_mut().reset(Instant::now() + DEAD_AFTER);
            }
            return Poll::Ready(result);
        }
        let Some(dead_at) = &mut self.dead_at else { return Poll::Pending };
        ready!(dead_at.as_mut().poll(cx));
        let message = format!("the connection was silent for {} s", DEAD_AFTER.as_secs());
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, message)))
    }
}

impl<T: AsyncWrite + Unpin> AsyncWrite for Socket<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write(cx, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.inner).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.inner.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(cx)
    }
}

impl<T: Connection> Connection for Socket<T> {
    fn connected(&self) -> Connected {
        self.inner.connected()
    }
}

#[tokio::test(start_paused = true)]
async fn a_trickle_keeps_a_connection_alive_and_silence_ends_it() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    let ((near, mut far), received) = (tokio::io::duplex(16), Received::default());
    let mut socket = Socket::new(near, received.clone());
    socket.fail_on_silence();
    let (started, mut read) = (Instant::now(), Vec::new());
    let trickle = async {
        for _ in 0..5 {
            sleep(Duration::from_secs(19)).await;
            far.write_all(b"x").await.unwrap();
        }
    };
    let (result, ()) = tokio::join!(socket.read_to_end(&mut read), trickle);
    assert_eq!(result.unwrap_err().kind(), io::ErrorKind::TimedOut);
    assert_eq!((started.elapsed().as_secs(), received.total()), (5 * 19 + 20, 5));
}
