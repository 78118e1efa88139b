//! Whether a caller may do everything on the hub.

use http::HeaderMap;
use k8s_openapi::api::authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec};
use kube::{Api, Client, api::PostParams};
use lanyard_api::names::digest;
use lanyard_daemon::errors::describe;
use lanyard_tunnel::{Caller, Refusal};
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
    time::Duration,
};
use tokio::{sync::OnceCell, time::Instant};

/// How long an answer is reused, and so how long a demoted admin stays one on members.
const REMEMBER: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Admins(Mutex<Answers>);

/// Forgotten all at once, which bounds both their age and their number.
#[derive(Default)]
struct Answers {
    since: Option<Instant>,
    by_review: HashMap<String, Arc<OnceCell<bool>>>,
}

impl Admins {
    /// `headers` are the aggregator's. Their UID and extras can narrow what the caller may do, as a token's scopes do.
    pub async fn includes(&self, client: &Client, caller: &Caller, headers: &HeaderMap) -> Result<bool, Refusal> {
        let spec = review(caller, headers);
        let answer = {
            let mut answers = self.0.lock();
            if answers.since.is_none_or(|since| since.elapsed() > REMEMBER) {
                *answers = Answers { since: Some(Instant::now()), by_review: HashMap::new() };
            }
            answers.by_review.entry(digest([format!("{spec:?}")])).or_default().clone()
        };
        let ask = || async {
            let review = SubjectAccessReview { spec, ..SubjectAccessReview::default() };
            let review = Api::all(client.clone()).create(&PostParams::default(), &review).await?;
            Ok::<_, kube::Error>(review.status.is_some_and(|status| status.allowed))
        };
        answer.get_or_try_init(ask).await.copied().map_err(|error| Refusal::HubFailed(describe(&error)))
    }
}

fn review(caller: &Caller, headers: &HeaderMap) -> SubjectAccessReviewSpec {
    let text = |value: &http::HeaderValue| String::from_utf8_lossy(value.as_bytes()).into_owned();
    let mut extra = BTreeMap::<String, Vec<String>>::new();
    for (name, value) in headers {
        if let Some(key) = name.as_str().strip_prefix("x-remote-extra-") {
            extra.entry(percent_decode_str(key).decode_utf8_lossy().into_owned()).or_default().push(text(value));
        }
    }
    let all = || Some("*".to_owned());
    SubjectAccessReviewSpec {
        user: Some(caller.user.as_str().to_owned()),
        groups: Some(caller.groups.iter().map(|group| group.as_str().to_owned()).collect()),
        uid: headers.get(super::trust::UID).map(text),
        extra: Some(extra),
        resource_attributes: Some(ResourceAttributes {
            verb: all(),
            group: all(),
            resource: all(),
            ..ResourceAttributes::default()
        }),
        non_resource_attributes: None,
    }
}
