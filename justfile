# List the recipes
default:
    @just --list

# Index USDC transfers into an embedded Postgres
example:
    cargo run --release -- process --manifest squid.example.yaml

# Watch an outage, a failover and a reorg, with no internet
demo:
    cargo run --release --example demo

test *filter:
    cargo test {{ filter }}

# Run the fault simulation on more seeds
soak seeds="0..100":
    SOAK_SEEDS={{ seeds }} cargo test --test integration soak -- --nocapture

# Install ClickHouse's engine, and run the tests that need it
clickhouse:
    python3 -m venv target/chdb
    target/chdb/bin/pip install --quiet 'chdb-core>=26.12'
    cargo test clickhouse

# Run the named workloads of docs/benchmarks.md, or all of them
bench *workloads:
    cargo bench --bench suite -- {{ workloads }}

# Everything that CI checks
ci:
    bash .ci/run
