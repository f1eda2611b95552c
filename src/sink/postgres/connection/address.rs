//! A Postgres URL as hosting providers and other clients write it. No part that asks for TLS is
//! dropped in silence.

use std::path::Path;

use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

use crate::support::secrets;

const FORM: &str = "write postgres://user:password@host:5432/database, with any @ : / # ? in the \
                    password as %40 %3A %2F %23 %3F";
/// The driver would log the value of one that it does not know.
const PLAIN: [&str; 8] =
    ["host", "hostaddr", "port", "dbname", "user", "password", "application_name", "options"];
const FILES: [&str; 3] = ["sslrootcert", "sslcert", "sslkey"];

pub struct Address {
    pub options: PgConnectOptions,
    /// What the URL asks for and squid does not do.
    pub warnings: Vec<String>,
}

impl Address {
    /// The error never quotes the URL.
    pub fn parse(url: &str) -> Result<Self, String> {
        let parsed = Url::parse(url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "postgres" | "postgresql"));
        // An @ after the host means that a part of the password was taken for something else.
        let is_whole = |url: &Url| {
            url.fragment().is_none()
                && !url.path().contains('@')
                && url.query_pairs().all(|(key, _)| !key.contains('@'))
        };
        let mut url = parsed
            .filter(is_whole)
            .ok_or(format!("this is not the URL of one Postgres server: {FORM}"))?;
        let pairs: Vec<_> = url.query_pairs().into_owned().collect();
        let passwords =
            pairs.iter().filter(|(key, _)| key == "password").map(|(_, value)| value.as_str());
        // The default password is a word that messages need.
        passwords
            .chain(url.password())
            .filter(|&password| password != "postgres")
            .for_each(secrets::hide);

        let (mut kept, mut warnings) = (vec![], vec![]);
        let (mut wants_tls, mut wants_binding, mut has_root, mut system_roots) =
            (false, false, false, false);
        for (key, value) in &pairs {
            match (key.as_str(), value.as_str()) {
                ("sslrootcert", "system") => system_roots = true,
                ("ssl", "true" | "1" | "require") => wants_tls = true,
                ("ssl", "false" | "0") | ("channel_binding", "prefer" | "disable") => {}
                ("channel_binding", "require") => (wants_tls, wants_binding) = (true, true),
                ("sslmode", "no-verify") => kept.push(("sslmode", "require")),
                ("sslmode", mode) if mode.parse::<PgSslMode>().is_err() => {
                    return Err("its sslmode is not valid: use disable, prefer, require, \
                                verify-ca or verify-full"
                        .into());
                }
                (key, file) if FILES.contains(&key) => {
                    if !file.trim_start().starts_with("-----BEGIN") && !Path::new(file).is_file() {
                        return Err(format!(
                            "its {key} names no file: give the PEM file's whole path"
                        ));
                    }
                    has_root |= key == "sslrootcert";
                    kept.push((key, file));
                }
                (key, value) if key == "sslmode" || PLAIN.contains(&key) => kept.push((key, value)),
                (key, _)
                    if key.to_lowercase().contains("ssl")
                        && !matches!(key, "sslnegotiation" | "sslsni") =>
                {
                    return Err(format!(
                        "squid cannot honour its `{key}`: set TLS with sslmode, sslrootcert, \
                         sslcert and sslkey"
                    ));
                }
                (key, _) => warnings.push(format!("squid ignores `{key}` in the database's URL")),
            }
        }
        url.query_pairs_mut().clear().extend_pairs(kept);
        let options = PgConnectOptions::from_url(&url)
            .map_err(|_| format!("its port or host is not valid: {FORM}"))?;
        // As in libpq: `system` means the machine's own roots, and any root makes `require` verify.
        let mode = match options.get_ssl_mode() {
            _ if system_roots => PgSslMode::VerifyFull,
            verifying @ (PgSslMode::VerifyCa | PgSslMode::VerifyFull) => verifying,
            mode if !wants_tls && !matches!(mode, PgSslMode::Require) => mode,
            _ if has_root => PgSslMode::VerifyCa,
            _ => PgSslMode::Require,
        };
        if wants_binding && !matches!(mode, PgSslMode::VerifyFull) {
            warnings.push(
                "squid cannot do channel binding: to know the server, use sslmode=verify-full"
                    .into(),
            );
        }
        Ok(Self { options: options.ssl_mode(mode), warnings })
    }
}

/// What to try after a failure to connect. The driver passes TLS errors on only as text.
pub fn remedy(error: &sqlx::Error) -> &'static str {
    let remedies = [
        ("UnknownIssuer", "give its CA's certificate in the URL's `sslrootcert`"),
        ("not valid for name", "use the host name in its certificate, or sslmode=verify-ca"),
        (
            "CaUsedAsEndEntity",
            "its certificate is a CA's and cannot be verified: issue it one, or use \
             sslmode=require",
        ),
        (
            "UnsupportedCertVersion",
            "its certificate is X.509 version 1: issue one with a subjectAltName",
        ),
        ("does not support TLS", "the URL asks for TLS: turn `ssl` on in the server"),
    ];
    let text = error.to_string();
    let found = remedies.into_iter().find(|(sign, _)| text.contains(sign));
    found.map_or("is it up, and is `database.url` right?", |(_, remedy)| remedy)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(query: &str) -> Result<Address, String> {
        Address::parse(&format!("postgres://me@db/app?{query}"))
    }

    #[test]
    fn every_way_to_ask_for_tls_gets_it() {
        for (query, mode, warnings) in [
            ("sslmode=disable", "Disable", 0),
            ("sslmode=prefer&ssl=true", "Require", 0),
            ("sslmode=no-verify", "Require", 0),
            ("sslmode=prefer&channel_binding=require", "Require", 1),
            ("sslmode=verify-full&channel_binding=require", "VerifyFull", 0),
            ("sslmode=require&sslrootcert=Cargo.toml", "VerifyCa", 0),
            ("sslrootcert=system", "VerifyFull", 0),
            ("sslmode=require&schema=app", "Require", 1),
        ] {
            let address = parse(query).unwrap();
            let found = (format!("{:?}", address.options.get_ssl_mode()), address.warnings.len());
            assert_eq!(found, (mode.into(), warnings), "{query}");
        }
    }

    #[test]
    fn tls_settings_that_would_do_nothing_are_refused() {
        for query in [
            "sslMode=verify-full",
            "ssl-ca=ca.pem",
            "sslcrl=x",
            "sslmode=yes",
            "sslrootcert=absent.pem",
        ] {
            let key = query.split('=').next().unwrap();
            assert!(parse(query).is_err_and(|error| error.contains(key)), "{query}");
        }
    }
}
