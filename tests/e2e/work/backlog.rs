//! One Work does not wait behind others.

use super::{Works, config_map};
use crate::webhook::{BEFORE_A_HANG_ENDS, Hanging};
use futures::{StreamExt, TryStreamExt, stream};
use lanyard_tests::prelude::*;

#[tokio::test]
async fn a_work_passes_two_hundred_that_hang() -> Result<()> {
    let (hub, member) = (shared::hub().await?, shared::member().await?);
    let works = &Works { hub: &hub, member: &member };
    let namespace = &member.namespace("slow").await?;
    let webhook = Hanging::install(&member, &[namespace], &["CREATE"]).await?;
    webhook.hang();
    let puts = (0..200).map(|n| async move {
        let name = format!("{namespace}-{n}");
        let mut manifest = config_map(&name, "");
        manifest["metadata"]["namespace"] = namespace.as_str().into();
        works.put(&name, &[manifest]).await
    });
    let paths: Vec<_> = stream::iter(puts).buffered(16).try_collect().await?;
    webhook.wait_calls(48).await?;

    within(BEFORE_A_HANG_ENDS, "another Work is applied", || works.barrier()).await?;

    webhook.pass();
    for path in &paths {
        works.settled(path, "True").await?;
    }
    member.delete(&webhook.registration).await?;
    stream::iter(paths.iter().map(|path| works.remove(path))).buffered(16).try_collect().await
}
