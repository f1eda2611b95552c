//! What unit tests, tests of the binary and benchmarks share.

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` asks for others.
pub fn seeded() -> Config {
    let config = Config::default();
    let rng_seed =
        if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    Config { rng_seed, failure_persistence: None, ..config }
}

/// A file of the optional material beside the checkout, or `None` if there is no such material. A
/// test that needs it is marked `#[cfg_attr(not(shared), ignore = "needs ../shared")]`.
pub fn shared(path: &str) -> Option<PathBuf> {
    cfg!(shared).then(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(path))
}
