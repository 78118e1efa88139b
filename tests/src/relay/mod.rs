//! A relay on loopback between an agent and its hub, which fails on demand.

mod impostor;
mod wire;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use parking_lot::Mutex;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use self::impostor::{Impostor, Lie};
use self::wire::Wire;
use crate::process::Port;
use crate::{ControlPlane, runtime};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Mode {
    Pass,
    Refuse,
    Freeze,
    /// In bits a second.
    Throttle(u32),
    Lie(Lie),
}

/// Starts out passing everything. Each fault lasts until the next call.
pub struct Relay {
    port: Port,
    shared: Arc<Shared>,
    listener: Mutex<Option<AbortOnDropHandle<()>>>,
}

struct Shared {
    upstream: Mutex<String>,
    to_hub: Wire,
    from_hub: Wire,
    impostor: Impostor,
    mode: watch::Sender<Mode>,
    /// What the connections that are open now listen to.
    open: Mutex<Signals>,
    connections: AtomicUsize,
}

#[derive(Clone, Default)]
struct Signals {
    cut: CancellationToken,
    silence: CancellationToken,
}

impl Relay {
    pub async fn to(hub: &ControlPlane) -> Result<Self> {
        let shared = Shared {
            upstream: Mutex::new(hub.address()),
            to_hub: Wire::default(),
            from_hub: Wire::default(),
            impostor: Impostor::of(hub).await?,
            mode: watch::Sender::new(Mode::Pass),
            open: Mutex::default(),
            connections: AtomicUsize::new(0),
        };
        let relay = Self { port: Port::reserve()?, shared: Arc::new(shared), listener: Mutex::default() };
        relay.pass();
        Ok(relay)
    }

    /// `https://127.0.0.1:PORT`, to use in place of the hub's.
    pub fn url(&self) -> String {
        format!("https://{}", self.address())
    }

    pub fn address(&self) -> String {
        self.port.address()
    }

    /// Ends any fault. Frozen connections carry on.
    pub fn pass(&self) {
        self.set(Mode::Pass);
    }

    /// Closes the open connections and refuses new ones.
    pub fn refuse(&self) {
        self.set(Mode::Refuse);
    }

    /// Goes silent: open and new connections stay open, and nothing moves.
    pub fn freeze(&self) {
        self.set(Mode::Freeze);
    }

    /// Lets this much through in each direction, shared by all connections, open and new.
    pub fn throttle(&self, bits_per_second: u32) {
        self.set(Mode::Throttle(bits_per_second));
    }

    /// Sends new connections to another hub, like a load balancer at a cut-over. Open ones stay with the old hub.
    pub fn redirect(&self, hub: &ControlPlane) {
        *self.shared.upstream.lock() = hub.address();
    }

    /// Silences the open connections for good and lets new ones pass, like a NAT that has forgotten them.
    pub fn freeze_open(&self) {
        std::mem::take(&mut self.shared.open.lock().silence).cancel();
    }

    /// Closes the open connections once.
    pub fn cut(&self) {
        std::mem::take(&mut self.shared.open.lock().cut).cancel();
    }

    /// Poses as the hub, and answers every request with this code and a matching Status.
    pub fn answer(&self, code: u16) {
        self.set(Mode::Lie(Lie::Answer(code)));
    }

    /// Poses as the hub, expires every watch so that the agent lists again, and sends half of each list's body.
    /// Other requests reach the hub.
    pub fn truncate_lists(&self) {
        self.set(Mode::Lie(Lie::TruncateLists));
    }

    /// How many connections it has accepted.
    pub fn connections(&self) -> usize {
        self.shared.connections.load(Ordering::Relaxed)
    }

    /// How many bytes it has passed on from the hub.
    pub fn downloaded(&self) -> usize {
        self.shared.from_hub.carried()
    }

    /// How many false answers and short lists it has sent. Wait for this to grow to know that a fault was felt.
    pub fn lies(&self) -> usize {
        self.shared.impostor.lies.load(Ordering::Relaxed)
    }

    pub(crate) fn is_passing(&self) -> bool {
        *self.shared.mode.borrow() == Mode::Pass
    }

    fn set(&self, mode: Mode) {
        let mut listener = self.listener.lock();
        let before = self.shared.mode.send_replace(mode);
        if mode == Mode::Refuse || matches!(mode, Mode::Lie(_)) || matches!(before, Mode::Lie(_)) {
            self.cut();
        }
        if mode == Mode::Refuse {
            // Waits for the socket to close, so that the next connection is refused and the next bind succeeds.
            if let Some(task) = listener.take() {
                task.abort();
                let _ = futures::executor::block_on(tokio::task::unconstrained(task));
            }
        } else if listener.is_none() {
            let socket = self.bind().expect("the relay's port is reserved");
            *listener = Some(AbortOnDropHandle::new(runtime().spawn(accept(socket, self.shared.clone()))));
        }
    }

    fn bind(&self) -> Result<TcpListener> {
        let _runtime = runtime().enter();
        let socket = tokio::net::TcpSocket::new_v4()?;
        socket.set_reuseaddr(true)?;
        // A child that is being started holds a copy of the last listener for a moment.
        socket.set_reuseport(true)?;
        socket.bind(self.address().parse()?)?;
        Ok(socket.listen(1024)?)
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.cut();
    }
}

async fn accept(listener: TcpListener, shared: Arc<Shared>) {
    while let Ok((client, _)) = listener.accept().await {
        shared.connections.fetch_add(1, Ordering::Relaxed);
        let Signals { cut, silence } = shared.open.lock().clone();
        tokio::spawn(cut.run_until_cancelled_owned(serve(client, shared.clone(), silence)));
    }
}

async fn serve(mut client: TcpStream, shared: Arc<Shared>, silence: CancellationToken) -> Result<()> {
    client.set_nodelay(true)?;
    let mut modes = shared.mode.subscribe();
    let mode = *modes.wait_for(|mode| *mode != Mode::Freeze).await?;
    match mode {
        Mode::Lie(lie) => return shared.impostor.serve(client, lie).await,
        Mode::Refuse => return Ok(()),
        Mode::Pass | Mode::Freeze | Mode::Throttle(_) => {}
    }
    let upstream = shared.upstream.lock().clone();
    let mut server = TcpStream::connect(upstream).await?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
    let limit = || match *shared.mode.borrow() {
        Mode::Throttle(bits_per_second) => Some(bits_per_second),
        _ => None,
    };
    let mut copy = std::pin::pin!(futures::future::try_join(
        shared.to_hub.carry(from_client, to_server, limit),
        shared.from_hub.carry(from_server, to_client, limit),
    ));
    loop {
        let frozen = *modes.borrow_and_update() == Mode::Freeze;
        tokio::select! {
            biased;
            () = silence.cancelled() => std::future::pending().await,
            changed = modes.changed() => changed?,
            copied = &mut copy, if !frozen => return Ok(copied.map(drop)?),
        }
    }
}
