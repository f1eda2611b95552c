//! The APIs of the installed version.

use std::rc::Rc;

use anyhow::Result;
use futures_util::future::try_join_all;
use itertools::Itertools;
use tokio::sync::watch;
use tracing::debug;

use super::version::Version;
use crate::{
    api,
    cli::{child::Child, invocation::Invocation},
    support::progress::Caption,
};

type Installed = watch::Receiver<Option<Rc<Version>>>;

/// Until a signal.
pub async fn serve(invocation: &Invocation<'_>, mut installed: Installed) -> Result<()> {
    let caption = Caption::new();
    while !invocation.stop.is_cancelled() {
        let (version, stop) =
            (installed.borrow_and_update().clone(), invocation.stop.child_token());
        let apis = version.iter().flat_map(|version| &version.apis);
        let children = apis
            .clone()
            .map(|(chain, _)| Child::serve(invocation.options, chain.as_deref()))
            .collect_vec();
        let addresses = apis
            .map(|(_, at)| format!("GraphQL at http://{}:{}/graphql", at.host, at.port))
            .join(", ");
        caption.iter().for_each(|caption| caption.show(addresses.clone()));
        let settings = version.map(|version| version.settings);
        let refreshing = async {
            stop.run_until_cancelled(refresh(&mut installed, settings)).await;
            stop.cancel();
            Ok(())
        };
        tokio::try_join!(
            refreshing,
            try_join_all(children.iter().map(|it| it.keep_running(&stop)))
        )?;
    }
    Ok(())
}

/// Returns at a version with other settings.
async fn refresh(installed: &mut Installed, settings: Option<u32>) {
    while installed.changed().await.is_ok() {
        let Some(version) = installed.borrow().clone().filter(|it| Some(it.settings) == settings)
        else {
            return;
        };
        if let Some(database) = &version.database
            && let Err(why) = api::ask_to_reload(database).await
        {
            debug!("the API was not told of the change: {why}");
        }
    }
}
