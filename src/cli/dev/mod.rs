//! `squid dev`. The chains run in this process, from versions held in memory, so that a mistake on
//! disk cannot reach them.

mod apis;
mod chain;
mod edits;
mod version;

use std::{cell::RefCell, collections::BTreeSet, pin::pin, rc::Rc};

use anyhow::Result;
use futures_util::{
    StreamExt,
    future::{join_all, select},
};
use tokio::{sync::watch, time::sleep};
use tracing::{error, info};

use self::version::Version;
use super::{child::GRACE, invocation::Invocation};
use crate::sink::describe;

/// The chains whose development node has started over.
type Restarted = RefCell<BTreeSet<String>>;

pub async fn run(invocation: &Invocation<'_>) -> Result<()> {
    invocation.endless.set(true);
    invocation.grace.set(GRACE);
    let (installed, served) = watch::channel(None);
    let following = follow(invocation, &installed);
    tokio::try_join!(following, apis::serve(invocation, served)).map(drop)
}

async fn follow(
    invocation: &Invocation<'_>,
    installed: &watch::Sender<Option<Rc<Version>>>,
) -> Result<()> {
    let restarted = Restarted::default();
    let versions = edits::versions(invocation, &restarted);
    let mut versions = pin!(versions.take_until(invocation.stop.cancelled()).map(Rc::new));
    let mut next = versions.next().await;
    while let Some(version) = next.take() {
        match invocation.stop.run_until_cancelled(version.install()).await {
            None => break,
            Some(Ok(())) => drop(installed.send_replace(Some(version.clone()))),
            Some(Err(failure)) => {
                error!("{}", describe(&failure));
                next = installed.borrow().clone().filter(|good| !Rc::ptr_eq(good, &version));
                match next {
                    Some(_) => info!("going back to the last good version"),
                    None => next = versions.next().await,
                }
                continue;
            }
        }
        let stop = invocation.stop.child_token();
        let chains =
            join_all(version.indexers.iter().map(|it| chain::keep_running(it, &restarted, &stop)));
        let editing = async {
            next = versions.next().await;
            stop.cancel();
        };
        let overdue = async {
            stop.cancelled().await;
            sleep(version.grace()).await;
        };
        let (chains, overdue) = (pin!(chains), pin!(overdue));
        tokio::join!(editing, select(chains, overdue));
    }
    Ok(())
}
