//! The edits and the faults.

use super::{
    CONFIG_MAPS, INTRUDER, MRAS, RBAC, STEADY, Soak,
    model::{Mra, TIERS, one_of},
};
use crate::work::{Works, config_map};
use lanyard_tests::prelude::*;

impl Soak {
    /// Varies how far the daemons get before the next step.
    pub async fn pause(&mut self) {
        tokio::time::sleep(Duration::from_millis(one_of(&mut self.rng, &[0, 5, 20, 100, 400]))).await;
    }

    fn new_name(&mut self, prefix: &str) -> String {
        format!("{prefix}-{}", self.rng.u32(..))
    }

    pub async fn write_mra(&mut self, name: &str, mra: Mra) -> Result<()> {
        let metadata = json!({"name": name, "namespace": "default"});
        let api_version = "rbac.open-cluster-management.io/v1alpha1";
        let object = json!({"apiVersion": api_version, "kind": "MulticlusterRoleAssignment", "metadata": metadata, "spec": mra.spec()});
        self.model.set_mra(name, mra);
        // An API server that has just restarted refuses writes until it has compiled its admission policies.
        eventually("the MRA is written", || self.hub.apply_json(&object)).await.map(drop)
    }

    pub async fn edit(&mut self) -> Result<String> {
        let member = self.rng.usize(..2);
        let mras: Vec<_> = self.model.mras.keys().filter(|name| *name != STEADY).cloned().collect();
        let works: Vec<_> = self.model.works[member].keys().cloned().collect();
        match self.rng.u8(..10) {
            0 if !mras.is_empty() => {
                let name = one_of(&mut self.rng, &mras);
                self.model.mras.remove(&name);
                self.hub.delete(&format!("{MRAS}/{name}")).await?;
                self.model.deleted_mras.insert(name.clone());
                Ok(format!("delete MRA {name}"))
            }
            0..4 => {
                let name = if mras.len() < 3 { self.new_name("mra") } else { one_of(&mut self.rng, &mras) };
                let mra = Mra::after(self.model.mras.get(&name), &name, &mut self.rng);
                self.write_mra(&name, mra.clone()).await?;
                Ok(format!("write MRA {name}: {}", mra.spec()))
            }
            4..6 => {
                let tier = one_of(&mut self.rng, &TIERS);
                self.model.tiers[member] = tier;
                self.hub
                    .patch(&self.members[member].cluster_path(), &json!({"metadata": {"labels": {"tier": tier}}}))
                    .await?;
                Ok(format!("label member {member} {tier}"))
            }
            6 if !works.is_empty() => {
                let name = one_of(&mut self.rng, &works);
                self.model.dropped.extend(self.model.works[member].remove(&name).unwrap_or_default().into_keys());
                self.hub.delete(&format!("{}/{name}", self.works(member).collection())).await?;
                Ok(format!("delete Work {name} of member {member}"))
            }
            _ => {
                let name = if works.len() < 3 { self.new_name("work") } else { one_of(&mut self.rng, &works) };
                self.write_work(member, &name).await
            }
        }
    }

    async fn write_work(&mut self, member: usize, name: &str) -> Result<String> {
        let mut objects = self.model.works[member].remove(name).unwrap_or_default();
        self.model.dropped.extend(objects.extract_if(.., |_, _| self.rng.u8(..3) == 0).map(|(name, _)| name));
        objects.insert(self.new_name("object"), String::new());
        for value in objects.values_mut() {
            *value = self.rng.u8(..2).to_string();
        }
        let mut work =
            Works::object(name, &objects.iter().map(|(name, value)| config_map(name, value)).collect::<Vec<_>>());
        work["metadata"]["namespace"] = self.members[member].hub_namespace().into();
        work["metadata"]["finalizers"] = json!(["lanyard.dev/agent"]);
        eventually("the Work is written", || self.hub.apply_json(&work)).await?;
        let story = format!("write Work {name} of member {member}: {objects:?}");
        self.model.works[member].insert(name.to_owned(), objects);
        Ok(story)
    }

