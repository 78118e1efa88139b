//! One way to read and write status conditions.

pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

const MAX_MESSAGE_BYTES: usize = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Truth {
    True,
    False,
    Unknown,
}

impl Truth {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        }
    }
}

impl From<bool> for Truth {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

/// Sets one condition. Its transition time stays while its status does, so an unchanged state compares equal.
pub fn set(
    conditions: &mut Vec<Condition>,
    type_: &str,
    status: impl Into<Truth>,
    reason: &str,
    message: &str,
    generation: Option<i64>,
) {
    let status = status.into().as_str();
    let since = find(conditions, type_).filter(|old| old.status == status).map(|old| old.last_transition_time.clone());
    let condition = Condition {
        type_: type_.to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: cut(message, MAX_MESSAGE_BYTES),
        observed_generation: generation,
        last_transition_time: since.unwrap_or_else(now),
    };
    match conditions.iter_mut().find(|old| old.type_ == type_) {
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
}

pub fn remove(conditions: &mut Vec<Condition>, type_: &str) {
    conditions.retain(|condition| condition.type_ != type_);
}

pub fn find<'a>(conditions: &'a [Condition], type_: &str) -> Option<&'a Condition> {
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// The condition, only if it speaks of this generation.
pub fn current<'a>(conditions: &'a [Condition], type_: &str, generation: Option<i64>) -> Option<&'a Condition> {
    find(conditions, type_).filter(|condition| condition.observed_generation == generation)
}

pub fn is_true(conditions: &[Condition], type_: &str) -> bool {
    find(conditions, type_).is_some_and(|condition| condition.status == Truth::True.as_str())
}

/// The present in whole seconds, which is all that the API server keeps.
pub fn now() -> Time {
    let now = jiff::Timestamp::now();
    Time(jiff::Timestamp::from_second(now.as_second()).unwrap_or(now))
}

/// At most `limit` bytes of `text`, with a mark where it was cut.
pub fn cut(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.to_owned();
    }
    let (kept, _) = text.split_at(text.floor_char_boundary(limit.saturating_sub(3)));
    format!("{kept}...")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let long_ago = Time(jiff::Timestamp::UNIX_EPOCH);
        let mut conditions = Vec::new();
        set(&mut conditions, "Ready", true, "A", "", Some(1));
        conditions[0].last_transition_time = long_ago.clone();
        set(&mut conditions, "Ready", true, "B", "", Some(2));
        assert_eq!(conditions[0].last_transition_time, long_ago);
        assert!(current(&conditions, "Ready", Some(1)).is_none());
        set(&mut conditions, "Ready", false, "B", "", Some(2));
        assert_ne!(conditions[0].last_transition_time, long_ago);
        assert_eq!(conditions.len(), 1);
    }

    #[test]
    fn messages_are_cut_between_characters() {
        assert_eq!(cut("ééééé", 8), "éé...");
        assert_eq!(cut("éééé", 8), "éééé");
    }
}
