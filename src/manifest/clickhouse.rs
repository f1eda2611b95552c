//! A chain's `clickhouse`.

use url::{Host, Url};

use super::{
    error::Result,
    place::OrAt,
    root::{Chain, Manifest},
};
use crate::sink::clickhouse::ClickHouseSettings;

impl Manifest {
    /// The ClickHouse of the named chain or, with no name, of a project that has no other database.
    pub fn clickhouse(&self, chain: Option<&str>) -> Result<Option<ClickHouseSettings>> {
        let chains = self.chains(chain)?;
        if chains.iter().any(Chain::writes_postgres) {
            return Ok(None);
        }
        match chains.iter().filter(|it| it.place.key("clickhouse").exists()).collect::<Vec<_>>()[..]
        {
            [] => Ok(None),
            [only] => only.clickhouse(),
            _ => self.chain(chain)?.clickhouse(),
        }
    }
}

impl Chain<'_> {
    pub(super) fn writes_postgres(&self) -> bool {
        !self.place.key("files").exists() && !self.place.key("clickhouse").exists()
    }

    pub(super) fn clickhouse(&self) -> Result<Option<ClickHouseSettings>> {
        let Some(spec) = self.part(&["clickhouse"])?.clickhouse else { return Ok(None) };
        self.refuse_what_needs_postgres()?;
        let place = self.place.key("clickhouse");
        let mut url = parse_url(spec.url.trim()).or_at(&place.key("url"))?;
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        let user = given(spec.user).or(given(Some(unescape(url.username()))));
        let password = given(spec.password).or(given(url.password().map(unescape)));
        // These fail only for a URL with no host.
        let _ = (url.set_username(""), url.set_password(None));
        let (database, cluster) = (given(spec.database), given(spec.cluster));
        for (key, text) in [
            ("user", &user),
            ("password", &password),
            ("database", &database),
            ("cluster", &cluster),
        ] {
            if text.as_ref().is_some_and(|text| text.contains(char::is_control)) {
                return Err(place
                    .key(key)
                    .error("this holds a line break or the like: remove that"));
            }
        }
        let is_local = match url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        Ok(Some(ClickHouseSettings {
            url,
            // ClickHouse takes no password without a name.
            user: user.or(password.as_ref().map(|_| "default".into())),
            password,
            database: database.unwrap_or_else(|| self.name.into()),
            cluster,
            compresses: spec.compression.unwrap_or(!is_local),
        }))
    }

    fn refuse_what_needs_postgres(&self) -> Result<()> {
        self.place.forbid(&["files"], "this chain writes to `clickhouse` already")?;
        self.place.forbid(
            &["mappings", "handlers", "api", "streams", "schema", "stateSchema", "indexes"],
            "this needs Postgres, and this chain writes to `clickhouse`",
        )?;
        if self.manifest.chains(None).is_ok_and(|all| !all.iter().any(Chain::writes_postgres)) {
            self.manifest
                .root()
                .forbid(&["entities", "api"], "this needs Postgres, and no chain writes there")?;
        }
        Ok(())
    }
}

/// No error quotes the URL, which may hold a password.
fn parse_url(text: &str) -> std::result::Result<Url, &'static str> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or(
        "squid speaks ClickHouse's HTTP interface: write a URL like http://localhost:8123 or \
         https://host:8443",
    )?;
    if url.path() != "/" || url.query().is_some() || url.fragment().is_some() {
        return Err("this must end after the port: use the keys `database`, `user` and `password`");
    }
    Ok(url)
}

fn unescape(part: &str) -> String {
    let as_form = format!("={}", part.replace('+', "%2B").replace('&', "%26"));
    url::form_urlencoded::parse(as_form.as_bytes()).map(|(_, text)| text).collect()
}
