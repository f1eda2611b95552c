-- A chain's state schema. Formats 1 and 2 have only this.

-- One row, changed in the same transaction as the chain's rows.
create table squid_status (
    chain text primary key,
    -- Raised by whatever a running writer must notice. It commits only under the revision that it started with.
    revision bigint not null default 0,
    -- The last stored block. After a rollback below finality its hash is unknown.
    height bigint,
    hash text,
    finalized_height bigint,
    finalized_hash text,
    -- The chain id and a finalized block, which tell this chain from any other.
    identity jsonb not null default '{}',
    -- The last block of the gaps that has been filled.
    gap_height bigint,
    -- The mappings rest until the entities are rebuilt.
    frozen boolean not null default false,
    -- The first backfill has ended.
    synced boolean not null default false,
    -- For `squid status`.
    head bigint,
    source text,
    trouble text,
    rows_written bigint not null default 0,
    seen_at timestamptz
);

-- The stored blocks above the finalized mark.
create table squid_blocks (
    number bigint primary key,
    hash text not null
);

-- One row: what the tables were built from, and what they still lack.
create table squid_build (
    format integer primary key,
    build jsonb not null
);
