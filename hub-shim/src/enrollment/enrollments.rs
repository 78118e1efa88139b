//! The cache of Enrollments, with an index by member.

use super::live;
use kube::{Api, Client, api::PostParams, runtime::watcher};
use lanyard_api::{
    ClusterName,
    enrollment::{Enrollment, EnrollmentSpec},
};
use lanyard_daemon::{Cache, ObjectKey, cache::Version};
use parking_lot::Mutex;
use std::{collections::HashMap, sync::Arc};

pub struct Enrollments {
    api: Api<Enrollment>,
    cache: Cache<Enrollment>,
    /// The name that each member is enrolled under, by its kube-system UID.
    names_by_member: Mutex<HashMap<String, String>>,
}

impl Enrollments {
    pub fn new(client: Client) -> Self {
        Self { api: Api::all(client), cache: Cache::default(), names_by_member: Mutex::default() }
    }

    pub async fn watch(&self, enqueue: impl Fn(ClusterName)) -> ! {
        let changed = |key: &ObjectKey, old: Option<&Enrollment>, new: Option<&Enrollment>| {
            self.update_index(&key.name, old, new);
            if let Ok(name) = key.name.parse() {
                enqueue(name);
            }
        };
        self.cache.watch(self.api.clone(), watcher::Config::default(), without_managed_fields, changed).await
    }

    pub async fn synced(&self) {
        self.cache.synced().await;
    }

    pub fn cached(&self, name: &ClusterName) -> Option<Arc<Enrollment>> {
        self.cache.get(&ObjectKey::cluster_scoped(name.as_str()))
    }

    pub async fn read_live(&self, name: &ClusterName) -> kube::Result<Option<Enrollment>> {
        live::get(&self.api, name.as_str()).await
    }

    pub fn name_of_member(&self, member_id: &str) -> Option<String> {
        self.names_by_member.lock().get(member_id).cloned()
    }

    /// Creates the Enrollment, or replaces exactly the version `existing`. The next join sees it at once.
    pub async fn write(
        &self,
        name: &ClusterName,
        spec: EnrollmentSpec,
        existing: Option<Enrollment>,
    ) -> kube::Result<()> {
        let params = PostParams::default();
        let written = match &existing {
            Some(old) => {
                let mut metadata = old.metadata.clone();
                // One empty entry clears the stored managedFields, which could keep the answer from decoding.
                metadata.managed_fields = Some(vec![Default::default()]);
                self.api.replace(name.as_str(), &params, &Enrollment { spec, metadata }).await?
            }
            None => self.api.create(&params, &Enrollment::new(name.as_str(), spec)).await?,
        };
        let version = Version::of(&written.metadata);
        let key = ObjectKey::cluster_scoped(name.as_str());
        self.cache.insert_own_write(key, version, without_managed_fields(written), |key, old, new| {
            self.update_index(&key.name, old, new);
        });
        Ok(())
    }

    fn update_index(&self, name: &str, old: Option<&Enrollment>, new: Option<&Enrollment>) {
        let mut names = self.names_by_member.lock();
        if let Some(old) = old
            && names.get(&old.spec.member_id).is_some_and(|indexed| indexed == name)
        {
            names.remove(&old.spec.member_id);
        }
        if let Some(new) = new {
            names.insert(new.spec.member_id.clone(), name.to_owned());
        }
    }
}

fn without_managed_fields(mut enrollment: Enrollment) -> Enrollment {
    enrollment.metadata.managed_fields = None;
    enrollment
}
