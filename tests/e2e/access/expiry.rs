//! Grants that end by themselves.

use super::*;
use jiff::{SignedDuration, Timestamp};

fn until(mut assignment: Value, at: Timestamp) -> Value {
    assignment["expiresAt"] = json!(at);
    assignment
}

/// Grants `brief` in `space` for a few seconds, beside a standing grant. Takes a longer time if the machine is so slow
/// that `prepare` does not finish first.
async fn grant_briefly(
    hub: &Hub,
    member: &Member,
    ana: &str,
    space: &str,
    prepare: impl AsyncFn() -> Result<()>,
) -> Result<(String, Timestamp)> {
    let here = named(&[&member.name]);
    for seconds in [5, 20, 80] {
        let at = lanyard_api::conditions::now().0 + SignedDuration::from_secs(seconds);
        let all = [
            until(assignment("brief", "view", &[space], here.clone()), at),
            assignment("standing", "view", &["default"], here.clone()),
        ];
        grant(hub, &mra(ana, user(ana), &all)).await?;
        prepare().await?;
        if !bindings(member, space).await?.is_empty() && Timestamp::now() < at {
            return Ok((format!("{MRAS}/{ana}"), at));
        }
        member.relay.pass();
        member.agent.restart().await?;
    }
    bail!("the grant was never seen before its expiry")
}

async fn assert_ends_at(member: &Member, ana: &str, space: &str, at: Timestamp) -> Result<()> {
    eventually("the binding is gone", || async {
        ensure!(bindings(member, space).await?.is_empty(), "it is there");
        Ok(())
    })
    .await?;
    assert!(Timestamp::now() >= at, "revoked early");
    println!("gone {:#} after its expiry", Timestamp::now().duration_since(at));
    sees_pods(member, ana, space, false).await?;
    sees_pods(member, ana, "default", true).await
}

#[tokio::test]
async fn a_grant_expires_and_a_later_time_brings_it_back() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let (ana, space) = (unique("ana"), member.namespace("work").await?);

    let (path, at) = grant_briefly(&hub, &member, &ana, &space, async || Ok(())).await?;
    assert_ends_at(&member, &ana, &space, at).await?;
    assert_eq!(wait_entry(&hub, &path, "brief", "Expired", "1 of 1").await?["reason"], "Expired");
    wait_ready(&hub, &path).await?;
    wait_event(&hub, &ana, "Expired", "brief").await?;

    grant_briefly(&hub, &member, &ana, &space, async || Ok(())).await?;
    revoke(&hub, &path).await
}

#[tokio::test]
async fn a_grant_expires_without_the_hub_and_after_a_restart() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let (ana, space) = (unique("ana"), member.namespace("work").await?);
    let cut_off = async || {
        member.relay.refuse();
        member.agent.start()
    };
    let (path, at) = grant_briefly(&hub, &member, &ana, &space, cut_off).await?;
    assert_ends_at(&member, &ana, &space, at).await?;
    let unconfirmed = wait_entry(&hub, &path, "brief", "Pending", "removal confirmed by 0 of 1").await?;
    assert_eq!(unconfirmed["reason"], "Expired");
    assert!(says(&unconfirmed, &member.name), "{unconfirmed}");
    member.relay.pass();
    wait_entry(&hub, &path, "brief", "Expired", "1 of 1").await?;
    revoke(&hub, &path).await
}

#[tokio::test]
async fn what_has_expired_already_is_never_granted() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let (ana, space) = (unique("ana"), member.namespace("work").await?);
    let at = lanyard_api::conditions::now().0 - SignedDuration::from_secs(1);
    let past = until(assignment("past", "view", &[&space], named(&[&member.name])), at);
    let mark = member.audit_mark();
    let path = hub.apply_json(&mra(&ana, user(&ana), &[past])).await?;
    wait_entry(&hub, &path, "past", "Expired", "").await?;
    assert_eq!(condition(&hub.get(&path).await?, "Ready")["reason"], "Expired");
    assert!(member.writes(mark, Member::AGENT)?.iter().all(|write| write.namespace != space));
    revoke(&hub, &path).await
}
