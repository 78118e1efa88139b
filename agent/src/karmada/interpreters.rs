//! Which kinds have retain rules in a resource interpreter. karmada-agent runs those; this agent only says so.

use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
    runtime::watcher,
};
use lanyard_daemon::{Cache, ObjectKey};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Notify;

const SCRIPTS: &str = "ResourceInterpreterCustomization";
const WEBHOOKS: &str = "ResourceInterpreterWebhookConfiguration";
/// The interpreters built into karmada-agent v1.18 that have retain rules.
const BUNDLED: &[(&str, &[&str])] = &[
    ("apps.kruise.io/v1alpha1", &["BroadcastJob", "SidecarSet"]),
    ("argoproj.io/v1alpha1", &["Workflow"]),
    ("helm.toolkit.fluxcd.io/v2beta1", &["HelmRelease"]),
    ("kustomize.toolkit.fluxcd.io/v1", &["Kustomization"]),
    ("source.toolkit.fluxcd.io/v1", &["GitRepository"]),
    ("source.toolkit.fluxcd.io/v1beta2", &["Bucket", "HelmChart", "HelmRepository", "OCIRepository"]),
];

#[derive(Default)]
pub struct Interpreters {
    scripts: Cache<Vec<Rule>>,
    webhooks: Cache<Vec<Rule>>,
    pub changed: Notify,
}

/// A webhook's rule, in which `*` matches anything.
#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Rule {
    operations: Vec<String>,
    api_groups: Vec<String>,
    api_versions: Vec<String>,
    kinds: Vec<String>,
}

impl Rule {
    fn retains(&self, kind: &GroupVersionKind) -> bool {
        let has = |list: &[String], value: &str| list.iter().any(|item| item == "*" || item == value);
        has(&self.operations, "Retain")
            && has(&self.api_groups, &kind.group)
            && has(&self.api_versions, &kind.version)
            && has(&self.kinds, &kind.kind)
    }
}

impl Interpreters {
    pub async fn watch(&self, hub: Client) -> ! {
        let changed = |_: &ObjectKey, old: Option<&Vec<Rule>>, new: Option<&Vec<Rule>>| {
            if old != new {
                self.changed.notify_one();
            }
        };
        let first_lists = async {
            tokio::join!(self.scripts.synced(), self.webhooks.synced());
            self.changed.notify_one();
            std::future::pending().await
        };
        let api = |kind| {
            let kind = GroupVersionKind::gvk("config.karmada.io", "v1alpha1", kind);
            Api::all_with(hub.clone(), &ApiResource::from_gvk(&kind))
        };
        let all = watcher::Config::default();
        tokio::select! {
            never = self.scripts.watch(api(SCRIPTS), all.clone(), script_rules, changed) => never,
            never = self.webhooks.watch(api(WEBHOOKS), all, webhook_rules, changed) => never,
            never = first_lists => never,
        }
    }

    /// Each kind whose retain rules are not run, and where those are. `None` until the hub's have been listed.
    pub fn skipped(&self, kinds: &[GroupVersionKind]) -> Option<Vec<String>> {
        let skipped = |kind: &GroupVersionKind| Some(format!("{} ({})", kind.kind, self.source(kind)?));
        (self.scripts.is_synced() && self.webhooks.is_synced()).then(|| kinds.iter().filter_map(skipped).collect())
    }

    fn source(&self, kind: &GroupVersionKind) -> Option<String> {
        let find = |cache: &Cache<Vec<Rule>>, what: &str| {
            let (key, _) = cache.all().into_iter().find(|(_, rules)| rules.iter().any(|rule| rule.retains(kind)))?;
            Some(format!("{what} {key}"))
        };
        let bundled =
            |(version, kinds): &(&str, &[&str])| kinds.contains(&&*kind.kind) && *version == kind.api_version();
        find(&self.scripts, SCRIPTS)
            .or_else(|| find(&self.webhooks, WEBHOOKS))
            .or_else(|| BUNDLED.iter().any(bundled).then(|| "built into karmada-agent".to_owned()))
    }
}

fn script_rules(script: DynamicObject) -> Vec<Rule> {
    let rule = |spec: &Value| {
        spec.pointer("/customizations/retention")?;
        let (api_version, kind) =
            (spec.pointer("/target/apiVersion")?.as_str()?, spec.pointer("/target/kind")?.as_str()?);
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let [operations, api_groups, api_versions, kinds] =
            ["Retain", group, version, kind].map(|one| vec![one.into()]);
        Some(Rule { operations, api_groups, api_versions, kinds })
    };
    script.data.get("spec").and_then(rule).into_iter().collect()
}

fn webhook_rules(configuration: DynamicObject) -> Vec<Rule> {
    let webhooks = configuration.data.get("webhooks").and_then(Value::as_array).into_iter().flatten();
    webhooks.filter_map(|webhook| Vec::<Rule>::deserialize(webhook.get("rules")?).ok()).flatten().collect()
}

#[test]
fn only_retain_rules_count() {
    use serde_json::json;
    let (interpreters, key) = (Interpreters::default(), ObjectKey::cluster_scoped);
    for (kind, customizations) in [("A", json!({"retention": {}})), ("B", json!({"healthInterpretation": {}}))] {
        let spec = json!({"target": {"apiVersion": "x.io/v1", "kind": kind}, "customizations": customizations});
        let script = serde_json::from_value(json!({"metadata": {}, "spec": spec})).unwrap();
        interpreters.scripts.insert_own_write(key(kind), Default::default(), script_rules(script), |_, _, _| {});
    }
    let rule = |operation, kind| json!({"operations": [operation], "apiGroups": ["*"], "apiVersions": ["v1"], "kinds": [kind]});
    let hooks = json!({"metadata": {}, "webhooks": [{"rules": [rule("InterpretHealth", "B"), rule("*", "C")]}]});
    interpreters.webhooks.insert_own_write(
        key("w"),
        Default::default(),
        webhook_rules(serde_json::from_value(hooks).unwrap()),
        |_, _, _| {},
    );

    let source = |group, kind| interpreters.source(&GroupVersionKind::gvk(group, "v1", kind));
    assert_eq!(source("x.io", "A").unwrap(), "ResourceInterpreterCustomization A");
    assert_eq!((source("x.io", "B"), source("y.io", "A")), (None, None));
    assert_eq!(source("x.io", "C").unwrap(), "ResourceInterpreterWebhookConfiguration w");
    assert_eq!(source("source.toolkit.fluxcd.io", "GitRepository").unwrap(), "built into karmada-agent");
}
