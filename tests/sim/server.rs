//! A source on loopback, and the faults that it can be given.

use std::{
    collections::HashMap,
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use alloy_primitives::B256;
use axum::{
    Router,
    body::{Body, Bytes, HttpBody, to_bytes},
    extract::{DefaultBodyLimit, Request, State},
    http::{HeaderMap, StatusCode},
    middleware::{Next, from_fn_with_state, map_response},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use tokio::{net::TcpListener, runtime::Runtime, sync::watch};
use tokio_util::task::AbortOnDropHandle;

use super::{Chain, distance, node, portal};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().expect("a runtime"));

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    /// Every request gets this status and body.
    Reply(u16, String),
    /// Requests wait until the fault is lifted.
    Hang,
    /// Each request takes this much longer.
    Slow(Duration),
    /// The chain stays as it was when the fault began.
    Frozen,
    /// Replies end after two thirds of their bytes.
    CutOff,
    /// A node leaves out the last log of each block.
    DropLog,
    /// From this block on, `eth_getLogs` alone leaves out the first log of each.
    IndexLacksLog(u64),
    /// A node changes the data of the last log of each block.
    ForgeLog,
    /// A node replaces the first text by the second in its replies.
    Rewrite(&'static str, &'static str),
    /// A node refuses the calls that have this text.
    Refuse(&'static str),
    /// A proxy refuses, as a whole, a batch that has both texts.
    RefuseTogether([&'static str; 2]),
    /// A node has no state to make calls in.
    Pruned,
    /// The same, before this block.
    PrunedBelow(u64),
    /// A node refuses `eth_getLogs` over more blocks than this.
    RangeLimit(u64),
}

impl Fault {
    pub fn down() -> Self {
        Self::Reply(503, "upstream is down".into())
    }

    /// One of those that a soak throws at a source.
    pub fn any(random: &mut fastrand::Rng) -> Self {
        let faults =
            [Self::down(), Self::Hang, Self::Frozen, Self::CutOff, Self::DropLog, Self::ForgeLog];
        random.choice(faults).unwrap_or(Self::Hang)
    }
}

pub struct Server {
    pub url: String,
    shared: Arc<Shared>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

pub(super) struct Shared {
    chain: Chain,
    /// The fault, and the chain that is served under it.
    condition: watch::Sender<(Option<Fault>, Chain)>,
    requests: AtomicUsize,
    pub bytes: AtomicUsize,
    last_headers: Mutex<HeaderMap>,
    /// Portal lines by query and block, so that a benchmark does not measure the simulator.
    pub lines: Mutex<HashMap<(B256, B256), Arc<portal::Line>>>,
}

impl Shared {
    pub fn fault(&self) -> Option<Fault> {
        self.condition.borrow().0.clone()
    }

    pub fn chain(&self) -> Chain {
        self.condition.borrow().1.clone()
    }
}

impl Server {
    pub fn portal(chain: &Chain) -> Self {
        Self::start(chain, portal::routes())
    }

    pub fn node(chain: &Chain) -> Self {
        Self::start(chain, node::routes())
    }

    fn start(chain: &Chain, routes: Router<Arc<Shared>>) -> Self {
        let shared = Arc::new(Shared {
            chain: chain.clone(),
            condition: watch::Sender::new((None, chain.clone())),
            requests: 0.into(),
            bytes: 0.into(),
            last_headers: Mutex::default(),
            lines: Mutex::default(),
        });
        let routes = routes
            .layer(from_fn_with_state(shared.clone(), misbehave))
            .layer(DefaultBodyLimit::max(256 << 10));
        let (url, task) = serve(routes.with_state(shared.clone()));
        Self { url, shared, _task: task }
    }

    pub fn fail(&self, fault: Fault) {
        let chain = if fault == Fault::Frozen {
            self.shared.chain.snapshot()
        } else {
            self.shared.chain.clone()
        };
        self.shared.condition.send_replace((Some(fault), chain));
    }

    pub fn heal(&self) {
        self.shared.condition.send_replace((None, self.shared.chain.clone()));
    }

    /// HTTP requests so far.
    pub fn requests(&self) -> usize {
        self.shared.requests.load(Relaxed)
    }

    /// Of the replies so far.
    pub fn bytes(&self) -> usize {
        self.shared.bytes.load(Relaxed)
    }

    pub fn last_headers(&self) -> HeaderMap {
        self.shared.last_headers.lock().expect("no panic").clone()
    }
}

/// Serves routes on a free port until the handle is dropped, and returns their URL.
pub fn serve(routes: Router) -> (String, AbortOnDropHandle<std::io::Result<()>>) {
    let listener = RUNTIME.block_on(TcpListener::bind("127.0.0.1:0")).expect("a free port");
    let url = format!("http://{}", listener.local_addr().expect("an address"));
    let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
    let routes = routes.layer(map_response(distance::delay));
    (url, AbortOnDropHandle::new(RUNTIME.spawn(axum::serve(listener, routes).into_future())))
}

async fn misbehave(State(shared): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    shared.requests.fetch_add(1, Relaxed);
    *shared.last_headers.lock().expect("no panic") = request.headers().clone();
    let mut condition = shared.condition.subscribe();
    drop(condition.wait_for(|(fault, _)| *fault != Some(Fault::Hang)).await);
    let response = tokio::select! {
        biased;
        // A request that waits for a block ends with the condition that it began under.
        _ = condition.changed() => return StatusCode::BAD_GATEWAY.into_response(),
        response = next.run(request) => response,
    };
    shared.bytes.fetch_add(response.size_hint().lower() as usize, Relaxed);
    match shared.fault() {
        Some(Fault::Reply(status, body)) => {
            (StatusCode::from_u16(status).expect("a status"), body).into_response()
        }
        Some(Fault::Slow(delay)) => {
            tokio::time::sleep(delay).await;
            response
        }
        Some(Fault::CutOff) => {
            let (parts, body) = response.into_parts();
            let body: Bytes = to_bytes(body, usize::MAX).await.unwrap_or_default();
            Response::from_parts(parts, Body::from(body.slice(..body.len() * 2 / 3)))
        }
        _ => response,
    }
}
