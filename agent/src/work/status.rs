//! A Work's status, from what happened to each manifest.

use super::rules::Reflection;
use crate::apply::{Seen, Wanted};
use lanyard_api::{
    conditions,
    names::first_few,
    work::{APPLIED, DISPATCHING, ManifestStatus, ResourceIdentifier, WorkStatus},
};

/// Status shares one stored object with the manifests. Past this, entries carry health alone.
const REFLECTED_BYTES: usize = 200_000;

#[derive(Default)]
pub struct Findings {
    entries: Vec<ManifestStatus>,
    failures: Vec<(usize, String)>,
    reflected_bytes: usize,
}

impl Findings {
    pub fn present(&mut self, ordinal: usize, wanted: &Wanted, seen: &Seen<Reflection>) {
        let resource = &wanted.kind.resource;
        let identifier = ResourceIdentifier {
            ordinal,
            group: resource.group.clone(),
            version: resource.version.clone(),
            kind: resource.kind.clone(),
            resource: resource.plural.clone(),
            namespace: wanted.id.namespace.clone(),
            name: wanted.id.name.clone(),
        };
        let text = seen.detail.status.as_deref();
        self.reflected_bytes += text.map_or(0, str::len);
        let status =
            text.filter(|_| self.reflected_bytes <= REFLECTED_BYTES).and_then(|text| serde_json::from_str(text).ok());
        self.entries.push(ManifestStatus { identifier, status, health: Some(seen.detail.health) });
    }

    pub fn failed(&mut self, ordinal: usize, what: impl std::fmt::Display, why: impl std::fmt::Display) {
        self.failures.push((ordinal, format!("{what}: {}", conditions::cut(&why.to_string(), 400))));
    }

    pub fn has_failures(&self) -> bool {
        !self.failures.is_empty()
    }

    pub fn dispatched(mut self, mut status: WorkStatus, generation: i64) -> WorkStatus {
        self.failures.sort();
        let (reason, message) = match self.failures.len() {
            0 => ("AppliedSuccessful", "Every manifest is on the member".to_owned()),
            count => {
                let failures = self.failures.iter().map(|(_, text)| format!("[{text}]"));
                ("AppliedFailed", format!("{count} failed: {}", first_few(failures, 3)))
            }
        };
        conditions::set(&mut status.conditions, APPLIED, self.failures.is_empty(), reason, &message, Some(generation));
        conditions::set(&mut status.conditions, DISPATCHING, true, "Dispatching", "", Some(generation));
        self.with_entries(status)
    }

    /// `Applied` goes on naming the generation that was applied last.
    pub fn suspended(self, mut status: WorkStatus, generation: i64) -> WorkStatus {
        let message = "Nothing is created, updated or repaired";
        conditions::set(&mut status.conditions, DISPATCHING, false, "SuspendDispatching", message, Some(generation));
        self.with_entries(status)
    }

    fn with_entries(mut self, status: WorkStatus) -> WorkStatus {
        self.entries.sort_by_key(|entry| entry.identifier.ordinal);
        WorkStatus { manifest_statuses: self.entries, ..status }
    }
}

/// For a Work that is not acted on at all.
pub fn refused(mut status: WorkStatus, generation: i64, why: &str) -> WorkStatus {
    conditions::set(&mut status.conditions, APPLIED, false, "AppliedFailed", why, Some(generation));
    status
}
