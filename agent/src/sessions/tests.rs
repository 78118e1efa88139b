//! Revocations on a member whose authorizer lags, which a real API server cannot be made to do.

use super::*;
use http::Response;
use lanyard_tunnel::{Name, whole};
use parking_lot::Mutex;
use serde_json::{Value, json};
use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

const WATCH: &str = "/api/v1/namespaces/shop/secrets?watch=true";

/// Each binding refers to the Role `role`.
#[derive(Default)]
struct Member {
    /// For each review in turn, the binding that allows it or `None`. The last answer repeats.
    answers: Vec<Option<&'static str>>,
    stored: HashMap<&'static str, Value>,
    calls: usize,
}

impl Member {
    fn answer(&mut self, path: &str) -> (u16, Value) {
        self.calls += 1;
        let name = path.rsplit('/').next().unwrap();
        if name == "subjectaccessreviews" {
            let binding = if self.answers.len() > 1 { self.answers.remove(0) } else { self.answers[0] };
            let reason = binding.map(|name| format!(r#"RBAC: allowed by RoleBinding "{name}/shop" of Role "role" to"#));
            return (201, json!({"spec": {}, "status": {"allowed": binding.is_some(), "reason": reason}}));
        }
        match self.stored.get(name) {
            Some(object) => (200, object.clone()),
            None => (404, json!({"code": 404, "reason": "NotFound", "details": {"name": name}})),
        }
    }
}

fn member(answers: &[Option<&'static str>], stored: &[(&'static str, Value)]) -> (Sessions, Arc<Mutex<Member>>) {
    let member = Member { answers: answers.to_vec(), stored: stored.iter().cloned().collect(), calls: 0 };
    let member = Arc::new(Mutex::new(member));
    let served = member.clone();
    let service = tower::service_fn(move |request: Request<kube::client::Body>| {
        let (code, body) = served.lock().answer(request.uri().path());
        let response = Response::builder().status(code).body(kube::client::Body::from(body.to_string().into_bytes()));
        std::future::ready(Ok::<_, Infallible>(response.unwrap()))
    });
    (Sessions::new(Client::new(service, "default")), member)
}

async fn open(sessions: &Sessions, path: &str) -> Result<Session, Refusal> {
    let alice = MemberUser { name: Name::new("alice").unwrap(), groups: Vec::new() };
    let opening = sessions.open(alice, &mut Request::get(path).body(whole("")).unwrap()).await?;
    sessions.admit(opening.unwrap()).await
}

async fn change(sessions: &Sessions, kind: &str, namespace: &str, name: &str) {
    tokio::time::sleep(Duration::from_secs(1)).await;
    let id = json!({"group": "rbac.authorization.k8s.io", "kind": kind, "namespace": namespace, "name": name});
    sessions.end_refused(&[serde_json::from_value(id).unwrap()]).await;
}

fn binding(user: &str) -> Value {
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "role"});
    json!({"metadata": {}, "roleRef": role, "subjects": [{"kind": "User", "name": user}]})
}

fn role(verb: &str) -> Value {
    json!({"metadata": {}, "rules": [{"apiGroups": [""], "resources": ["secrets"], "verbs": [verb]}]})
}

#[tokio::test(start_paused = true)]
async fn a_revocation_makes_no_call_unless_a_session_could_depend_on_it() {
    let (sessions, member) = member(&[None], &[]);
    change(&sessions, "RoleBinding", "other", "a").await;
    let session = open(&sessions, WATCH).await.unwrap();
    change(&sessions, "RoleBinding", "other", "a").await;
    drop(session);
    change(&sessions, "ClusterRoleBinding", "", "a").await;
    assert_eq!(member.lock().calls, 0);
}

#[tokio::test(start_paused = true)]
async fn an_answer_counts_only_if_the_stored_objects_bear_it_out() {
    let cases = [
        ("RoleBinding", "a", vec![], true),
        ("RoleBinding", "a", vec![("a", binding("bob")), ("role", role("watch"))], true),
        ("RoleBinding", "a", vec![("a", binding("alice")), ("role", role("watch"))], false),
        ("Role", "role", vec![("a", binding("alice"))], true),
        ("Role", "role", vec![("a", binding("alice")), ("role", role("list"))], true),
        ("Role", "role", vec![("a", binding("alice")), ("role", role("watch"))], false),
    ];
    for (kind, name, stored, ends) in cases {
        let (sessions, _) = member(&[Some("a"), Some("a"), None], &stored);
        let session = open(&sessions, WATCH).await.unwrap();
        change(&sessions, kind, "shop", name).await;
        assert_eq!(session.has_ended(), ends, "{kind} {stored:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_session_that_another_binding_allows_outlasts_the_lag() {
    let (sessions, _) = member(&[Some("a"), Some("a"), Some("b")], &[]);
    let session = open(&sessions, WATCH).await.unwrap();
    change(&sessions, "RoleBinding", "shop", "a").await;
    assert!(!session.has_ended());
}

#[tokio::test(start_paused = true)]
async fn a_binding_from_an_earlier_revocation_does_not_save_a_session() {
    let (sessions, _) = member(&[Some("b"), Some("a"), None], &[]);
    let session = open(&sessions, WATCH).await.unwrap();
    change(&sessions, "RoleBinding", "shop", "a").await;
    assert!(!session.has_ended());
    change(&sessions, "RoleBinding", "shop", "b").await;
    assert!(session.has_ended());
}

#[tokio::test(start_paused = true)]
async fn a_session_that_opens_during_the_lag_is_refused() {
    let (sessions, _) = member(&[Some("a"), None], &[]);
    change(&sessions, "RoleBinding", "shop", "a").await;
    assert_eq!(open(&sessions, WATCH).await.err(), Some(Refusal::AccessLost));
}

#[tokio::test(start_paused = true)]
async fn an_exec_over_websocket_ends_with_create_only_if_it_opened_with_it() {
    for (create_at_first, ends) in [(Some("b"), true), (None, false)] {
        let (sessions, _) = member(&[create_at_first, Some("b"), None], &[]);
        let session = open(&sessions, "/api/v1/namespaces/shop/pods/web/exec").await.unwrap();
        change(&sessions, "RoleBinding", "shop", "a").await;
        assert_eq!(session.has_ended(), ends);
    }
}
