//! A lease in a bucket whose answers get lost.

use std::sync::Mutex;

use axum::{
    Router,
    body::Bytes,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use tokio_util::task::AbortOnDropHandle;

use super::*;
use crate::{sink::files::Location, support::tls};

/// As much of S3 as one lease needs.
#[derive(Default)]
struct Bucket {
    object: Option<Bytes>,
    writes: u32,
    /// What the next write is answered with, though it succeeds.
    false_answer: Option<StatusCode>,
}

impl Bucket {
    fn answer(&mut self, method: Method, uri: &Uri, headers: &HeaderMap, body: Bytes) -> Response {
        let tag = |bucket: &Self| [("etag", bucket.writes.to_string())];
        if uri.query().is_some() {
            return "<ListBucketResult></ListBucketResult>".into_response();
        }
        match (method, self.object.clone(), headers.get("if-match")) {
            (Method::GET, Some(object), _) => {
                let modified = [("last-modified", httpdate::fmt_http_date(SystemTime::now()))];
                (tag(self), modified, object).into_response()
            }
            (Method::PUT, Some(_), Some(wanted)) if *wanted != self.writes.to_string() => {
                StatusCode::PRECONDITION_FAILED.into_response()
            }
            (Method::PUT, Some(_), _) | (Method::PUT, None, None) => {
                (self.object, self.writes) = (Some(body), self.writes + 1);
                (self.false_answer.take().unwrap_or(StatusCode::OK), tag(self)).into_response()
            }
            _ => StatusCode::NOT_FOUND.into_response(),
        }
    }

    fn holder(&self) -> Holder {
        serde_json::from_slice(self.object.as_ref().unwrap()).unwrap()
    }
}

async fn leased() -> (Lease, Arc<Mutex<Bucket>>, impl Sized) {
    tls::install();
    let bucket = Arc::new(Mutex::new(Bucket::default()));
    let served = bucket.clone();
    let routes = Router::new().fallback(async move |method, uri, headers, body| {
        served.lock().unwrap().answer(method, &uri, &headers, body)
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let server = AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, routes).into_future()));
    let variables = [
        ("AWS_ENDPOINT", endpoint.as_str()),
        ("AWS_ACCESS_KEY_ID", "lease-test-id"),
        ("AWS_SECRET_ACCESS_KEY", "lease-test-secret"),
    ];
    let variables = variables.map(|(name, value)| (name.into(), value.into())).into();
    let location = Location::S3 { bucket: "bucket".into(), prefix: "eth".into(), variables };
    let folder = Arc::new(Folder::open(&location).unwrap());
    let lease = Lease::take(&folder, "eth", BlockRange { from: 0, to: None }).await.unwrap();
    (lease, bucket, server)
}

#[tokio::test]
async fn a_retried_write_that_had_succeeded_keeps_the_lease() {
    let (lease, bucket, _server) = leased().await;
    bucket.lock().unwrap().false_answer = Some(StatusCode::INTERNAL_SERVER_ERROR);
    lease.confirm().await.unwrap();
    lease.confirm().await.unwrap();
    let bucket = bucket.lock().unwrap();
    assert_eq!((bucket.holder().renewals, bucket.writes), (2, 3));
}

#[tokio::test]
async fn a_write_that_was_given_up_on_does_not_spoil_the_next() {
    let (lease, bucket, _server) = leased().await;
    bucket.lock().unwrap().false_answer = Some(StatusCode::BAD_REQUEST);
    lease.confirm().await.unwrap_err();
    lease.give_up("no room".into()).await;
    assert_eq!(bucket.lock().unwrap().holder().report.trouble.as_deref(), Some("no room"));
}

#[tokio::test]
async fn a_lease_that_was_deleted_or_is_anothers_is_lost() {
    let (lease, bucket, _server) = leased().await;
    let other = Holder { pid: 0, ..bucket.lock().unwrap().holder() };
    for object in [Some(serde_json::to_vec(&other).unwrap().into()), None] {
        *bucket.lock().unwrap() = Bucket { object: object.clone(), writes: 9, false_answer: None };
        let error = lease.confirm().await.unwrap_err().to_string();
        assert!(error.contains("another has taken"), "{error}");
        assert_eq!(bucket.lock().unwrap().object, object);
    }
}
