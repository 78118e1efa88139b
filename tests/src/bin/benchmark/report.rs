//! Markdown tables on stdout, and progress on stderr.

use std::fmt::Display;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

pub fn progress(what: impl Display) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    eprintln!("[{:4} s] {what}", START.elapsed().as_secs());
}

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    Mebibytes,
    Kibibytes,
    Count,
    Number,
}

impl Unit {
    pub fn show(self, value: Option<f64>) -> String {
        let Some(value) = value else { return String::new() };
        match self {
            // What never happened in the time that it was given.
            _ if value.is_infinite() => "not seen".into(),
            Self::Seconds if value < 0.01 => format!("{:.2} ms", value * 1e3),
            Self::Seconds if value < 1.0 => format!("{:.1} ms", value * 1e3),
            Self::Seconds => format!("{value:.2} s"),
            Self::Mebibytes => format!("{:.1} MiB", value / f64::from(1 << 20)),
            Self::Kibibytes => format!("{:.2} KiB", value / 1024.0),
            Self::Count => format!("{value:.0}"),
            Self::Number => format!("{value:.2}"),
        }
    }
}

/// A target in words, and how the run did.
#[derive(Default)]
pub struct Target {
    text: String,
    verdict: String,
}

impl Target {
    pub fn new(text: &str, holds: bool) -> Self {
        Self { text: text.into(), verdict: if holds { "yes" } else { "**no**" }.into() }
    }

    /// Holds if `ours` is at most `limit`, which is `None` if the peer that sets it did not run.
    pub fn at_most(text: &str, unit: Unit, ours: Option<f64>, limit: Option<f64>) -> Self {
        match ours.zip(limit) {
            Some((ours, _)) if ours.is_infinite() => Self::new(text, false),
            Some((ours, limit)) => Self::new(&format!("{text}: {}", unit.show(Some(limit))), ours <= limit),
            None => Self { text: text.into(), verdict: "no peer ran".into() },
        }
    }
}

pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new(columns: impl IntoIterator<Item = impl Display>) -> Self {
        let columns = columns.into_iter().map(|column| column.to_string());
        let head: Vec<_> =
            [String::new()].into_iter().chain(columns).chain(["Target".into(), "Holds".into()]).collect();
        let rule = vec!["---".into(); head.len()];
        Self(vec![head, rule])
    }

    pub fn row(&mut self, label: &str, unit: Unit, values: impl IntoIterator<Item = Option<f64>>, target: Target) {
        let cells = values.into_iter().map(|value| unit.show(value));
        self.0.push([label.to_owned()].into_iter().chain(cells).chain([target.text, target.verdict]).collect());
    }

    pub fn print(&self, title: &str, note: &str) {
        println!("### {title}\n\n{note}\n");
        self.0.iter().for_each(|cells| println!("| {} |", cells.join(" | ")));
        println!();
    }
}

/// In seconds, by nearest rank.
pub fn quantile(samples: &[Duration], share: f64) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort();
    let rank = (sorted.len() as f64 * share).ceil() as usize;
    sorted.get(rank.saturating_sub(1)).map(Duration::as_secs_f64)
}

pub fn median(samples: &[Duration]) -> Option<f64> {
    quantile(samples, 0.5)
}

#[test]
fn a_target_holds_only_on_evidence() {
    let verdict = |ours, limit| Target::at_most("", Unit::Seconds, Some(ours), limit).verdict;
    assert_eq!(verdict(1.0, Some(1.0)), "yes");
    assert_eq!(verdict(1.1, Some(1.0)), "**no**");
    assert_eq!(verdict(f64::INFINITY, Some(f64::INFINITY)), "**no**");
    assert_eq!(verdict(1.0, None), "no peer ran");
}

#[test]
fn quantiles_are_samples() {
    let samples = [3, 1, 2].map(Duration::from_secs);
    assert_eq!((median(&samples), quantile(&samples, 0.99), median(&[])), (Some(2.0), Some(3.0), None));
}