    /// Each fault first mends an earlier one two times in three, so that the fleet is often only partly broken.
    pub async fn fault(&mut self) -> Result<String> {
        let at = self.rng.usize(..2);
        let mut story = String::new();
        if self.rng.u8(..3) > 0 {
            let mended = self.rng.usize(..2);
            self.mend(mended)?;
            story = format!("mend member {mended} and the shim; ");
        }
        let (member, choice) = (&self.members[at], self.rng.u8(..50));
        let fault = match choice {
            0 => self.hub.restart_api().await.map(|()| "restart the hub's API server")?,
            1 => member.restart_api().await.map(|()| "restart the member's API server")?,
            2..8 => member.agent.start().map(|()| "kill and start the agent")?,
            8..12 => self.hub.shim.start().map(|()| "kill and start the shim")?,
            12..30 => {
                let (fault, cause): (_, &dyn Fn()) = match choice {
                    12..15 => ("kill the agent", &|| member.agent.kill()),
                    15..17 => ("kill the shim", &|| self.hub.shim.kill()),
                    17..20 => ("refuse connections", &|| member.relay.refuse()),
                    20..23 => ("freeze the network", &|| member.relay.freeze()),
                    23..26 => ("cut connections", &|| member.relay.cut()),
                    26 => ("answer 403", &|| member.relay.answer(403)),
                    27 => ("answer 404", &|| member.relay.answer(404)),
                    28 => ("answer 500", &|| member.relay.answer(500)),
                    _ => ("cut lists short", &|| member.relay.truncate_lists()),
                };
                cause();
                fault
            }
            _ => return Ok(format!("{story}member {at}: {}", self.tamper(at).await?)),
        };
        Ok(format!("{story}member {at}: {fault}"))
    }

    async fn tamper(&mut self, at: usize) -> Result<String> {
        let mut objects = Vec::new();
        for collection in
            [format!("{RBAC}/rolebindings"), format!("{RBAC}/clusterrolebindings"), CONFIG_MAPS.to_owned()]
        {
            let listed = self.members[at].get(&format!("{collection}?labelSelector=lanyard.dev/managed")).await?;
            let kind = listed["kind"].as_str().unwrap_or_default().trim_end_matches("List");
            for mut object in listed["items"].as_array().cloned().unwrap_or_default() {
                (object["apiVersion"], object["kind"]) = (listed["apiVersion"].clone(), kind.into());
                objects.push(object);
            }
        }
        objects.retain(|object| !object["metadata"]["name"].as_str().unwrap_or_default().starts_with("copy-"));
        // The same draws whatever the member holds, so that the rest of the run follows from the seed.
        let (pick, how, copy_name) = (self.rng.usize(..), self.rng.u8(..4), self.new_name("copy"));
        let Some(mut object) = objects.get(pick % objects.len().max(1)).cloned() else {
            return Ok("nothing to tamper with".into());
        };
        let (member, is_binding) = (&self.members[at], object["kind"] != "ConfigMap");
        let path = member.path_of(&object).await?;
        let intruder = json!([{"kind": "User", "name": INTRUDER}]);
        // The agent may be removing the object just now, so a refusal is no failure.
        let edit = if is_binding { json!({"subjects": intruder}) } else { json!({"data": {"k": INTRUDER}}) };
        let done = match how {
            0 => member.delete(&path).await.map(|()| "delete")?,
            1 => member.call("PATCH", &path, Some(&edit)).await.map(|_| "edit")?,
            2 => member.call("PATCH", &path, Some(&json!({"metadata": {"labels": null}}))).await.map(|_| "strip")?,
            _ => {
                object["metadata"]["name"] = copy_name.as_str().into();
                object["metadata"]["resourceVersion"] = Value::Null;
                if is_binding {
                    object["subjects"] = json!([{"kind": "User", "name": copy_name}]);
                }
                let (collection, _) = path.rsplit_once('/').context("no collection")?;
                let copy = member.create(collection, &object).await?;
                self.foreign[at]
                    .insert(format!("{collection}/{copy_name}"), copy["metadata"]["resourceVersion"].clone());
                "copy"
            }
        };
        Ok(format!("{done} {path}"))
    }

    fn mend(&self, at: usize) -> Result<()> {
        self.members[at].relay.pass();
        [&self.members[at].agent, &self.hub.shim]
            .into_iter()
            .filter(|daemon| !daemon.is_running())
            .try_for_each(Daemon::start)
    }

    pub fn heal(&self) -> Result<()> {
        (0..2).try_for_each(|at| self.mend(at))
    }
}
