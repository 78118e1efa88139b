//! The faults, dealt from a deck so that even a short run meets every kind.

use super::{
    CONFIG_MAPS, INTRUDER, MRAS, RBAC, Soak,
    checks::{access_in, assignment_of, text},
};
use lanyard_tests::prelude::*;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    RestartHubApi,
    RestartMemberApi,
    RestartAgent,
    RestartShim,
    KillAgent,
    KillShim,
    Refuse,
    Freeze,
    ForgetConnections,
    Cut,
    Answer(u16),
    CutListsShort,
    Tamper(Tampering),
}

#[derive(Clone, Copy, Debug)]
pub enum Tampering {
    Delete,
    Edit,
    StripLabels,
    Copy,
}

/// Thirty cards.
const DECK: &[(Fault, usize)] = &[
    (Fault::RestartHubApi, 1),
    (Fault::RestartMemberApi, 1),
    (Fault::RestartAgent, 3),
    (Fault::RestartShim, 2),
    (Fault::KillAgent, 2),
    (Fault::KillShim, 1),
    (Fault::Refuse, 2),
    (Fault::Freeze, 1),
    (Fault::ForgetConnections, 1),
    (Fault::Cut, 2),
    (Fault::Answer(403), 1),
    (Fault::Answer(404), 1),
    (Fault::Answer(429), 1),
    (Fault::Answer(500), 1),
    (Fault::CutListsShort, 1),
    (Fault::Tamper(Tampering::Delete), 3),
    (Fault::Tamper(Tampering::Edit), 2),
    (Fault::Tamper(Tampering::StripLabels), 2),
    (Fault::Tamper(Tampering::Copy), 2),
];

impl Soak {
    fn draw(&mut self) -> Fault {
        if self.deck.is_empty() {
            self.deck.extend(DECK.iter().flat_map(|(fault, copies)| std::iter::repeat_n(*fault, *copies)));
            self.rng.shuffle(&mut self.deck);
        }
        self.deck.swap_remove(0)
    }

    /// Each fault first mends an earlier one two times in three, so that the fleet is often only partly broken.
    pub async fn fault(&mut self) -> Result<String> {
        self.ensure_no_crash()?;
        let (at, fault) = (self.rng.usize(..2), self.draw());
        let mut story = String::new();
        if self.rng.u8(..3) > 0 {
            let mended = self.rng.usize(..2);
            self.mend(mended)?;
            story = format!("mend member {mended} and the shim; ");
        }
        story += &format!("member {at}: {fault:?}");
        let member = &self.members[at];
        match fault {
            Fault::RestartHubApi => {
                restart(&self.hub).await?;
                for collection in [MRAS.to_owned(), self.works(at).collection(), member.cluster_path()] {
                    eventually("the hub serves its CRDs", || self.hub.get(&collection)).await?;
                }
            }
            Fault::RestartMemberApi => restart(member).await?,
            Fault::RestartAgent => member.agent.start()?,
            Fault::RestartShim => self.hub.shim.start()?,
            Fault::KillAgent | Fault::KillShim => {
                let daemon = if matches!(fault, Fault::KillAgent) { &member.agent } else { &self.hub.shim };
                daemon.kill();
                self.killed.insert(daemon.pod_name().to_owned());
            }
            Fault::Refuse => member.relay.refuse(),
            Fault::Freeze => member.relay.freeze(),
            Fault::ForgetConnections => member.relay.freeze_open(),
            Fault::Cut => member.relay.cut(),
            Fault::Answer(code) => member.relay.answer(code),
            Fault::CutListsShort => member.relay.truncate_lists(),
            Fault::Tamper(how) => story += &format!(" {}", self.tamper(at, how).await?),
        }
        let daemons = [&self.members[at].agent, &self.hub.shim];
        self.killed.retain(|name| !daemons.iter().any(|daemon| daemon.pod_name() == name && daemon.is_running()));
        Ok(story)
    }

    /// Other freezes end before any deadline does. This one lasts until the hub gives the member up.
    pub async fn long_silence(&mut self) -> Result<String> {
        let at = self.rng.usize(..2);
        self.heal()?;
        self.members[at].relay.freeze();
        let mut story = format!("member {at} goes silent");
        for _ in 0..5 {
            story += &format!("\n{}", self.edit().await?);
        }
        let cluster = self.members[at].cluster_path();
        let unknown = within(Duration::from_secs(120), "the member is Unknown", || async {
            ensure!(condition(&self.hub.get(&cluster).await?, "Ready")["status"] == "Unknown");
            Ok(())
        });
        unknown.await.map(|()| story)
    }

