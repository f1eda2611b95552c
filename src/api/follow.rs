//! Follows the database: its commits, and its migrations, after which the manifest is read again.

use std::{
    collections::HashSet,
    sync::{
        Arc, PoisonError, RwLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::{Context, Result, bail};
use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::{
    sync::Mutex,
    time::{sleep, timeout},
};
use tracing::{debug, info, warn};

use super::{
    ApiSettings, Limits, Origins, compile::Statement, edition::Edition, execute::Api,
    failed::Failed, pool::Pool,
};
use crate::{
    sink::{
        describe,
        postgres::{CHANGES, Database, sql},
    },
    support::listen::Address,
};

/// As the payload of a notification, it has the manifest read again without a migration.
const RELOAD: &str = "reload";
/// A backfill commits more often than anyone can use.
pub const REST: Duration = Duration::from_millis(20);
pub const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A connection that only listens would not notice that it is cut off.
const CHECK_INTERVAL: Duration = Duration::from_secs(5);

pub type ReadSettings = Arc<dyn Fn() -> Result<ApiSettings> + Send + Sync>;

pub struct Editions {
    current: RwLock<Arc<Edition>>,
    read_again: ReadSettings,
    /// The revisions for which the manifest was last read.
    seen: Mutex<Option<String>>,
    is_asked_to_reload: AtomicBool,
    /// These settings hold until a restart.
    schema: String,
    fixed: (Address, Option<Origins>, Limits),
}

impl Editions {
    pub async fn new(settings: ApiSettings, read_again: ReadSettings, pool: &Pool) -> Result<Self> {
        let (schema, fixed) = (settings.schema.clone(), fixed(&settings));
        let edition = Edition::new(settings, pool).await?;
        revisions(&edition, pool).await?;
        let (current, seen) = (Arc::new(edition).into(), Mutex::default());
        Ok(Self { current, read_again, seen, is_asked_to_reload: false.into(), schema, fixed })
    }

    pub fn current(&self) -> Arc<Edition> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// `None` while the entities' tables have another shape, as they do until a rebuild ends.
    async fn next(&self, pool: &Pool) -> Result<Option<Edition>> {
        let read_again = self.read_again.clone();
        let settings = tokio::task::spawn_blocking(move || read_again()).await??;
        if settings.schema != self.schema {
            bail!("the tables have moved to schema {}: restart the API", settings.schema);
        }
        if !has_entities(&settings, pool).await? {
            return Ok(None);
        }
        if fixed(&settings) != self.fixed {
            warn!(
                "the API's `host`, `port`, `cors` or `limits` have changed: restart it to use them"
            );
        }
        let edition = Edition::new(settings, pool).await?;
        revisions(&edition, pool).await?;
        Ok(Some(edition))
    }
}

fn fixed(settings: &ApiSettings) -> (Address, Option<Origins>, Limits) {
    (settings.address.clone(), settings.origins.clone(), settings.limits.clone())
}

/// A text that every migration and rebuild changes. Also tells the edition which chains have
/// started.
async fn revisions(edition: &Edition, pool: &Pool) -> Result<String, Failed> {
    let states = "select coalesce(json_agg(nspname order by nspname), '[]')::text
        from pg_class join pg_namespace n on n.oid = relnamespace where relname = 'squid_status'";
    let states = pool.text(&Statement::plain(states)).await?;
    let started: Vec<String> = serde_json::from_str(&states).unwrap_or_default();
    let mut selects = String::new();
    for (schemas, has_started) in &edition.chains {
        has_started.store(started.contains(&schemas.state_schema), Relaxed);
        if has_started.load(Relaxed) {
            let table = schemas.state_table("squid_status");
            selects += &format!(
                " || (select concat(' ', min(tableoid), ' ', min(revision), bool_or(frozen)) from \
                 {table})"
            );
        }
    }
    Ok(states + &pool.text(&Statement::plain(format!("select ''::text{selects}"))).await?)
}

async fn has_entities(settings: &ApiSettings, pool: &Pool) -> Result<bool> {
    let columns = format!(
        "select coalesce(json_agg(array[relname::text, attname::text, format_type(atttypid, \
         null)]), '[]')::text
        from pg_attribute join pg_class c on c.oid = attrelid join pg_namespace n on n.oid = \
         relnamespace
        where nspname = {} and relkind in ('r', 'p') and attnum > 0 and not attisdropped",
        sql::literal(&settings.schema)
    );
    let columns: HashSet<[String; 3]> =
        serde_json::from_str(&pool.text(&Statement::plain(columns)).await?)?;
    let mut wanted = settings.entities.tables().into_iter().flat_map(|table| {
        table.columns.into_iter().map(move |it| [table.name.clone(), it.name, it.sql_type])
    });
    Ok(wanted.all(|column| columns.contains(&column)))
}

impl Api {
    /// Reads the manifest again if there has been a migration, or if `is_forced`. Requests go on
    /// meanwhile, and one that cannot be served leaves the edition as it is.
    pub async fn catch_up(&self, is_forced: bool) -> Result<(), Failed> {
        let mut seen = self.editions.seen.lock().await;
        let now = revisions(&self.editions.current(), &self.pool).await?;
        if !is_forced && seen.as_ref() == Some(&now) {
            return Ok(());
        }
        match self.editions.next(&self.pool).await.map_err(anyhow::Error::downcast::<Failed>) {
            Ok(Some(edition)) => {
                *self.editions.current.write().unwrap_or_else(PoisonError::into_inner) =
                    edition.into();
                self.changed.send_replace(());
                // The first look is only for a migration that ended while the API started.
                if seen.is_some() {
                    info!("serving the manifest as it is now");
                }
            }
            Ok(None) => info!(
                "the entities' tables do not match the schema file yet: the API follows once they \
                 do"
            ),
            Err(Ok(failed)) => return Err(failed),
            Err(Err(error)) => warn!(
                "cannot follow the manifest, so the API stays as it was: {}",
                describe(&error)
            ),
        }
        *seen = Some(now);
        Ok(())
    }
}

/// Has each running API read its manifest again, though nothing was migrated.
pub async fn ask_to_reload(database: &Database) -> Result<()> {
    let notice = format!("notify {CHANGES}, '{RELOAD}'");
    Ok(sql::run(&mut database.connect_plain().await?, notice).await?)
}

/// For ever.
pub async fn run(api: &Api, database: &Database) {
    tokio::join!(follow_migrations(api), listen(api, database));
}

async fn follow_migrations(api: &Api) {
    let (mut changed, is_asked) = (api.changed.subscribe(), &api.editions.is_asked_to_reload);
    while changed.changed().await.is_ok() {
        let is_forced = is_asked.swap(false, Relaxed);
        while api.catch_up(is_forced).await.is_err() {
            sleep(RETRY_PAUSE).await;
        }
        sleep(REST).await;
    }
}

async fn listen(api: &Api, database: &Database) {
    let mut warned = false;
    loop {
        let Err(error) = relay(api, database, &mut warned).await;
        match std::mem::replace(&mut warned, true) {
            false => warn!("cannot listen for commits, and will try again: {}", describe(&error)),
            true => debug!("cannot listen for commits: {}", describe(&error)),
        }
        sleep(RETRY_PAUSE).await;
    }
}

async fn relay(
    api: &Api,
    database: &Database,
    warned: &mut bool,
) -> Result<std::convert::Infallible> {
    // Also starts an embedded server that has died, perhaps on another port.
    let options = database.options().await?.application_name("squid serve");
    api.pool.set_options(options.clone());
    let own = PgPoolOptions::new()
        .max_connections(1)
        .acquire_timeout(CHECK_INTERVAL)
        .connect_lazy_with(options);
    let mut listener = PgListener::connect_with(&own).await?;
    listener.eager_reconnect(false);
    let listening = timeout(CHECK_INTERVAL, listener.listen(CHANGES)).await?;
    // For the commits that were missed. A read replica refuses to listen, so there each try wakes
    // the subscriptions.
    api.changed.send_replace(());
    listening?;
    *warned = false;
    loop {
        match timeout(CHECK_INTERVAL, listener.try_recv()).await {
            Ok(received) => {
                let asks = received?.context("the connection was lost")?.payload() == RELOAD;
                api.editions.is_asked_to_reload.fetch_or(asks, Relaxed);
                api.changed.send_replace(());
            }
            Err(_) => {
                _ = timeout(CHECK_INTERVAL, sqlx::Executor::execute(&mut listener, "select"))
                    .await??;
            }
        }
    }
}
