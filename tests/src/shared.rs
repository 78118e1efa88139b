//! The fleet that tests share, started on first use.
//!
//! A pool grows when it is empty and never makes a test wait, so a test may hold any number of leases without
//! deadlock; the number of test threads bounds its size. Other tests' Clusters come and go on the hub, and some stay
//! offline: select members by name or by a [`unique`] label.

use std::ops::Deref;
use std::sync::Arc;

use anyhow::Result;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::{ControlPlane, Hub, Join, Member, Plane, unique};

static HUB: OnceCell<Hub> = OnceCell::const_new();
static MEMBERS: Mutex<Vec<Member>> = Mutex::new(Vec::new());
static PLANES: Mutex<Vec<Arc<ControlPlane>>> = Mutex::new(Vec::new());

/// The shared hub, with its shim and gateway running.
pub async fn hub() -> Result<SharedHub> {
    HUB.get_or_try_init(|| Hub::start(&["gateway.enabled=true"])).await.map(SharedHub)
}

/// A member of the shared hub that no other test uses meanwhile. What earlier tests left on it is still there.
/// When it is returned, its relay passes and its agent runs as the chart says.
pub async fn member() -> Result<Lease<Member>> {
    let hub = || HUB.get().expect("a pooled member has a hub");
    let pooled = MEMBERS.lock().pop();
    let member = match pooled {
        Some(member) => {
            member.wait_joined(hub()).await?;
            member
        }
        None => {
            let (hub, plane) = tokio::try_join!(self::hub(), unused_plane())?;
            Join::new(&hub, &unique("member")).run(&plane).await?
        }
    };
    Ok(Lease { item: Some(member), give_back: give_back_member })
}

/// Two members at once.
pub async fn members() -> Result<(Lease<Member>, Lease<Member>)> {
    tokio::try_join!(member(), member())
}

/// A control plane with nothing on it, and a `kube-system` UID that no hub has seen.
pub async fn bare() -> Result<Lease<Arc<ControlPlane>>> {
    Ok(Lease { item: Some(unused_plane().await?), give_back: |plane| PLANES.lock().push(plane) })
}

async fn unused_plane() -> Result<Arc<ControlPlane>> {
    let pooled = {
        // A Member or a Hub may outlive the lease of its plane.
        let mut planes = PLANES.lock();
        planes.iter().position(|plane| Arc::strong_count(plane) == 1).map(|at| planes.swap_remove(at))
    };
    match pooled {
        Some(plane) => plane.wipe().await.map(|()| plane),
        None => Plane::new("member").start().await,
    }
}

fn give_back_member(member: Member) {
    member.agent.tail_on_failure();
    let disturbed = !member.relay.is_passing() || !member.agent.runs_as_installed();
    member.relay.pass();
    // A restart also ends the agent's backoff, which the next test should not have to wait out.
    if !disturbed || member.agent.start().is_ok() {
        MEMBERS.lock().push(member);
    }
}

/// The shared [`Hub`].
pub struct SharedHub(&'static Hub);

impl Deref for SharedHub {
    type Target = Hub;

    fn deref(&self) -> &Hub {
        self.0
    }
}

impl Drop for SharedHub {
    fn drop(&mut self) {
        self.0.tail_on_failure();
    }
}

/// Exclusive use of a pooled item, until dropped.
pub struct Lease<T> {
    item: Option<T>,
    give_back: fn(T),
}

impl<T> Lease<T> {
    /// Takes it out of the pool for good, for a test that leaves it unfit for others.
    pub fn keep(mut self) -> T {
        self.item.take().expect("a lease holds its item until it ends")
    }
}

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.item.as_ref().expect("a lease holds its item until it ends")
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        self.item.take().map(self.give_back);
    }
}
