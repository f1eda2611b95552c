//! The delivered branch, as the supervisor and its streams share it, and where a source departs
//! from it.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{Branch, identity};
use crate::{
    model::BlockRef,
    source::{Failure, Source},
};

/// Changed only just before a follower yields the matching event, so that dropping a follower loses
/// nothing.
#[derive(Clone)]
pub struct SharedBranch(Arc<Mutex<Branch>>);

impl SharedBranch {
    pub fn new(branch: Branch) -> Self {
        Self(Arc::new(Mutex::new(branch)))
    }

    pub fn get(&self) -> MutexGuard<'_, Branch> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn position(&self) -> Option<BlockRef> {
        self.get().position().cloned()
    }

    pub async fn verify(&self, source: &dyn Source) -> Result<(), Failure> {
        let (identity, mark) = {
            let branch = self.get();
            (branch.identity.clone(), branch.finalized().cloned())
        };
        identity::verify(source, &identity, mark.as_ref()).await
    }
}

/// The last delivered block that is on the source's chain. `named` holds blocks of that chain, with
/// none left out.
/// `top` is its head, where that is known to be lower than ours.
pub async fn common_ancestor(
    source: &dyn Source,
    branch: &SharedBranch,
    named: &[BlockRef],
    top: u64,
) -> Result<Option<BlockRef>, Failure> {
    let (ours, mark) = {
        let branch = branch.get();
        (branch.blocks().cloned().collect::<Vec<_>>(), branch.finalized().cloned())
    };
    let covered = named.iter().map(|block| block.number).min().unwrap_or(u64::MAX)
        ..=named.iter().map(|block| block.number).max().unwrap_or(0);
    // The blocks below `shared` are on both chains, and those from `orphaned` on are not. Most
    // forks are shallow.
    let (mut shared, mut orphaned, mut step) = (0, ours.len(), 1);
    while shared < orphaned {
        let at = orphaned.saturating_sub(step).max(shared.midpoint(orphaned));
        let block = &ours[at];
        let is_shared = match covered.contains(&block.number) {
            true => named.contains(block),
            false if block.number > top => false,
            false => source.hash_at(block.number).await?.as_ref() == Some(&block.hash),
        };
        if is_shared {
            shared = at + 1;
        } else {
            orphaned = at;
        }
        step = step.saturating_mul(2);
    }
    if shared == ours.len() {
        return Err(unsteady());
    }
    if shared == 0 {
        // Asked afresh, so that one odd answer of a load-balanced node does not end the run.
        branch.verify(source).await?;
        if mark.is_some() {
            return Err(unsteady());
        }
    }
    Ok(shared.checked_sub(1).map(|at| ours[at].clone()))
}

pub fn unsteady() -> Failure {
    Failure::invalid("its answers come from different branches")
}
