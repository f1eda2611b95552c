//! GraphiQL, from inside the binary. All its addresses are relative, so it works behind any proxy.

use axum::{
    http::header::{CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE},
    response::{Html, IntoResponse, Response},
};

macro_rules! assets {
    ($($name:literal: $type:literal),*) => {
        [$((concat!("asset=", $name), $type, include_bytes!(concat!("../../../vendor/graphiql/", $name, ".gz")).as_slice())),*]
    };
}

static ASSETS: [(&str, &str, &[u8]); 5] = assets![
    "graphiql.min.css": "text/css",
    "graphiql.min.js": "text/javascript; charset=utf-8",
    "graphql-ws.min.js": "text/javascript",
    "react.production.min.js": "text/javascript",
    "react-dom.production.min.js": "text/javascript"
];

pub fn page() -> Response {
    Html(include_str!("graphiql.html")).into_response()
}

pub fn asset(query: &str) -> Option<Response> {
    let (_, content_type, bytes) = ASSETS.iter().find(|(name, ..)| *name == query)?;
    Some(
        (
            [
                (CONTENT_TYPE, *content_type),
                (CONTENT_ENCODING, "gzip"),
                (CACHE_CONTROL, "max-age=86400"),
            ],
            *bytes,
        )
            .into_response(),
    )
}
