//! When to renew. Every time here is the hub's, so the member's clock may be wrong.

use super::{credential::Credential, store::Notes};
use jiff::{SignedDuration, Timestamp};
use lanyard_api::identity::Mode;
use std::{ops::Range, time::Duration};

const DUE_SHARE: Range<f64> = 0.4..0.6;
const OVERDUE_SHARE: f64 = 0.75;
const SHORTEST_WAIT: SignedDuration = SignedDuration::from_secs(1);

pub fn default_lifetime(mode: Mode) -> Duration {
    Duration::from_hours(match mode {
        Mode::Certificate => 365 * 24,
        Mode::ServiceAccount => 30 * 24,
    })
}

#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// Not the certificate's `notBefore`, which signers backdate.
    pub issued_at: Timestamp,
    pub ends_at: Timestamp,
    /// Picks the point in [`DUE_SHARE`], so that a fleet that joined together does not renew together.
    pub seed: u64,
    pub ca_changed_at: Option<Timestamp>,
    /// Whether the hub has a newer CA than the one that signed.
    pub issuer_has_successor: bool,
}

impl Schedule {
    /// `requested` is the lifetime that the agent asks for. A ServiceAccount token has no other.
    pub fn of(credential: &Credential, notes: &Notes, requested: Option<Duration>) -> Option<Self> {
        let Credential { proof, endpoint, .. } = credential;
        // A credential that came without its notes is renewed at once.
        let issued_at = notes.issued_at.unwrap_or(Timestamp::UNIX_EPOCH);
        let ends_at = match proof.expires_at() {
            Some(expiry) => expiry,
            None => issued_at.checked_add(requested.unwrap_or(default_lifetime(proof.mode()))).ok()?,
        };
        Some(Self {
            issued_at,
            ends_at,
            seed: u64::from_str_radix(proof.digest().get(..16)?, 16).ok()?,
            ca_changed_at: notes.ca_changed_at,
            issuer_has_successor: proof.issuer_has_successor(&endpoint.ca),
        })
    }

    pub fn due(&self) -> Timestamp {
        let share = DUE_SHARE.start + fastrand::Rng::with_seed(self.seed).f64() * (DUE_SHARE.end - DUE_SHARE.start);
        let regular = self.after(self.lifetime().mul_f64(share));
        let for_new_ca = match self.ca_changed_at {
            Some(changed) if changed > self.issued_at => changed,
            // The hub publishes a new CA before it signs with it, and nothing says when it starts to.
            Some(changed) if self.issuer_has_successor => {
                let wait = self.issued_at.duration_since(changed) / 2;
                self.after(wait.clamp(SignedDuration::from_secs(10), SignedDuration::from_hours(1)))
            }
            _ => regular,
        };
        regular.min(for_new_ca)
    }

    pub fn overdue(&self) -> Timestamp {
        self.after(self.lifetime().mul_f64(OVERDUE_SHARE))
    }

    /// How long to wait after a renewal was refused, with `earlier` refusals in a row before it. The first waits are
    /// short, because an API server that restarts, as it does for a new CA, refuses everyone for a moment.
    pub fn retry_after(&self, earlier: u32) -> Duration {
        let longest = (self.lifetime() / 20).clamp(SHORTEST_WAIT, SignedDuration::from_mins(10)).unsigned_abs();
        Duration::from_secs(4).saturating_mul(2_u32.saturating_pow(earlier)).min(longest)
    }

    fn lifetime(&self) -> SignedDuration {
        self.ends_at.duration_since(self.issued_at)
    }

    fn after(&self, wait: SignedDuration) -> Timestamp {
        self.issued_at.saturating_add(wait.max(SHORTEST_WAIT)).unwrap_or(self.ends_at)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(1_000_000 + second).unwrap()
    }

    fn lasting(seconds: i64, seed: u64) -> Schedule {
        Schedule { issued_at: at(0), ends_at: at(seconds), seed, ca_changed_at: None, issuer_has_successor: false }
    }

    #[test]
    fn renewals_spread_over_the_middle_of_the_issued_lifetime() {
        let due: Vec<_> = (0..200).map(|seed| lasting(1000, seed).due()).collect();
        assert!(due.iter().all(|due| (at(400)..=at(600)).contains(due)));
        assert!(due.iter().any(|due| *due < at(450)) && due.iter().any(|due| *due > at(550)));
        assert_eq!(lasting(1000, 0).overdue(), at(750));
        assert_eq!(lasting(-5, 0).due(), at(1));
    }

    #[test]
    fn a_new_ca_brings_renewal_forward_until_it_has_signed() {
        let changed = |second, issuer_has_successor| {
            Schedule { ca_changed_at: Some(at(second)), issuer_has_successor, ..lasting(100_000, 0) }.due()
        };
        assert_eq!(changed(5, false), at(5));
        assert_eq!(changed(-100, true), at(50));
        assert_eq!(changed(-900_000, true), at(3600));
        assert_eq!(changed(-100, false), lasting(100_000, 0).due());
    }

    #[test]
    fn a_refused_renewal_is_tried_again_soon_and_then_ever_more_rarely() {
        let waits = |seconds| [0, 1, 5, 8, u32::MAX].map(|earlier| lasting(seconds, 0).retry_after(earlier).as_secs());
        assert_eq!(waits(100_000), [4, 8, 128, 600, 600]);
        assert_eq!(waits(100), [4, 5, 5, 5, 5]);
    }

    #[test]
    fn a_wrong_clock_gives_the_same_hub_time() {
        let headers =
            http::HeaderMap::from_iter([(http::header::DATE, "Mon, 12 Jan 1970 13:46:40 GMT".parse().unwrap())]);
        for local in [at(-600), at(600)] {
            assert_eq!(local + crate::identity::hub::clock_offset(&headers, local), at(0));
        }
    }
}
