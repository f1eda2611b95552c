//! What unit tests share.

use std::path::{Path, PathBuf};

use proptest::test_runner::{Config, RngSeed};

/// The same cases on every run, unless `PROPTEST_RNG_SEED` asks for others.
pub fn seeded() -> Config {
    let config = Config::default();
    let rng_seed =
        if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed };
    Config { rng_seed, failure_persistence: None, ..config }
}

/// A file of the shared material beside the checkout, which is optional.
pub fn shared(path: &str) -> Option<PathBuf> {
    let found = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared").join(path);
    if !found.exists() {
        // Past the test harness, which would hide a passing test's output.
        let _ = std::io::Write::write_all(
            &mut std::io::stderr(),
            format!("skipped: no ../shared/{path}\n").as_bytes(),
        );
    }
    found.exists().then_some(found)
}
