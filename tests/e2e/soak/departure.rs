//! A member is forced out of the fleet while it cannot hear the hub, and then joins again.

use super::{
    Soak,
    checks::{access_in, bindings, text, workloads},
};
use crate::join::configure;
use lanyard_tests::prelude::*;

impl Soak {
    /// The fleet must have settled, because an object that a Work has just dropped would stay as an orphan.
    pub async fn forced_departure(&mut self) -> Result<String> {
        let at = self.rng.usize(..2);
        let member = &self.members[at];
        let before = workloads(member).await?;
        let names = bindings(member).await?.into_iter().map(|binding| text(&binding["metadata"]["name"]));
        self.may_be_deleted[at].extend(names);

        member.relay.refuse();
        self.hub.lanyard(&["unregister", &member.name, "--force"]).await?;
        member.relay.pass();
        eventually("the member has revoked every grant", || async {
            let left: Vec<_> = bindings(member).await?.iter().flat_map(access_in).collect();
            ensure!(left.is_empty(), "{left:?}");
            Ok(())
        })
        .await?;
        ensure!(workloads(member).await? == before, "the departure changed a workload");

        let tier = format!("--label=tier={}", self.model.tiers[at]);
        let token = self.hub.token(&["--cluster-name", &member.name, "--label=fleet=all", &tier]).await?;
        configure(member, json!({"token": token})).await?;
        member.wait_joined(&self.hub).await?;
        for (name, objects) in &self.model.works[at] {
            self.put_work(at, name, objects).await?;
        }
        Ok(format!("member {at} is forced out, and joins again"))
    }
}
