//! Watches that see every version of an object, so that not even a moment's lapse goes unnoticed.

use futures::TryStreamExt;
use kube::api::{WatchEvent, WatchParams};
use lanyard_tests::prelude::*;
use tokio_util::task::AbortOnDropHandle;

/// A watch that has seen this annotation has seen every earlier change.
const END: &str = "test.lanyard.dev/end";

pub struct Witness {
    session: Session,
    path: String,
    method: Method,
}

enum Method {
    Watch(AbortOnDropHandle<Result<()>>),
    CompareAtEnd { first: Value, fixed: Pointers },
}

/// JSON pointers into an object.
pub type Pointers = &'static [&'static str];

impl Witness {
    /// From now on the object must stay, with its UID and with what it has at `fixed`.
    pub async fn watch(session: &Session, path: &str, fixed: Pointers) -> Result<Self> {
        let (collection, name) = path.rsplit_once('/').context("not an object's path")?;
        let selector = format!("metadata.name={name}");
        let mut list = session.get(&format!("{collection}?fieldSelector={selector}")).await?;
        let first = list["items"].get_mut(0).with_context(|| format!("there is no {path}"))?.take();
        ensure_present(&first, fixed)?;
        let mut version = resource_version(&list)?;
        let (client, request) = (session.client(), kube::core::Request::new(collection));
        let watch = tokio::spawn(async move {
            // The API server ends a watch now and then. The next goes on from the same version, or fails.
            loop {
                let request = request.watch(&WatchParams::default().fields(&selector), &version)?;
                let mut events = std::pin::pin!(client.request_events::<Value>(request).await?);
                while let Some(event) = events.try_next().await? {
                    match event {
                        WatchEvent::Bookmark(bookmark) => version = bookmark.metadata.resource_version,
                        WatchEvent::Modified(now) => {
                            ensure_unchanged(&first, &now, fixed)?;
                            if now["metadata"]["annotations"][END].is_string() {
                                return Ok(());
                            }
                            version = resource_version(&now)?;
                        }
                        WatchEvent::Added(_) | WatchEvent::Deleted(_) => bail!("it was deleted"),
                        WatchEvent::Error(error) => bail!("the watch lost track of it: {error:?}"),
                    }
                }
            }
        });
        let method = Method::Watch(AbortOnDropHandle::new(watch));
        Ok(Self { session: session.clone(), path: path.to_owned(), method })
    }

    /// For a custom resource, whose watches cannot resume once an upgrade has changed its CRD. A deletion still shows
    /// at the end, because the UID never comes back.
    pub async fn compare_at_end(session: &Session, path: &str, fixed: Pointers) -> Result<Self> {
        let first = session.get(path).await?;
        ensure_present(&first, fixed)?;
        Ok(Self { session: session.clone(), path: path.to_owned(), method: Method::CompareAtEnd { first, fixed } })
    }

    /// Fails if the object went or changed since the start.
    pub async fn finish(self) -> Result<()> {
        let verdict = match self.method {
            Method::CompareAtEnd { first, fixed } => {
                ensure_unchanged(&first, &self.session.get(&self.path).await?, fixed)
            }
            Method::Watch(watch) => {
                self.session.patch(&self.path, &json!({"metadata": {"annotations": {END: "true"}}})).await?;
                let seen = tokio::time::timeout(Duration::from_secs(120), watch).await;
                seen.with_context(|| format!("the watch on {} is silent", self.path))??
            }
        };
        verdict.context(self.path)
    }
}

fn ensure_present(object: &Value, fixed: Pointers) -> Result<()> {
    ensure!(fixed.iter().all(|field| object.pointer(field).is_some()), "{object} lacks one of {fixed:?}");
    Ok(())
}

fn ensure_unchanged(first: &Value, now: &Value, fixed: Pointers) -> Result<()> {
    for field in ["/metadata/uid", "/metadata/deletionTimestamp"].iter().chain(fixed) {
        let (was, is) = (first.pointer(field), now.pointer(field));
        ensure!(was == is, "{field} changed from {was:?} to {is:?}");
    }
    Ok(())
}

fn resource_version(object: &Value) -> Result<String> {
    Ok(object["metadata"]["resourceVersion"].as_str().context("no resourceVersion")?.to_owned())
}

#[tokio::test]
async fn a_witness_sees_a_lapse_that_was_put_right() -> Result<()> {
    let plane = shared::bare().await?;
    let object = |name: &str, value: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"key": value}});
    let (edited, deleted) = (plane.apply_json(&object("a", "1")).await?, plane.apply_json(&object("b", "1")).await?);
    let of_edit = Witness::watch(&plane, &edited, &["/data"]).await?;
    let of_deletion = Witness::watch(&plane, &deleted, &[]).await?;
    let of_new_uid = Witness::compare_at_end(&plane, &deleted, &[]).await?;
    plane.delete(&deleted).await?;
    for (name, value) in [("a", "2"), ("a", "1"), ("b", "1")] {
        plane.apply_json(&object(name, value)).await?;
    }
    assert!(format!("{:#}", of_edit.finish().await.unwrap_err()).contains("/data changed"));
    assert!(format!("{:#}", of_deletion.finish().await.unwrap_err()).contains("it was deleted"));
    assert!(format!("{:#}", of_new_uid.finish().await.unwrap_err()).contains("/metadata/uid changed"));
    Ok(())
}
