//! The database that the Squid SDK's `DB_` variables describe.

use url::Url;

use super::variables::Variables;

/// Each with the URL's parameter for it, and the SDK's default.
const PARTS: [(&str, &str, &str); 5] = [
    ("DB_HOST", "host", "localhost"),
    ("DB_PORT", "port", "5432"),
    ("DB_NAME", "dbname", "postgres"),
    ("DB_USER", "user", "postgres"),
    ("DB_PASS", "password", "postgres"),
];
/// Each holds PEM text, or with `_FILE` its path.
const CERTIFICATES: [(&str, &str); 3] =
    [("DB_SSL_CA", "sslrootcert"), ("DB_SSL_CERT", "sslcert"), ("DB_SSL_KEY", "sslkey")];

pub fn database_url(variables: &Variables) -> Option<String> {
    let mut url = match variables.get("DB_URL").map(|text| (text, Url::parse(text.trim()))) {
        Some((_, Ok(url))) => url,
        // To be refused where every URL is.
        Some((text, Err(_))) => return Some(text.into()),
        None => {
            PARTS.iter().find_map(|(name, ..)| variables.get(name))?;
            let parts =
                PARTS.map(|(name, key, default)| (key, variables.get(name).unwrap_or(default)));
            Url::parse_with_params("postgres://", parts).ok()?
        }
    };
    let mut more = vec![
        ("user", variables.get("DB_USER").filter(|_| url.username().is_empty())),
        ("password", variables.get("DB_PASS").filter(|_| url.password().is_none())),
    ];
    let is_off =
        |name| variables.get(name).map(|value| value == "0" || value.eq_ignore_ascii_case("false"));
    if is_off("DB_SSL") == Some(false) {
        more.push((
            "sslmode",
            Some(if is_off("DB_SSL_REJECT_UNAUTHORIZED") == Some(true) {
                "require"
            } else {
                "verify-full"
            }),
        ));
    }
    more.extend(
        CERTIFICATES.map(|(name, key)| {
            (key, variables.get(name).or(variables.get(&format!("{name}_FILE"))))
        }),
    );
    more.retain(|(key, _)| url.query_pairs().all(|(given, _)| given != *key));
    url.query_pairs_mut()
        .extend_pairs(more.into_iter().filter_map(|(key, value)| Some((key, value?))));
    Some(url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_url_wins_and_the_other_variables_fill_it_in() {
        for (variables, url) in [
            ("DB_SCHEMA=app", None),
            (
                "DB_NAME=app DB_PASS=a&b",
                Some(
                    "postgres://?host=localhost&port=5432&dbname=app&user=postgres&password=a%26b",
                ),
            ),
            (
                "DB_URL=postgres://me@db/app DB_USER=you DB_PASS=pw DB_HOST=other",
                Some("postgres://me@db/app?password=pw"),
            ),
            (
                "DB_URL=postgres://db DB_SSL=TRUE DB_SSL_CA_FILE=ca.pem",
                Some("postgres://db?sslmode=verify-full&sslrootcert=ca.pem"),
            ),
            (
                "DB_URL=postgres://db DB_SSL=true DB_SSL_REJECT_UNAUTHORIZED=false",
                Some("postgres://db?sslmode=require"),
            ),
            (
                "DB_URL=postgres://db?sslmode=disable DB_SSL=true",
                Some("postgres://db?sslmode=disable"),
            ),
        ] {
            let pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            let set = Variables(pairs.map(|(name, value)| (name.into(), value.into())).collect());
            assert_eq!(database_url(&set).as_deref(), url, "{variables}");
        }
    }
}
