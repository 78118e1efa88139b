//! Shares a tunnel's streams between users.

use crate::{MAX_STREAMS, Name, Refusal};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

#[derive(Clone, Default)]
pub(crate) struct Slots(Arc<Mutex<Taken>>);

#[derive(Default)]
struct Taken {
    total: u32,
    by_user: HashMap<Name, u32>,
}

/// One request's place in the tunnel, until it is dropped.
pub(crate) struct Slot {
    slots: Slots,
    user: Name,
}

impl Slots {
    /// One user can hold at most half of the slots that the other users leave free.
    pub fn take(&self, user: &Name) -> Result<Slot, Refusal> {
        let mut taken = self.lock();
        let held_by_user = taken.by_user.get(user).copied().unwrap_or(0);
        let free = MAX_STREAMS - taken.total;
        if held_by_user >= free {
            return Err(Refusal::Busy);
        }
        taken.total += 1;
        *taken.by_user.entry(user.clone()).or_default() += 1;
        Ok(Slot { slots: self.clone(), user: user.clone() })
    }

    fn lock(&self) -> MutexGuard<'_, Taken> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        let mut taken = self.slots.lock();
        taken.total -= 1;
        if let Some((user, held)) = taken.by_user.remove_entry(&self.user)
            && held > 1
        {
            taken.by_user.insert(user, held - 1);
        }
    }
}

#[test]
fn each_greedy_user_leaves_half_and_nothing_is_kept_afterwards() {
    let slots = Slots::default();
    let all_for = |n: u32| {
        let user = Name::new(&n.to_string()).unwrap();
        Vec::from_iter(std::iter::from_fn(|| slots.take(&user).ok()))
    };
    let held: Vec<_> = (0..11).map(all_for).collect();
    assert_eq!(held.iter().map(Vec::len).collect::<Vec<_>>(), [500, 250, 125, 63, 31, 16, 8, 4, 2, 1, 0]);
    drop(held);
    let taken = slots.lock();
    assert_eq!((taken.total, taken.by_user.len()), (0, 0));
}
