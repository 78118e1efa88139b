//! The engine under both Works and ClusterPermissions: it keeps wanted objects on the member, and lets go of others.

mod calls;
mod claims;
mod converge;
mod error;
mod kinds;
pub mod object;
mod record;
mod release;
mod strays;
mod undeclared;
mod watches;

pub use claims::Claims;
pub use converge::Change;
pub use error::ApplyError;
pub use kinds::Kind;
pub use object::{Live, ObjectId};
pub use record::{Applied, Claim, Owner, Record};
pub use release::Disposal;
pub use watches::Seen;

use crate::{
    Context,
    ledger::{Digest, Ledger},
};
use calls::Target;
use kinds::Kinds;
use kube::Client;
use lanyard_api::markers::{MADE_AS_ANNOTATION, MANAGED_LABEL};
use lanyard_daemon::Queue;
use parking_lot::Mutex;
use serde_json::Value;
use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};
use tokio::sync::{OwnedMutexGuard, Semaphore};
use watches::Watches;

/// Objects being written at once. Removals have their own allowance, so they never wait behind creations.
const CALLS_AT_ONCE: usize = 64;

/// What to do when it is not clear that an object is right.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FailSafe {
    /// Workloads.
    Stay,
    /// Access.
    Go,
}

/// What differs between workloads and access.
pub trait Rules: Send + Sync + 'static {
    /// The value of [`MANAGED_LABEL`], and the name of the ledger's book.
    const LABEL: &'static str;
    const FIELD_MANAGER: &'static str;
    const FAIL_SAFE: FailSafe;
    /// What to do about an object that is in the way.
    const CONFLICT_REMEDY: &'static str;
    /// Whether a field that the member does not know is left out, rather than an error.
    const DROPS_UNKNOWN_FIELDS: bool = false;
    /// What the owner wants to know about each object.
    type Detail: PartialEq + Send + Sync;

    fn detail(&self, kind: &Kind, live: &Live) -> Self::Detail;

    /// Changes whenever someone changes a part of the object that is ours to decide.
    fn fingerprint(&self, live: &Live) -> Digest;

    /// Whether an earlier agent made this object for the same hub.
    fn inherits(&self, _live: &Live) -> bool {
        false
    }

    /// Whether the manifest asks for an object that someone else made.
    fn takes_over(&self, _manifest: &Value, _live: &Live) -> bool {
        false
    }

    /// Adjusts the manifest to the object that is there, and to what was applied last.
    fn adjust(&self, _manifest: &mut Value, _live: Option<&Live>, _last: Option<&Applied>) {}

    /// Whether no apply can turn the object into the manifest.
    fn needs_replacing(&self, id: &ObjectId, manifest: &Value, live: &Live) -> bool;

    /// Whether the object allows something that the manifest does not, so that it must go if it cannot be changed.
    fn exceeds(&self, _manifest: &Value, _live: &Live) -> bool {
        false
    }
}

/// One object as an owner wants it.
pub struct Wanted {
    pub kind: Arc<Kind>,
    pub id: ObjectId,
    pub key: Digest,
    manifest: Value,
    pub digest: Digest,
    /// It stays when the owner lets go.
    pub keep: bool,
}

impl Wanted {
    pub fn new(kind: Arc<Kind>, id: ObjectId, mut manifest: Value, keep: bool) -> Self {
        if kind.namespaced {
            object::set(&mut manifest, &["metadata", "namespace"], id.namespace.as_str());
        } else {
            object::take(&mut manifest, "/metadata", "namespace");
        }
        Self { key: id.key(), digest: Digest::of_json(&manifest), kind, id, manifest, keep }
    }
}

pub struct Engine<R: Rules> {
    pub rules: R,
    pub claims: Claims,
    pub kinds: Kinds,
    client: Client,
    /// Gets the name of each owner whose objects need another look.
    owners: Queue<String>,
    watches: Watches<R::Detail>,
    locks: Mutex<HashMap<Digest, Weak<tokio::sync::Mutex<()>>>>,
    repairs: converge::Repairs,
    writing: Semaphore,
    removing: Semaphore,
}

impl<R: Rules> Engine<R> {
    /// Returns once the ledger has been read.
    pub async fn open(context: &Context, rules: R, owners: Queue<String>) -> Self {
        let client = context.member.client();
        Self {
            rules,
            claims: Claims::new(Ledger::open(client.clone(), context.namespace(), R::LABEL).await),
            kinds: Kinds::new(client.clone()),
            client,
            owners,
            watches: Watches::default(),
            locks: Mutex::default(),
            repairs: converge::Repairs::new(R::LABEL),
            writing: Semaphore::new(CALLS_AT_ONCE),
            removing: Semaphore::new(CALLS_AT_ONCE),
        }
    }

    /// Must be polled for as long as the engine is used. Returns when the agent is stopping and the ledger is saved.
    pub async fn run(&self, context: &Context) {
        let _unsaved = context.draining.token();
        tokio::select! {
            never = self.keep_watching() => never,
            () = self.claims.ledger.keep_saved(&context.stopping) => {}
        }
    }

    fn target<'a>(&'a self, kind: &'a Kind, id: &'a ObjectId) -> Target<'a> {
        Target {
            client: &self.client,
            manager: R::FIELD_MANAGER,
            kind,
            id,
            drops_unknown_fields: R::DROPS_UNKNOWN_FIELDS,
        }
    }

    /// Two owners may list one object.
    async fn lock(&self, key: Digest) -> OwnedMutexGuard<()> {
        let lock = {
            let mut locks = self.locks.lock();
            if locks.len() == locks.capacity() {
                locks.retain(|_, lock| lock.strong_count() > 0);
            }
            locks.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
                let lock = Arc::default();
                locks.insert(key, Arc::downgrade(&lock));
                lock
            })
        };
        lock.lock_owned().await
    }

    fn wake_owners(&self, key: Digest, except: Option<&str>) {
        if let Some(record) = self.claims.ledger.get(key) {
            record.owners().filter(|owner| Some(*owner) != except).for_each(|owner| self.owners.add(owner.to_owned()));
        }
    }

    /// The recorded UID is proof. Without it (a crash before it was saved, a member restored from backup) the API
    /// server's own record of who applied the object must agree with the mark that we wrote for this very name.
    fn is_ours(&self, key: Digest, applied: Option<&Applied>, live: &Live) -> bool {
        applied.is_some_and(|applied| applied.uid == live.uid())
            || live.applied_by(R::FIELD_MANAGER).is_some()
                && object::marker(&live.json, "annotations", MADE_AS_ANNOTATION) == Some(&String::from(key))
    }

    fn marked(wanted: &Wanted) -> Value {
        let mut manifest = wanted.manifest.clone();
        object::set(&mut manifest, &["metadata", "labels", MANAGED_LABEL], R::LABEL);
        object::set(&mut manifest, &["metadata", "annotations", MADE_AS_ANNOTATION], String::from(wanted.key));
        manifest
    }
}