    /// Returns the object's path.
    async fn tamper(&mut self, at: usize, how: Tampering) -> Result<String> {
        if managed(&self.members[at]).await?.is_empty() {
            self.mend(at)?;
        }
        // The same draws whatever the member holds, so that the rest of the run follows from the seed.
        let (pick, copy_name) = (self.rng.usize(..), self.new_name("copy"));
        let member = &self.members[at];
        let chosen = eventually("the member holds something", || async {
            let objects = managed(member).await?;
            objects.get(pick % objects.len().max(1)).cloned().context("it holds nothing")
        });
        let mut object = chosen.await?;
        let (path, is_binding) = (member.path_of(&object).await?, object["kind"] != "ConfigMap");
        let name = text(&object["metadata"]["name"]);
        if !matches!(how, Tampering::Copy) {
            let assignments = access_in(&object).into_iter().map(|access| assignment_of(&access).to_owned());
            self.tampered[at].extend(assignments.chain([name.clone()]));
        }
        match how {
            Tampering::Delete => member.delete(&path).await?,
            // The agent may be removing the object just now, so a refusal is no failure.
            Tampering::Edit if is_binding => {
                self.widened[at].insert(name);
                member.call("PATCH", &path, Some(&json!({"subjects": [{"kind": "User", "name": INTRUDER}]}))).await?;
            }
            Tampering::Edit => drop(member.call("PATCH", &path, Some(&json!({"data": {"k": INTRUDER}}))).await?),
            Tampering::StripLabels => {
                member.call("PATCH", &path, Some(&json!({"metadata": {"labels": null}}))).await?;
            }
            Tampering::Copy => {
                object["metadata"]["name"] = copy_name.as_str().into();
                object["metadata"]["resourceVersion"] = Value::Null;
                if is_binding {
                    object["subjects"] = json!([{"kind": "User", "name": copy_name}]);
                }
                let (collection, _) = path.rsplit_once('/').context("no collection")?;
                let copy = member.create(collection, &object).await?;
                self.copies[at]
                    .insert(format!("{collection}/{copy_name}"), copy["metadata"]["resourceVersion"].clone());
            }
        }
        Ok(path)
    }

    pub fn ensure_no_crash(&self) -> Result<()> {
        for daemon in self.members.iter().map(|member| &member.agent).chain([&self.hub.shim]) {
            let name = daemon.pod_name();
            ensure!(daemon.is_running() || self.killed.contains(name), "{name} has ended by itself");
        }
        Ok(())
    }

    fn mend(&mut self, at: usize) -> Result<()> {
        self.members[at].relay.pass();
        let daemons = [&self.members[at].agent, &self.hub.shim];
        daemons.into_iter().filter(|daemon| self.killed.remove(daemon.pod_name())).try_for_each(Daemon::start)
    }

    pub fn heal(&mut self) -> Result<()> {
        (0..2).try_for_each(|at| self.mend(at))
    }
}

/// An API server that has just restarted refuses writes until it has compiled its admission policies.
async fn restart(plane: &ControlPlane) -> Result<()> {
    plane.restart_api().await?;
    let (path, probe) = (format!("{CONFIG_MAPS}?dryRun=All"), json!({"metadata": {"name": "probe"}}));
    eventually("the API server takes writes", || plane.create(&path, &probe)).await.map(drop)
}

/// What the agent has applied.
async fn managed(member: &Member) -> Result<Vec<Value>> {
    let mut objects = Vec::new();
    for collection in [format!("{RBAC}/rolebindings"), format!("{RBAC}/clusterrolebindings"), CONFIG_MAPS.to_owned()] {
        let listed = member.get(&format!("{collection}?labelSelector=lanyard.dev/managed")).await?;
        let kind = listed["kind"].as_str().unwrap_or_default().trim_end_matches("List");
        for mut object in listed["items"].as_array().cloned().unwrap_or_default() {
            (object["apiVersion"], object["kind"]) = (listed["apiVersion"].clone(), kind.into());
            objects.push(object);
        }
    }
    objects.retain(|object| !text(&object["metadata"]["name"]).starts_with("copy-"));
    Ok(objects)
}
