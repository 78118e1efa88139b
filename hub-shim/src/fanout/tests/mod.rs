//! The index with no cluster. A child's content is a number, and the empty child's is 0.

mod properties;
mod sequences;

use super::*;
use crate::fleet::{Membership, NamespacePhase};

type TestInput = Input<u8, ()>;

fn cluster(name: &str) -> ClusterName {
    name.parse().unwrap()
}

fn content(number: u8) -> Arc<Content<u8>> {
    Arc::new(Content { digest: Digest::of(&number), source: number })
}

/// As the shim writes it.
fn child(uid: &str, number: u8) -> Child<()> {
    Child {
        uid: uid.to_owned(),
        is_deleting: false,
        has_finalizer: true,
        names_parent: true,
        digest: Some(Digest::of(&number)),
        report: (),
    }
}
